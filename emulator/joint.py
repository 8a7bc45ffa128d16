"""Several lenses' emulators as one likelihood."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from quadpk.arrays import Array
from quadpk.errors import QuadpkError
from quadpk.lenses.catalogue import refuse_twins
from quadpk.settings import EmulatorKind

from .chunks import in_chunks
from .likelihood import Emulator, error_of_sum, log_likelihood_at, to_unit_box
from .padding import of_one_shape

_VECTOR_POINTS = 32
_SHARED_PHYSICS = ("halo_model", "theory", "concentration_law", "position_tolerance", "fixed")
Stacks = list[dict[str, Array]]


def check_combinable(emulators: Sequence[Emulator]) -> None:
    refuse_twins(emulator.lens for emulator in emulators)
    first = emulators[0]
    for emulator in emulators:
        for setting in _SHARED_PHYSICS:
            if getattr(emulator.physics, setting) != getattr(first.physics, setting):
                raise QuadpkError(
                    f"{emulator.lens.name} and {first.lens.name} were simulated with different `{setting}`."
                )


def _at_each_point(kind: EmulatorKind, arrays: Mapping[str, Array], units: Array) -> Array:
    return jax.lax.map(partial(log_likelihood_at, kind, arrays), units, batch_size=_VECTOR_POINTS)


class JointLikelihood:
    """Lenses of the same kind and shape are evaluated together."""

    def __init__(self, emulators: Sequence[Emulator]) -> None:
        self.emulators, self.parameters = list(emulators), emulators[0].parameters
        self._padded = of_one_shape(emulators)
        groups: dict[Any, list[int]] = defaultdict(list)
        for index, emulator in enumerate(self._padded):
            if list(emulator.parameters.items()) != list(self.parameters.items()):
                raise QuadpkError(
                    f"{emulator.lens.name} and {emulators[0].lens.name} have different parameters."
                )
            shapes = {name: x.shape for name, x in emulator.arrays.items()}
            groups[emulator.kind, *sorted(shapes.items())].append(index)
        self._groups, self._kinds = list(groups.values()), [key[0] for key in groups]
        self._order = np.argsort(np.concatenate(self._groups))
        self._stacks = self._stacked([emulator.arrays for emulator in self._padded])

    def _stacked(self, arrays: Sequence[Mapping[str, np.ndarray]]) -> Stacks:
        return [
            {name: np.stack([arrays[i][name] for i in group]) for name in arrays[group[0]]}
            for group in self._groups
        ]

    def _each(
        self, function: Callable[..., Array], stacks: Stacks, *shared: Array, in_turn: bool = False
    ) -> Array:
        def of_group(kind: EmulatorKind, stack: dict[str, Array]) -> Array:
            def of_lens(arrays: dict[str, Array]) -> Array:
                return function(kind, arrays, *shared)

            return jax.lax.map(of_lens, stack) if in_turn else jax.vmap(of_lens)(stack)

        return jnp.concatenate(list(map(of_group, self._kinds, stacks)))[self._order]

    def _unit(self, values: Mapping[str, Array] | Array) -> Array:
        return jnp.asarray(to_unit_box(self.parameters, values), jnp.float32)

    def by_lens(self, values: Mapping[str, Array] | Array) -> Array:
        """At one point."""
        return self._each(log_likelihood_at, self._stacks, self._unit(values))

    def __call__(self, values: Mapping[str, Array] | Array) -> Array:
        return self.by_lens(values).sum()

    def at_points(self, values: np.ndarray) -> np.ndarray:
        """(point, lens), for a NumPy array of (point, parameter)."""
        return in_chunks(self._at_unit_points, to_unit_box(self.parameters, values)).astype(float)

    @cached_property
    def _at_unit_points(self) -> Callable[[np.ndarray], Array]:
        # Lens by lens, so that one network's weights stay in the cache.
        return jax.jit(lambda units: self._each(_at_each_point, self._stacks, units, in_turn=True).T)

    def difference_errors(self, values: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Each lens's standard deviation of ln L at one point less ln L at another."""
        units = to_unit_box(self.parameters, np.stack([values, others])).astype(np.float32)
        return np.asarray(self._errors(units, np.array([1, -1], np.float32)), float)

    @cached_property
    def _errors(self) -> Callable[[Array, Array], Array]:
        stacks = jax.device_put(self._stacked([emulator.error_arrays for emulator in self._padded]))
        return partial(jax.jit(partial(self._each, error_of_sum)), stacks)
