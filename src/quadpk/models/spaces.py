"""What an inference samples: its parameters, with their standard priors."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from quadpk.arrays import Bounds
from quadpk.errors import suggestion
from quadpk.theory.families import Family
from quadpk.theory.parameters import refuse_taken
from quadpk.theory.settings import HALO_SETTINGS, Theory
from quadpk.theory.terms import TERM_PRIORS, THEORY_TERMS

from .choices import family_of
from .distributions import Prior
from .halo_model import HaloModel, Subhalos
from .q_s import Q_S_BOX, power_law_halos
from .stamps import Choice
from .subhalo_amplitude import COUPLING

OFFSETS: Bounds = {"slope_offset": (-1.0, 1.0), "amplitude_offset": (0.0, 1.0)}
OUTLIER_SHARE, OUTLIER_SHARES = "outlier_share", (0.0, 0.1)
NUISANCE_TERMS = (*OFFSETS, *COUPLING, *THEORY_TERMS, OUTLIER_SHARE)
_LCDM_PRIORS = {"beta": {"mean": 0.8, "sd": 0.3}, "delta_los": {"mean": 1, "sd": 0.2}}


@dataclass(frozen=True)
class Space:
    name: str
    ranges: Bounds  # the standard ones
    limits: Bounds  # that no prior may pass
    priors: Mapping[str, Any] = field(default_factory=dict)  # the standard ones that are not uniform
    lcdm: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    headline: str = ""
    family: Family | None = None
    settings: frozenset[str] = frozenset()  # those of `Theory` that change it
    through_q_s: bool = False

    def with_outliers(self) -> "Space":
        refuse_taken(self.name, self.ranges, [OUTLIER_SHARE], "a nuisance term")
        return replace(
            self,
            ranges={**self.ranges, OUTLIER_SHARE: OUTLIER_SHARES},
            limits={**self.limits, OUTLIER_SHARE: (0.0, 0.5)},
        )

    def resolved_priors(self, given: Mapping[str, Prior]) -> dict[str, Prior]:
        """Every parameter's prior, with finite bounds. Raises ValueError, naming the field."""
        for name in given.keys() - self.ranges.keys():
            hint = suggestion(name, [*self.ranges, *["sigma_sub"] * self.through_q_s])
            raise ValueError(f"priors.{name}: the model {self.name} has no such parameter. {hint}")
        priors = {name: self._bounded(name, given.get(name)) for name in self.ranges}
        if all(prior.fixed is not None for name, prior in priors.items() if name != OUTLIER_SHARE):
            raise ValueError("priors: every parameter is fixed, so there is nothing to sample")
        return priors

    def _bounded(self, name: str, prior: Prior | None) -> Prior:
        if prior is None and name in self.priors:
            prior = Prior.checked(self.priors[name], f"{self.name}: priors.{name}")
        if prior is None or (prior.range is None and prior.fixed is None):
            if not np.isfinite(bounds := self.ranges[name]).all():
                raise ValueError(
                    "pivot: only 1, 0.5 and 0.1 have standard priors. "
                    "For another, give n_s, a_run and b_run their ranges under [infer.priors] in a run file"
                )
            try:
                prior = Prior.model_validate(dict(prior or ()) | {"range": bounds})
            except ValidationError:
                raise ValueError(
                    f"priors.{name}: nearly all of it lies outside {bounds[0]:g} to {bounds[1]:g}"
                ) from None
        low, high = self.limits.get(name, (-np.inf, np.inf))
        if prior.bounds[0] < low or prior.bounds[1] > high:
            raise ValueError(f"priors.{name}: must lie within {low:g} to {high:g}")
        return prior


def own_space(model: HaloModel, box: Bounds, given: Collection[str]) -> Space:
    """That of emulators of `model` which vary `box`. `given` names the priors that the user sets."""
    has_standard_prior = any(name in box and name not in given for name in model.priors)
    settings = model.table_settings | (model.prior_settings if has_standard_prior else set())
    return Space(
        model.name, box, box, model.priors, model.lcdm, model.labels, model.headline, model.family, settings
    )


def uniform_space(name: str, model: HaloModel | None, box: Bounds) -> Space:
    """It needs no model, so it suits any emulators."""
    if model is None:
        return Space(name, box, box)
    return Space(name, box, box, lcdm=model.lcdm, labels=model.labels, headline=model.headline)


def q_s_space(choice: Choice, theory: Theory, given: Collection[str], kind: Subhalos = "tidal") -> Space:
    """A family of spectra that is mapped to q_s, or q_s itself with Σ_sub coupled or with ΛCDM's priors."""
    q_s, family = power_law_halos(subhalos=kind), family_of(choice, theory.pivot)
    is_coupled = "sigma_sub" not in given and choice != "halos-lcdm"
    subhalos = COUPLING if is_coupled else {"sigma_sub": q_s.parameters["sigma_sub"]}
    settings = frozenset({"sigma_sub"} if is_coupled else ())
    if family is None:
        box = {**{name: x for name, x in q_s.parameters.items() if name != "sigma_sub"}, **subhalos}
        priors = _LCDM_PRIORS if choice == "halos-lcdm" else {}
        return Space(str(choice), box, box, priors, q_s.lcdm, q_s.labels, q_s.headline, None, settings, True)
    limits, terms = {**OFFSETS, **subhalos}, THEORY_TERMS if kind == "tidal" else {}
    return Space(
        family.name,
        {**family.parameters, **limits, **terms},
        limits,
        {**family.q_s_ranges, **{name: TERM_PRIORS[name] for name in terms}},
        family.lcdm,
        {**q_s.labels, **family.labels},
        family=family,
        settings=settings | family.settings | HALO_SETTINGS,
        through_q_s=True,
    )


def refuse_names_of_q_s(family: Family) -> None:
    refuse_taken(family.name, family.parameters, Q_S_BOX, "a halo parameter that spectra are mapped to")
    refuse_taken(family.name, family.parameters, NUISANCE_TERMS, "a nuisance term")
