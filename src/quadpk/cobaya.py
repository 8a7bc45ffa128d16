"""The lenses as a Cobaya likelihood, named `quadpk.cobaya.FluxRatios`."""

from typing import Any, ClassVar

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError

from .emulator.shipped import shipped_emulators
from .errors import QuadpkError
from .inference.analyses.scoring import SpectrumLikelihood
from .models.choices import family_of
from .models.spaces import NUISANCE_TERMS
from .settings import InferSettings, Sample, SimulateSettings
from .theory.settings import Theory

# Inputs of CAMB or CLASS. Cobaya would withhold from them any that a likelihood claims.
THEORY_CODES_NAMES = {
    *("A_s", "As", "ln_A_s_1e10", "logA", "sigma8", "S8", "k_pivot", "pivot_scalar"),
    *("n_s", "ns", "alpha_s", "beta_s", "nrun", "nrunrun", "r", "n_t", "nt", "alpha_t", "ntrun"),
    *("h", "H0", "theta_s_100", "cosmomc_theta", "thetastar", "tau", "tau_reio", "z_reio", "zrei"),
    *(
        "omega_b",
        "omega_cdm",
        "omega_m",
        "Omega_b",
        "Omega_cdm",
        "Omega_m",
        "Omega_k",
        "ombh2",
        "omch2",
        "omk",
    ),
    *("mnu", "m_ncdm", "nnu", "N_ur", "N_eff", "YHe", "T_cmb", "TCMB", "Alens", "A_L"),
    *("w", "wa", "w0_fld", "wa_fld", "cs2", "cs2_fld"),
}
SUFFIX = "_small_scale"
HELD_AT_EDGE = "quadpk_held_at_edge"


def cobaya_name(parameter: str) -> str:
    return parameter + SUFFIX if parameter in THEORY_CODES_NAMES else parameter


class FluxRatios(Likelihood):
    """ln L − ln L(ΛCDM) of a family's parameters, averaged over the nuisance terms."""

    model: Any = "running"  # a shipped family, a `Family`, or FILE.py:NAME
    sample: Sample | None = None
    folder: str | None = None  # a run folder, in place of the shipped emulators
    lenses: ClassVar[list[str]] = []
    settings: ClassVar[dict[str, Any]] = {}  # theory, and priors on the nuisance terms, as under [infer]
    beyond_q_s: str = "stop"  # or "exclude", to cut such spectra from the prior
    stop_at_error = True

    def initialize(self) -> None:
        given = dict(self.settings or {})
        pivot = Theory.checked({"pivot": given.pop("pivot", Theory().pivot)}, "settings").pivot
        family = family_of(SimulateSettings.checked({"halo_model": self.model}, "model").halo_model, pivot)
        if family is None or self.beyond_q_s not in ("stop", "exclude"):
            raise LoggedError(
                self.log, "model must be a family of spectra, and beyond_q_s either stop or exclude."
            )
        settings = InferSettings.checked(given, "settings")
        unused = [
            *settings.changed_fields - {*Theory.model_fields, "priors"},
            *(f"priors.{name}" for name in settings.priors.keys() - {*NUISANCE_TERMS, "sigma_sub"}),
            *["pivot"] * (pivot != Theory().pivot and "pivot" not in family.settings),
        ]
        for name in sorted(unused):
            raise QuadpkError(
                f"settings: {name}: changes nothing in this likelihood. Cobaya samples the family."
            )
        if self.folder and self.sample:
            raise QuadpkError("sample: picks among the shipped emulators, and folder stands in their place.")
        lenses, self._family = self.lenses or (), family
        source = self.folder or shipped_emulators(lenses, self.sample or "gilman2022")
        self._likelihood = SpectrumLikelihood(source, lenses if self.folder else (), settings)

    def get_requirements(self) -> dict[str, None]:
        return dict.fromkeys(map(cobaya_name, self._family.parameters))

    def get_can_provide_params(self) -> list[str]:
        return [HELD_AT_EDGE]

    def logp(self, _derived: dict[str, float] | None = None, **_: Any) -> float:
        values = {name: self.provider.get_param(cobaya_name(name)) for name in self._family.parameters}
        ratio = np.exp(self._family.at(values, self._likelihood.k_per_mpc))
        found, is_held = map(float, self._likelihood.with_edge(ratio))
        if _derived is not None:
            _derived[HELD_AT_EDGE] = is_held
        if np.isnan(found) and self.beyond_q_s == "stop":
            raise LoggedError(
                self.log,
                f"q_s cannot describe the halos of {values}. Narrow the prior, cut such spectra from it with "
                "`beyond_q_s: exclude`, or take the direct route with `quadpk run --halo-model`.",
            )
        return -np.inf if np.isnan(found) else found
