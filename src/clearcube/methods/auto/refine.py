"""Improve a subspace with what neighbouring pixels show and single spectra cannot."""

from dataclasses import replace

import numpy as np

from clearcube.methods.auto.moments import Moments
from clearcube.methods.auto.subspace import Subspace, descending_eigen, spanned


def with_own_signal(model: Subspace, moments: Moments) -> tuple[Subspace, int]:
    """Lower the noise of bands whose residual is smooth in space: it is a signal that no other band has.

    Also returns the number of such bands.
    """
    fine, coarse = (model.leftover(part.covariance) for part in moments)
    # Sums of 2 × 2 pixels hold white noise at 1, stripes at 2 and a smooth signal at 4 times its variance.
    ratio = coarse / (fine + 1e-30)
    own = (ratio > 2.2) & (ratio > 1.5 * np.median(ratio)) & (moments.coarse.number >= 100)
    sigma = model.sigma * np.where(own, np.sqrt(np.clip((4 - ratio) / 3, 0.01, 1)), 1)
    return replace(model, sigma=sigma), int(own.sum())


def with_faint_directions(model: Subspace, moments: Moments, count: int) -> Subspace:
    """Choose `count` directions, the faint ones with the help of neighbouring pixels."""
    covariance = moments.pixels.covariance
    _, vectors = descending_eigen(model.whiten(covariance + moments.coarse.covariance))
    return replace(spanned(model, model.colour @ vectors[:, :count], covariance), rank=model.rank)


def smoothed(model: Subspace, count: float) -> Subspace:
    """Take the estimation error out of principal directions that were found from `count` pixels."""
    return _with_smooth(
        model, model.directions, (1 + model.strengths) / np.maximum(model.strengths, 0.1) ** 2 / count
    )


def refitted(model: Subspace, cross: np.ndarray, energy: np.ndarray) -> Subspace:
    """Regress the spectra on denoised coefficients, which shows faint directions better than noisy ones.

    `cross` is Σ centred spectrum × coefficients, and `energy` is Σ coefficients².
    """
    directions, triangle = np.linalg.qr(model.whitener @ cross)
    error = energy / np.maximum(np.diag(triangle) ** 2, 1e-30)
    return _with_smooth(model, directions, error)


def _with_smooth(model: Subspace, directions: np.ndarray, error: np.ndarray) -> Subspace:
    if model.correlation is None:
        directions = np.linalg.qr(_along_bands(directions, error))[0]
    return replace(model, directions=directions)


def _along_bands(directions: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Wiener-filter each column along the bands, given the variance of its white estimation error."""
    bands = len(directions)
    index = np.arange(bands)
    cosines = np.cos(np.pi * np.outer(index, index + 0.5) / bands)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    spectrum = cosines @ directions
    near = np.abs(index[:, None] - index) <= 7
    power = near @ spectrum**2 / near.sum(axis=1, keepdims=True)
    return cosines.T @ (spectrum * np.maximum(1 - error / (power + 1e-30), 0.05))
