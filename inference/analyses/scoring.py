"""The likelihood of any one spectrum, over ΛCDM's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr

from quadpk.arrays import Array
from quadpk.emulator.joint import JointLikelihood
from quadpk.errors import QuadpkError
from quadpk.inference.q_s_route import MIDDLE
from quadpk.inference.sampled_model import Model
from quadpk.inference.sources import Source, emulators_from
from quadpk.models.choices import OFFSETS
from quadpk.settings import InferSettings
from quadpk.theory.misfit import TOLERANCE_DEX

Spectrum = Callable[[np.ndarray], np.ndarray]  # P/P_ΛCDM, of k in 1/Mpc


@dataclass(frozen=True)
class Score:
    """ln L − ln L(ΛCDM), with one standard deviation of its error."""

    total: float
    error: float
    by_lens: dict[str, tuple[float, float]]
    notes: list[str]


def ratio_at(spectrum: Spectrum, k_per_mpc: np.ndarray) -> np.ndarray:
    ratio = np.broadcast_to(np.asarray(spectrum(k_per_mpc.copy()), float), k_per_mpc.shape)
    if (bad := ~(np.isfinite(ratio) & (ratio >= 0))).any():
        raise QuadpkError(
            f"The spectrum is {ratio[bad][0]:g} at k = {k_per_mpc[bad][0]:.3g}/Mpc. "
            "It must be finite, and not negative."
        )
    return ratio


def notes_on(spectrum: Spectrum) -> list[str]:
    return [spectrum.note] if hasattr(spectrum, "note") else []


def _quadrature(name: str) -> list[tuple[float, float]]:
    """Quantiles and their weights."""
    if name not in OFFSETS:
        deviates, weights = np.polynomial.hermite_e.hermegauss(3)
        return list(zip(ndtr(deviates), weights))
    nodes, weights = np.polynomial.legendre.leggauss(3 if name == "slope_offset" else 2)
    return list(zip((nodes + 1) / 2, weights))


class SpectrumLikelihood:
    """From q_s emulators, averaged over the offsets and Σ_sub, whose priors and theory are those of `settings`."""

    def __init__(
        self, source: Source = None, lenses: Iterable[str] = (), settings: InferSettings | None = None
    ) -> None:
        emulators = emulators_from(source, lenses)
        model = Model.of(emulators, settings)
        if not (model.route and model.family) or model.physics.concentration_law == "paper":
            raise QuadpkError(
                "Scoring a spectrum needs emulators of q_s, with the default concentration law."
            )
        self._route, self._joint, self.k_per_mpc = (
            model.route,
            JointLikelihood(emulators),
            model.route.k_per_mpc,
        )
        priors = {name: prior for name, prior in model.priors.items() if name not in model.family.parameters}
        quantiles, weights = np.transpose(list(product(*map(_quadrature, priors))), (2, 1, 0))
        self._nuisances = {name: prior.quantile(u) for (name, prior), u in zip(priors.items(), quantiles)}
        self._log_weights = np.log(weights.prod(axis=0) / weights.prod(axis=0).sum())
        self._compiled = jax.jit(self._evaluate)
        self._lcdm_total, self._lcdm_by_lens, self._lcdm_halos, _ = map(
            np.asarray, self._compiled(np.ones_like(self.k_per_mpc))
        )

    def _evaluate(self, power_ratio: Array) -> tuple[Array, Array, Array, Array]:
        by_lens = jax.vmap(self._joint.by_lens)(self._route.halos(power_ratio, self._nuisances)[0])
        return (
            jax.nn.logsumexp(by_lens.sum(axis=1) + self._log_weights),
            jax.nn.logsumexp(by_lens.T + self._log_weights, axis=1),
            self._route.halos(power_ratio, MIDDLE)[0],
            self._route.misfit_dex(power_ratio),
        )

    def __call__(self, power_ratio: Array) -> Array:
        """ln L − ln L(ΛCDM) of P/P_ΛCDM at `k_per_mpc`, for JAX to differentiate. NaN if q_s cannot describe it."""
        if jnp.shape(power_ratio) != self.k_per_mpc.shape:
            raise QuadpkError(f"Give P/P_ΛCDM at each of the {len(self.k_per_mpc)} values of `k_per_mpc`.")
        total, _, _, misfit = self._compiled(jnp.asarray(power_ratio, float))
        return jnp.where(misfit <= TOLERANCE_DEX, total - self._lcdm_total, jnp.nan)

    def score(self, spectrum: Spectrum) -> Score:
        """Each lens's own figure averages over the nuisances alone, so they do not add up to the total exactly."""
        total, by_lens, halos, misfit = map(np.asarray, self._compiled(ratio_at(spectrum, self.k_per_mpc)))
        if not misfit <= TOLERANCE_DEX:
            by = (
                f"is {misfit:.2f} dex from theory, and the limit is {TOLERANCE_DEX}"
                if np.isfinite(misfit)
                else "fails"
            )
            raise QuadpkError(
                f"q_s cannot describe this spectrum's halos: its fit {by}. "
                "Take the direct route, with `quadpk score --direct` or `quadpk.score_directly`."
            )
        errors, names = (
            self._joint.difference_errors(halos, self._lcdm_halos),
            (e.lens.name for e in self._joint.emulators),
        )
        doubts = [
            f"{e.lens.name}: {x}."
            for e in self._joint.emulators
            if e.validation
            for x in e.validation.problems
        ]
        return Score(
            float(total - self._lcdm_total),
            float(np.linalg.norm(errors)),
            dict(zip(names, zip((by_lens - self._lcdm_by_lens).tolist(), errors.tolist()))),
            notes_on(spectrum) + doubts,
        )
