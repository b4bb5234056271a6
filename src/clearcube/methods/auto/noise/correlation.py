"""Noise that neighbouring bands share. Unmodelled, it passes for scene and the rank runs away."""

from dataclasses import replace

import numpy as np

from clearcube.methods.auto.moments import Moments, Scatter
from clearcube.methods.auto.subspace import (
    LARGEST_RANK,
    NOISE_FLOOR,
    ROUGH_LEVEL,
    Subspace,
    count_components,
    descending_eigen,
    principal,
)

# Correlation left between adjacent bands, on average, that is worth a second model.
SUSPICIOUS = 0.015
LONGEST_RANGE = 24
# The variance of sums of adjacent pixels over that of their differences; 1 for noise.
SPATIALLY_WHITE = 1.2
# Whitening may amplify no direction by more than the inverse of this variance.
SMALLEST_EIGENVALUE = 0.04


def looks_correlated(white: Subspace, covariance: np.ndarray, count: float) -> bool:
    """Whether a fit with white noise leaves adjacent bands correlated, or has used up its rank on them."""
    scene = white.directions * white.strengths
    excess = np.diag(white.whiten(covariance), 1) - np.sum(scene[1:] * white.directions[:-1], axis=1)
    bands = white.sigma.size
    return count >= 4 * bands and (excess.mean() > SUSPICIOUS or white.rank > bands / 3)


def with_shared_noise(
    white: Subspace, covariance: np.ndarray, moments: Moments, differences: Scatter, most: int
) -> Subspace:
    """The subspace under correlated noise, or `white` if that is to be preferred.

    Fine spectral detail of a scene looks like shared noise too. But it is alike in adjacent pixels.
    """
    if differences.number <= white.sigma.size:
        return white
    sigma, correlation = _fit_correlation(differences.covariance, differences.number)
    shared = principal(
        Subspace.of_noise(white.mean, sigma, correlation), covariance, moments.pixels.number, most=most
    )
    smooth, rough = (shared.leftover(part.covariance) for part in (moments.coarse, differences))
    adjacent = np.diag(correlation, 1).mean()
    spared = white.rank - shared.rank if white.rank < most or most == LARGEST_RANK else white.sigma.size
    worthwhile = spared > 0 if adjacent > 0.25 else adjacent > 0.08 and spared > 2 * shared.rank
    valid = np.diag(correlation).max() < 1.1 and adjacent < 0.98
    return shared if worthwhile and valid and np.mean(smooth / rough) < SPATIALLY_WHITE else white


def _fit_correlation(covariance: np.ndarray, count: float) -> tuple[np.ndarray, np.ndarray]:
    """Noise levels and a short-range correlation that depends only on the distance between bands.

    `covariance` should be of spatial differences, where little of the scene is left. That little is taken
    out one component at a time, so that the noise is explained by correlation before it can be by rank.
    """
    model = Subspace.of_noise(np.zeros(len(covariance)), np.sqrt(np.diag(covariance) + NOISE_FLOOR**2))
    for allowed in (2, 3, 5, 8, 12, 20):
        values, vectors = descending_eigen(model.whiten(covariance))
        rank = min(allowed, count_components(values, count, level=ROUGH_LEVEL))
        basis = model.colour @ vectors[:, :rank]
        noise = covariance - basis * (values[:rank] - min(values[rank:].mean(), 1)) @ basis.T
        sigma = np.sqrt(np.maximum(np.diag(noise), NOISE_FLOOR**2))
        model = replace(model, sigma=sigma, correlation=_stationary(noise / np.outer(sigma, sigma), count))
    assert model.correlation is not None
    return model.sigma, model.correlation


def _stationary(correlation: np.ndarray, count: float) -> np.ndarray:
    """The positive definite matrix with the mean of each diagonal, out to where it is no longer positive."""
    bands = len(correlation)
    by_lag = np.zeros(bands)
    for lag in range(min(LONGEST_RANGE, bands // 4) + 1):
        by_lag[lag] = np.diagonal(correlation, lag).mean()
        if lag and by_lag[lag] < max(0.01, 2 / np.sqrt(count * bands)):
            by_lag[lag] = 0
            break
    index = np.arange(bands)
    values, vectors = np.linalg.eigh(by_lag[np.abs(index[:, None] - index)])
    return vectors * np.maximum(values, SMALLEST_EIGENVALUE) @ vectors.T
