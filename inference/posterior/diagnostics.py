"""Whether the chains can be trusted, by ArviZ."""

import os
import tempfile
import warnings
from collections.abc import Iterable
from typing import Any
from unittest import mock

import matplotlib.pyplot  # noqa: F401  (first, so that it keeps its own cache)
import xarray as xr

# ArviZ 0.23 announces its successor on import, and fails if it cannot note the day in the user's cache.
with (
    warnings.catch_warnings(action="ignore", category=FutureWarning),
    tempfile.TemporaryDirectory() as _scratch,
    mock.patch.dict(os.environ, XDG_CACHE_HOME=_scratch),
):
    import arviz

WORST_R_HAT = 1.01
FEWEST_EFFECTIVE_DRAWS = 400


def diagnose(posterior: xr.Dataset, statistics: xr.Dataset, sampled: Iterable[str]) -> dict[str, Any]:
    draws = posterior[list(sampled)]
    columns = {
        "r_hat": arviz.rhat(draws),
        "ess_bulk": arviz.ess(draws, method="bulk"),
        "ess_tail": arviz.ess(draws, method="tail", prob=(0.05, 0.95)),
    }
    table = {str(name): {column: float(values[name]) for column, values in columns.items()} for name in draws}
    divergences = int(statistics["diverging"].sum())
    problems = [f"{divergences} transitions diverged"] if divergences else []
    for name, row in table.items():
        if not row["r_hat"] < WORST_R_HAT:
            problems.append(f"{name} has R-hat {row['r_hat']:.3f}, not under {WORST_R_HAT}")
        if not (fewest := min(row["ess_bulk"], row["ess_tail"])) > FEWEST_EFFECTIVE_DRAWS:
            problems.append(f"{name} has {fewest:.0f} effective draws, not over {FEWEST_EFFECTIVE_DRAWS}")
    return {"converged": not problems, "problems": problems, "divergences": divergences, "parameters": table}
