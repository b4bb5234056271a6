"""The scene's spectral subspace, and the Gaussian that it makes with the noise.

spectrum − mean = u @ synthesis + noise,     u ~ N(0, diag(signal)),     noise ~ N(0, Σ)
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul
from clearcube.linalg.rank import spiked_model
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.band_noise import BandNoise, Spectrum


@dataclass(frozen=True)
class Subspace:
    """Coefficients u = centred spectra @ analysis have white noise of unit variance."""

    mean: np.ndarray
    noise: BandNoise
    analysis: np.ndarray
    """(bands, channels), strongest first."""
    signal: np.ndarray
    """The scene's variance in each channel; 0 in the last few, which lie under the noise edge."""

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.signal))

    @property
    def gain(self) -> np.ndarray:
        """Each channel's Wiener gain."""
        return self.signal / (1 + self.signal)

    @cached_property
    def synthesis(self) -> np.ndarray:
        """(channels, bands): from coefficients back to centred spectra."""
        return self.analysis.T @ self.noise.covariance

    @cached_property
    def plain_analysis(self) -> np.ndarray:
        """By least squares. Against noise that bands share, `analysis` amplifies what they do not share."""
        weighted = self.synthesis / self.noise.sigma**2
        return np.linalg.solve(weighted @ self.synthesis.T, weighted).T

    @cached_property
    def precision(self) -> np.ndarray:
        """The inverse of the spectra's covariance."""
        return self.noise.precision - self.analysis * self.gain @ self.analysis.T

    @cached_property
    def whitener(self) -> np.ndarray:
        """(bands, bands): centred spectra times this have unit covariance."""
        ridge = 1e-10 * np.diag(np.diag(self.noise.precision))
        return np.linalg.cholesky(self.precision + ridge)

    @cached_property
    def unpredictable(self) -> np.ndarray:
        """The standard deviation of each band about its prediction from all the others."""
        least = np.diag(self.noise.precision) / (1 + self.signal.max(initial=0))
        return np.maximum(np.diag(self.precision), least) ** -0.5

    @cached_property
    def reliance(self) -> np.ndarray:
        """(bands, bands): the share of one band's precision that is lost with another."""
        shares = (self.precision * np.outer(self.unpredictable, self.unpredictable)) ** 2
        np.fill_diagonal(shares, 0)
        return shares.astype(np.float32)

    @cached_property
    def leverage(self) -> np.ndarray:
        """What each band contributes to the coefficients' noise."""
        return np.sum((self.analysis * self.noise.sigma[:, None]) ** 2, axis=1)

    def discrepancy(self, centred: Array, coefficients: Array | None = None) -> Array:
        """Each value minus its prediction from its pixel's other bands, in units of `unpredictable`."""
        own, others = self._predictor
        if own is None:
            return band_matmul(centred, others)
        found = band_matmul(self.project(centred) if coefficients is None else coefficients, others)
        found += centred
        found *= asarray_like(centred, own)
        return found

    def distance(self, coefficients: Array) -> Array:
        """(..., 1): the squared Mahalanobis distance of coefficients from the scene's mean."""
        return band_matmul(coefficients**2, 1 / (1 + self.signal[:, None]))

    def widened(self, spectra: np.ndarray, variance: float) -> Subspace:
        """With further channels of this variance, for what (bands, count) spectra have outside the others."""
        sizes = np.sqrt(np.sum(spectra * (self.noise.precision @ spectra), axis=0))
        outside = (spectra - self.synthesis.T @ (self.analysis.T @ spectra)) / sizes
        filters = self.noise.precision @ outside
        values, vectors = np.linalg.eigh(outside.T @ filters)
        filters = filters @ vectors[:, values > 1e-6] / np.sqrt(values[values > 1e-6])
        signal = np.r_[self.signal, np.full(filters.shape[1], variance)]
        return replace(self, analysis=np.hstack([self.analysis, filters]), signal=signal)

    def project(self, centred: Array) -> Array:
        """The coefficients of centred spectra."""
        return band_matmul(centred, self.analysis)

    @cached_property
    def _predictor(self) -> tuple[np.ndarray | None, np.ndarray]:
        # For a band that is nearly a component of its own, the two terms below would cancel in float32.
        if self.noise.lags.size or np.max(self.unpredictable / self.noise.sigma) > c.OWN_COMPONENT:
            return None, (self.precision * self.unpredictable).astype(np.float32)
        others = -(self.analysis * self.gain).T * self.noise.sigma**2
        return (self.unpredictable / self.noise.sigma**2).astype(np.float32), others.astype(np.float32)


def find_subspace(mean: np.ndarray, spectrum: Spectrum, samples: float) -> Subspace:
    """Every direction of the whitened covariance above the Marchenko-Pastur edge, and a few more."""
    noise, values, analysis = spectrum
    _, gains = spiked_model(values, samples, len(values))
    gains = gains[: np.count_nonzero(gains) + c.SPARE_CHANNELS]
    signal = gains / np.maximum(1 - gains, 1 / np.maximum(values[: gains.size], 1))
    return Subspace(mean, noise, analysis[:, : gains.size], signal)
