"""NumPyro's NUTS, with a thread for each chain.

NumPyro's own parallel chains need its device count set before JAX starts, which a library cannot
promise. Compiled JAX functions release the GIL, so threads do the same job and compile once.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo, potential_energy
from scipy.special import expit

from quadpk.arrays import Array
from quadpk.progress import progress_bars
from quadpk.settings import available_cores

_OPTIONS = {"dense_mass": True, "target_accept_prob": 0.85, "max_tree_depth": 8, "trajectory_length": None}
_ABOVE_ANY_POTENTIAL = 1e6
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "num_steps",
    "acceptance_rate": "accept_prob",
}


def sample_chains(
    model: Callable[..., None],
    size: int,
    data: Sequence[tuple[Array, ...]],
    *,
    warmup: int,
    draws: int,
    seed: int,
    progress: bool = False,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A chain for each of `data`, the arguments of a NumPyro `model` whose one site is `size` uniform `quantiles`.

    Returns those as (chain, draw, size), and the sampler's statistics as (chain, draw).
    """
    potential = jax.jit(lambda arguments, z: potential_energy(model, arguments, {}, {"quantiles": z}))
    start_kernel, step_kernel = hmc(
        potential_fn_gen=lambda *arguments: partial(potential, arguments), algo="NUTS"
    )

    @jax.jit
    def start(z: Array, key: Array, arguments: tuple[Array, ...]) -> Any:
        # The first warm-up step leaves this state for a true one, which spares compiling the model twice.
        state = ParamInfo(z, jax.numpy.asarray(_ABOVE_ANY_POTENTIAL, z.dtype), 0 * z)
        return start_kernel(state, warmup, model_args=arguments, rng_key=key, **_OPTIONS)

    origins = np.random.default_rng(seed).uniform(-2, 2, (len(data), size))
    keys = jax.random.split(jax.random.key(seed), len(data))
    states = [start(jax.numpy.asarray(z, float), key, x) for z, key, x in zip(origins, keys, data)]
    step, stop = jax.jit(step_kernel).lower(states[0], data[0]).compile(), threading.Event()

    def run_chain(state: Any, arguments: tuple[Array, ...]) -> list[np.ndarray]:
        kept, arguments = [], jax.device_put(arguments)
        for _ in range(warmup + draws):
            if stop.is_set():
                break
            state = step(state, arguments)
            kept.append([np.array(getattr(state, field)) for field in ("z", *_STATISTICS.values())])
            bars.advance(bar)
        return [np.array(column) for column in zip(*kept[warmup:])]

    with progress_bars(progress) as bars, ThreadPoolExecutor(available_cores()) as pool:
        bar = bars.add_task("Sampling", total=len(data) * (warmup + draws))
        try:
            z, *statistics = (np.array(column) for column in zip(*pool.map(run_chain, states, data)))
        finally:
            stop.set()
    return expit(z.astype(float)), dict(zip(_STATISTICS, statistics))
