"""The lenses as a Cobaya likelihood, named `quadpk.cobaya.FluxRatios`."""

from typing import Any, ClassVar

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError

from quadpk.emulator.shipped import shipped_emulators
from quadpk.inference.analyses.scoring import SpectrumLikelihood
from quadpk.models.choices import family_of

from .settings import InferSettings, Sample


class FluxRatios(Likelihood):
    """ln L − ln L(ΛCDM) of a family's parameters, averaged over the nuisance terms."""

    model: Any = "running"  # a shipped family, a `Family`, or FILE.py:NAME
    sample: Sample = "gilman2022"
    folder: str | None = None  # a run folder, in place of the shipped emulators
    lenses: ClassVar[list[str]] = []
    settings: ClassVar[dict[str, Any]] = {}  # as under [infer] in a run file
    beyond_q_s: str = "stop"  # or "exclude", to cut such spectra from the prior
    stop_at_error = True

    def initialize(self) -> None:
        settings = InferSettings.checked(self.settings, "settings")
        self._family = family_of(
            InferSettings.checked({**self.settings, "model": self.model}, "model").model, settings.pivot
        )
        if self._family is None or self.beyond_q_s not in ("stop", "exclude"):
            raise LoggedError(
                self.log, "model must be a family of spectra, and beyond_q_s either stop or exclude."
            )
        source = self.folder or shipped_emulators(self.lenses, self.sample)
        self._likelihood = SpectrumLikelihood(source, self.lenses if self.folder else (), settings)

    def get_requirements(self) -> dict[str, None]:
        assert self._family
        return dict.fromkeys(self._family.parameters)

    def logp(self, **_: Any) -> float:
        assert self._family
        values = {name: self.provider.get_param(name) for name in self._family.parameters}
        found = float(self._likelihood(np.exp(self._family.at(values, self._likelihood.k_per_mpc))))
        if np.isnan(found) and self.beyond_q_s == "stop":
            raise LoggedError(
                self.log,
                f"q_s cannot describe the halos of {values}. Narrow the prior, cut such spectra from it with "
                "`beyond_q_s: exclude`, or take the direct route with `quadpk run --halo-model`.",
            )
        return -np.inf if np.isnan(found) else found
