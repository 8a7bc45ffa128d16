"""What is inferred: its priors, and the way from its parameters to those that the emulators know.

Every prior is a transform of uniform quantiles. NUTS samples those in JAX, and integrals run the
same lines on quasi-random points in NumPy.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpyro
from numpyro.distributions import Uniform
from scipy.stats import qmc

from quadpk.arrays import Array, Bounds, namespace
from quadpk.emulator.likelihood import Emulator
from quadpk.errors import QuadpkError
from quadpk.models.choices import HALO_MODES, Q_S, WARM, family_of, label, resolve_priors
from quadpk.models.distributions import truncated_normal
from quadpk.models.halo_model import Q_S_BOX
from quadpk.settings import InferSettings, Physics, Theory
from quadpk.theory.families import Values
from quadpk.theory.misfit import TOLERANCE_DEX

from .q_s_route import QsRoute

SHOWN_K_PER_MPC = 25
_BLOCK = 2048  # points whose spectra are held at once


class Model:
    def __init__(
        self, settings: InferSettings, physics: Physics | None = None, box: Bounds = Q_S_BOX
    ) -> None:
        """`physics` and `box` are the emulators'."""
        self.physics, self.box = physics or Physics(), box
        self.settings = settings = _for_emulators(settings, self.physics, box)
        self.name, self.family = label(settings.model), family_of(settings.model, settings.pivot)
        maps = self.physics.halo_model == Q_S and (
            self.family or self.name in ("halos-coupled", "halos-lcdm")
        )
        trained = None if maps else box
        try:
            self.priors = resolve_priors(
                settings.model, settings.priors, settings.pivot, settings.sigma_sub, trained
            )
        except ValueError as error:
            raise QuadpkError(f"infer.{error}") from None
        self.sampled = [name for name, prior in self.priors.items() if prior.fixed is None]
        self.route = QsRoute(settings, box) if maps else None

    @classmethod
    def of(cls, emulators: Sequence[Emulator], settings: InferSettings | None = None) -> "Model":
        return cls.checked(settings or InferSettings(), emulators[0].physics, emulators[0].parameters)

    @classmethod
    def checked(cls, settings: InferSettings, physics: Physics, box: Bounds) -> "Model":
        """Refuses a prior with spectra that q_s cannot describe. The running index is held at the edge."""
        model = cls(settings, physics, box)
        if model.route and model.family and model.name != "running":
            model._check_described()
        return model

    @property
    def headline(self) -> str:
        """The name of the one quantity that tables and figures follow."""
        if self.family:
            return f"log10_power_{SHOWN_K_PER_MPC}"
        return "log10_c8" if "log10_c8" in self.sampled else self.sampled[0]

    def headline_values(self, values: Values, k_per_mpc: float = SHOWN_K_PER_MPC) -> np.ndarray:
        return self.log10_power(values, [k_per_mpc])[..., 0] if self.family else values[self.headline]

    def quasi_random_quantiles(self, count: int) -> np.ndarray:
        return qmc.Sobol(len(self.sampled), rng=self.settings.seed).random(count).clip(1e-9)

    def values(self, quantiles: Array) -> dict[str, Array]:
        """Every parameter, from quantiles on a last axis in the order of `sampled`."""
        expected, values = self.family.expected if self.family else {}, {}
        for name, prior in self.priors.items():
            if prior.fixed is not None:
                values[name] = prior.fixed + 0 * quantiles[..., 0]
            elif name in expected and prior.is_flat:
                u, mean = quantiles[..., self.sampled.index(name)], expected[name](values)
                values[name] = truncated_normal(u, mean, self.settings.smoothness, *prior.bounds)
            else:
                values[name] = prior.quantile(quantiles[..., self.sampled.index(name)])
        return values

    def log10_power(self, values: Values, k_per_mpc: Any) -> np.ndarray:
        assert self.family
        return np.asarray(self.family.at(values, np.asarray(k_per_mpc, float)), float) / np.log(10)

    def _power_ratio(self, values: Values) -> Array:
        assert self.family and self.route
        return namespace(*values.values()).exp(self.family.at(values, self.route.k_per_mpc))

    def halo_parameters(self, values: Values) -> tuple[Array, Array]:
        """The emulators' parameters on a last axis, and which of the mapped ones are held at their box's edge."""
        if self.route and self.family:
            return self.route.halos(self._power_ratio(values), values)
        if self.route:
            values = {**values, "sigma_sub": self.route.sigma_sub(values["delta_los"], values)}
        halos = namespace(*values.values()).stack([values[name] for name in self.box], axis=-1)
        return halos, np.zeros((*halos.shape[:-1], 0), bool)

    def halos_at_points(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """`halo_parameters` for long NumPy arrays of values."""
        halos, held = zip(*(self.halo_parameters(block) for block in _blocks(values)))
        return np.concatenate(halos), np.concatenate(held)

    def misfit_dex(self, values: Values) -> np.ndarray:
        assert self.route
        return np.concatenate([self.route.misfit_dex(self._power_ratio(block)) for block in _blocks(values)])

    def _check_described(self) -> None:
        values = self.values(self.quasi_random_quantiles(2048))
        with np.errstate(all="ignore"):
            misfit = np.nan_to_num(self.misfit_dex(values), nan=np.inf)
        if self.physics.concentration_law == "paper":
            raise QuadpkError(
                "The paper's concentration law does not describe theory's halos. Use the default preset."
            )
        if misfit.max() > TOLERANCE_DEX:
            assert self.family
            worst = ", ".join(
                f"{name} = {values[name][misfit.argmax()]:.3g}" for name in self.family.parameters
            )
            named = self.name if isinstance(self.settings.model, str) else "FILE.py:NAME"
            raise QuadpkError(
                f"q_s cannot describe {np.mean(misfit > TOLERANCE_DEX):.1%} of this prior's spectra to {TOLERANCE_DEX} "
                f"dex: at {worst} it is {misfit.max():.2f} dex out. Narrow the prior, or take the direct route with "
                f"`quadpk run --halo-model {named}`."
            )

    def numpyro_model(self, log_likelihood: Callable[..., Array], *data: Array) -> None:
        """`log_likelihood` takes `data`, and then the emulators' parameters as an array."""
        quantiles = numpyro.sample("quantiles", Uniform(0, 1).expand([len(self.sampled)]))
        numpyro.factor("lenses", log_likelihood(*data, self.halo_parameters(self.values(quantiles))[0]))


def _blocks(values: Values) -> list[Values]:
    count = len(next(iter(values.values())))
    return [
        {name: x[start : start + _BLOCK] for name, x in values.items()} for start in range(0, count, _BLOCK)
    ]


def _for_emulators(settings: InferSettings, physics: Physics, box: Bounds) -> InferSettings:
    """Fill in what the emulators decide, and refuse what they cannot answer."""
    given, name = settings.model_fields_set, label(settings.model)
    if physics.halo_model == Q_S:
        if name == WARM:
            raise QuadpkError(
                "model: wdm needs emulators of its own. Make them with `quadpk run --halo-model wdm`."
            )
        if name != "halos-free" and list(box) != list(Q_S_BOX):
            raise QuadpkError(
                f"model: {name} needs banks that vary all of q_s, and these vary {', '.join(box)}. "
                "`--model halos-free` samples those."
            )
        return settings
    if "model" not in given and "#" not in physics.halo_model:
        settings = settings.changed(model=physics.halo_model)
    elif name not in (physics.halo_model, HALO_MODES[0]):
        raise QuadpkError(
            f"model: these emulators are of {physics.halo_model}, as it was simulated, not of {name}."
        )
    if physics.theory:
        for field in given & Theory.model_fields.keys():
            if getattr(settings, field) != (simulated := getattr(physics.theory, field)):
                raise QuadpkError(
                    f"{field}: on the direct route it is part of the banks, which have {simulated}."
                )
        settings = settings.changed(**dict(physics.theory))
    return settings
