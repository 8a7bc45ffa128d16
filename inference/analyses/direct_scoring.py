"""The likelihood of one spectrum over ΛCDM's by the direct route: brute force, with no q_s and no emulator."""

import tempfile
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import logsumexp

from quadpk.banks.annealed import best_weights
from quadpk.banks.outlier_odds import mean_weight, outlier_likelihood
from quadpk.emulator.outliers import mixed
from quadpk.errors import QuadpkError
from quadpk.lenses.catalogue import LensSource, load_lenses
from quadpk.lenses.lens import Lens
from quadpk.lenses.measurement import effective_sample_size
from quadpk.lenses.weights import USUAL_OUTLIER_SHARE, log_galaxy_weights
from quadpk.models.distributions import Prior
from quadpk.models.spaces import OUTLIER_SHARES
from quadpk.result import NO_OUTLIERS
from quadpk.settings import SimulateSettings
from quadpk.simulate.campaign import simulate_banks
from quadpk.theory.families import Family
from quadpk.theory.settings import Theory
from quadpk.theory.terms import TERM_CENTRES
from quadpk.theory.user_spectra import Spectrum, as_ratio, ratio_at

from .nuisance_points import outlier_share_points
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

    (ours, our_errors, _), (lcdm, lcdm_errors, outliers) = (
        _mean_weights(family, found, settings, theory or settings.theory, progress)
        for family in (Family("The spectrum", {}, log_ratio), Family("ΛCDM", {}, lambda _, k: 0 * k))
    )
    has_outliers = settings.galaxy == "weighted"
    shares, log_weights = outlier_share_points(
        Prior(range=OUTLIER_SHARES) if has_outliers else Prior(fixed=0)
    )
    share = USUAL_OUTLIER_SHARE * has_outliers
    with np.errstate(divide="ignore"):
        totals = [
            logsumexp(mixed(np.log(x), np.log(outliers), shares[:, None]).sum(axis=1) + log_weights)
            for x in (ours, lcdm)
        ]
    ours, lcdm = ((1 - share) * x + share * outliers for x in (ours, lcdm))
    ratios, errors = np.log(ours / lcdm), (1 - share) * np.array([our_errors / ours, lcdm_errors / lcdm])
    variances = (errors**2).sum(axis=0)
    rare = [lens.name for lens, own in zip(found, errors.T) if own.max() ** 2 > 1 / _FEWEST_EFFECTIVE_ROWS]
    notes = ["Σ_sub and theory's other terms are at the middle of their priors."] * (
        "sigma_sub_quantile" not in settings.fixed
    )
    notes += [NO_OUTLIERS] * (not has_outliers)
    if rare:
        notes.append(
            f"Few realizations fit {', '.join(rare)}, so the errors are themselves rough. Simulate more."
        )
    by_lens = {lens.name: (float(x), float(np.sqrt(v))) for lens, x, v in zip(found, ratios, variances)}
    return Score(
        float(totals[0] - totals[1]), float(np.sqrt(variances.sum())), by_lens, notes_on(spectrum) + notes
    )


def _mean_weights(
    family: Family, lenses: Sequence[Lens], settings: SimulateSettings, theory: Theory | None, progress: bool
) -> np.ndarray:
    """Each lens's L, its error, and L_out were these halos ΛCDM's."""
    middle = {"sigma_sub_quantile": 0.5} | (TERM_CENTRES if settings.subhalos == "tidal" else {})
    changes = {"halo_model": family, "theory": theory, "fixed": middle | settings.fixed}
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for bank in simulate_banks(
            folder, lenses, SimulateSettings.checked(dict(settings) | changes, "options"), progress=progress
        ):
            weights = best_weights(bank)
            if not effective_sample_size(weights) and settings.galaxy != "weighted":
                raise QuadpkError(
                    f"{family.name} gave no realization near {bank.lens.name}'s flux ratios. Simulate more."
                )
            likelihood, rows = (
                mean_weight(bank, weights),
                np.exp(log_galaxy_weights(bank.read(bank.weighing_columns))),
            )
            error = np.linalg.norm(weights - likelihood * rows) / rows.sum()
            found.append(
                (likelihood, error, outlier_likelihood(bank) if settings.galaxy == "weighted" else 1.0)
            )
    return np.transpose(found)
