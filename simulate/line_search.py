"""Finding a lens's line of smooth solutions, and a proposal along it, by a global search without halos.

What it finds sets only how even the weights are. The likelihood does not depend on it.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import logsumexp, ndtri, softmax

from quadpk.errors import QuadpkError
from quadpk.lenses.lens import GlobularClusters, Lens, Source
from quadpk.lenses.measurement import effective_sample_size
from quadpk.models.halo_model import HaloModel
from quadpk.models.q_s import NO_HALOS
from quadpk.physics import Physics
from quadpk.settings import MAX_LENSES, MAX_REALIZATIONS
from quadpk.simulate.draws.galaxy import PaperGalaxy
from quadpk.simulate.draws.line import EDGES, Line
from quadpk.simulate.draws.multipoles import PRIORS
from quadpk.simulate.draws.priors import Priors
from quadpk.simulate.draws.weighted_galaxy import WeightedGalaxy
from quadpk.simulate.kernel.interface import (
    CENTER_X,
    CENTER_Y,
    E1,
    E2,
    ELLIPTICITY,
    MACROMODEL,
    THETA_E,
    Outcome,
)
from quadpk.theory.cosmology import PLANCK18

from .batch import run_batch
from .distances import distance_table

_DIRECTIONS, _SEARCH_ROWS, _REFINING_ROWS = 4, 150, (400, 800, 2000)
_FEWEST_FITTED = 40  # rows: the weights are tempered until this many count
# The proposal: the solutions' density under kernels of these widths in t, and a flat rest, since halos move them.
_KERNELS, _FLAT_SHARE = {0.008: 0.6, 0.03: 0.37}, 0.03
_T = (EDGES[1:] + EDGES[:-1]) / 2
_ROUND, _ROUND_SHARE = 0.03, 0.7  # within this ellipticity the prior's 1/e peak needs rows of its own
_TILT_CELLS, _TILTED_ABOVE_CHI_SQUARED, _UNTILTED_SHARE = 20, 60.0, 0.2
_TIED_ABOVE_SD, _TIE_STRENGTH = 3.5, 0.75
# Where the line folds back on itself, the Jacobian passes through zero, and one row could take all the weight.
_LEAST_JACOBIAN = 0.1  # of its median; under 2% of any shipped lens's weight lies below it
_FIRST_ROW = 10 * MAX_REALIZATIONS  # past those of any bank or mock
_OF_GALAXY = ("gamma", "shear", "axis_ratio", *PRIORS)


def priors_of(lens: Lens, physics: Physics, model: HaloModel) -> Priors:
    if physics.galaxy == "gilman2022":
        return Priors(PaperGalaxy(lens, physics.fixed), physics, model)
    # The source and the clusters hardly move the line.
    bare = {"source": Source(fwhm_pc=(1, 1)), "globular_clusters": GlobularClusters(radius=0)}
    fixed = tuple((name, x) for name, x in sorted(physics.fixed.items()) if name in _OF_GALAXY)
    line = _line_of(lens.model_copy(update=bare).model_dump_json(), fixed)
    return Priors(WeightedGalaxy(lens, physics.fixed, line), physics, model)


@lru_cache(MAX_LENSES)
def _line_of(lens_json: str, fixed: tuple[tuple[str, float], ...]) -> Line:
    search = _Search(Lens.model_validate_json(lens_json), dict(fixed))
    line = search.first_line()
    for count in _REFINING_ROWS:
        line = search.refined(line, count)
    return line


class _Search:
    def __init__(self, lens: Lens, fixed: Mapping[str, float]) -> None:
        self._lens, self._physics = lens, Physics(galaxy="weighted", fixed={**NO_HALOS, **fixed})
        self._distances, self._rows_done = distance_table(PLANCK18, lens.z_source), _FIRST_ROW
        flattest = WeightedGalaxy(lens, fixed, Line(1, np.zeros(0), np.zeros(0))).axis_ratio.bounds[0]
        self._allowed = abs(_T) < (1 - flattest) / (1 + flattest) + EDGES[1] - EDGES[0]
        self._flat = self._allowed / self._allowed.sum()
        start, centre = np.zeros((2, len(MACROMODEL))), lens.centre
        start[0, [THETA_E, CENTER_X, CENTER_Y]] = lens.typical_radius, centre.x, centre.y
        self._blind = Line(1, start, self._flat)
        self._plain = self._priors(self._blind)
        (self._of_t,) = np.setdiff1d(self._plain.smooth_uniforms, self._plain.drawn_uniforms)

    def _priors(self, line: Line) -> Priors:
        return Priors(
            WeightedGalaxy(self._lens, self._physics.fixed, line), self._physics, self._physics.halos()
        )

    def _fresh_chance(self, count: int) -> np.ndarray:
        self._rows_done += count
        return self._plain.chance(range(self._rows_done - count, self._rows_done))

    def first_line(self) -> Line:
        """Each direction is held in turn. A row that is solved again a little further on shows the line's own."""
        found = []
        for along in np.exp(1j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS):
            priors, chance = self._priors(replace(self._blind, along=along)), self._fresh_chance(_SEARCH_ROWS)
            columns, _, results, _ = run_batch(priors, self._distances, chance)
            chance["uniforms"][:, self._of_t] = 0.99 * chance["uniforms"][:, self._of_t] + 0.01 * (
                chance["uniforms"][:, self._of_t] < 0.5
            )
            further = run_batch(priors, self._distances, chance).results
            steps = (further["macromodel"] - results["macromodel"])[:, [E1, E2]] @ (1, 1j)
            found.append(
                (
                    np.where(further["outcome"] == Outcome.EXACT, columns["log_weight"], -np.inf),
                    results["macromodel"],
                    steps,
                )
            )
        log_weights, models, steps = self._with_weight(*map(np.concatenate, zip(*found)))
        along = np.exp(0.5j * np.angle(_evened(log_weights) @ np.exp(2j * np.angle(steps))).round(2))
        return Line(along, _fitted_start(along, models, log_weights), self._flat)

    def _with_weight(self, log_weights: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
        if (kept := np.isfinite(log_weights)).sum() < 3:
            raise NoGalaxyError(
                f"{self._lens.name}: no smooth galaxy within its priors gives these four images. Check their "
                "positions, its satellites, and any shear, axis_ratio or centre that the file gives."
            )
        return [x[kept] for x in (log_weights, *others)]

    def refined(self, line: Line, count: int) -> Line:
        chance = self._fresh_chance(count)
        columns, _, results, _ = run_batch(self._priors(line), self._distances, chance)
        log_weights, results, uniforms = self._with_weight(columns["log_weight"], results, chance["uniforms"])
        weights, models = _evened(log_weights), results["macromodel"]
        t = _along(line.along, models)
        line.tilt(uniforms.T)
        tilts = {
            int(i): found
            for i in self._plain.drawn_uniforms
            if (found := _tilt(uniforms[:, i], weights)) is not None
        }
        shares = self._shares(t, weights, weights @ (models[:, ELLIPTICITY] < _ROUND))
        uniforms[:, self._of_t] = (t - EDGES[0]) / (EDGES[-1] - EDGES[0])
        for index, own in (tilts | {self._of_t: shares}).items():
            uniforms[:, index] = np.interp(
                uniforms[:, index], np.linspace(0, 1, len(own) + 1), np.append(0, own.cumsum())
            )
        typical = np.percentile(results["log_jacobian"], 50, weights=weights, method="inverted_cdf")
        return Line(
            line.along,
            _fitted_start(line.along, models, log_weights),
            shares,
            tilts,
            *_ties(uniforms, self._plain.smooth_uniforms, weights),
            least_log_jacobian=round(float(typical), 2) + np.log(_LEAST_JACOBIAN),
            log_level=line.log_level + float(np.round(logsumexp(log_weights) - np.log(count))),
        )

    def _shares(self, t: np.ndarray, weights: np.ndarray, round_share: float) -> np.ndarray:
        counts, step = np.histogram(t, EDGES, weights=weights)[0], EDGES[1] - EDGES[0]
        smoothed = sum(share * gaussian_filter1d(counts, width / step) for width, share in _KERNELS.items())
        peak = (abs(_T) < _ROUND) / abs(_T)
        shares = (
            smoothed + _FLAT_SHARE * self._flat + _ROUND_SHARE * round_share * peak / peak.sum()
        ) * self._allowed
        return shares / shares.sum()


def _along(along: complex, models: np.ndarray) -> np.ndarray:
    return models[:, E1] * along.real + models[:, E2] * along.imag


def _fitted_start(along: complex, models: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    root = np.sqrt(_evened(0.3 * log_weights))[:, None]  # it must serve the unlikely rows too
    return np.linalg.lstsq(root * np.vander(_along(along, models), 2, increasing=True), root * models)[
        0
    ].round(4)


def _tilt(uniforms: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """None unless the weights plainly favour some of their values."""
    shares = np.histogram(uniforms, _TILT_CELLS, (0, 1), weights=weights)[0]
    if effective_sample_size(weights) * _TILT_CELLS**2 * shares.var() < _TILTED_ABOVE_CHI_SQUARED:
        return None
    return (1 - _UNTILTED_SHARE) * gaussian_filter1d(shares, 1.0) + _UNTILTED_SHARE / _TILT_CELLS


def _ties(
    uniforms: np.ndarray, indices: np.ndarray, weights: np.ndarray
) -> tuple[tuple[int, ...], np.ndarray]:
    """Those of `indices` that the weights plainly correlate, and the root of a weaker correlation."""
    covariance = np.cov(ndtri(uniforms[:, indices].clip(1e-4, 1 - 1e-4)).T, aweights=weights)
    correlation = covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2)) - np.eye(len(indices))
    correlation *= _TIE_STRENGTH * (
        abs(correlation) * np.sqrt(effective_sample_size(weights)) > _TIED_ABOVE_SD
    )
    tied = correlation.any(axis=0)
    variances, axes = np.linalg.eigh(correlation[np.ix_(tied, tied)])
    return tuple(indices[tied].tolist()), (
        axes * np.sqrt(np.maximum(1 + variances, 1 - _TIE_STRENGTH)) @ axes.T
    ).round(3)


class NoGalaxyError(QuadpkError):
    """The images and the priors exclude each other."""


def _evened(log_weights: np.ndarray) -> np.ndarray:
    """Shares, from the highest power of the weights that leaves enough rows to fit."""
    wanted = min(_FEWEST_FITTED, np.isfinite(log_weights).sum() / 2)
    tempered = (softmax(0.7**n * log_weights) for n in range(60))
    return next(shares for shares in tempered if effective_sample_size(shares) >= wanted)
