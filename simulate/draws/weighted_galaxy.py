"""The default galaxy: every parameter has a prior, and each row the weight that makes it follow that prior.

Four images leave a power law with shear one free direction. So t, the ellipticity's component along the
line of solutions, is drawn from a proposal g, and the other six unknowns u are solved for. The weight is

    π(e1, e2) π(γ1, γ2) π(centre) Σμ / (Πμ |det ∂F/∂u| g(t)),

with F the differences between the images' sources. Σμ is the bias of a flux-limited sample.
"""

from collections.abc import Mapping

import numpy as np

from quadpk.arrays import Columns
from quadpk.lenses.lens import AXIS_RATIO_LIMITS, SLOPE_LIMITS, GlobularClusters, Lens
from quadpk.models.distributions import Prior
from quadpk.simulate.kernel.interface import E1, E2, ELLIPTICITY, POSITION_ANGLE, SHEAR, Outcome
from quadpk.simulate.kernel.tracing.unknowns import Held

from .chance import Supply
from .galaxy import MainGalaxy
from .line import Line
from .multipoles import from_major_axis

_AXIS_RATIO = Prior(mean=0.8, sd=0.2, range=(0.4, 0.999))
_SHEAR = Prior(median=0.08, dex=0.3)
_FIXED_AXIS_RATIO_SD, _FIXED_SHEAR_SD = 0.01, 0.005  # no exact solve can hold either, so a narrow prior does
_LEAST_MU = 0.1  # of the halo-free one, in the weight alone: else a row with one dark image would take it all


def _with_width(prior: Prior, sd: float, limits: tuple[float, float]) -> Prior:
    return prior if prior.fixed is None else Prior(mean=prior.fixed, sd=sd, range=limits)


class WeightedGalaxy(MainGalaxy):
    slope, multipoles, clusters = (
        Prior(mean=2.1, sd=0.1, range=SLOPE_LIMITS),
        "elliptical",
        GlobularClusters(),
    )
    stored = (*MainGalaxy.stored, "shear", "position_angle")

    def __init__(self, lens: Lens, fixed: Mapping[str, float], line: Line) -> None:
        super().__init__(lens, fixed)
        given = {
            "axis_ratio": lens.macromodel.axis_ratio or _AXIS_RATIO,
            "shear": Prior.spanning(lens.shear) if lens.shear else _SHEAR,
        }
        given |= {name: Prior(fixed=fixed[name]) for name in given.keys() & fixed.keys()}
        self.line, self.axis_ratio = (
            line,
            _with_width(given["axis_ratio"], _FIXED_AXIS_RATIO_SD, AXIS_RATIO_LIMITS),
        )
        self._shear = _with_width(given["shear"], _FIXED_SHEAR_SD, (0, 0.8))

    def tilt(self, uniforms: np.ndarray, draws: np.ndarray) -> None:
        draws["log_galaxy_proposal"] = self.line.tilt(uniforms)

    def draw_starts(self, supply: Supply, draws: np.ndarray) -> None:
        (starts, log_density), is_turned, across = (
            self.line.starts(next(supply)),
            next(supply) < 0.5,
            1j * self.line.along,
        )
        draws["log_galaxy_proposal"] += log_density
        starts[:, POSITION_ANGLE] = 0.5 * np.arctan2(starts[:, E2], starts[:, E1]) + np.pi * is_turned
        draws["starts"][:, 0], draws["start_count"], draws["held"] = starts, 1, Held.ALONG_LINE
        draws["across"], draws["shear_origin"] = (across.real, across.imag), (self.centre.x, self.centre.y)

    def solved_columns(self, draws: np.ndarray, results: np.ndarray) -> Columns:
        columns, ellipticity = (
            dict(super().solved_columns(draws, results)),
            results["macromodel"][:, ELLIPTICITY],
        )
        if self.multipoles != "aligned":
            columns |= from_major_axis(draws, columns["position_angle"])
        with np.errstate(all="ignore"):
            log_weight = (
                self.log_prior(results)
                + self._log_volume(results)
                - draws["log_galaxy_proposal"]
                - self.line.log_level
            )
        is_exact = (results["outcome"] == Outcome.EXACT) & np.isfinite(log_weight)
        return columns | {
            "axis_ratio": (1 - ellipticity) / (1 + ellipticity),
            "log_weight": np.where(is_exact, log_weight, -np.inf),
        }

    def centre_offsets(self, results: np.ndarray) -> np.ndarray:
        return np.hypot(*(results["seen_centre"] - (self.centre.x, self.centre.y)).T)

    def log_prior(self, results: np.ndarray) -> np.ndarray:
        """In Cartesian components, up to a constant."""
        e, shear, offset = *results["macromodel"][:, [ELLIPTICITY, SHEAR]].T, self.centre_offsets(results)
        of_shape = self.axis_ratio.log_density((1 - e) / (1 + e)) - np.log(e * (1 + e) ** 2)
        of_centre = np.where(
            offset <= (self.centre.within or np.inf), -0.5 * (offset / self.centre.sd) ** 2, -np.inf
        )
        return of_shape + self._shear.log_density(shear) - np.log(shear) + of_centre

    def _log_volume(self, results: np.ndarray) -> np.ndarray:
        mu = np.maximum(results["mu"], _LEAST_MU * results["halo_free_mu"])
        return np.log(mu.sum(axis=1) / mu.prod(axis=1)) - np.maximum(
            results["log_jacobian"], self.line.least_log_jacobian
        )
