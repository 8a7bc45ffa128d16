"""The one interface to every kind of emulator. It needs JAX, and never torch."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from quadpk.arrays import Array, Bounds
from quadpk.banks.bank import SIMULATOR_VERSION
from quadpk.emulator.kinds.mean_weight import ensemble_variance, log_mean_weight
from quadpk.emulator.kinds.parts import Fit
from quadpk.errors import QuadpkError
from quadpk.files.storage import fingerprint
from quadpk.lenses.lens import Lens
from quadpk.physics import Physics
from quadpk.settings import EmulatorKind, TrainSettings
from quadpk.theory.terms import TERM_CENTRES

from .chunks import in_chunks
from .kinds import gp, kde
from .validation import Validation

_ROUNDING = 1e-5  # of the box's width, for values on its edge in float32
# In ln L. The correction is fitted to rows that the density has learnt, so its own amplitude hides their noise.
_LEAST_AMPLITUDE = 0.5
_whitening = jax.jit(gp.whitening)


def to_unit_box(parameters: Bounds, values: Mapping[str, Array] | Array) -> Array:
    """(…, parameter), from values by name or an array in the order of `parameters`.

    Outside the training range this raises. Under `jit`, where it cannot, it gives NaN. A term of theory
    that is not given is at its centre.
    """
    if isinstance(values, Mapping):
        values = {**TERM_CENTRES, **values}
        if missing := [name for name in parameters if name not in values]:
            raise QuadpkError(f"The emulator needs {', '.join(missing)}.")
        values = [values[name] for name in parameters]
        xp: Any = jnp if any(isinstance(value, jax.Array) for value in values) else np
        values = xp.stack(xp.broadcast_arrays(*values), axis=-1)
    if np.shape(values)[-1:] != (len(parameters),):
        raise QuadpkError(f"The emulator needs a last axis of {', '.join(parameters)}.")
    low, high = np.transpose(list(parameters.values()))
    traced = isinstance(values, jax.core.Tracer)
    unit = ((values if traced else np.asarray(values, float)) - low) / (high - low)
    inside = (unit >= -_ROUNDING) & (unit <= 1 + _ROUNDING)
    if traced:
        return jnp.where(inside, unit, jnp.nan)
    if not inside.all():
        first = tuple(np.argwhere(~inside)[0])
        name, (start, end) = list(parameters.items())[first[-1]]
        raise QuadpkError(
            f"{name} = {np.asarray(values)[first]:g} is outside the training range, {start} to {end}."
        )
    return unit


def from_unit_box(parameters: Bounds, unit: np.ndarray) -> np.ndarray:
    low, high = np.transpose(list(parameters.values()))
    return low + unit * (high - low)


def log_likelihood_at(kind: EmulatorKind, fit: Any, unit: Array) -> Array:
    """`fit` is a `Fit` with the parts that `kind` needs."""
    if kind == "kde":
        return kde.log_density(fit.kde, unit) + fit.kde.log_level
    return gp.mean(fit.process, unit) + (
        log_mean_weight(fit.network, fit.nodes, unit) if kind == "neural" else 0
    )


def error_of_sum(kind: EmulatorKind, fit_and_whitening: Any, units: Array, signs: Array) -> Array:
    """Of ln L at `units`, times `signs`. Errors at nearby points largely cancel in a difference."""
    if kind == "kde":
        return jnp.nan * units[0, 0]
    fit, whitening = fit_and_whitening
    ensemble = ensemble_variance(fit.network, fit.nodes, units, signs) if kind == "neural" else 0
    return jnp.sqrt(gp.variance(fit.process, whitening, units, signs) + ensemble)


def _error(kind: EmulatorKind, fit_and_whitening: Any, unit: Array) -> Array:
    return error_of_sum(kind, fit_and_whitening, unit[None], jnp.ones(1))


@partial(jax.jit, static_argnums=(0, 1))
def _over_batch(function: Any, options: tuple[Any, ...], parts: tuple[Any, ...], unit: Array) -> Array:
    return jax.vmap(partial(function, *options, *parts))(unit)


def over_rows(function: Any, options: tuple[Any, ...], parts: tuple[Any, ...], unit: Array) -> Array:
    """`function(*options, *parts, point)` at each point. It is compiled once for each `options`."""
    rows = unit.reshape(-1, unit.shape[-1])
    if isinstance(unit, jax.core.Tracer):
        return _over_batch(function, options, parts, rows).reshape(unit.shape[:-1])
    return in_chunks(partial(_over_batch, function, options, jax.device_put(parts)), rows).reshape(
        unit.shape[:-1]
    )


@dataclass(frozen=True)
class Emulator:
    """One lens's likelihood: the mean ABC weight, as a function of the halo parameters."""

    lens: Lens
    physics: Physics
    parameters: Bounds  # the training range
    fit: Fit
    validation: Validation | None = None
    training: TrainSettings = field(default_factory=TrainSettings)
    bank_fingerprint: str = ""
    simulator_version: int = SIMULATOR_VERSION

    @property
    def kind(self) -> EmulatorKind:
        return self.training.emulator

    @property
    def has_density(self) -> bool:
        return self.fit.network is not None

    @property
    def problems(self) -> list[str]:
        """What its validation found."""
        if self.validation is None:
            return []
        return self.validation.problems_if(
            can_anneal=self.training.takes_annealing and not self.physics.imported
        )

    @property
    def description(self) -> dict[str, Any]:
        """All but its arrays, as JSON."""
        return {
            "kind": self.kind,
            "seed": self.training.seed,
            "priors": self.training.priors.model_dump(mode="json", exclude_none=True),
            "bank_fingerprint": self.bank_fingerprint,
            "simulator_version": self.simulator_version,
            "network": self.fit.network and self.fit.network.shape._asdict(),
            "parameters": dict(self.parameters),
            "physics": self.physics.model_dump(mode="json"),
            "validation": self.validation and self.validation.model_dump(mode="json"),
            "lens": self.lens.fields(),
        }

    @property
    def fingerprint(self) -> str:
        """Changes when anything in it does."""
        arrays = hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(self.fit)))
        return fingerprint([self.description, list(self.parameters), arrays.hexdigest()])

    @cached_property
    def fit_and_whitening(self) -> tuple[Fit, np.ndarray | None]:
        """For errors alone."""
        if (process := self.fit.process) is None:
            return self.fit, None
        process = process._replace(variance=np.maximum(process.variance, np.float32(_LEAST_AMPLITUDE**2)))
        return self.fit._replace(process=process), np.asarray(_whitening(process))

    def log_likelihood(self, values: Mapping[str, Array] | Array) -> Array:
        """Broadcasts over `values`, and can be differentiated in JAX."""
        return over_rows(log_likelihood_at, (self.kind,), (self.fit,), to_unit_box(self.parameters, values))

    def log_likelihood_error(self, values: Mapping[str, Array] | Array) -> Array:
        """One standard deviation. The KDE has no estimate of its error, and gives NaN."""
        return over_rows(
            _error, (self.kind,), (self.fit_and_whitening,), to_unit_box(self.parameters, values)
        )
