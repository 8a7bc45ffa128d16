"""Checking a lens before it is simulated: its smooth models, and the mistakes that they point to."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.special import logsumexp

from quadpk.errors import QuadpkError
from quadpk.lenses.catalogue import LensSource, load_lens
from quadpk.lenses.lens import Lens
from quadpk.lenses.measurement import Measurement, log_magnifications
from quadpk.lenses.misreadings import log_fits, misreading
from quadpk.lenses.weights import evenly_weighted

from .line_search import NoGalaxyError
from .realization import Realization, realization
from .smooth import smooth_simulator

_ROWS, _QUICK_ROWS = 2000, 500
_NARROWEST_CONE = 0.7  # in the galaxy's Einstein radius. At 0.5 the halos' scatter is a tenth too low
_FARTHEST_CENTRE = 5.0  # in its prior's sd
_DECISIVE = 5.0  # in ln(evidence)
_MIRRORS = {"x": (-1, 1), "y": (1, -1), "x and y": (-1, -1)}


@dataclass(frozen=True)
class LensCheck:
    lens: Lens
    solved_fraction: float
    best: Realization | None  # the smooth model nearest to the measured ratios
    measured: dict[str, tuple[float, float]]  # by ratio: its value and error
    predicted: dict[str, tuple[float, float, float]]  # the 2.5, 50 and 97.5 percentiles over smooth models
    proposed_shear: tuple[float, float] | None  # for the paper's galaxy, if the lens gives no range
    mistakes: list[str]


class _SmoothModels:
    """`solved` numbers rows in proportion to their weights, so that they count alike."""

    def __init__(self, lens: Lens, rows: int = _ROWS) -> None:
        self.simulator, self.measurement = smooth_simulator(lens), Measurement(lens)
        self.columns = self.simulator.columns(range(rows))
        self.solved = evenly_weighted(self.columns["log_weight"], rows)
        self.log_mu = log_magnifications(self.columns, lens)[self.solved]

    def fits(self, order: tuple[int, ...] = (0, 1, 2, 3)) -> np.ndarray:
        """ln of each solved model's likelihood, with errors widened for halos, and its images in `order`."""
        return log_fits(self.measurement, self.log_mu[:, order])

    def evidence(self, order: tuple[int, ...] = (0, 1, 2, 3)) -> float:
        return float(logsumexp(self.fits(order)) - np.log(len(self.solved)))

    def likely_shear(self) -> tuple[float, float]:
        low, high = np.percentile(self.columns["shear"][self.solved], [1, 99])
        return float(np.floor(100 * low) / 100), float(np.ceil(100 * high) / 100)


def check_lens(lens: LensSource) -> LensCheck:
    """Fit smooth models across the lens's priors, and compare their flux ratios with the measured ones."""
    lens = load_lens(lens)
    measurement, (reference, *others) = Measurement(lens), lens.photometry.labels
    names, ratios = [f"{label}/{reference}" for label in others], measurement.ratios
    measured = dict(zip(names, zip(ratios.tolist(), (ratios * measurement.relative_ratio_errors).tolist())))
    try:
        models = _SmoothModels(lens)
    except NoGalaxyError as error:
        return LensCheck(lens, 0.0, None, measured, {}, None, [str(error), *_strained_shear(lens, None)])
    mistakes = [
        *_faults(lens, models),
        *_swapped_images(lens, models),
        *_mirrored_satellites(lens, models),
        *_strained_shear(lens, models),
    ]
    solved_fraction = float(models.columns["solved"].mean())
    proposed = None if lens.shear or lens.paper else models.likely_shear()
    best = realization(models.simulator, int(models.solved[models.fits().argmax()]))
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
    found, fitted = [misreading(lens, models.log_mu)], np.median(models.columns["theta_e"][models.solved])
    if lens.einstein_radius < _NARROWEST_CONE * fitted:
        found.append(
            f"einstein_radius: is {lens.einstein_radius:g}, but the images give {fitted:.2f} arcsec. It sizes the "
            "cone of halos, which would miss many of those near the images. Leave it out."
        )
    centre = lens.centre
    x, y = (np.median(models.columns[f"center_{axis}"][models.solved]) for axis in "xy")
    if np.hypot(x - centre.x, y - centre.y) > _FARTHEST_CENTRE * centre.sd:
        found.append(
            f"macromodel.centre: the images put the galaxy near ({x:.2f}, {y:.2f}), and its prior is ({centre.x:g}, "
            f"{centre.y:g}) ± {centre.sd:g}. Are the positions relative to it? If not, give centre = {{ x, y, sd }}."
        )
    return [fault for fault in found if fault]


def _strained_shear(lens: Lens, models: _SmoothModels | None) -> list[str]:
    if lens.shear is None:
        return []
    try:
        low, high = _SmoothModels(lens.model_copy(update={"shear": None}), _QUICK_ROWS).likely_shear()
    except NoGalaxyError:
        return []
    advice = (
        f"shear: the images ask for {low:g} to {high:g}, and the lens gives {list(lens.shear)}. Leave it out."
    )
    return [advice] if models is None or lens.shear[0] > high or lens.shear[1] < low else []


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
            with suppress(NoGalaxyError):
                evidence[axes] = _SmoothModels(lens.model_copy(update={"satellites": satellites})).evidence()
        axes = max(evidence, key=evidence.__getitem__, default="")
        if axes and evidence[axes] > max(models.evidence() + _DECISIVE / 2, -2 * _DECISIVE):
            found.append(
                f"Is satellite {i + 1} mirrored? Smooth models fit far better with the sign of its {axes} changed."
            )
    return found
