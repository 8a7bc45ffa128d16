"""What can be inferred, by name, with its standard priors."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, ValidationError

from quadpk.arrays import Bounds
from quadpk.errors import QuadpkError, suggestion
from quadpk.files.storage import fingerprint
from quadpk.theory.families import Family, shipped_families

from .distributions import Prior
from .halo_model import Q_S_BOX
from .warm import WARM_BOX

MAX_PARAMETERS = 23
Q_S, WARM = "q_s", "wdm"
HALO_MODES = ("halos-free", "halos-coupled", "halos-lcdm")
OFFSETS: Bounds = {"slope_offset": (-1.0, 1.0), "amplitude_offset": (0.0, 1.0)}
COUPLING: Bounds = {"sigma_sub_quantile": (0.0, 1.0)}
_WARM_SIGMA_SUB_DEX = 0.2
_NARROWER_THAN_RANGE = {
    "bump": {"bump_width": Prior(range=(1.0, 2.0))},  # q_s cannot describe a narrower one
    "halos-lcdm": {"beta": Prior(mean=0.8, sd=0.3), "delta_los": Prior(mean=1, sd=0.2)},
}


def python_object(reference: str) -> Any:
    """What `FILE.py:NAME` names. The file is run."""
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise QuadpkError(f"{file}: No such file.")
    names = {key: value for key, value in runpy.run_path(file).items() if not key.startswith("__")}
    if name not in names:
        raise QuadpkError(f"{file}: defines no {name}. {suggestion(name, names)}")
    return names[name]


def label(model: str | Family) -> str:
    """A user's family is stored by its name and a hash of its values, so that a changed one is noticed."""
    if isinstance(model, str):
        return model
    probes = {
        name: low + (high - low) * (np.arange(1, 5) * np.sqrt(i + 1.5) % 1)
        for i, (name, (low, high)) in enumerate(model.parameters.items())
    }
    values = np.asarray(model.at(probes, np.geomspace(0.5, 5000, 200)), float).round(3) + 0.0
    return f"{model.name}#{fingerprint([dict(model.parameters), values.tolist()])[:8]}"


def _choice(*others: str) -> Any:
    def checked(given: Any) -> str | Family:
        if isinstance(given, str) and ".py:" in given.lower():
            given = python_object(given)
        if isinstance(given, Family):
            if len(given.parameters) > MAX_PARAMETERS:
                raise ValueError(
                    f"a family may have {MAX_PARAMETERS} parameters, not {len(given.parameters)}"
                )
            return given
        names = [*others, *shipped_families()]
        if str(given).strip().lower() not in names:
            raise ValueError(
                f"{given!r:.60} is neither a model nor a `Family`. {suggestion(str(given), names)}"
            )
        return given.strip().lower()

    return checked


HaloModelChoice = Annotated[str | Family, PlainValidator(_choice(Q_S, WARM)), PlainSerializer(label)]
ModelChoice = Annotated[str | Family, PlainValidator(_choice(WARM, *HALO_MODES)), PlainSerializer(label)]


def family_of(model: str | Family, pivot_per_mpc: float) -> Family | None:
    return model if isinstance(model, Family) else shipped_families(pivot_per_mpc).get(model)


def resolve_priors(
    model: str | Family,
    given: Mapping[str, Prior],
    pivot_per_mpc: float,
    sigma_sub: float,
    trained: Bounds | None = None,
) -> dict[str, Prior]:
    """Every parameter's prior, with finite bounds. `trained` is the emulators' range, unless that is q_s's box.

    Raises ValueError, naming the field.
    """
    family = family_of(model, pivot_per_mpc)
    if trained or model == WARM:
        ranges = limits = dict(trained or WARM_BOX)
    else:
        limits = {**OFFSETS} if family else {**Q_S_BOX}
        if family or model == "halos-coupled":
            limits.pop("sigma_sub", None)
            limits |= {"sigma_sub": Q_S_BOX["sigma_sub"]} if "sigma_sub" in given else COUPLING
        ranges = {**(family.parameters if family else {}), **limits}
    standard = _NARROWER_THAN_RANGE.get(model, {}) if isinstance(model, str) else {}
    if model == WARM:
        standard = {"sigma_sub": Prior(median=sigma_sub, dex=_WARM_SIGMA_SUB_DEX)}
    for name in given.keys() - ranges.keys():
        hint = suggestion(name, {**ranges, **({} if trained else {"sigma_sub": None})})
        raise ValueError(f"priors.{name}: the model {label(model)} has no such parameter. {hint}")

    priors = {}
    for name, bounds in ranges.items():
        prior = given.get(name) or standard.get(name)
        if prior is None or (prior.range is None and prior.fixed is None):
            if not np.isfinite(bounds).all():
                raise ValueError(
                    f"pivot: only 1, 0.5 and 0.1 have standard priors. "
                    f"For {pivot_per_mpc}, give n_s, a_run and b_run their ranges under [infer.priors] in a run file"
                )
            try:
                prior = Prior.model_validate(dict(prior or ()) | {"range": bounds})
            except ValidationError:
                raise ValueError(
                    f"priors.{name}: nearly all of it lies outside {bounds[0]:g} to {bounds[1]:g}"
                ) from None
        low, high = limits.get(name, (-np.inf, np.inf))
        if prior.bounds[0] < low or prior.bounds[1] > high:
            raise ValueError(f"priors.{name}: must lie within {low:g} to {high:g}")
        priors[name] = prior
    if all(prior.fixed is not None for prior in priors.values()):
        raise ValueError("priors: every parameter is fixed, so there is nothing to sample")
    return priors
