"""Our implementation of GGMM-EPLL: Deledalle, Parameswaran and Nguyen, "Image denoising with generalized
Gaussian mixture model patch priors", SIAM J. Imaging Sciences 11(4), 2018.

Half-quadratic splitting alternates two steps as a coupling β grows. Each patch picks the component that
best explains it under noise of variance σ² / β, and shrinks to that component's MAP estimate. The image
then moves to the weighted mean of the noisy image and the patches.
"""

from functools import cache, partial

import numpy as np
from scipy.fft import dct, idct
from scipy.special import gammaincc, ndtr

from clearcube.compare.rivals.noise_level import noise_level
from clearcube.compare.rivals.patch_prior import SHAPES, SIDE, PatchMixture, rate
from clearcube.compare.rivals.patches import Canvas, patch_pixels
from clearcube.engine.threads import CORES, in_order

COUPLINGS = (1, 4, 8, 16, 32)
STEP = 2
PATCHES_AT_ONCE = 2048
SHRINK_ROUNDS = 8
# The tables' axes, in units of the noise: a deviation, and a value at `2 (exp(i / 60) - 1)`.
LOG_DEVIATIONS = np.linspace(np.log(1e-2), np.log(1e4), 70)
TABLE_LENGTH, TABLE_DENSITY = 512, 60


def denoise(cube: np.ndarray) -> np.ndarray:
    """The denoised cube, band by band; a colour picture as brightness and two colour differences."""
    sigma = noise_level(cube)
    is_colour = cube.shape[2] == 3
    noisy = dct(cube, norm="ortho") if is_colour else cube
    prior, estimate = PatchMixture.trained(), noisy
    for turn, coupling in enumerate(COUPLINGS):
        level = sigma / coupling**0.5
        clean = partial(_clean_patches, prior, level, discrepancies(prior, level), estimate)
        pixels = patch_pixels(cube.shape, SIDE, STEP, offset=turn % STEP)
        batches = np.array_split(pixels, min(len(pixels), -(-len(pixels) * cube.shape[2] // PATCHES_AT_ONCE)))
        canvas = Canvas(cube.shape)
        for batch, patches in zip(batches, in_order(clean, batches, ahead=2 * CORES), strict=True):
            canvas.add(batch, patches)
        estimate = (noisy + coupling * canvas.mean()) / (1 + coupling)
    return idct(estimate, norm="ortho") if is_colour else estimate


def _clean_patches(
    prior: PatchMixture, level: float, tables: np.ndarray, image: np.ndarray, pixels: np.ndarray
) -> np.ndarray:
    """(patches, pixels, bands): the estimate of each patch, under noise of deviation `level`."""
    bands = image.shape[2]
    patches = image.reshape(-1, bands)[pixels].mT.reshape(-1, SIDE**2)
    means = patches.mean(axis=1, keepdims=True)
    patches = (patches - means) / level
    starts = np.arange(tables.shape[1]) * TABLE_LENGTH
    costs = [
        table.take(table_index(patches @ axes) + starts).sum(axis=1) - np.log(share)
        for table, axes, share in zip(tables, prior.axes, prior.shares, strict=True)
    ]
    chosen = np.argmin(costs, axis=0)
    for k in np.unique(chosen):
        coordinates = patches[chosen == k] @ prior.axes[k]
        shrunk = shrink(coordinates, SHAPES[prior.shape_index[k]], prior.deviations[k] / level)
        patches[chosen == k] = shrunk @ prior.axes[k].T
    return (patches * level + means).reshape(-1, bands, SIDE**2).mT


def shrink(y: np.ndarray, shape: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """argmin ½ (x - y)² + |η x|^ν, by reweighting from x = y; zero wherever that costs less."""
    weight, shape = (rate(shape, deviation) ** shape).astype(y.dtype), shape.astype(y.dtype)
    size = x = np.maximum(np.abs(y), 1e-6)
    for _ in range(SHRINK_ROUNDS):
        x = np.maximum(size / (1 + shape * weight * np.exp((shape - 2) * np.log(x))), 1e-6)
    return np.copysign(x, y) * (x * (x / 2 - size) + weight * np.exp(shape * np.log(x)) < 0)


def table_index(y: np.ndarray) -> np.ndarray:
    """The entry of a discrepancy table that is nearest to each value."""
    position = np.log(np.abs(y) / 2 + 1) * TABLE_DENSITY + 0.5
    return np.minimum(position, TABLE_LENGTH - 1).astype(np.intp)


def discrepancies(prior: PatchMixture, level: float) -> np.ndarray:
    """(components, axes, table): minus the log density of each coordinate with the noise added."""
    last = len(LOG_DEVIATIONS) - 1
    position = np.interp(np.log(prior.deviations / level), LOG_DEVIATIONS, np.arange(last + 1))
    below = np.minimum(position.astype(int), last - 1)
    lower, upper = (_discrepancy_table()[prior.shape_index, below + step] for step in (0, 1))
    return lower + (upper - lower) * (position - below).astype(np.float32)[..., None]


@cache
def _discrepancy_table() -> np.ndarray:
    """(shapes, deviations, table): the convolution with a unit Gaussian, of the prior taken as bins."""
    values = 2 * np.expm1(np.arange(TABLE_LENGTH) / TABLE_DENSITY)
    edges = 2 * np.expm1(np.maximum(np.arange(TABLE_LENGTH + 1) - 0.5, 0) / TABLE_DENSITY)
    shape = SHAPES[:, None, None]
    beyond = gammaincc(1 / shape, (rate(shape, np.exp(LOG_DEVIATIONS)[:, None]) * edges) ** shape)
    heights = -np.diff(beyond) / np.diff(edges) / 2
    # A bin and its mirror image, as seen from each value.
    reach = np.diff(ndtr(edges - values[:, None]) - ndtr(-edges - values[:, None]))
    return -np.log(heights @ reach.T + 1e-300).astype(np.float32)
