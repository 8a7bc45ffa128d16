"""Checking a lens before it is simulated: its smooth models, and the mistakes that they point to."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.special import logsumexp

from quadpk.errors import QuadpkError
from quadpk.lenses.catalogue import LensSource, load_lens
from quadpk.lenses.lens import Lens
from quadpk.lenses.measurement import Measurement, log_magnifications
from quadpk.lenses.misreadings import log_fits, misreading

from .realization import Realization, realization
from .smooth import smooth_simulator

_ROWS, _QUICK_ROWS = 1000, 250
_ANY_SHEAR = (0.0, 0.5)
_FLATTEST_LIKELY_GALAXY = 0.45
_NARROWEST_CONE = 0.7  # in the galaxy's Einstein radius. At 0.5 the halos' scatter is a tenth too low
_DECISIVE = 5.0  # in ln(evidence)
_MIRRORS = {"x": (-1, 1), "y": (1, -1), "x and y": (-1, -1)}


@dataclass(frozen=True)
class LensCheck:
    lens: Lens
    solved_fraction: float
    best: Realization | None  # the smooth model nearest to the measured ratios
    measured: dict[str, tuple[float, float]]  # by ratio: its value and error
    predicted: dict[str, tuple[float, float, float]]  # the 2.5, 50 and 97.5 percentiles over smooth models
    proposed_shear: tuple[float, float] | None
    mistakes: list[str]


class _SmoothModels:
    def __init__(self, lens: Lens, rows: int = _ROWS) -> None:
        self.simulator, self.measurement = smooth_simulator(lens), Measurement(lens)
        self.columns = self.simulator.columns(range(rows))
        self.solved = np.flatnonzero(self.columns["solved"])
        self.log_mu = log_magnifications(self.columns, lens)[self.solved]

    def fits(self, order: tuple[int, ...] = (0, 1, 2, 3)) -> np.ndarray:
        """ln of each solved model's likelihood, with errors widened for halos, and its images in `order`."""
        return log_fits(self.measurement, self.log_mu[:, order])

    def evidence(self, order: tuple[int, ...] = (0, 1, 2, 3)) -> float:
        return (
            float(logsumexp(self.fits(order)) - np.log(len(self.columns["row"])))
            if len(self.solved)
            else -np.inf
        )


def _likely_shear(lens: Lens) -> tuple[float, float] | None:
    """Where there are exact solutions with a galaxy that is not very flat."""
    columns = _SmoothModels(lens.model_copy(update={"shear": _ANY_SHEAR})).columns
    exact = columns["outcome"] == 0
    if exact.sum() < 20:
        return None
    ellipticity = np.hypot(columns["e1"], columns["e2"])[exact]
    limit = max((1 - _FLATTEST_LIKELY_GALAXY) / (1 + _FLATTEST_LIKELY_GALAXY), np.percentile(ellipticity, 30))
    low, high = np.percentile(columns["shear"][exact][ellipticity <= limit], [2, 98])
    return float(np.floor(100 * low) / 100), float(np.ceil(100 * high) / 100)


def check_lens(lens: LensSource) -> LensCheck:
    """Fit smooth models across the lens's priors, and compare their flux ratios with the measured ones."""
    lens = load_lens(lens)
    needs_shear = lens.shear is None and lens.macromodel.axis_ratio is None
    proposed = _likely_shear(lens) if needs_shear else None
    tried = lens.model_copy(update={"shear": proposed or _ANY_SHEAR}) if needs_shear else lens
    models, (reference, *others) = _SmoothModels(tried), lens.photometry.labels
    names, ratios = [f"{label}/{reference}" for label in others], models.measurement.ratios
    measured = dict(
        zip(names, zip(ratios.tolist(), (ratios * models.measurement.relative_ratio_errors).tolist()))
    )
    mistakes, solved_fraction = (
        [*_faults(lens, models), *_swapped_images(tried, models), *_mirrored_satellites(tried, models)],
        len(models.solved) / _ROWS,
    )
    if solved_fraction < 0.2:
        better = _likely_shear(lens) if lens.shear else None
        advice = (
            f"Try shear = {list(better)}."
            if better and better != lens.shear
            else "Check the images and priors."
        )
        mistakes.append(
            f"Only {solved_fraction:.0%} of smooth models reproduce the image positions. {advice}"
        )
    if not len(models.solved):
        return LensCheck(lens, 0.0, None, measured, {}, proposed, mistakes)

    best = realization(models.simulator, int(models.solved[models.fits().argmax()]))
    centre = np.median([models.columns[f"center_{axis}"][models.solved] for axis in "xy"], axis=1)
    if np.hypot(*(centre - best.draw["centre"])) > 0.4 * lens.einstein_radius:
        mistakes.append(
            f"The galaxy comes out at ({centre[0]:.2f}, {centre[1]:.2f}). Are the positions relative to it?"
        )
    spread = np.percentile(np.exp(models.measurement.log_ratios(models.log_mu)), [2.5, 50, 97.5], axis=0)
    return LensCheck(
        lens,
        solved_fraction,
        best,
        measured,
        dict(zip(names, map(tuple, spread.T.tolist()))),
        proposed,
        mistakes,
    )


def refuse_faulty(lens: Lens) -> None:
    """Before long work: the mistakes that no true lens looks like, and that would give a wrong answer."""
    for fault in _faults(lens, _SmoothModels(lens, _QUICK_ROWS)):
        raise QuadpkError(f"{lens.name}: {fault}")


def _faults(lens: Lens, models: _SmoothModels) -> list[str]:
    if not len(models.solved):
        return []
    found, fitted = [misreading(lens, models.log_mu)], np.median(models.columns["theta_e"][models.solved])
    if lens.einstein_radius < _NARROWEST_CONE * fitted:
        found.append(
            f"einstein_radius: is {lens.einstein_radius:g}, but the images give {fitted:.2f} arcsec. It sizes the "
            "cone of halos, which would miss many of those near the images. Leave it out."
        )
    return [fault for fault in found if fault]


def _swapped_images(lens: Lens, models: _SmoothModels) -> list[str]:
    def moved(order: tuple[int, ...]) -> list[int]:
        return [i for i in range(4) if order[i] != i]

    best = max(permutations(range(4)), key=lambda order: models.evidence(order) - len(moved(order)))
    if not models.evidence(best) > max(models.evidence() + _DECISIVE, -2 * _DECISIVE):
        return []
    labels = sorted(lens.labels)
    moves = ", and ".join(f"{labels[i]}'s flux at {labels[best[i]]}" for i in moved(best))
    return [
        f"Are images swapped? Smooth models fit far better with {moves}. A real anomaly can look the same."
    ]


def _mirrored_satellites(lens: Lens, models: _SmoothModels) -> list[str]:
    found = []
    for i, satellite in enumerate(lens.satellites):
        evidence = {}
        for axes, (x, y) in _MIRRORS.items():
            mirrored = satellite.model_copy(update={"x": x * satellite.x, "y": y * satellite.y})
            satellites = [*lens.satellites[:i], mirrored, *lens.satellites[i + 1 :]]
            evidence[axes] = _SmoothModels(lens.model_copy(update={"satellites": satellites})).evidence()
        axes = max(evidence, key=evidence.__getitem__)
        if evidence[axes] > max(models.evidence() + _DECISIVE / 2, -2 * _DECISIVE):
            found.append(
                f"Is satellite {i + 1} mirrored? Smooth models fit far better with the sign of its {axes} changed."
            )
    return found
