"""Our implementation of TDL: Peng, Meng, Xu, Gao, Yang and Zhang, "Decomposable nonlocal tensor dictionary
learning for multispectral image denoising", CVPR 2014.

Patches of all bands are clustered by k-means++. Each cluster is a (patch, pixel, band) tensor, replaced by
its Tucker approximation, with the spectral rank chosen by MDL and the rank across patches by AIC.
"""

import numpy as np
from scipy.cluster.vq import vq

from clearcube.compare.rivals.patches import Canvas, patch_pixels
from clearcube.compare.rivals.tensors import mode_product, principal_axes
from clearcube.engine.threads import CORES, in_order

SIDE, STEP = 6, 3
CLUSTER_SIZE = 100
MATCHING_BANDS = 4
KMEANS_ROUNDS, TUCKER_ROUNDS = 10, 2
PATCH, BAND = -3, -1


def denoise(cube: np.ndarray) -> np.ndarray:
    """The denoised cube. TDL needs no noise level."""
    spectra = cube.reshape(-1, cube.shape[2])
    pixels = patch_pixels(cube.shape, SIDE, STEP)
    # Distances between patches lie mostly in the first principal components, and the noise does not.
    guide = spectra @ principal_axes(cube, BAND)[1][:, :MATCHING_BANDS]
    labels = cluster(guide[pixels].reshape(len(pixels), -1), -(-len(pixels) // CLUSTER_SIZE))
    groups = [pixels[labels == label] for label in np.unique(labels)]
    canvas = Canvas(cube.shape)
    cleaned = in_order(lambda group: approximate(spectra[group]), groups, ahead=2 * CORES)
    for group, values in zip(groups, cleaned, strict=True):
        canvas.add(group, values)
    return canvas.mean()


def cluster(points: np.ndarray, count: int) -> np.ndarray:
    """Each point's cluster, by k-means from a seeded k-means++ start."""
    # SciPy's k-means++ takes time quadratic in `count`, which grows with the image.
    rng = np.random.default_rng(0)
    points = points - points.mean(axis=0)
    energy = np.vecdot(points, points)
    seeds, nearest = [rng.choice(len(points))], np.full(len(points), np.inf)
    while len(seeds) < count:
        distance = energy + energy[seeds[-1]] - 2 * (points @ points[seeds[-1]])
        nearest = np.minimum(nearest, distance).clip(1e-20)
        seeds.append(rng.choice(len(points), p=nearest / nearest.sum()))
    centres = points[seeds]
    for _ in range(KMEANS_ROUNDS):
        labels = vq(points, centres, check_finite=False)[0]
        sums = np.zeros_like(centres)
        np.add.at(sums, labels, points)
        centres = sums / np.bincount(labels, minlength=count).clip(1).astype(sums.dtype)[:, None]
    return labels


def approximate(group: np.ndarray) -> np.ndarray:
    """The best Tucker approximation at the ranks that the two criteria choose."""
    axes = {}
    for mode in (BAND, PATCH):
        energy, vectors = principal_axes(group.astype(np.float64), mode)
        samples = group.size // len(energy)
        cost = 0.5 * np.log(samples) if mode == BAND else 1
        rank = information_rank(energy[:samples], max(samples, len(energy)), cost)
        axes[mode] = vectors[:, :rank].astype(np.float32)
    for mode, other in ((BAND, PATCH), (PATCH, BAND)) * TUCKER_ROUNDS:
        axes[mode] = principal_axes(mode_product(group, axes[other].T, other), mode)[1][
            :, : axes[mode].shape[1]
        ]
    core = mode_product(mode_product(group, axes[BAND].T, BAND), axes[PATCH].T, PATCH)
    return mode_product(mode_product(core, axes[PATCH], PATCH), axes[BAND], BAND)


def information_rank(energy: np.ndarray, samples: int, cost: float) -> int:
    """The rank by Wax and Kailath's criterion: AIC at a `cost` of 1 a parameter, MDL at log(samples) / 2."""
    energy = np.maximum(energy, 1e-12 * energy[0] + 1e-30)
    rank = np.arange(len(energy))
    left = len(energy) - rank
    arithmetic, geometric = (np.cumsum(terms[::-1])[::-1] / left for terms in (energy, np.log(energy)))
    misfit = samples * left * (np.log(arithmetic) - geometric)
    return max(1, int(np.argmin(misfit + cost * rank * (2 * len(energy) - rank))))
