"""Noise in pictures and cubes of few bands, where neighbouring pixels must stand in for other bands."""

import math

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace, spectra_at, to_host
from clearcube.methods.auto.spatial.windows import padded, window_sums
from clearcube.methods.auto.subspace import NOISE_FLOOR

SAMPLED_PATCHES = 24_000
PATCH_VALUES = 80
# The local spread of prediction errors is taken over a window of this side.
SURROUNDINGS = 5
# Degrees of freedom of the Student law that a scene's prediction errors are allowed to follow.
FREEDOM = 20.0


def sample_patches(image: Array, usable: Array | None, height: int, width: int) -> np.ndarray:
    """(patches, height · width, bands) spread evenly over the pixels where `usable` is 1."""
    rows, cols, _ = image.shape
    fits = np.zeros((rows, cols), dtype=bool)
    whole = (
        True if usable is None else to_host(window_sums(usable, height, width))[..., 0] > height * width - 0.5
    )
    fits[: rows - height + 1, : cols - width + 1] = whole
    corners = np.flatnonzero(fits)
    corners = corners[:: max(1, corners.size // SAMPLED_PATCHES) | 1]
    places = corners[:, None] + (np.arange(height)[:, None] * cols + np.arange(width)).ravel()
    return spectra_at(image, places)


def estimate_noise(image: Array, usable: Array | None) -> tuple[np.ndarray, np.ndarray | None] | None:
    """Each band's noise level, from the directions in which calm patches vary least; None if too few.

    Also a correlation between the bands, if some are copies of each other as in a grey picture saved as RGB.
    """
    bands = image.shape[2]
    patches = _enough_patches(image, usable)
    if patches is None:
        return None
    fine = np.diff(patches, axis=1).reshape(-1, bands)
    scatter = fine.T @ fine + np.eye(bands) * NOISE_FLOOR**2
    correlation = scatter / np.sqrt(np.outer(np.diag(scatter), np.diag(scatter)))
    # Each estimate errs upward: a band alone cannot use the others, and together their patches are small.
    alone = [_enough_patches(image[:, :, band : band + 1], usable) for band in range(bands)]
    levels = np.concatenate([_quiet_level(part) for part in alone if part is not None])
    if bands == 1:
        return levels, None
    if np.linalg.eigvalsh(correlation)[0] > 1e-4:
        return np.minimum(levels, _quiet_level(patches)), None
    return levels, np.where(correlation > 1 - 1e-4, 0.999, 0) + 0.001 * np.eye(bands)


def _enough_patches(image: Array, usable: Array | None) -> np.ndarray | None:
    """The largest patches of which there are enough for a covariance."""
    rows, cols, bands = image.shape
    for side in range(min(max(round(math.sqrt(PATCH_VALUES / bands)), 3), 7), 1, -1):
        height, width = min(side, rows), min(side, cols)
        patches = sample_patches(image, usable, height, width)
        if height * width > 2 and len(patches) >= max(8 * height * width * bands, 100):
            return patches.astype(np.float64)
    return None


def _quiet_level(patches: np.ndarray) -> np.ndarray:
    count, area, bands = patches.shape
    table = patches.reshape(count, -1)
    sigma = np.maximum(np.std(patches[:, 1] - patches[:, 0], axis=0), NOISE_FLOOR)
    covariance = np.cov(table, rowvar=False)
    for step in range(8):
        scale = np.tile(sigma, area)
        values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
        # The noise is the longest run of low eigenvalues that is not skewed upward by the scene.
        sizes = np.arange(1, values.size + 1)
        means, medians = np.cumsum(values) / sizes, (values[(sizes - 1) // 2] + values[sizes // 2]) / 2
        edge = values <= 1.05 * means * (1 + math.sqrt(values.size / count)) ** 2
        quiet = max(int(sizes[edge & (means <= 1.02 * medians + 1e-12)].max(initial=2)), 2)
        squares = (vectors[:, :quiet] ** 2).reshape(area, bands, quiet).sum(axis=0)
        level = (squares @ values[:quiet] + 1e-3 * means[quiet - 1]) / (squares.sum(axis=1) + 1e-3)
        sigma = np.maximum(sigma * np.sqrt(np.maximum(level, 1e-4)), NOISE_FLOOR)
        if step == 2 and count >= 40 * values.size:
            # Chosen by their strong directions alone, calm patches keep their full share of noise.
            contrast = (patches - patches.mean(axis=1, keepdims=True)).reshape(count, -1) / scale
            busy = np.sum((contrast @ vectors[:, -max(values.size // 4, 1) :]) ** 2, axis=1)
            table = table[busy <= np.median(busy)]
            covariance, count = np.cov(table, rowvar=False), len(table)
    return sigma


def fit_predictor(image: Array, usable: Array | None) -> np.ndarray:
    """(9 · bands, bands): each value from all the others of its 3 × 3 neighbourhood."""
    bands = image.shape[2]
    patches = sample_patches(image, usable, 3, 3).reshape(-1, 9 * bands).astype(np.float64)
    scatter = patches.T @ patches
    precision = np.linalg.inv(scatter + np.diag(1e-4 * np.diag(scatter) + 1e-9))
    centre = slice(4 * bands, 5 * bands)
    return (np.eye(9 * bands) - precision / np.diag(precision))[:, centre]


def neighbourhood(image: Array) -> list[Array]:
    """The nine shifts of `image`, mirrored at its edges."""
    xp = namespace(image)
    rows, cols, _ = image.shape
    image = xp.concat([image[1:2, ...], image, image[-2:-1, ...]], axis=0)
    image = xp.concat([image[:, 1:2, :], image, image[:, -2:-1, :]], axis=1)
    return [image[i : i + rows, j : j + cols, :] for i in range(3) for j in range(3)]


def local_median(image: Array) -> Array:
    """The median of each 3 × 3 neighbourhood, as the median of its row-wise extremes and medians."""
    xp = namespace(image)

    def ordered(a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
        low, high = xp.minimum(a, b), xp.maximum(a, b)
        return xp.minimum(low, c), xp.maximum(low, xp.minimum(high, c)), xp.maximum(high, c)

    shifts = neighbourhood(image)
    lows, middles, highs = zip(*(ordered(*shifts[start : start + 3]) for start in (0, 3, 6)), strict=True)
    return ordered(ordered(*lows)[2], ordered(*middles)[1], ordered(*highs)[0])[1]


def predicted(image: Array, predictor: np.ndarray) -> Array:
    parts = np.split(predictor, 9)
    return sum(band_matmul(shift, part) for shift, part in zip(neighbourhood(image), parts, strict=True))


def local_spread(error: Array, sound: Array) -> Array:
    """The usual size of `error` around each value, leaving out the value itself and those not `sound`."""
    xp = namespace(error)
    reach = SURROUNDINGS // 2
    size = xp.abs(error) * sound
    sums, counts = (
        window_sums(padded(part, reach, reach), SURROUNDINGS, SURROUNDINGS) - part for part in (size, sound)
    )
    usual = xp.sum(size, axis=(0, 1)) / (xp.sum(sound, axis=(0, 1)) + 1)
    return 1.25 * (sums + usual) / (counts + 1) + NOISE_FLOOR


def impulse_chance(error: Array, spread: Array, share: np.ndarray, span: np.ndarray) -> Array:
    """The probability that a value is an impulse, if a `share` of them fall anywhere within `span`."""
    xp = namespace(error)
    peak = math.gamma((FREEDOM + 1) / 2) / math.gamma(FREEDOM / 2) / math.sqrt(FREEDOM * math.pi)
    square = xp.clip(xp.abs(error) / spread, 0.0, 50.0) ** 2
    odds = (
        asarray_like(error, share / (1 - share) / span / peak)
        * spread
        * (1 + square / FREEDOM) ** ((FREEDOM + 1) / 2)
    )
    return odds / (1 + odds)
