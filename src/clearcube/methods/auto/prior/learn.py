"""Fit the prior to noisy patches: a class's covariance is that of its members, shrunk by the spiked model."""

import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from clearcube.engine.threads import parallel_map
from clearcube.linalg.rank import spiked_model
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.prior.classes import learn_classes
from clearcube.methods.auto.prior.denoise import PatchGaussian, PatchPrior
from clearcube.methods.auto.prior.patches import window_sums


def learn_prior(
    images: np.ndarray,
    scale: np.ndarray,
    valid: np.ndarray,
    autocorrelation: np.ndarray,
    *,
    side: int | None = None,
    effort: int = 1,
) -> PatchPrior:
    """Learn from the `valid` pixels of (tiles, rows, cols, channels) noisy images, strongest channel first.

    The noise is independent between channels, with the standard deviation `scale` at each pixel. Its spatial
    `autocorrelation` is centred in a square that spans two patches. Where the channels' noise does differ or
    is related, it has two more axes, for each pair of channels. `effort` multiplies the patches and classes.
    """
    channels = min(images.shape[3], c.PATCH_CHANNELS)
    scale = np.clip(scale, *c.SCALE_RANGE).astype(np.float32)
    side = side or min(round(math.sqrt(c.PATCH_VALUES / channels)), c.LARGEST_SIDE)
    # Many channels mean little noise, where fine classes gain nothing and fit the noise.
    thrift = max(channels / c.FEW_CHANNELS, 1)
    shape, corners = _sample_corners(
        valid if valid.any() else ~valid, side, channels, effort * c.MOST_PATCHES
    )
    corners = corners[:, : int(effort * c.MOST_PATCHES / thrift)]
    windows = sliding_window_view(images[..., :channels], (*shape, channels), axis=(1, 2, 3))
    patches = windows[*corners].reshape(corners.shape[1], -1)
    noise = window_sums(np.moveaxis(scale**2, 0, 2), *shape)[*corners[[1, 2, 0]]] / math.prod(shape)
    whiten, colour = _noise_roots(autocorrelation, shape, channels)

    count = max(int(min(len(patches) / c.CLASS_PATCHES, effort * c.MOST_CLASSES) / thrift), 1)
    level = float(np.median(noise))
    components, steps = round(c.CLASS_COMPONENTS / thrift**0.5), round(c.EM_STEPS / thrift)
    classes, shares = learn_classes(
        patches, whiten, level, count, components, steps, effort * c.BATCH_PATCHES
    )
    used = np.flatnonzero((shares == shares.max(axis=0)).any(axis=1))

    def fit(label: int) -> PatchGaussian:
        members = np.flatnonzero(shares[label] >= min(c.LEAST_SHARE, 1 / (count + 1)))
        return _fit_gaussian(patches[members], noise[members], shares[label, members], whiten, colour)

    gaussians = parallel_map(fit, used)
    passed = [
        (each.analysis * each.synthesis.T) @ (each.signal / (each.signal + level)) + each.unseen
        for each in gaussians
    ]
    places = np.ravel_multi_index(corners, scale.shape)
    pixels, precision = images.reshape(scale.size, -1).take(places, axis=0), 1 / scale.take(places) ** 2
    mean = precision @ pixels / precision.sum()
    excess = precision @ (pixels - mean) ** 2 / len(pixels) - 1
    return PatchPrior(
        shape=shape,
        classes=replace(classes, weights=classes.weights[:, used]),
        gaussians=tuple(gaussians),
        coherence=float(np.mean(np.sum((colour @ colour) ** 2, axis=0))),
        own_weight=np.reshape(passed, (-1, channels)).mean(axis=0).clip(0, 1),
        mean=mean,
        signal=np.maximum(excess, len(pixels) ** -0.5) / precision.mean(),
    )


def _sample_corners(
    valid: np.ndarray, largest: int, channels: int, most: int
) -> tuple[tuple[int, int], np.ndarray]:
    """The largest shape of which there are as many patches as values, and (3, patches) corners, shuffled."""
    for side in range(largest, 0, -1):
        shape = min(side, -(-valid.shape[1] // 2)), min(side, -(-valid.shape[2] // 2))
        whole = window_sums(np.moveaxis(~valid, 0, 2), *shape) == 0
        if whole.sum() >= math.prod(shape) * channels:
            break
    places = np.flatnonzero(whole)
    chosen = np.random.default_rng(0).choice(places, min(places.size, most), replace=False)
    return shape, np.roll(np.unravel_index(chosen, whole.shape), 1, axis=0)


def _noise_roots(
    autocorrelation: np.ndarray, shape: tuple[int, int], channels: int
) -> tuple[np.ndarray, ...]:
    """The inverse square root and the square root of the noise's correlation between a patch's values."""
    row, col = np.indices(shape).reshape(2, -1)
    lags = autocorrelation if autocorrelation.ndim == 4 else autocorrelation[..., None, None]
    centre, copies = len(lags) // 2, np.eye(channels // lags.shape[2])
    between = lags[centre + row - row[:, None], centre + col - col[:, None]].swapaxes(1, 2)
    values, vectors = np.linalg.eigh(between.reshape(row.size * lags.shape[2], -1))
    roots = (vectors * np.maximum(values, c.WHITE_SHARE) ** power @ vectors.T for power in (-0.5, 0.5))
    return tuple(np.kron(root, copies).astype(np.float32) for root in roots)


def _fit_gaussian(
    patches: np.ndarray, noise: np.ndarray, shares: np.ndarray, whiten: np.ndarray, colour: np.ndarray
) -> PatchGaussian:
    """Each patch counts by its share in the class and by its precision, which leaves noise of variance 1."""
    length, count = patches.shape[1], float(shares.sum() ** 2 / (shares @ shares))
    precision = shares / shares.sum() / noise
    mean = precision @ patches / precision.sum()
    patches -= mean
    patches *= np.sqrt(precision)[:, None]
    values, vectors = np.linalg.eigh(whiten @ (patches.T @ patches) @ whiten)
    gain = spiked_model(values.astype(np.float64), count, length)[1]
    # The spikes take a degree of freedom each from the bulk; what it has beyond the noise is hidden signal.
    bulk = values[gain == 0].sum() / max(1 - np.count_nonzero(gain) / count, 0.5) - np.sum(gain == 0)
    unseen = max(float(bulk) / length, 0) + c.UNSEEN * math.sqrt(length / count)
    vectors, gain = vectors[:, gain > 0], gain[gain > 0]
    signal = (gain / np.maximum(1 - gain, 1e-12) / precision.sum()).astype(np.float32)
    return PatchGaussian(mean, whiten @ vectors, vectors.T @ colour, signal, unseen)
