"""`--preset paper` beside Gilman et al. 2022, and the steps from it to the default.

    quadpk run runs/gilman2022-paper.toml --out out/paper
    python benchmarks/paper.py out/paper [SECTION ...] [--published FILE.npz]

The sections are tolerances, numbers, suspects, concentration and steps. FILE.npz has the authors' `likelihood` on
20 bins of n_s, a_run and b_run; with it, `numbers` also draws docs/figures/paper.png.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from pathlib import Path

import numpy as np
import torch
from emulators import with_kde
from markdown_table import row, table
from results import HEADINGS, cells

import quadpk
from quadpk.banks.bank import MAGNIFICATIONS
from quadpk.emulator.kinds import density, kde
from quadpk.emulator.likelihood import from_unit_box, to_unit_box
from quadpk.emulator.training.one_lens import fit_emulator
from quadpk.emulator.training.rows import load_rows
from quadpk.inference.posterior.integral import Integral
from quadpk.inference.posterior.points import PriorPoints, percentiles
from quadpk.inference.report.parts import regions
from quadpk.inference.sampled_model import SampledModel
from quadpk.lenses.measurement import Measurement
from quadpk.models.q_s import PAPER_BOX
from quadpk.plotting import ACCENT, INK, axis_label, new_figure
from quadpk.settings import available_cores
from quadpk.simulate.draws.geometry import TOLERANCE_IN_SD
from quadpk.theory import spectrum

# Realizations, and the distance below which the authors kept 3500 of them.
PUBLISHED_TOLERANCES = {
    "HE0435": (2.18e6, 0.032),
    "MG0414": (1.72e6, 0.034),
    "PG1115": (2.25e6, 0.019),
    "PSJ1606": (1.77e6, 0.033),
    "WFI2026": (1.38e6, 0.014),
    "WGD2038": (1.49e6, 0.029),
    "WGDJ0405": (8.92e6, 0.050),
    "RXJ1131": (7.83e6, 0.044),
}
SQUARED_WIDTH = kde.PAPER_WIDTH**2 * (kde.NOISE_DRAWS * kde.KEPT) ** (-1 / 9)
POINTS = 2**13
FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "paper.png"


class Paper:
    def __init__(self, folder):
        self.folder, self.emulators = folder, quadpk.load_emulators(folder)
        self.banks = {bank.lens.name: bank for bank in quadpk.open_banks(folder)}
        self.rows = {name: load_rows(bank, quadpk.TrainSettings()).rows for name, bank in self.banks.items()}
        self.joint = quadpk.JointLikelihood(self.emulators)

    def tolerance(self, lens, log_mu=None):
        """At the share of rows that the authors kept."""
        rows, measurement = self.rows[lens.name], Measurement(lens)
        log_ratios = measurement.log_ratios(rows.log_mu if log_mu is None else log_mu)[rows.solved]
        noisy = measurement.noisy_ratios(np.tile(log_ratios, (kde.NOISE_DRAWS, 1)), np.random.default_rng(0))
        share = kde.KEPT / PUBLISHED_TOLERANCES[lens.name][0] / rows.solved.mean()
        return np.quantile(np.linalg.norm(noisy - measurement.ratios, axis=1), share)

    def refitted(self, emulator, width=kde.PAPER_WIDTH, order=(0, 1, 2, 3), lens=None, retry_unsolved=False):
        rows, importance = self.rows[emulator.lens.name], np.ones(len(self.rows[emulator.lens.name].solved))
        measurement = Measurement(lens or emulator.lens)
        kept, _ = kde.accept(measurement, rows.log_mu[:, order], rows.solved, importance, 0, len(importance))
        unit, kept = rows.unit[kept > 0], kept[kept > 0]
        if retry_unsolved:
            kept = kept / (
                1 - np.exp(density.mixture(np, emulator.fit.network, unit.T).log_unsolved).mean(axis=0)
            )
        return with_kde(emulator, kde.smooth(unit, kept, width))

    def integral(self, emulators=None, move=None, count=POINTS, **settings):
        """`move` changes q_s before the emulators see it."""
        model = SampledModel.of(self.emulators, quadpk.InferSettings(**settings))
        points = PriorPoints.of(model, count)
        halos, _ = model.halos_at_points(points.values)
        halos = np.clip(move(halos), *np.transpose(list(PAPER_BOX.values()))) if move else halos
        return Integral(
            points, halos, (quadpk.JointLikelihood(emulators) if emulators else self.joint).at_points(halos)
        )


def tolerances(paper, _):
    table("lens", "published", "ours", "ratio")
    for name, (_, published) in PUBLISHED_TOLERANCES.items():
        ours = paper.tolerance(paper.banks[name].lens)
        row(name, f"{published:.3f}", f"{ours:.3f}", f"{ours / published:.2f}")


def numbers(paper, options):
    integral = paper.integral(count=2**15)
    table("quantity", *HEADINGS)
    for k in (10, 25, 50):
        row(f"log10 P({k}/Mpc)", *cells(integral.reported(k)))
    lcdm, free = (paper.integral(model=mode, count=2**14) for mode in ("halos-lcdm", "halos-free"))
    for name in ("log10_c8", "delta_alpha"):
        row(f"{name}, ΛCDM priors", *cells(percentiles(lcdm.points.values[name], lcdm.posterior_weights())))
    ridge = np.polyfit(free.halos[:, 1], free.halos[:, 2], 1, w=free.posterior_weights() ** 0.5)
    print(
        "\nThe mean log10 c8 runs from {:.2f} at β = 0 to {:.2f} at β = 15.".format(
            *np.polyval(ridge, [0, 15])
        )
    )
    if options.published:
        draw_comparison(integral, np.load(options.published))


def draw_comparison(integral, published):
    rng, (low, high), likelihood = np.random.default_rng(0), published["ranges"].T, published["likelihood"]
    bins = np.unravel_index(
        rng.choice(likelihood.size, 100_000, p=(likelihood / likelihood.sum()).ravel()), likelihood.shape
    )
    theirs = low + (np.column_stack(bins) + rng.random((100_000, 3))) / len(likelihood) * (high - low)
    weights = integral.posterior_weights()
    chosen = rng.choice(len(weights), 100_000, p=weights / weights.sum())
    ours = np.column_stack([integral.points.values[name][chosen] for name in spectrum.PARAMETERS])
    figure = new_figure(10, 5.6)
    top, bottom = figure.subplots(2, 3)
    table("mean ± sd", *spectrum.PARAMETERS)
    for draws, name, ink, axes in (
        (theirs, "Gilman et al. 2022", ACCENT, bottom[0]),
        (ours, "quadpk, --preset paper", INK, bottom[1]),
    ):
        row(name, *(f"{x.mean():.3g} ± {x.std():.2g}" for x in draws.T))
        for panel, x, span, parameter in zip(top, draws.T, published["ranges"], spectrum.PARAMETERS):
            panel.stairs(*np.histogram(x, 20, span, density=True), color=ink, label=name, lw=2)
            panel.set(xlabel=axis_label(parameter), yticks=[], xlim=span)
        regions(axes, draws[:, 0], draws[:, 1], *published["ranges"][:2])
        axes.set(title=name, xlabel=axis_label("n_s"), ylabel=axis_label("a_run"))
    bottom[2].axis("off")
    bottom[2].legend(*top[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.savefig(FIGURE)


def on_grid_ends(halos):
    """What an interpolator gives that puts the first and last bins' values on the box's faces, not at their centres."""
    return from_unit_box(PAPER_BOX, (0.5 + (kde.BINS - 1) * to_unit_box(PAPER_BOX, halos)) / kde.BINS)


def mismatched(rxj1131):
    """Its model ratios to B, set against measured ratios to A."""
    photometry = rxj1131.photometry.model_copy(update={"values": {"A": 0.61, "C": 0.73}})
    return rxj1131.model_copy(update={"photometry": photometry})


def concentration(paper, _):
    others = [e for e in paper.emulators if e.lens.name != "RXJ1131"]
    (rxj1131,) = (e for e in paper.emulators if e.lens.name == "RXJ1131")
    table("log10 c8 with ΛCDM priors", *HEADINGS)
    for title, emulators in {
        "RXJ1131 dropped": others,
        "its ratios mismatched": [*others, paper.refitted(rxj1131, lens=mismatched(rxj1131.lens))],
        "KDE's factor squared": [paper.refitted(e, SQUARED_WIDTH) for e in paper.emulators],
    }.items():
        row(title, *cells(paper.integral(emulators, model="halos-lcdm").reported()))


def suspects(paper, _):
    def show(title, integral, without=None):
        row(title, *cells(integral.reported(without=without)))

    def with_rxj1131(**changes):
        return [paper.refitted(e, **changes) if e.lens.name == "RXJ1131" else e for e in paper.emulators]

    table("change", *HEADINGS)
    base, index, lens = paper.integral(), list(paper.banks).index("RXJ1131"), paper.banks["RXJ1131"].lens
    show("none", base)
    show("RXJ1131 dropped", base, index)
    orders = {}
    for order in permutations(range(4)):
        alone = quadpk.JointLikelihood([paper.refitted(paper.emulators[index], order=order)]).at_points(
            base.halos[:2048]
        )
        changed = np.column_stack([np.delete(base.log_likelihoods[:2048], index, 1), alone])
        found = Integral(PriorPoints.of(base.points.model, 2048), base.halos[:2048], changed).reported()
        orders[order] = paper.tolerance(lens, paper.rows["RXJ1131"].log_mu[:, order]), found
    for order, (tolerance, found) in sorted(orders.items(), key=lambda item: item[1][0]):
        row(
            f"RXJ1131's images read as {''.join('ABCD'[i] for i in order)} (tolerance {tolerance:.3f})",
            *cells(found),
        )
    mixed = mismatched(lens)
    mismatch = with_rxj1131(lens=mixed)
    show(
        f"RXJ1131's A/B and C/B set against the measured B/A and C/A (tolerance {paper.tolerance(mixed):.3f})",
        paper.integral(mismatch),
    )

    for title, priors in {
        "no offsets": {"slope_offset": 0, "amplitude_offset": 0},
        "slopes from light halos": {"slope_offset": -1},
        "slopes from heavy halos": {"slope_offset": 1},
        "amplitudes at z = 1": {"amplitude_offset": 1},
    }.items():
        show(title, paper.integral(priors=priors))
    for factor in (0.5, 1.5):
        show(f"β × {factor}", paper.integral(move=lambda halos, factor=factor: halos * [1, factor, 1, 1, 1]))
    for k_max in (1e3, 1e5):
        show(f"k_max = {k_max:g}", paper.integral(k_max=k_max))
    narrower = {
        "KDE's factor squared (0.54 as wide)": SQUARED_WIDTH,
        "KDE 0.75 as wide": kde.PAPER_WIDTH * 0.75**2,
    }
    for title, width in narrower.items():
        show(title, paper.integral([paper.refitted(e, width) for e in paper.emulators]))
    show(
        "unsolved realizations not counted",
        paper.integral([paper.refitted(e, retry_unsolved=True) for e in paper.emulators]),
    )
    show("bins read as if on the box's faces", paper.integral(move=on_grid_ends))
    show("that, and RXJ1131's ratios mismatched", paper.integral(mismatch, move=on_grid_ends))


def steps(paper, _):
    def sharp(emulator):
        return fit_emulator(
            paper.banks[emulator.lens.name], quadpk.TrainSettings(), earlier=emulator.fit.network
        )

    def strict(bank):
        """A row that the paper's tolerance solves is solved by the default's if its images moved little enough."""
        columns = bank.read(
            ["row", *bank.parameters, "solved", *MAGNIFICATIONS, "log_proposal", "image_shift"]
        )
        limit = TOLERANCE_IN_SD * min(image.position_sd for image in bank.lens.images)
        return fit_emulator(
            bank,
            quadpk.TrainSettings(),
            columns | {"solved": columns["solved"] & (columns["image_shift"] <= limit)},
        )

    torch.set_num_threads(1)
    table("step", *HEADINGS)
    with ThreadPoolExecutor(available_cores()) as pool:
        for title, emulators in {
            "`paper`": paper.emulators,
            "the sharp likelihood": list(pool.map(sharp, paper.emulators)),
            "and the position tolerance": list(pool.map(strict, paper.banks.values())),
            "and the concentration law: `default`": quadpk.shipped_emulators(),
        }.items():
            row(title, *cells(paper.integral(emulators, count=2**15).reported()))


def main():
    sections = {
        section.__name__: section for section in (tolerances, numbers, suspects, concentration, steps)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--published")
    options = parser.parse_args()
    paper = Paper(options.folder)
    for name in options.sections or sections:
        sections[name](paper, options)


if __name__ == "__main__":
    main()
