"""The likelihood of one spectrum over ΛCDM's by the direct route: brute force, with no q_s and no emulator."""

import tempfile
from collections.abc import Iterable, Sequence

import numpy as np

from quadpk.banks.annealed import best_weights
from quadpk.errors import QuadpkError
from quadpk.lenses.catalogue import LensSource, load_lenses
from quadpk.lenses.lens import Lens
from quadpk.lenses.measurement import effective_sample_size
from quadpk.settings import SimulateSettings
from quadpk.simulate.campaign import simulate_banks
from quadpk.theory.families import Family
from quadpk.theory.settings import Theory
from quadpk.theory.user_spectra import Spectrum, as_ratio, ratio_at

from .scoring import Score, notes_on

_FEWEST_EFFECTIVE_ROWS = 10


def score_directly(
    spectrum: Spectrum,
    lenses: Iterable[LensSource] = (),
    settings: SimulateSettings | None = None,
    *,
    theory: Theory | None = None,
    progress: bool = False,
) -> Score:
    """Simulate `settings.realizations` of each lens with this spectrum's halos, and as many with ΛCDM's."""
    checked = as_ratio(spectrum, "ratio")
    found, settings = load_lenses(lenses), settings or SimulateSettings()
    for name in sorted(settings.changed_fields & {"halo_model", "shard"}):
        raise QuadpkError(f"simulate.{name}: does not apply to the score of one spectrum.")

    def log_ratio(_: object, k_per_mpc: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(ratio_at(checked, k_per_mpc), 1e-30))

    ours, lcdm = (
        _log_mean_weights(family, found, settings, theory or settings.theory, progress)
        for family in (Family("The spectrum", {}, log_ratio), Family("ΛCDM", {}, lambda _, k: 0 * k))
    )
    ratios, variances = ours[0] - lcdm[0], ours[1] + lcdm[1]
    rare = [lens.name for lens, *own in zip(found, ours[1], lcdm[1]) if max(own) > 1 / _FEWEST_EFFECTIVE_ROWS]
    notes = ["Σ_sub is at the middle of its coupled prior."] * ("sigma_sub_quantile" not in settings.fixed)
    if rare:
        notes.append(
            f"Few realizations fit {', '.join(rare)}, so the errors are themselves rough. Simulate more."
        )
    by_lens = {lens.name: (float(x), float(np.sqrt(v))) for lens, x, v in zip(found, ratios, variances)}
    return Score(float(ratios.sum()), float(np.sqrt(variances.sum())), by_lens, notes_on(spectrum) + notes)


def _log_mean_weights(
    family: Family, lenses: Sequence[Lens], settings: SimulateSettings, theory: Theory | None, progress: bool
) -> np.ndarray:
    """Each lens's, and their variances."""
    changes = {"halo_model": family, "theory": theory, "fixed": {"sigma_sub_quantile": 0.5} | settings.fixed}
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for bank in simulate_banks(
            folder, lenses, SimulateSettings.checked(dict(settings) | changes, "options"), progress=progress
        ):
            weights = best_weights(bank)
            if not (effective_rows := effective_sample_size(weights)):
                raise QuadpkError(
                    f"{family.name} gave no realization near {bank.lens.name}'s flux ratios. Simulate more."
                )
            found.append((np.log(weights.mean()), 1 / effective_rows - 1 / len(weights)))
    return np.transpose(found)
