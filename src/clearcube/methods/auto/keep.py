"""Let a signal along a named spectrum pass whole: read its amplitude, take it out, and put it back after."""

from dataclasses import dataclass

import numpy as np

from clearcube.engine.arrays import Array, band_matmul


@dataclass(frozen=True)
class KeptSpectra:
    """The matched filters of the spectra to keep."""

    spectra: np.ndarray
    filters: np.ndarray
    """(bands, spectra): the unbiased estimates of their amplitudes that the scene disturbs least."""

    @classmethod
    def of(cls, spectra: np.ndarray, precision: np.ndarray) -> KeptSpectra:
        spectra = spectra / np.sqrt(np.sum(spectra @ precision * spectra, axis=1, keepdims=True))
        matched = precision @ spectra.T
        return cls(spectra, matched @ np.linalg.pinv(spectra @ matched, rcond=1e-8, hermitian=True))

    def signal(self, values: Array) -> Array:
        """The part of (..., bands) values that lies along the spectra."""
        return band_matmul(band_matmul(values, self.filters), self.spectra)

    def variance(self, noise: np.ndarray) -> np.ndarray:
        """What passes into each band with the signal, of noise with this covariance."""
        return np.sum(self.spectra * (self.filters.T @ noise @ self.filters @ self.spectra), axis=0)
