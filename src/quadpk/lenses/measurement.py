"""ABC weights: the measurement density of a lens's observed flux ratios, given a model's.

The measurement errors are the ABC kernel, so there is no tolerance to choose.
"""

import numpy as np

from quadpk.arrays import Columns

from .lens import Lens, TwoSided
from .weights import log_galaxy_weights

MAGNIFICATIONS: tuple[str, ...] = ("mu_1", "mu_2", "mu_3", "mu_4")
_EXTREME_LOG_MU = 30.0


def log_magnifications(columns: Columns, lens: Lens) -> np.ndarray:
    """(rows, 4) in order of label, finite even where a row is unsolved or an image is dark."""
    mu = np.column_stack([columns[MAGNIFICATIONS[i]] for i in lens.image_order]).astype(float)
    return np.log(np.clip(np.nan_to_num(mu, nan=1.0), np.exp(-_EXTREME_LOG_MU), np.exp(_EXTREME_LOG_MU)))


class Measurement:
    def __init__(self, lens: Lens) -> None:
        self.lens, photometry, measured = lens, lens.photometry, sorted(lens.photometry.values)
        self.images = [
            sorted(lens.labels).index(label) for label in photometry.labels
        ]  # the reference is first
        self.on_fluxes = photometry.reference is None
        self.values = np.array([photometry.values[label] for label in measured])
        self.ratios = self.values[1:] / self.values[0] if self.on_fluxes else self.values
        self._correlation = np.eye(len(self.values))
        if photometry.covariance is not None:
            covariance = np.array(photometry.covariance)
            self._minus = self._plus = np.sqrt(np.diag(covariance))
            self._correlation = covariance / np.outer(self._plus, self._plus)
        elif photometry.relative_sd is not None:
            self._minus = self._plus = self.values * [photometry.relative_sd[label] for label in measured]
        else:
            errors = [(photometry.sd or {})[label] for label in measured]
            self._minus, self._plus = np.transpose(
                [(e.minus, e.plus) if isinstance(e, TwoSided) else (e, e) for e in errors]
            )
        self._mix = np.linalg.cholesky(self._correlation)
        self._unmix = np.linalg.inv(self._mix)
        self._log_peak = -np.log(np.sqrt(np.pi / 2) * (self._minus + self._plus) * np.diag(self._mix)).sum()

    def log_ratios(self, log_mu: np.ndarray) -> np.ndarray:
        """The ratios that were measured, from the logarithms of all four magnifications."""
        return log_mu[..., self.images[1:]] - log_mu[..., self.images[:1]]

    @property
    def relative_ratio_errors(self) -> np.ndarray:
        """Roughly, for sizing grids and drawing error bars."""
        relative = np.maximum(self._minus, self._plus) / self.values
        return np.hypot(relative[1:], relative[0]) if self.on_fluxes else relative

    def log_density(self, log_ratios: np.ndarray) -> np.ndarray:
        """Of the observed ratios, for models with these `log_ratios`."""
        model = np.exp(log_ratios)
        if not self.on_fluxes:
            deviations = (model - self.values) / np.where(model > self.values, self._plus, self._minus)
            return self._log_peak - 0.5 * ((deviations @ self._unmix.T) ** 2).sum(axis=-1)
        # The source's brightness s is unknown. Integrating it out with ds/s favours no image as the reference.
        errors = self._plus / self.values[0]  # whatever the unit of flux
        fluxes = np.concatenate([np.ones_like(model[..., :1]), model], axis=-1) / errors @ self._unmix.T
        measured = self.values / self._plus @ self._unmix.T
        explained = np.maximum(fluxes @ measured, 1e-30) ** 2 / (fluxes**2).sum(axis=-1)
        chi_squared = measured @ measured - explained
        scale = len(self.values) * np.log(self.values[0]) + 0.5 * np.log(
            2 * np.pi / np.maximum(explained, 1.0)
        )
        return self._log_peak + scale - 0.5 * chi_squared

    def log_weights(self, columns: Columns) -> np.ndarray:
        log_density = self.log_density(self.log_ratios(log_magnifications(columns, self.lens)))
        return np.where(columns["solved"], log_density + log_galaxy_weights(columns), -np.inf)

    def weights(self, columns: Columns) -> np.ndarray:
        """A bank's ABC weights, times its galaxies' own. L is their sum over that of `log_galaxy_weights`'s."""
        return np.exp(self.log_weights(columns))

    def noisy_ratios(self, log_ratios: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What this measurement might have found, had the truth been `log_ratios`."""
        ratios = np.exp(log_ratios)
        noise = rng.standard_normal((*ratios.shape[:-1], len(self.values))) @ self._mix.T
        if self.on_fluxes:
            factors = 1 + noise * self._plus / self.values
            return ratios * factors[..., 1:] / factors[..., :1]
        if (self._plus == self._minus).all():
            return ratios + noise * self._plus
        truth_is_above = rng.random(ratios.shape) < self._plus / (self._plus + self._minus)
        return ratios + abs(noise) * np.where(truth_is_above, -self._plus, self._minus)


def effective_sample_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum()) if (weights**2).any() else 0.0
