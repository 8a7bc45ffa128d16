"""What is inferred: its priors, and the way from its parameters to those that the emulators know.

Every prior is a transform of uniform quantiles. NUTS samples those in JAX, and integrals run the
same lines on quasi-random points in NumPy.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro.distributions import Uniform
from scipy.stats import qmc

from quadpk.arrays import Array, Bounds, namespace
from quadpk.emulator.joint import JointLikelihood
from quadpk.emulator.likelihood import Emulator
from quadpk.emulator.outliers import lcdm_point, mixed
from quadpk.errors import QuadpkError
from quadpk.files.storage import fingerprint
from quadpk.models.distributions import truncated_normal
from quadpk.models.spaces import OUTLIER_SHARE
from quadpk.models.stamps import is_users, stamp
from quadpk.physics import Physics
from quadpk.settings import InferSettings, SimulateSettings
from quadpk.theory.families import Values
from quadpk.theory.misfit import TOLERANCE_DEX
from quadpk.theory.parameters import refuse_taken
from quadpk.theory.settings import Theory

from .matching import matched
from .q_s_route import QsRoute

REPORTED_K_PER_MPC = (10, 25, 50)
SHOWN_K_PER_MPC = 25
# A prior's farthest corner may pass the tolerance by this little, so that a refusal does not hang on the seed.
_STRAY_SHARE, _STRAY_MISFIT_DEX = 0.005, 0.12
_BLOCK = 2048  # points whose spectra are held at once


class SampledModel:
    def __init__(
        self, settings: InferSettings, physics: Physics | None = None, box: Bounds | None = None
    ) -> None:
        """`physics` and `box` are the emulators'."""
        self.physics = physics or SimulateSettings().physics
        self.box = self.physics.halos(settings.model).parameters if box is None else box
        self.settings, self.space = matched(settings, self.physics, self.box)
        # Where the outlier term's likelihood is taken, if there is one.
        self.lcdm_halos = lcdm_point(self.physics.known_halos(self.settings.model), self.physics, self.box)
        if self.lcdm_halos:
            self.space = self.space.with_outliers()
        self.name, self.family = stamp(self.settings.model), self.space.family
        try:
            self.priors = self.space.resolved_priors(self.settings.priors)
        except ValueError as error:
            raise QuadpkError(f"infer.{error}") from None
        self.sampled = [name for name, prior in self.priors.items() if prior.fixed is None]
        self.route = (
            QsRoute(self.settings, self.box, self.physics.subhalos) if self.space.through_q_s else None
        )

    @classmethod
    def of(cls, emulators: Sequence[Emulator], settings: InferSettings | None = None) -> "SampledModel":
        return cls.checked(settings or InferSettings(), emulators[0].physics, emulators[0].parameters)

    @classmethod
    def checked(cls, settings: InferSettings, physics: Physics, box: Bounds) -> "SampledModel":
        """Refuses a setting that would change nothing, and a prior with spectra that q_s cannot describe.

        The running index is held at the edge instead.
        """
        model = cls(settings, physics, box)
        used = model.space.settings | ({"smoothness"} if model._follows_expectation else set())
        for name in sorted(settings.changed_fields & {*Theory.model_fields, "smoothness"} - used):
            raise QuadpkError(
                f"infer.{name}: changes nothing for the model {model.space.name} with these priors."
            )
        derived = ["chain", "draw", *(f"log10_power_{k}" for k in REPORTED_K_PER_MPC)]
        refuse_taken(model.space.name, model.priors, derived, "a column of the posterior")
        if is_users(model.name):
            from quadpk.plotting import check_labels  # scoring need not wait for matplotlib

            check_labels(model.space.name, model.space.labels)
        if model.route and model.family and model.name != "running":
            model._check_described()
        return model

    def check_for_nuts(self) -> None:
        if self.family and not set(self.family.parameters) & set(self.sampled):
            raise QuadpkError(
                "infer.priors: they fix the whole spectrum. `quadpk score` gives its likelihood."
            )
        if is_users(self.name):
            try:
                jax.eval_shape(lambda u: self.halo_parameters(self.values(u))[0], np.zeros(len(self.sampled)))
            except QuadpkError as error:
                if isinstance(error.__cause__, jax.errors.JAXTypeError):
                    raise QuadpkError(
                        f"{error}\nNUTS differentiates it, so write it with jax.numpy in place of NumPy or math, "
                        "and with jnp.where in place of `if`."
                    ) from error
                raise

    @property
    def _follows_expectation(self) -> list[str]:
        expected = self.family.expected if self.family else {}
        return [name for name in self.sampled if name in expected and self.priors[name].is_flat]

    @property
    def fingerprint(self) -> str:
        """A user's functions are known by what they give."""
        values = self.values(self.quasi_random_quantiles(256))
        probes = [np.asarray(x, float).round(6).tolist() for x in values.values()]
        shown = [self.headline, dict(self.space.labels)]
        return fingerprint([self.settings.model_dump(mode="json"), list(values), probes, shown])

    @property
    def headline(self) -> str:
        """The name of the one quantity that tables and figures follow."""
        if self.family:
            return f"log10_power_{SHOWN_K_PER_MPC}"
        return self.space.headline if self.space.headline in self.sampled else self.sampled[0]

    def headline_values(self, values: Values, k_per_mpc: float = SHOWN_K_PER_MPC) -> np.ndarray:
        return self.log10_power(values, [k_per_mpc])[..., 0] if self.family else values[self.headline]

    def quasi_random_quantiles(self, count: int) -> np.ndarray:
        return qmc.Sobol(len(self.sampled), rng=self.settings.seed).random(count).clip(1e-9)

    def values(self, quantiles: Array) -> dict[str, Array]:
        """Every parameter, from quantiles on a last axis in the order of `sampled`."""
        values: dict[str, Array] = {}
        for name, prior in self.priors.items():
            if prior.fixed is not None:
                values[name] = prior.fixed + 0 * quantiles[..., 0]
            elif self.family and name in self._follows_expectation:
                u, mean = quantiles[..., self.sampled.index(name)], self.family.expected_value(name, values)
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
        if self.route:
            return self.route.held(halos)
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
        if np.mean(misfit > TOLERANCE_DEX) > _STRAY_SHARE or misfit.max() > _STRAY_MISFIT_DEX:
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

    def log_outliers(self, joint: JointLikelihood) -> np.ndarray:
        """Each lens's ln L_out; zero where the term is not there."""
        return (
            joint.log_outlier_likelihoods(self.lcdm_halos)
            if self.lcdm_halos
            else np.zeros(len(joint.emulators))
        )

    def with_outliers(self, by_lens: Array, log_outliers: Array, values: Values) -> Array:
        """Lenses are on the last axis of `by_lens`."""
        return (
            mixed(by_lens, log_outliers, values[OUTLIER_SHARE][..., None])
            if self.lcdm_halos and self.priors[OUTLIER_SHARE].fixed != 0
            else by_lens
        )

    def numpyro_model(self, by_lens: Callable[..., Array], log_outliers: Array, *data: Array) -> None:
        """`by_lens` takes `data`, and then the emulators' parameters as an array. It gives each lens's ln L."""
        values = self.values(numpyro.sample("quantiles", Uniform(0, 1).expand([len(self.sampled)])))
        found = by_lens(*data, self.halo_parameters(values)[0])
        numpyro.factor("lenses", self.with_outliers(found, log_outliers, values).sum())


def _blocks(values: Values) -> list[Values]:
    count = len(next(iter(values.values())))
    return [
        {name: x[start : start + _BLOCK] for name, x in values.items()} for start in range(0, count, _BLOCK)
    ]
