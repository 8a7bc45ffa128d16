"""The infer stage: from a run's emulators to `posterior.nc` and `summary.json`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from .. import __version__
from ..bank import Bank, banks_folder
from ..emulator.likelihood import Emulator, JointLikelihood
from ..emulator.store import load_emulators
from ..errors import QuadpkError
from ..halo_model import Q_S_BOX
from ..result import FORMAT_VERSION, POSTERIOR_FILE, SUMMARY_FILE, Result, set_aside
from ..settings import InferSettings
from ..storage import atomic, fingerprint, write_json
from ..theory import spectrum
from ..theory.mapping import MAPPED
from .amplitudes import REPORTED_K_PER_MPC, Integral, log10_power, percentiles
from .diagnostics import diagnose
from .model import SpectrumModel
from .sampling import sample_chains

_BAND_END_PER_MPC = 70.0
_SHOWN_K_PER_MPC = 25


def sample_posterior(
    run_folder: str | Path,
    lenses: Iterable[str] = (),
    settings: InferSettings | None = None,
    *,
    out: str | Path | None = None,
    progress: bool = False,
) -> Result:
    """Sample q_p from the named lenses' emulators, or all of them, into `out` (by default `run_folder`).

    Check `Result.converged`. A different result that is already there moves to `earlier/`.
    """
    settings, out, emulators = (
        settings or InferSettings(),
        Path(out or run_folder),
        load_emulators(run_folder, lenses),
    )
    _check(emulators, Path(run_folder))
    sources = [[e.bank_fingerprint, e.lens.fields()["photometry"], e.kind, e.seed] for e in emulators]
    inputs = fingerprint([__version__, settings.model_dump(), sources])
    earlier = Result.open(out) if (out / SUMMARY_FILE).exists() else None
    if earlier and earlier.summary["inputs"] == inputs and (out / POSTERIOR_FILE).exists():
        return earlier

    joint = JointLikelihood(emulators)
    model = SpectrumModel(settings, joint)
    draws, statistics = sample_chains(model, model.priors, settings, progress)
    q_s, held = model.derived(draws)
    q_p = np.stack([draws[name] for name in spectrum.PARAMETERS], axis=-1)
    amplitudes = {k: log10_power(q_p, k, settings.pivot) for k in REPORTED_K_PER_MPC}
    draws |= dict(zip(Q_S_BOX, np.moveaxis(q_s, -1, 0))) | {
        f"log10_power_{k}": x for k, x in amplitudes.items()
    }
    groups = {"posterior": _dataset(draws), "sample_stats": _dataset(statistics)}
    integral = Integral.over_prior(model, joint.by_lens)
    summary = {
        "format_version": FORMAT_VERSION,
        "quadpk_version": __version__,
        "inputs": inputs,
        "log10_power": {str(k): percentiles(*integral.divided(k)) for k in REPORTED_K_PER_MPC},
        "log10_power_chain": {str(k): percentiles(x.ravel()) for k, x in amplitudes.items()},
        "parameters": {name: percentiles(draws[name].ravel()) for name in (*model.priors, *Q_S_BOX)},
        "diagnostics": diagnose(groups["posterior"], groups["sample_stats"], model.priors),
        "held_at_edge": {"any": held.any(axis=-1).mean(), **dict(zip(MAPPED, held.mean(axis=(0, 1))))},
        "lenses": {e.lens.name: _lens_summary(e, integral, i) for i, e in enumerate(emulators)},
        "settings": settings.model_dump(mode="json") | {"priors": model.priors},
        "physics": emulators[0].physics.model_dump(mode="json", exclude={"seed", "proposal"}),
        "curves": _curves(integral),
    }
    moved = set_aside(earlier) if earlier else None
    groups["posterior"].attrs = {
        "format_version": FORMAT_VERSION,
        "inputs": inputs,
        "inference_library": "numpyro",
    }
    with atomic(out / POSTERIOR_FILE) as hidden:
        xr.DataTree.from_dict(groups).to_netcdf(hidden, engine="h5netcdf")
    write_json(out / SUMMARY_FILE, summary)
    return Result(out, Result.open(out).summary, moved)


def _check(emulators: Sequence[Emulator], run_folder: Path) -> None:
    first = emulators[0]
    for emulator in emulators:
        name, bank_folder = emulator.lens.name, banks_folder(run_folder) / emulator.lens.name
        if lacking := [parameter for parameter in Q_S_BOX if parameter not in emulator.parameters]:
            raise QuadpkError(
                f"{name}: its bank holds {', '.join(lacking)} fixed, and inference must vary all of q_s."
            )
        for setting in ("concentration_law", "position_tolerance", "fixed"):
            if getattr(emulator.physics, setting) != getattr(first.physics, setting):
                raise QuadpkError(f"{name} and {first.lens.name} were simulated with different `{setting}`.")
        bank = Bank.open(bank_folder) if any(bank_folder.glob("*.parquet")) else None
        if bank and (bank.fingerprint, bank.lens.photometry) != (
            emulator.bank_fingerprint,
            emulator.lens.photometry,
        ):
            raise QuadpkError(
                f"{name}: its bank or photometry has changed since training. Run `quadpk train {run_folder}`."
            )


def _dataset(arrays: dict[str, np.ndarray]) -> xr.Dataset:
    chains, draws = next(iter(arrays.values())).shape
    coordinates = {"chain": np.arange(chains), "draw": np.arange(draws)}
    return xr.Dataset({name: (("chain", "draw"), values) for name, values in arrays.items()}, coordinates)


def _lens_summary(emulator: Emulator, integral: Integral, index: int) -> dict[str, Any]:
    validation = emulator.validation
    return {
        "emulator": emulator.kind,
        "validation": validation and validation.model_dump(mode="json"),
        "problems": validation.problems if validation else [],
        f"log10_power_{_SHOWN_K_PER_MPC}_without": percentiles(
            *integral.divided(_SHOWN_K_PER_MPC, without=index)
        ),
    }


def _curves(integral: Integral) -> dict[str, Any]:
    """What the report draws, so that it needs no emulator."""
    pivot, prior = integral.model.settings.pivot, integral.prior_of(_SHOWN_K_PER_MPC)
    wavenumbers = np.geomspace(max(1.05 * pivot, 1.0), _BAND_END_PER_MPC, 25)
    edges = prior.centre + prior.reach * np.linspace(-1, 1, 41)
    x, centres = log10_power(integral.q_p, _SHOWN_K_PER_MPC, pivot), (edges[1:] + edges[:-1]) / 2
    divided_x, divided_weights = integral.divided(_SHOWN_K_PER_MPC)
    return {
        "band": [
            {
                "k": k,
                **percentiles(*integral.divided(k)),
                "prior_centre": (p := integral.prior_of(k)).centre,
                "prior_reach": p.reach,
            }
            for k in wavenumbers
        ],
        "densities": {
            "k": _SHOWN_K_PER_MPC,
            "x": centres.tolist(),
            "prior": prior.density(centres).tolist(),
            "posterior": np.histogram(x, edges, weights=integral.posterior_weights(), density=True)[
                0
            ].tolist(),
            "divided": np.histogram(divided_x, edges, weights=divided_weights, density=True)[0].tolist(),
        },
    }
