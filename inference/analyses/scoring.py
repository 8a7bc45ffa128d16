"""The likelihood of any one spectrum, over ΛCDM's."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from quadpk.arrays import Array
from quadpk.emulator.joint import JointLikelihood
from quadpk.emulator.outliers import mixed
from quadpk.errors import QuadpkError
from quadpk.inference.q_s_route import MIDDLE
from quadpk.inference.sampled_model import SampledModel
from quadpk.inference.sources import Source, emulators_from
from quadpk.models.distributions import Prior
from quadpk.models.q_s import Q_S_BOX
from quadpk.models.spaces import OUTLIER_SHARE
from quadpk.result import NO_OUTLIERS
from quadpk.settings import InferSettings
from quadpk.theory.misfit import TOLERANCE_DEX
from quadpk.theory.user_spectra import Spectrum, as_ratio, ratio_at

from .nuisance_points import halo_term_points, outlier_share_points

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Score:
    """ln L − ln L(ΛCDM), with one standard deviation of its error."""

    total: float
    error: float
    by_lens: dict[str, tuple[float, float]]
    notes: list[str]


def notes_on(spectrum: Spectrum) -> list[str]:
    return [spectrum.note] if hasattr(spectrum, "note") else []


class _Evaluation(NamedTuple):
    total: Array
    by_lens: Array
    modelled: Array  # each lens's probability of being no outlier
    halos: Array  # with the nuisance terms at their middle
    misfit_dex: Array
    held: Array  # whether each of the mapped parameters is, at any of the nuisances' values


def _edge_notes(held: Array) -> list[str]:
    names = " and ".join(name for name, is_held in zip(Q_S_BOX, np.asarray(held)) if is_held)
    note = f"The spectrum maps beyond the simulated box in {names}, so q_s is held at the edge there."
    return [f"{note} The direct route has no such edge."] if names else []


class SpectrumLikelihood:
    """From q_s emulators, averaged over the nuisance terms, whose priors and theory are those of `settings`."""

    def __init__(
        self, source: Source = None, lenses: Iterable[str] = (), settings: InferSettings | None = None
    ) -> None:
        emulators = emulators_from(source, lenses)
        model = SampledModel.of(emulators, settings)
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
        share = priors.pop(OUTLIER_SHARE, Prior(fixed=0))
        self._nuisances, self._log_weights = halo_term_points(priors)
        (self._shares, self._log_share_weights), self._usual_share = (
            outlier_share_points(share),
            share.quantile(np.array(0.5)),
        )
        self._log_outliers = model.log_outliers(self._joint)
        self._notes = [] if model.lcdm_halos else [NO_OUTLIERS]
        self._compiled = jax.jit(self._evaluate)
        self._lcdm = jax.tree.map(np.asarray, self._compiled(np.ones_like(self.k_per_mpc)))
        self._has_warned = False

    def _evaluate(self, power_ratio: Array) -> _Evaluation:
        halos, held = self._route.halos(power_ratio, self._nuisances)
        by_lens = jax.vmap(self._joint.by_lens)(halos)
        totals = mixed(by_lens, self._log_outliers, self._shares[:, None, None]).sum(axis=-1)
        unmixed = jax.nn.logsumexp(by_lens.T + self._log_weights, axis=1)
        alone = mixed(unmixed, self._log_outliers, self._usual_share)
        return _Evaluation(
            jax.nn.logsumexp(totals + self._log_weights + self._log_share_weights[:, None]),
            alone,
            (1 - self._usual_share) * jnp.exp(unmixed - alone),
            self._route.halos(power_ratio, MIDDLE)[0],
            self._route.misfit_dex(power_ratio),
            held.any(axis=0),
        )

    def _at(self, power_ratio: Array) -> _Evaluation:
        if jnp.shape(power_ratio) != self.k_per_mpc.shape:
            raise QuadpkError(f"Give P/P_ΛCDM at each of the {len(self.k_per_mpc)} values of `k_per_mpc`.")
        return self._compiled(jnp.asarray(power_ratio, float))

    def __call__(self, power_ratio: Array) -> Array:
        """ln L − ln L(ΛCDM) of P/P_ΛCDM at `k_per_mpc`, for JAX to differentiate. NaN if q_s cannot describe it.

        The first spectrum whose q_s is held at the edge of the simulated box logs a warning.
        """
        return self.with_edge(power_ratio)[0]

    def with_edge(self, power_ratio: Array) -> tuple[Array, Array]:
        """The same, and whether q_s was held at the edge."""
        found = self._at(power_ratio)
        is_described = found.misfit_dex <= TOLERANCE_DEX
        if isinstance(held := found.held & is_described, jax.core.Tracer):
            jax.debug.callback(self._warn_once, held)
        else:
            self._warn_once(held)
        return jnp.where(is_described, found.total - self._lcdm.total, jnp.nan), held.any()

    def _warn_once(self, held: Array) -> None:
        if not self._has_warned and np.any(held):
            self._has_warned = True
            _log.warning("%s This is said once: `with_edge` tells for each spectrum.", *_edge_notes(held))

    def score(self, spectrum: Spectrum) -> Score:
        """Each lens's own figure averages over the nuisances alone, so they do not add up to the total exactly."""
        found = self._at(ratio_at(as_ratio(spectrum, "ratio"), self.k_per_mpc))
        total, by_lens, modelled, halos, misfit, held = map(np.asarray, found)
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
            self._joint.sum_errors(
                np.stack([halos, self._lcdm.halos]), np.array([[modelled, -self._lcdm.modelled]])
            )[0],
            (e.lens.name for e in self._joint.emulators),
        )
        doubts = [f"{e.lens.name}: {x}." for e in self._joint.emulators for x in e.problems]
        return Score(
            float(total - self._lcdm.total),
            float(np.linalg.norm(errors)),
            dict(zip(names, zip((by_lens - self._lcdm.by_lens).tolist(), errors.tolist()))),
            notes_on(spectrum) + _edge_notes(held) + self._notes + doubts,
        )
