"""The infer stage: from emulators to `posterior.nc` and `summary.json`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from quadpk import __version__
from quadpk.emulator.joint import JointLikelihood
from quadpk.files.storage import atomic, fingerprint, set_aside
from quadpk.inference.sampled_model import REPORTED_K_PER_MPC, SampledModel
from quadpk.inference.sources import Source, emulators_from
from quadpk.interrupts import interruptible
from quadpk.lenses.catalogue import LensSource
from quadpk.models.choices import Q_S_MODES
from quadpk.models.q_s import Q_S_BOX, power_law_halos
from quadpk.result import POSTERIOR_FILE, REPORT_FILE, RESULT_FILES, SUMMARY_FILE, SUMMARY_FORMAT, Result
from quadpk.settings import InferSettings
from quadpk.theory.misfit import TOLERANCE_DEX

from . import summaries
from .diagnostics import diagnose
from .error_budget import error_budget, with_terms_fixed
from .integral import Integral
from .points import divides_prior, percentiles
from .sampling import sample_chains

DEFAULT_OUT = "out/infer"
_PRIOR_DRAWS, _PREDICTIVE_DRAWS = 4096, 2000


@interruptible()
def sample_posterior(
    source: Source = None,
    lenses: Iterable[LensSource] = (),
    settings: InferSettings | None = None,
    *,
    out: str | Path | None = None,
    progress: bool = False,
) -> Result:
    """Sample with the named lenses' emulators, or all of `source`'s: a run folder, a list, or the shipped ones.

    The result goes to `out`, by default the run folder or else `out/infer`. A different result that
    is already there moves to `earlier/`. Check `Result.converged`.
    """
    emulators, out = (
        emulators_from(source, lenses),
        Path(out or (source if isinstance(source, str | Path) else DEFAULT_OUT)),
    )
    model = SampledModel.of(emulators, settings)
    model.check_for_nuts()
    inputs = fingerprint([__version__, model.fingerprint, [emulator.fingerprint for emulator in emulators]])
    earlier = Result.open(out) if (out / SUMMARY_FILE).exists() else None
    if earlier and earlier.summary["inputs"] == inputs and (out / POSTERIOR_FILE).exists():
        return earlier
    out.mkdir(parents=True, exist_ok=True)  # fail now, not after sampling

    groups, summary = _infer(model, JointLikelihood(emulators), progress)
    stamp = {"format_version": SUMMARY_FORMAT.version, "quadpk_version": __version__, "inputs": inputs}
    groups["posterior"].attrs = stamp | {"inference_library": "numpyro"}
    moved = set_aside(out, RESULT_FILES if earlier else (POSTERIOR_FILE, REPORT_FILE))
    with atomic(out / POSTERIOR_FILE) as hidden:
        xr.DataTree.from_dict(groups).to_netcdf(hidden, engine="h5netcdf")
    SUMMARY_FORMAT.write(out / SUMMARY_FILE, stamp | summary)
    return Result(out, Result.open(out).summary, moved)


def _with_derived(model: SampledModel, quantiles: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    values = model.values(quantiles)
    halos, held = model.halos_at_points(values)
    draws = values | dict(zip(model.box, halos.T))
    if model.family:
        amplitudes = model.log10_power(values, REPORTED_K_PER_MPC).T
        draws |= {f"log10_power_{k}": x for k, x in zip(REPORTED_K_PER_MPC, amplitudes)}
    return draws, held


def _integrals(model: SampledModel, joint: JointLikelihood) -> list[Callable[[], Any]]:
    """All that needs no chain."""
    is_mapped = model.family and model.route
    has_whole_box = model.box == power_law_halos(subhalos=model.physics.subhalos).parameters
    return [
        lambda: Integral.over_prior(model, joint),
        lambda: with_terms_fixed(model, joint),
        lambda: summaries.sensitivity(model, joint) if is_mapped else {},
        lambda: summaries.halo_posteriors(model, joint) if is_mapped and has_whole_box else None,
    ]


@contextmanager
def _in_background(jobs: list[Callable[[], Any]]) -> Iterator[list[Future]]:
    """Ctrl-C waits only for the one that has begun."""
    pool = ThreadPoolExecutor(1)
    try:
        yield [pool.submit(job) for job in jobs]
    finally:
        pool.shutdown(cancel_futures=True)


def _infer(
    model: SampledModel, joint: JointLikelihood, progress: bool
) -> tuple[dict[str, xr.Dataset], dict[str, Any]]:
    settings, size = model.settings, len(model.sampled)
    with _in_background(_integrals(model, joint)) as integrals:  # NUTS leaves a core idle while it compiles
        quantiles, statistics = sample_chains(
            partial(model.numpyro_model, joint.by_lens),
            size,
            [(model.log_outliers(joint).astype(np.float32),)] * settings.chains,
            warmup=settings.warmup,
            draws=settings.draws,
            seed=settings.seed,
            progress=progress,
        )
        integral, terms_fixed, sensitivity, halo_draws = (future.result() for future in integrals)
    draws, held = _with_derived(model, quantiles.reshape(-1, size))
    groups = {
        "posterior": _dataset(draws, settings.chains),
        "sample_stats": _dataset(statistics, settings.chains),
        "prior": _dataset(_with_derived(model, model.quasi_random_quantiles(_PRIOR_DRAWS))[0], 1),
    }
    reported_k = REPORTED_K_PER_MPC if model.family else ()
    halos = np.column_stack([draws[name] for name in model.box])[:: max(len(held) // _PREDICTIVE_DRAWS, 1)]
    summary: dict[str, Any] = {
        "headline": {"name": model.headline, "prior_divided": divides_prior(model), **integral.reported()},
        "log10_power": {str(k): integral.reported(k) for k in reported_k},
        "log10_power_chain": {str(k): percentiles(draws[f"log10_power_{k}"]) for k in reported_k},
        "parameters": {name: percentiles(draws[name]) for name in (*model.priors, *model.box)},
        "diagnostics": diagnose(
            groups["posterior"], groups["sample_stats"], model.sampled, integral.diagnose()
        ),
        "error_budget": error_budget(terms_fixed, integral, joint),
        "outliers": bool(model.lcdm_halos),
        "held_at_edge": {"any": held.any(axis=-1).mean(), **dict(zip(model.box, held.mean(axis=0)))},
        "lenses": {
            e.lens.name: summaries.lens_summary(e, integral, i, halos) for i, e in enumerate(joint.emulators)
        },
        "settings": settings.model_dump(mode="json")
        | {"priors": {k: x.model_dump() for k, x in model.priors.items()}},
        "physics": model.physics.model_dump(mode="json", exclude={"seed", "proposal"}),
        "box": dict(model.box),
        "labels": dict(model.space.labels),
        "through_q_s": bool(model.family and model.route),
        "curves": {
            "densities": summaries.densities(integral),
            **(summaries.band(integral, draws) if model.family else {}),
        },
    }
    if model.family and model.route:
        summary["sensitivity"] = sensitivity
        if model.physics.concentration_law == "default":
            summary["beyond_tolerance"] = np.mean(model.misfit_dex(draws) > TOLERANCE_DEX)
        if halo_draws is not None:
            axes = {"mode": list(Q_S_MODES), "kind": ["prior", "posterior"], "parameter": list(Q_S_BOX)}
            q_s = (("mode", "kind", "sample", "parameter"), halo_draws)
            groups["constant_data"] = xr.Dataset({"q_s": q_s}, axes)
    return groups, summary


def _dataset(arrays: Mapping[str, np.ndarray], chains: int) -> xr.Dataset:
    variables = {name: (("chain", "draw"), values.reshape(chains, -1)) for name, values in arrays.items()}
    draws = next(iter(arrays.values())).size // chains
    return xr.Dataset(variables, {"chain": np.arange(chains), "draw": np.arange(draws)})
