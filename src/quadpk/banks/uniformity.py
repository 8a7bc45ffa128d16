"""Whether another program's draws are what their user says: uniform over a range, and filling it."""

import numpy as np
from scipy import stats

_CHANCE = 1e-5  # of refusing draws that are as stated
_BINS = (2, 4, 8, 16)
_OUTER_ROWS, _FEWEST_ROWS = 10, 500  # fewer rows show no shape, and cannot be trained on
_FADED = 0.5  # of the mean density. A likelihood that ends within the range fades below it; a prior does not


def fault_in_draws(values: np.ndarray, low: float, high: float, tried: int | None) -> str | None:
    """If only some of `tried` draws were kept, they follow the likelihood, and less can be asked of them."""
    unit, span = np.sort((values - low) / (high - low)), f"runs from {values.min():g} to {values.max():g}"
    if not (unit[0] >= 0 and unit[-1] <= 1):
        return f"{span}, which is not within the range given, {low:g} to {high:g}"
    if any(_stops_short(end, tried is None) for end in (unit, 1 - unit[::-1])):
        return (
            f"{span}, and so does not fill the range given, {low:g} to {high:g}. Give the one it was drawn in"
        )
    if _is_crowded(unit, tried) if tried else stats.kstest(unit, "uniform").pvalue < _CHANCE:
        return (
            f"was not drawn uniformly from {low:g} to {high:g}: its quartiles are "
            + ", ".join(f"{x:.3g}" for x in np.percentile(values, [25, 50, 75]))
            + ". Give a column that was, such as its logarithm"
        )
    return None


def _stops_short(unit: np.ndarray, is_complete: bool) -> bool:
    """Whether the gap below the lowest is too wide for chance."""
    if is_complete:
        return (1 - unit[0]) ** len(unit) < _CHANCE
    if len(unit) < _FEWEST_ROWS:
        return False
    count = max(_OUTER_ROWS, len(unit) // 100)
    outer = unit[count] - unit[0]
    has_faded = count * (unit[-1] - unit[0]) < _FADED * len(unit) * outer
    return unit[0] > 0 and not has_faded and (outer / unit[count]) ** count < _CHANCE


def _is_crowded(unit: np.ndarray, tried: int) -> bool:
    """Whether more were kept in a part of the range than would have been drawn there. `tried` may be rough."""
    return any(
        np.histogram(unit, bins, (0, 1))[0].max() > stats.poisson.isf(_CHANCE, 2 * tried / bins)
        for bins in _BINS
    )
