"""The drawn quantities that a run may hold fixed, and their priors."""

from collections.abc import Iterable, Mapping

from quadpk.errors import QuadpkError, suggestion
from quadpk.lenses.lens import AXIS_RATIO_LIMITS, SLOPE_LIMITS, Lens
from quadpk.models.distributions import Prior
from quadpk.models.halo_model import HaloModel

from .galaxy import MainGalaxy

_FIXED_LIMITS = {
    "gamma": SLOPE_LIMITS,
    "axis_ratio": AXIS_RATIO_LIMITS,
    "shear": (0, 0.8),
    "source_fwhm_pc": (0.1, 500),
    **dict.fromkeys(("a1", "a3", "a4"), (-0.1, 0.1)),
}


def nuisance_priors(lens: Lens, galaxy: MainGalaxy, model: HaloModel) -> dict[str, Prior]:
    """By their names in a bank, in the order in which they are drawn."""
    ranges = {
        "source_fwhm_pc": lens.source.fwhm_pc,
        **{f"second_{name}": bounds for name, bounds in lens.source.second_component or ()},
        **model.nuisances,
    }
    return galaxy.drawn | {name: Prior.spanning(bounds) for name, bounds in ranges.items()}


def check_fixed(
    fixed: Mapping[str, float], model: HaloModel, nuisances: Mapping[str, Prior], solved_for: Iterable[str]
) -> None:
    allowed = {**model.parameters, **{name: _FIXED_LIMITS[name] for name in solved_for}}
    allowed |= {name: _FIXED_LIMITS.get(name, prior.bounds) for name, prior in nuisances.items()}
    for name, value in fixed.items():
        if name not in allowed:
            raise QuadpkError(f"{name} is not a parameter that can be fixed. {suggestion(name, allowed)}")
        low, high = allowed[name]
        if not low <= value <= high:
            raise QuadpkError(f"{name} = {value} is outside its range, {low} to {high}.")
