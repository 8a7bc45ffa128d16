"""The one interface to every kind of emulator. It needs JAX, and never torch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..errors import QuadpkError
from ..halo_model import Bounds
from ..lens import Lens
from ..settings import EmulatorKind, Physics
from ..theory.cosmology import Array
from . import gp, kde
from .mean_weight import ensemble_variance, log_mean_weight
from .validation_record import Validation

_ROUNDING = 1e-5  # of the box's width, for values on its edge in float32
_BATCH_ROWS = 256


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


def _log_likelihood(kind: EmulatorKind, arrays: Mapping[str, Array], unit: Array) -> Array:
    if kind == "kde":
        return kde.log_density(arrays, unit) + arrays["kde_log_level"]
    return gp.mean(arrays, unit) + (log_mean_weight(arrays, unit) if kind == "neural" else 0)


def _error(kind: EmulatorKind, arrays: Mapping[str, Array], unit: Array) -> Array:
    if kind == "kde":
        return jnp.nan * unit[0]
    return jnp.sqrt(gp.variance(arrays, unit) + (ensemble_variance(arrays, unit) if kind == "neural" else 0))


@partial(jax.jit, static_argnums=(0, 1))
def _over_batch(function: Any, options: tuple[Any, ...], arrays: Mapping[str, Array], unit: Array) -> Array:
    return jax.vmap(partial(function, *options, arrays))(unit)


def over_rows(function: Any, options: tuple[Any, ...], arrays: Mapping[str, Array], unit: Array) -> Array:
    """`function(*options, arrays, point)` at each point, in batches of one size so that it compiles once."""
    rows = unit.reshape(-1, unit.shape[-1])
    if isinstance(unit, jax.core.Tracer):
        return _over_batch(function, options, arrays, rows).reshape(unit.shape[:-1])
    padded = np.pad(rows, ((0, -len(rows) % _BATCH_ROWS), (0, 0)), mode="edge").astype(np.float32)
    arrays = jax.device_put(dict(arrays))
    parts = [
        _over_batch(function, options, arrays, part)
        for part in padded.reshape(-1, _BATCH_ROWS, rows.shape[1])
    ]
    return np.concatenate(parts)[: len(rows)].reshape(unit.shape[:-1])


@dataclass(frozen=True)
class Emulator:
    """One lens's likelihood: the mean ABC weight, as a function of the halo parameters."""

    kind: EmulatorKind
    lens: Lens
    physics: Physics
    parameters: Bounds  # the training range
    arrays: Mapping[str, np.ndarray]  # always with the neural density, which holds for any fluxes
    validation: Validation | None = None
    bank_fingerprint: str = ""
    seed: int = 0

    def log_likelihood(self, values: Mapping[str, Array] | Array) -> Array:
        """Broadcasts over `values`, and can be differentiated in JAX."""
        return over_rows(_log_likelihood, (self.kind,), self.arrays, to_unit_box(self.parameters, values))

    def log_likelihood_error(self, values: Mapping[str, Array] | Array) -> Array:
        """One standard deviation. The KDE has no estimate of its error, and gives NaN."""
        return over_rows(_error, (self.kind,), self.arrays, to_unit_box(self.parameters, values))


class JointLikelihood:
    """Several lenses at one point. Those of the same shape are evaluated together."""

    def __init__(self, emulators: Sequence[Emulator]) -> None:
        self.parameters = emulators[0].parameters
        groups: dict[Any, list[int]] = defaultdict(list)
        for index, emulator in enumerate(emulators):
            if list(emulator.parameters.items()) != list(self.parameters.items()):
                raise QuadpkError(
                    f"{emulator.lens.name} and {emulators[0].lens.name} have different parameters."
                )
            groups[emulator.kind, *(array.shape for array in emulator.arrays.values())].append(index)
        self._order = np.argsort(np.concatenate(list(groups.values())))
        self._stacks = [
            (
                key[0],
                {
                    name: np.stack([emulators[i].arrays[name] for i in group])
                    for name in emulators[group[0]].arrays
                },
            )
            for key, group in groups.items()
        ]

    def by_lens(self, values: Mapping[str, Array] | Array) -> Array:
        unit = jnp.asarray(to_unit_box(self.parameters, values), jnp.float32)
        parts = [
            jax.vmap(partial(_log_likelihood, kind), (0, None))(stack, unit) for kind, stack in self._stacks
        ]
        return jnp.concatenate(parts)[self._order]

    def __call__(self, values: Mapping[str, Array] | Array) -> Array:
        return self.by_lens(values).sum()
