"""Photometry that is not what it claims to be: percentages, magnitudes, or ratios upside down.

A real anomaly moves one image or two, as it pleases. A misreading is told from it by the one
simple change that brings every ratio to the models' at once.
"""

import numpy as np
from scipy.special import logsumexp

from .lens import Lens
from .measurement import Measurement

ANOMALOUS = "anomalous"  # the tag of a lens whose fluxes are known to be right
FARTHEST_LOG_RATIO = 3.0  # from the models' usual one: no emulator reaches further
_HALO_SCATTER = 0.1  # in a log ratio: what a smooth model cannot be expected to explain
_DECISIVE, _PLAUSIBLE = 8.0, -4.0  # in ln(evidence)
_QUASAR_MAGNITUDES = (12, 27)
_MAGNITUDES = "Are they magnitudes? Give fluxes, 10^(−0.4 m), and their errors."
_LOG_FLUX_PER_MAGNITUDE = -0.4 * np.log(10)


def log_fits(
    measurement: Measurement, log_mu: np.ndarray, log_ratios: np.ndarray | None = None
) -> np.ndarray:
    """ln of each model's likelihood over a perfect one's, with errors widened for halos."""
    offsets = measurement.log_ratios(log_mu) - (
        np.log(measurement.ratios) if log_ratios is None else log_ratios
    )
    return -0.5 * ((offsets / np.hypot(measurement.relative_ratio_errors, _HALO_SCATTER)) ** 2).sum(axis=1)


def misreading(lens: Lens, log_mu: np.ndarray) -> str | None:
    """What is wrong with the photometry, to judge by the magnifications of solved models."""
    measurement = Measurement(lens)
    as_given, usual = np.log(measurement.ratios), np.median(measurement.log_ratios(log_mu), axis=0)

    def evidence(log_ratios: np.ndarray) -> float:
        return float(logsumexp(log_fits(measurement, log_mu, log_ratios)) - np.log(len(log_mu)))

    readings, standing = _other_readings(measurement), evidence(as_given)
    question = max(readings, key=lambda question: evidence(readings[question]))
    is_misread = evidence(readings[question]) > max(standing + _DECISIVE, _PLAUSIBLE)
    low, high = _QUASAR_MAGNITUDES
    # Fluxes would seldom all lie in that range, so there it is enough that magnitudes fit better.
    in_range = measurement.on_fluxes and low < measurement.values.min() and measurement.values.max() < high
    if in_range and evidence(readings[_MAGNITUDES]) > standing + 1:
        question, is_misread = _MAGNITUDES, True
    found = f"photometry: its ratios are {measurement.ratios.round(3)}, and the models' about {np.exp(usual).round(3)}"
    if (abs(as_given - usual) > FARTHEST_LOG_RATIO).any():
        return f"{found}, so no simulation comes near. {question if is_misread else 'Check its labels and units.'}"
    if is_misread and ANOMALOUS not in map(str.lower, lens.tags):
        return f'{found}. {question} If they are right as they stand, give the lens tags = ["{ANOMALOUS}"].'
    return None


def _other_readings(measurement: Measurement) -> dict[str, np.ndarray]:
    values, log_ratios = measurement.values, np.log(measurement.ratios)
    readings = {
        "Are they upside down? Give each image's flux, or its flux over the reference's.": -log_ratios
    }
    if measurement.on_fluxes:
        return readings | {_MAGNITUDES: _LOG_FLUX_PER_MAGNITUDE * (values[1:] - values[0])}
    return readings | {
        _MAGNITUDES: _LOG_FLUX_PER_MAGNITUDE * values,
        "Are they in percent? Give 86% as 0.86.": log_ratios - np.log(100),
    }
