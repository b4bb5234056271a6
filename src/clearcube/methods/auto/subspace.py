"""The scene's subspace and the noise around it, from a covariance: factor analysis with a learned rank."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clearcube.linalg.rank import descending_eigen

# Standard units are float32, so nothing finer than this can be resolved.
NOISE_FLOOR = 1e-5
LARGEST_RANK = 44
# A component weaker than this share of the noise is within the error of the noise levels.
WEAKEST = 0.08
# Noise that is known only roughly may be this much stronger in some directions than its model says.
ROUGH_LEVEL = 1.25
# A band that makes up a component by itself says nothing about its own noise.
LARGEST_LEVERAGE = 0.9


@dataclass(frozen=True)
class Subspace:
    """spectrum = mean + basis · u + noise, where the noise in u is white with unit variance."""

    mean: np.ndarray
    sigma: np.ndarray
    """The noise level of each band."""
    directions: np.ndarray
    """Orthonormal columns in whitened space, strongest first."""
    strengths: np.ndarray
    """The scene's variance along each direction."""
    rank: int
    """The directions that stand above the noise by themselves; any others may, with their neighbours."""
    correlation: np.ndarray | None = None
    """Between the noise of different bands; None if there is none."""

    @classmethod
    def of_noise(
        cls, mean: np.ndarray, sigma: np.ndarray, correlation: np.ndarray | None = None
    ) -> "Subspace":
        """With no directions yet."""
        return cls(mean, sigma, np.zeros((mean.size, 0)), np.zeros(0), 0, correlation)

    @cached_property
    def colour(self) -> np.ndarray:
        """Turns white noise into this noise."""
        if self.correlation is None:
            return np.diag(self.sigma)
        return self.sigma[:, None] * np.linalg.cholesky(self.correlation)

    @cached_property
    def whitener(self) -> np.ndarray:
        return np.diag(1 / self.sigma) if self.correlation is None else np.linalg.inv(self.colour)

    @cached_property
    def basis(self) -> np.ndarray:
        """(bands, directions): from coefficients to a centred spectrum."""
        return self.colour @ self.directions

    @cached_property
    def analysis(self) -> np.ndarray:
        """(bands, directions): from a centred spectrum to coefficients."""
        return self.whitener.T @ self.directions

    @property
    def gains(self) -> np.ndarray:
        """The share of each direction that is scene and not noise: its Wiener gain."""
        return self.strengths / (1 + self.strengths)

    @cached_property
    def leverage(self) -> np.ndarray:
        """The share of each band's own noise that a fit of the strong directions absorbs."""
        shares = (self.basis * self.analysis)[:, : self.rank] @ self.gains[: self.rank]
        return np.clip(shares, 0, LARGEST_LEVERAGE)

    def leftover(self, covariance: np.ndarray) -> np.ndarray:
        """The variance in each band that is left of `covariance` when the directions are taken out."""
        mixed = covariance @ self.analysis
        return np.diag(covariance) - np.sum(
            self.basis * (2 * mixed - self.basis @ (self.analysis.T @ mixed)), axis=1
        )

    def whiten(self, covariance: np.ndarray) -> np.ndarray:
        if self.correlation is None:
            return covariance / np.outer(self.sigma, self.sigma)
        return self.whitener @ covariance @ self.whitener.T


def fit_subspace(
    mean: np.ndarray, covariance: np.ndarray, count: float, *, least: np.ndarray, most: int
) -> Subspace:
    """Factor analysis with white noise. No level is below `least`, and the rank is at most `most`.

    The noise levels start too high and the rank too low. From that side, a band's own noise is never
    taken for a component.
    """
    bands = mean.size
    regressed = count >= 2 * bands
    sigma = _unpredictable(covariance, count) if regressed else 0.3 * np.sqrt(np.abs(np.diag(covariance)))
    floor = np.maximum(
        sigma * (math.sqrt(1 - LARGEST_LEVERAGE) if regressed else 1e-3), np.maximum(least, NOISE_FLOOR)
    )
    sigma = np.maximum(sigma, floor)
    for _ in range(8):
        values, vectors = descending_eigen(covariance / np.outer(sigma, sigma))
        found = min(count_components(values, count, level=float(regressed)), most)
        basis, squares = sigma[:, None] * vectors[:, :found], vectors[:, :found] ** 2
        left = np.diag(covariance) - sigma**2 * (squares @ values[:found])
        share = np.maximum(1 - squares.sum(axis=1), 1 - LARGEST_LEVERAGE)
        before, sigma = sigma, np.sqrt(np.maximum(left / share * count / max(count - found - 1, 1), floor**2))
        sigma = np.where(share > 1 - LARGEST_LEVERAGE, sigma, np.maximum(sigma, before))
        if np.quantile(np.abs(np.log(sigma / before)), 0.9) < 0.03:
            break
    return spanned(Subspace.of_noise(mean, sigma), basis, covariance)


def principal(
    noise: Subspace,
    covariance: np.ndarray,
    count: float,
    *,
    rank: int | None = None,
    most: int = LARGEST_RANK,
) -> Subspace:
    """The directions under a noise model that is known, though only roughly."""
    values, vectors = descending_eigen(noise.whiten(covariance))
    found = rank or min(count_components(values, count, level=ROUGH_LEVEL), most)
    return spanned(noise, noise.colour @ vectors[:, :found], covariance)


def count_components(values: np.ndarray, count: float, *, level: float = 0) -> int:
    """How many descending eigenvalues pass the Marchenko-Pastur edge of those that follow, or of `level`."""
    bands = values.size
    # Beyond Ledermann's bound, a covariance no longer tells the factors from the noise.
    most = max(1, min(int(bands - math.sqrt(2 * bands)) - 1, int(count) // 3))
    ranks = np.arange(1, most + 1)
    free_bands, free_count = np.maximum(bands - ranks, 1), np.maximum(count - ranks - 1, 1)
    rest = np.maximum(np.cumsum(np.maximum(values, 0)[::-1])[::-1][ranks] / free_bands, max(level, 0.01))
    roots = np.sqrt(free_count) + np.sqrt(free_bands)
    # One Tracy-Widom unit above the edge, which pure noise passes about one time in twenty.
    edge = (roots**2 + roots * (free_count**-0.5 + free_bands**-0.5) ** (1 / 3)) / free_count
    within = np.flatnonzero(values[ranks] <= rest * np.maximum(edge, 1 + WEAKEST))
    return int(ranks[within[0]]) if within.size else most


def _unpredictable(covariance: np.ndarray, count: float) -> np.ndarray:
    """What is left of each band when it is predicted from all the others: a little above its noise."""
    precision = np.linalg.inv(covariance + np.diag(1e-12 * np.abs(np.diag(covariance)) + NOISE_FLOOR**2))
    return np.sqrt(count / (count - len(covariance)) / np.abs(np.diag(precision)))


def spanned(model: Subspace, basis: np.ndarray, covariance: np.ndarray) -> Subspace:
    """`model` with the principal directions of `covariance` inside the span of `basis`."""
    frame = np.linalg.qr(model.whitener @ basis)[0]
    values, rotation = descending_eigen(frame.T @ model.whiten(covariance) @ frame)
    return replace(
        model, directions=frame @ rotation, strengths=np.maximum(values - 1, 0.02), rank=values.size
    )
