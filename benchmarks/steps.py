"""From the paper's model to ours, a change at a time, for the eleven lenses. `paper.py` has the first steps.

quadpk run runs/step-growth.toml --out out/step-growth
quadpk run runs/step-galaxy.toml --out out/step-galaxy
python benchmarks/steps.py out/step-growth out/step-galaxy
"""

import sys

from markdown_table import row, table
from results import HEADINGS, cells, integral

import quadpk
from quadpk.theory.terms import TERM_CENTRES

growth, galaxy, shipped = *map(quadpk.load_emulators, sys.argv[1:]), quadpk.shipped_emulators()
no_outliers = {"outlier_share": 0}
steps = {
    "`paper`": (quadpk.shipped_emulators(preset="paper"), {}),
    "concentrations that follow the growth factor": (growth, {}),
    "the weighted galaxy": (galaxy, {"priors": no_outliers}),
    "tidal subhalos": (shipped, {"halo_theory": "gilman2022", "priors": no_outliers | TERM_CENTRES}),
    "Benson's and Ludlow's theory": (shipped, {"priors": no_outliers | TERM_CENTRES}),
    "theory's three terms": (shipped, {"priors": no_outliers}),
    "outliers": (shipped, {}),
}
table("step", *HEADINGS)
for title, (emulators, settings) in steps.items():
    row(title, *cells(integral(emulators, **settings).reported()))
