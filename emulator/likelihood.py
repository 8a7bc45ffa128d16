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
from quadpk.emulator.kinds.mean_weight import ensemble_variance, log_mean_weight
from quadpk.errors import QuadpkError
from quadpk.files.storage import fingerprint
from quadpk.lenses.lens import Lens
from quadpk.settings import EmulatorKind, Physics, TrainSettings

from .chunks import in_chunks
from .kinds import gp, kde
from .validation import Validation

_ROUNDING = 1e-5  # of the box's width, for values on its edge in float32
_whitening = jax.jit(gp.whitening)


def to_unit_box(parameters: Bounds, values: Mapping[str, Array] | Array) -> Array:
    """(…, parameter), from values by name or an array in the order of `parameters`.

    Outside the training range this raises. Under `jit`, where it cannot, it gives NaN.
    """
    if isinstance(values, Mapping):
        if missing := [name for name in parameters if name not in values]:
            raise QuadpkError(f"The emulator needs {', '.join(missing)}.")
        values = [values[name] for name in parameters]
        xp: Any = jnp if any(isinstance(value, jax.Array) for value in values) else np
        values = xp.stack(xp.broadcast_arrays(*values), axis=-1)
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


def density_arrays(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Without those that were fitted at the measured fluxes."""
    return {name: x for name, x in arrays.items() if not name.startswith(("gp_", "kde_"))}


def log_likelihood_at(kind: EmulatorKind, arrays: Mapping[str, Array], unit: Array) -> Array:
    if kind == "kde":
        return kde.log_density(arrays, unit) + arrays["kde_log_level"]
    return gp.mean(arrays, unit) + (log_mean_weight(arrays, unit) if kind == "neural" else 0)


def error_of_sum(kind: EmulatorKind, arrays: Mapping[str, Array], units: Array, signs: Array) -> Array:
    """Of ln L at `units`, times `signs`. Errors at nearby points largely cancel in a difference."""
    if kind == "kde":
        return jnp.nan * units[0, 0]
    ensemble = ensemble_variance(arrays, units, signs) if kind == "neural" else 0
    return jnp.sqrt(gp.variance(arrays, units, signs) + ensemble)


def _error(kind: EmulatorKind, arrays: Mapping[str, Array], unit: Array) -> Array:
    return error_of_sum(kind, arrays, unit[None], jnp.ones(1))


@partial(jax.jit, static_argnums=(0, 1))
def _over_batch(function: Any, options: tuple[Any, ...], arrays: Mapping[str, Array], unit: Array) -> Array:
    return jax.vmap(partial(function, *options, arrays))(unit)


def over_rows(function: Any, options: tuple[Any, ...], arrays: Mapping[str, Array], unit: Array) -> Array:
    """`function(*options, arrays, point)` at each point."""
    rows = unit.reshape(-1, unit.shape[-1])
    if isinstance(unit, jax.core.Tracer):
        return _over_batch(function, options, arrays, rows).reshape(unit.shape[:-1])
    of_chunk = partial(_over_batch, function, options, jax.device_put(dict(arrays)))
    return in_chunks(of_chunk, rows).reshape(unit.shape[:-1])


@dataclass(frozen=True)
class Emulator:
    """One lens's likelihood: the mean ABC weight, as a function of the halo parameters."""

    kind: EmulatorKind
    lens: Lens
    physics: Physics
    parameters: Bounds  # the training range
    arrays: Mapping[str, np.ndarray]
    validation: Validation | None = None
    bank_fingerprint: str = ""
    training: TrainSettings = field(default_factory=TrainSettings)

    @property
    def has_density(self) -> bool:
        """The neural density holds for any fluxes. Every kind keeps it, unless its bank could not teach it."""
        return "weight_0" in self.arrays

    @property
    def fingerprint(self) -> str:
        """Changes when its answers do."""
        arrays = hashlib.sha256(
            b"".join(np.asarray(self.arrays[name]).tobytes() for name in sorted(self.arrays))
        )
        return fingerprint([self.kind, self.lens.name, arrays.hexdigest()])

    @cached_property
    def error_arrays(self) -> dict[str, np.ndarray]:
        whitening = {} if self.kind == "kde" else {"gp_whitening": np.asarray(_whitening(dict(self.arrays)))}
        return {**self.arrays, **whitening}

    def log_likelihood(self, values: Mapping[str, Array] | Array) -> Array:
        """Broadcasts over `values`, and can be differentiated in JAX."""
        return over_rows(log_likelihood_at, (self.kind,), self.arrays, to_unit_box(self.parameters, values))

    def log_likelihood_error(self, values: Mapping[str, Array] | Array) -> Array:
        """One standard deviation. The KDE has no estimate of its error, and gives NaN."""
        return over_rows(_error, (self.kind,), self.error_arrays, to_unit_box(self.parameters, values))
