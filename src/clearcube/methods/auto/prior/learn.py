"""Fit the prior to noisy patches: a class's covariance is that of its members, shrunk by the spiked model."""

import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clearcube.engine.threads import parallel_map
from clearcube.methods.auto.prior import constants as c
from clearcube.methods.auto.prior.classes import learn_classes
from clearcube.methods.auto.prior.denoise import PatchGaussian, PatchPrior


def learn_prior(
    images: np.ndarray, scale: np.ndarray, valid: np.ndarray, autocorrelation: np.ndarray
) -> PatchPrior:
    """Learn from (tiles, rows, cols, channels) noisy images, strongest channel first.

    The noise is independent between channels. It has the standard deviation `scale` at each pixel and the
    spatial `autocorrelation`, centred in a square of odd side. Only `valid` pixels are learned from.
    """
    channels = min(images.shape[3], c.PATCH_CHANNELS)
    scale = np.clip(scale, *c.SCALE_RANGE).astype(np.float32)
    valid = valid if valid.any() else ~valid
    for side in range(min(round(math.sqrt(c.PATCH_VALUES / channels)), c.LARGEST_SIDE), 0, -1):
        shape = min(side, -(-images.shape[1] // 2)), min(side, -(-images.shape[2] // 2))
        corners = np.argwhere(sliding_window_view(valid, shape, axis=(1, 2)).all(axis=(3, 4)))
        if len(corners) >= math.prod(shape) * channels:
            break
    corners = np.random.default_rng(0).permutation(corners)[: c.MOST_PATCHES].T
    windows = sliding_window_view(images[..., :channels], (*shape, channels), axis=(1, 2, 3))
    patches = windows[*corners].reshape(corners.shape[1], -1)
    scales = sliding_window_view(scale, shape, axis=(1, 2))[*corners].reshape(len(patches), -1)
    variance = np.mean(scales**2, axis=1)

    count = min(len(patches) // c.CLASS_PATCHES, c.MOST_CLASSES)
    classes = learn_classes(patches, variance, channels, count)
    labels = classes.label(patches @ classes.probes, variance)
    correlation = patch_correlation(autocorrelation, *shape)
    overlap = float(np.sum(autocorrelation**2))
    gaussians = parallel_map(
        lambda label: _fit_gaussian(patches[labels == label], scales[labels == label], correlation, overlap),
        used := np.unique(labels),
    )

    pixels, weights = images[*corners], scale[*corners] ** -2
    weights /= weights.sum()
    mean, noise = weights @ pixels, weights @ scale[*corners] ** 2
    signal = np.maximum(weights @ (pixels - mean) ** 2 - noise, noise / math.sqrt(len(pixels)))
    return PatchPrior(
        shape, channels, replace(classes, centres=classes.centres[used]), tuple(gaussians), mean, signal
    )


def patch_correlation(autocorrelation: np.ndarray, height: int, width: int) -> np.ndarray:
    """The noise's correlation between the pixels of a patch, kept clear of singularity."""
    row, col = np.indices((height, width)).reshape(2, -1)
    padded = np.pad(autocorrelation, max(height, width))
    values, vectors = np.linalg.eigh(
        padded[len(padded) // 2 + row - row[:, None], len(padded) // 2 + col - col[:, None]]
    )
    return (vectors * np.maximum(values, c.WHITE_SHARE)) @ vectors.T


def _fit_gaussian(
    patches: np.ndarray, scales: np.ndarray, correlation: np.ndarray, overlap: float
) -> PatchGaussian:
    """Each patch counts by its precision. `overlap` pixels share one sample of the noise."""
    (count, length), area = patches.shape, len(correlation)
    precision = 1 / np.mean(scales**2, axis=1)
    mean = precision @ patches / precision.sum()
    root = np.sqrt(precision / count)[:, None]
    centred, scales = (patches - mean) * root, scales * root
    noise = (scales.T @ scales) * correlation
    colour = np.linalg.cholesky(noise + 1e-6 * np.eye(area))
    whiten, colour = (
        np.kron(m, np.eye(length // area)).astype(np.float32) for m in (np.linalg.inv(colour), colour)
    )
    values, vectors = np.linalg.eigh(whiten @ (centred.T @ centred) @ whiten.T)
    ratio = length * overlap**c.OVERLAP_POWER / count
    strong = values > (1 + math.sqrt(ratio)) ** 2
    values, vectors = values[strong].astype(np.float64), vectors[:, strong]
    gain = np.sqrt((values - 1 - ratio) ** 2 - 4 * ratio) / values
    signal = gain / (1 - gain) / precision.mean()
    synthesis = (colour @ vectors).T
    unseen = c.UNSEEN * math.sqrt(ratio)
    return PatchGaussian(
        mean, whiten.T @ vectors, np.ascontiguousarray(synthesis), signal.astype(np.float32), unseen
    )
