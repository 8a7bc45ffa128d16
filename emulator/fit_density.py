"""Train the neural density in torch, on a GPU if there is one."""

from itertools import pairwise

import numpy as np
import torch

from .density import COMPONENTS, FIELDS, HIDDEN, MEMBERS, log_outcome_density, mixture, squash

_BATCH = 512
_LEARNING_RATE = 1e-2
_WEIGHT_DECAY_ROWS = 3000.0  # decay is a prior, so it fades as the bank grows


def training_steps(rows: int) -> int:
    """Twenty epochs of a small bank, and fewer as it grows."""
    return int(np.clip(20 * rows / _BATCH, 200, 8 * np.sqrt(rows)))


def fit_density(unit: np.ndarray, solved: np.ndarray, log_mu: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """By maximum likelihood over every row. `unit` is (row, parameter), scaled to 0 … 1 across the box.

    The density is conditional on the parameters, so how they were proposed does not bias it.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    rng, log_ratios = np.random.default_rng(seed), log_mu[:, 1:] - log_mu[:, :1]
    low, centre, high = np.percentile(log_ratios[solved], [16, 50, 84], axis=0)
    scale, log_ratios = np.maximum((high - low) / 2, 0.01), squash(log_ratios, centre)
    inputs = np.hstack([unit, np.sqrt(unit + 0.02)])
    constants = {
        "input_mean": inputs.mean(axis=0),
        "input_sd": inputs.std(axis=0),
        "ratio_centre": centre,
        "ratio_scale": scale,
    }
    start = _initial_weights(
        inputs.shape[1], (log_ratios[solved] - centre) / scale, scale, solved.mean(), rng
    )

    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=device)

    learned = {name: tensor(array).requires_grad_() for name, array in start.items()}
    arrays = learned | {name: tensor(array) for name, array in constants.items()}
    table, steps = tensor(np.column_stack([solved, log_ratios, unit])), training_steps(len(unit))
    groups = [
        {
            "params": [x for name, x in learned.items() if "weight" in name],
            "weight_decay": min(_WEIGHT_DECAY_ROWS / len(unit), 1.0),
        },
        {"params": [x for name, x in learned.items() if "bias" in name], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _LEARNING_RATE, steps, pct_start=0.05, cycle_momentum=False
    )
    for _ in range(steps):
        batch = table[
            torch.from_numpy(rng.integers(len(unit), size=(MEMBERS, _BATCH))).to(device)
        ].mT.contiguous()
        model = mixture(torch, arrays, batch[:, 4:])
        optimiser.zero_grad()
        (-log_outcome_density(torch, model, batch[:, 0] > 0, batch[:, 1:4]).mean()).backward()
        torch.nn.utils.clip_grad_norm_(learned.values(), 1.0, foreach=True)
        optimiser.step()
        schedule.step()
    return {name: array.detach().cpu().numpy() for name, array in arrays.items()}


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
    unsolved_odds = np.log((1.001 - solved_share) / solved_share)
    return weights | {
        "unsolved_weight": np.zeros((MEMBERS, 1, HIDDEN[-1])),
        "unsolved_bias": np.full((MEMBERS, 1, 1), unsolved_odds),
    }
