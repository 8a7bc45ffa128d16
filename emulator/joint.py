"""Several lenses' emulators as one likelihood."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from quadpk.arrays import Array
from quadpk.emulator.kinds.mean_weight import log_mean_weight
from quadpk.emulator.kinds.parts import Fit
from quadpk.errors import QuadpkError
from quadpk.lenses.catalogue import refuse_twins
from quadpk.physics import SAMPLING_CHOICES
from quadpk.settings import EmulatorKind

from .chunks import in_chunks
from .likelihood import Emulator, error_of_sum, log_likelihood_at, to_unit_box
from .outliers import blurred
from .padding import of_one_shape, stacked

_VECTOR_POINTS = 32


def check_combinable(emulators: Sequence[Emulator]) -> None:
    if not emulators:
        raise QuadpkError("There are no emulators.")
    refuse_twins(emulator.lens for emulator in emulators)
    first, simulated = emulators[0], [emulator for emulator in emulators if not emulator.physics.imported]
    for emulator in emulators:
        pair = f"{emulator.lens.name} and {first.lens.name}"
        for setting in set(emulator.physics.differences(first.physics)) - SAMPLING_CHOICES:
            raise QuadpkError(f"{pair} were simulated with different `{setting}`.")
        if list(emulator.parameters.items()) != list(first.parameters.items()):
            raise QuadpkError(f"{pair} have different parameters.")
    for emulator in simulated:
        if emulator.simulator_version != simulated[0].simulator_version:
            raise QuadpkError(
                f"{emulator.lens.name} and {simulated[0].lens.name} come from versions {emulator.simulator_version} "
                f"and {simulated[0].simulator_version} of the simulator. Simulate the older again."
            )


def _at_each_point(kind: EmulatorKind, fit: Fit, units: Array) -> Array:
    return jax.lax.map(partial(log_likelihood_at, kind, fit), units, batch_size=_VECTOR_POINTS)


@partial(jax.jit, static_argnums=0)
def _errors_of_sums(kind: EmulatorKind, fit_and_whitening: Any, units: Array, factors: Array) -> Array:
    return jax.vmap(partial(error_of_sum, kind, fit_and_whitening, units))(factors)


class JointLikelihood:
    """Lenses of the same kind and shape are evaluated together."""

    def __init__(self, emulators: Sequence[Emulator]) -> None:
        check_combinable(emulators)
        self.emulators, self.parameters = list(emulators), emulators[0].parameters
        self._padded = of_one_shape(emulators)
        groups: dict[Any, list[int]] = defaultdict(list)
        for index, emulator in enumerate(self._padded):
            groups[emulator.kind, jax.tree.map(np.shape, emulator.fit)].append(index)
        self._groups, self._kinds = list(groups.values()), [kind for kind, _ in groups]
        self._order = np.argsort(np.concatenate(self._groups))
        self._stacks = self._stacked([emulator.fit for emulator in self._padded])

    def _stacked(self, by_lens: Sequence[Any]) -> list[Any]:
        return [stacked([by_lens[i] for i in group]) for group in self._groups]

    def _each(
        self, function: Callable[..., Array], stacks: list[Any], *shared: Array, in_turn: bool = False
    ) -> Array:
        def of_group(kind: EmulatorKind, stack: Any) -> Array:
            def of_lens(fit: Any) -> Array:
                return function(kind, fit, *shared)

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

    def log_outlier_likelihoods(self, lcdm: Mapping[str, float]) -> np.ndarray:
        """Each lens's ln L_out."""
        return self._outliers_at(tuple(lcdm[name] for name in self.parameters))

    @cached_property
    def _outliers_at(self) -> Callable[[tuple[float, ...]], np.ndarray]:
        fits = [emulator.fit for emulator in self._padded]
        stacks = self._stacked([(fit.network, fit.nodes and blurred(fit.nodes)) for fit in fits])
        at = jax.jit(partial(self._each, lambda _, parts, unit: log_mean_weight(parts[0], parts[1], unit)))
        return cache(lambda lcdm: np.asarray(at(stacks, self._unit(np.array(lcdm))), float))

    def sum_errors(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """(sum, lens): the sd of sums of ln L over points `values`, each times `factors`, (sum, point, lens)."""
        units = to_unit_box(self.parameters, values).astype(np.float32)
        errors = [
            _errors_of_sums(emulator.kind, emulator.fit_and_whitening, units, own.astype(np.float32))
            for emulator, own in zip(self._padded, np.moveaxis(factors, -1, 0))
        ]
        return np.array(errors, float).T
