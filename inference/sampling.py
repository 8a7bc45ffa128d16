"""NumPyro's NUTS, with a thread for each chain.

NumPyro's own parallel chains need its device count set before JAX starts, which a library cannot
promise. Compiled JAX functions release the GIL, so threads do the same job and compile once.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.util import potential_energy
from scipy.special import expit

from ..halo_model import Bounds
from ..progress import progress_bars
from ..settings import InferSettings, available_cores

_TARGET_ACCEPTANCE = 0.85
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "num_steps",
    "acceptance_rate": "accept_prob",
}


def sample_chains(
    model: Callable[[], None], priors: Bounds, settings: InferSettings, progress: bool = False
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Draws and the sampler's statistics, as (chain, draw). `priors` are the model's uniform sites."""
    potential = jax.jit(lambda z: potential_energy(model, (), {}, dict(zip(priors, z))))
    start_kernel, step_kernel = hmc(potential, algo="NUTS")
    options = {"dense_mass": True, "target_accept_prob": _TARGET_ACCEPTANCE, "max_tree_depth": 8}
    start = jax.jit(partial(start_kernel, num_warmup=settings.warmup, trajectory_length=None, **options))
    origins = (
        np.random.default_rng(settings.seed).uniform(-2, 2, (settings.chains, len(priors))).astype(np.float32)
    )
    keys = jax.random.split(jax.random.key(settings.seed), settings.chains)
    states = [start(jax.numpy.asarray(origin, float), rng_key=key) for origin, key in zip(origins, keys)]
    step, stop = jax.jit(step_kernel).lower(states[0]).compile(), threading.Event()

    def run_chain(state: Any) -> list[np.ndarray]:
        kept = []
        for _ in range(settings.warmup + settings.draws):
            if stop.is_set():
                break
            state = step(state)
            kept.append([np.asarray(getattr(state, field)) for field in ("z", *_STATISTICS.values())])
            bars.advance(bar)
        return [np.array(column) for column in zip(*kept[settings.warmup :])]

    with progress_bars(progress) as bars, ThreadPoolExecutor(available_cores()) as pool:
        bar = bars.add_task("Sampling", total=settings.chains * (settings.warmup + settings.draws))
        try:
            z, *statistics = (np.array(column) for column in zip(*pool.map(run_chain, states)))
        finally:
            stop.set()
    draws = {
        name: low + (high - low) * expit(z[..., i].astype(float))
        for i, (name, (low, high)) in enumerate(priors.items())
    }
    return draws, dict(zip(_STATISTICS, statistics))
