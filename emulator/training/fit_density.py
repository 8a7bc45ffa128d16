"""Train the neural density in torch, on a GPU if there is one."""

from itertools import pairwise
from typing import Any

import jax
import numpy as np
import torch

from quadpk.emulator.kinds.density import SHAPE, log_outcome_density, mixture, squash
from quadpk.emulator.kinds.parts import FIELDS, Network

from .checkpoint import Checkpoint

MEMBERS, HIDDEN, COMPONENTS = SHAPE
_BATCH = 512
_LEARNING_RATE = 1e-2
_WARM_UP_SHARE = 0.05
_WEIGHT_DECAY_ROWS = 3000.0  # decay is a prior, so it fades as the bank grows
_SURVEYED_ROWS = 500_000  # enough for means and percentiles
_NEVER = -30.0  # in ln(odds)
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


def training_steps(rows: int) -> int:
    """Twenty epochs of a small bank, and fewer as it grows."""
    return int(np.clip(20 * rows / _BATCH, 200, 8 * np.sqrt(rows)))


def _learning_rate(progress: float) -> float:
    fall = max(progress - _WARM_UP_SHARE, 0) / (1 - _WARM_UP_SHARE)
    return _LEARNING_RATE * min(0.04 + progress / _WARM_UP_SHARE, 1) * float(np.cos(np.pi / 2 * fall)) ** 2


def fit_density(
    unit: np.ndarray,
    solved: np.ndarray,
    log_mu: np.ndarray,
    seed: int,
    checkpoint: Checkpoint | None = None,
    shares: np.ndarray | None = None,
) -> Network:
    """By maximum likelihood over every row, in shuffled order. `unit` is (row, parameter), scaled to 0 … 1.

    The density is conditional on the parameters, so how they were proposed does not bias it. With
    `shares`, rows are taken in proportion to those.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    log_ratios, some = log_mu[:, 1:] - log_mu[:, :1], slice(_SURVEYED_ROWS)
    low, centre, high = np.percentile(log_ratios[some][solved[some]], [16, 50, 84], axis=0).astype(np.float32)
    scale, log_ratios = np.maximum((high - low) / 2, 0.01), squash(log_ratios, centre)
    inputs = np.hstack([unit[some], np.sqrt(unit[some] + 0.02)]).astype(float)
    constants = {
        "input_mean": inputs.mean(axis=0),
        "input_sd": inputs.std(axis=0),
        "ratio_centre": centre,
        "ratio_scale": scale,
    }
    standard_ratios = (log_ratios[some][solved[some]] - centre) / scale
    start = _initial_weights(
        inputs.shape[1], standard_ratios, scale, solved.mean(), np.random.default_rng(seed)
    )

    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=device)

    saved = checkpoint.load() if checkpoint else {}
    learned = {name: tensor(saved.get(name, array)).requires_grad_() for name, array in start.items()}
    weights, biases = (
        tuple(learned[f"{name}_{i}"] for i in range(len(HIDDEN) + 1)) for name in ("weight", "bias")
    )
    unsolved = learned["unsolved_weight"], learned["unsolved_bias"]
    network = Network(
        weights, biases, *unsolved, **{name: tensor(array) for name, array in constants.items()}
    )
    table, steps = tensor(np.column_stack([solved, log_ratios, unit])), training_steps(len(unit))
    groups = [
        {
            "params": [x for name, x in learned.items() if "weight" in name],
            "weight_decay": min(_WEIGHT_DECAY_ROWS / len(unit), 1.0),
        },
        {"params": [x for name, x in learned.items() if "bias" in name], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    for name, x in learned.items() if saved else ():
        optimiser.state[x] = {key: tensor(saved[f"{name}.{key}"]) for key in _ADAM_STATE}

    cumulative = None if shares is None else np.cumsum(shares) / shares.sum()
    for step in range(int(saved.get("bias_0.step", 0)), steps):
        rng, size = np.random.default_rng([seed, step, 1]), (MEMBERS, _BATCH)
        chosen = (
            rng.integers(len(unit), size=size)
            if cumulative is None
            else np.searchsorted(cumulative[:-1], rng.random(size))
        )
        batch = table[torch.from_numpy(chosen).to(device)].mT.contiguous()
        model = mixture(torch, network, batch[:, 4:])
        optimiser.zero_grad()
        (-log_outcome_density(torch, model, batch[:, 0] > 0, batch[:, 1:4]).mean()).backward()
        torch.nn.utils.clip_grad_norm_(learned.values(), 1.0, foreach=True)
        for group in optimiser.param_groups:
            group["lr"] = _learning_rate(step / steps)
        optimiser.step()
        if checkpoint and (checkpoint.is_due() or step == steps - 1):
            moments = {
                f"{name}.{key}": optimiser.state[x][key] for name, x in learned.items() for key in _ADAM_STATE
            }
            checkpoint.save(_to_numpy(learned | moments))
    return _to_numpy(network)


def _to_numpy(tensors: Any) -> Any:
    return jax.tree.map(lambda x: x.detach().cpu().numpy(), tensors)


def _initial_weights(
    inputs: int, standard_ratios: np.ndarray, scale: np.ndarray, solved_share: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Components start on rows of the bank, with a spread of widths, and barely depend on the parameters."""
    weights = {}
    for layer, (before, after) in enumerate(pairwise([inputs, *HIDDEN, FIELDS * COMPONENTS])):
        gain = 0.05 if layer == len(HIDDEN) else 0.7
        weights[f"weight_{layer}"] = rng.normal(0, gain / np.sqrt(before), (MEMBERS, after, before))
        weights[f"bias_{layer}"] = np.zeros((MEMBERS, after, 1))
    fields = weights[f"bias_{len(HIDDEN)}"].reshape(MEMBERS, FIELDS, COMPONENTS)
    fields[:, 1:4] = rng.choice(standard_ratios, (MEMBERS, COMPONENTS)).mT
    fields[:, 4:7] = np.log(np.outer(scale, np.geomspace(0.3, 4, COMPONENTS)))
    unsolved_odds = np.log((1.001 - solved_share) / solved_share) if solved_share < 1 else _NEVER
    return weights | {
        "unsolved_weight": np.zeros((MEMBERS, 1, HIDDEN[-1])),
        "unsolved_bias": np.full((MEMBERS, 1, 1), unsolved_odds),
    }
