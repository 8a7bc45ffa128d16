"""Families of power spectra: named parameters, their ranges, and P/P_ΛCDM."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from quadpk.arrays import Array, namespace
from quadpk.errors import file_of, users_code

from . import spectrum
from .parameters import check_known, check_ranges

Values = Mapping[str, Array]
BAND_K_PER_MPC = (3, 10, 30, 100, 300)
BANDS = tuple(f"band_{k}" for k in BAND_K_PER_MPC)
_BANDS_START_PER_MPC = 1.0
_LCDM_WITHIN = 2e-6  # in ln P


@dataclass(frozen=True)
class Family:
    """`log_ratio(values, k)` is ln(P/P_ΛCDM) at k in 1/Mpc. Each value has a last axis of length one.

    The prior is uniform within `parameters`, except that one named in `expected` is normal about
    that function of those before it. `lcdm` has the values that give ΛCDM, for forecasts, and
    `labels` the axis labels.
    """

    name: str
    parameters: Mapping[str, tuple[float, float]]
    log_ratio: Callable[[Values, np.ndarray], Array]
    expected: Mapping[str, Callable[[Values], Array]] = field(default_factory=dict)
    lcdm: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    q_s_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # narrower, for the q_s route
    settings: frozenset[str] = frozenset()  # of `Theory`, that it was built from

    def check(self) -> None:
        check_ranges(self.name, self.parameters)
        check_known(self.name, self.parameters, expected=self.expected, lcdm=self.lcdm, labels=self.labels)

    def at(self, values: Values, k_per_mpc: np.ndarray) -> Array:
        """ln(P/P_ΛCDM) as (…, k), for values of any one shape."""
        xp = namespace(*values.values())
        columns = {name: xp.asarray(values[name])[..., None] for name in self.parameters}
        shape = np.broadcast_shapes(np.shape(k_per_mpc), *(column.shape for column in columns.values()))
        with users_code(f"the family {self.name}", file_of(self.log_ratio)):
            return xp.broadcast_to(xp.asarray(self.log_ratio(columns, np.array(k_per_mpc))), shape)

    def is_lcdm(self, values: Values) -> bool:
        return bool(abs(np.asarray(self.at(values, np.geomspace(0.1, 1e4, 500)))).max() < _LCDM_WITHIN)

    def expected_value(self, name: str, earlier: Values) -> Array:
        with users_code(f"{self.name}'s expected {name}", file_of(self.expected[name])):
            return self.expected[name](earlier)


def _running(pivot_per_mpc: float, values: Values, k: np.ndarray) -> Array:
    q_p = namespace(*values.values()).concatenate([values[name] for name in spectrum.PARAMETERS], axis=-1)
    return spectrum.log_power_ratio(q_p, k, pivot_per_mpc)


def running(pivot_per_mpc: float = 1.0) -> Family:
    """A pivot with no standard prior has unbounded ranges, for the user to narrow."""
    half_widths = spectrum.PRIOR_HALF_WIDTHS.get(pivot_per_mpc, (np.inf,) * 3)
    ranges = {
        name: (centre - half, centre + half)
        for name, centre, half in zip(spectrum.PARAMETERS, spectrum.LCDM, half_widths)
    }
    return Family(
        "running",
        ranges,
        partial(_running, pivot_per_mpc),
        lcdm=dict(zip(spectrum.PARAMETERS, spectrum.LCDM)),
        labels={"n_s": "$n_s$", "a_run": r"$a_\mathrm{run}$", "b_run": r"$b_\mathrm{run}$"},
        settings=frozenset({"pivot"}),
    )


def _broken_power_law(values: Values, k: np.ndarray) -> Array:
    beyond = np.log(k) - np.log(10) * values["log10_k_break"]
    return values["delta_n"] * namespace(beyond).maximum(beyond, 0)


def _bump(values: Values, k: np.ndarray) -> Array:
    distance = (np.log(k) - np.log(10) * values["log10_k_peak"]) / values["bump_width"]
    xp = namespace(distance)
    return xp.log1p(values["bump_height"] * xp.exp(-0.5 * distance**2))


def _band_powers(values: Values, k: np.ndarray) -> Array:
    """Straight lines in log-log between the bands, from ΛCDM at 1/Mpc, and level past the last."""
    nodes = np.log([_BANDS_START_PER_MPC, *BAND_K_PER_MPC])
    tents = [np.interp(np.log(k), nodes, peak) for peak in np.eye(len(nodes))[1:]]
    return np.log(10) * sum(values[name] * tent for name, tent in zip(BANDS, tents))


def _continued_line(band: int, values: Values) -> Array:
    nodes = np.log([_BANDS_START_PER_MPC / 3, _BANDS_START_PER_MPC, *BAND_K_PER_MPC])[band : band + 3]
    before, last = [0.0, 0.0, *(values[name] for name in BANDS[:band])][-2:]
    return last + (last - before) * (nodes[2] - nodes[1]) / (nodes[1] - nodes[0])


BROKEN_POWER_LAW = Family(
    "broken-power-law",
    {"log10_k_break": (0.0, 1.7), "delta_n": (-1.0, 1.0)},
    _broken_power_law,
    lcdm={"delta_n": 0.0},
)
BUMP = Family(
    "bump",
    {"bump_height": (0.0, 10.0), "log10_k_peak": (0.7, 2.3), "bump_width": (0.2, 2.0)},
    _bump,
    lcdm={"bump_height": 0.0},
    q_s_ranges={"bump_width": (1.0, 2.0)},
)
BAND_POWERS = Family(
    "band-powers",
    {name: (-0.5 * (i + 1), 0.5 * (i + 1)) for i, name in enumerate(BANDS)},
    _band_powers,
    {name: partial(_continued_line, i) for i, name in enumerate(BANDS)},
    lcdm=dict.fromkeys(BANDS, 0.0),
)


def shipped_families(pivot_per_mpc: float = 1.0) -> dict[str, Family]:
    return {family.name: family for family in (running(pivot_per_mpc), BROKEN_POWER_LAW, BUMP, BAND_POWERS)}
