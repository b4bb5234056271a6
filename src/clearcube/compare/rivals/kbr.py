"""Our implementation of KBR: Xie, Zhao, Meng and Xu, "Kronecker-basis-representation based tensor sparsity
and its applications to tensor recovery", IEEE TPAMI 40(8), 2018.

Each group Y of similar patches, a (patch, pixel, band) tensor in units of the noise, is replaced by

    argmin  ½ ‖Y - X‖² + a P(S) + b Π_j P(singular values of X's unfolding j),   X = S ×₁ U₁ ×₂ U₂ ×₃ U₃,

where P is the log-sum count of non-zeros and the U_j are orthogonal. ADMM splits off a copy M_j of X for
each unfolding, with the scaled multiplier L_j and the penalty μ.
"""

import numpy as np

from clearcube.compare.rivals.noise_level import noise_level
from clearcube.compare.rivals.patches import Canvas, patch_pixels
from clearcube.compare.rivals.tensors import mode_product, principal_axes, unfold
from clearcube.engine.threads import CORES, in_order

SIDE, STEP, GROUP_SIZE = 6, 5, 50
MATCHING_BANDS = 6
GROUPS_AT_ONCE = 8
MODES = (-1, -2, -3)
SPECTRAL_RANK = 10
CORE_WEIGHT, RANK_WEIGHT = 1.0, 0.15
FIRST_RANK, FIRST_PENALTY, PENALTY_GROWTH, ITERATIONS = 6, 0.1, 1.6, 6
# The second pass starts from the first's result with this share of the removed noise put back,
# and takes this share of the noise level to remain.
FEEDBACK, REMAINING_NOISE = 0.1, 0.4


def denoise(cube: np.ndarray) -> np.ndarray:
    """The denoised cube, at a noise level that is estimated from it."""
    sigma = noise_level(cube)
    first = _one_pass(cube, sigma)
    return _one_pass(first + FEEDBACK * (cube - first), REMAINING_NOISE * sigma)


def _one_pass(cube: np.ndarray, sigma: float) -> np.ndarray:
    spectra = cube.reshape(-1, cube.shape[2]) / np.float32(sigma)
    guide = spectra @ principal_axes(cube, -1)[1][:, :MATCHING_BANDS]
    guide -= guide.mean(axis=0)
    candidates = patch_pixels(cube.shape, SIDE, 1)
    features = guide[candidates].reshape(len(candidates), -1)
    energy = np.vecdot(features, features)
    keys = patch_pixels(cube.shape, SIDE, STEP)

    def recover_around(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distance = energy - 2 * guide[batch].reshape(len(batch), -1) @ features.T
        distance[batch[:, :1] == candidates[:, 0]] = -np.inf
        size = min(GROUP_SIZE, len(candidates))
        pixels = candidates[np.argpartition(distance, size - 1, axis=1)[:, :size]]
        return pixels, recover(spectra[pixels])

    canvas = Canvas(cube.shape)
    batches = np.array_split(keys, -(-len(keys) // GROUPS_AT_ONCE))
    for pixels, groups in in_order(recover_around, batches, ahead=2 * CORES):
        canvas.add(pixels, groups)
    return canvas.mean() * sigma


def recover(groups: np.ndarray) -> np.ndarray:
    """The KBR estimate of each of a stack of tensors whose noise has unit variance."""
    # The rank term would remove a group's weaker spectral axes anyway, at many times the cost.
    spectra = principal_axes(groups, -1)[1][..., :SPECTRAL_RANK]
    return mode_product(_admm(mode_product(groups, spectra.mT, -1)), spectra, -1)


def _admm(y: np.ndarray) -> np.ndarray:
    u = [principal_axes(y, mode)[1] for mode in MODES]
    core = _expand(y, [axes.mT for axes in u])
    core *= shrinkage(core**2, CORE_WEIGHT)
    m, multipliers = np.stack([y] * 3), np.zeros((3, *y.shape), y.dtype)
    ranks = np.full((3, len(y), 1), FIRST_RANK, y.dtype)
    mu = FIRST_PENALTY
    for _ in range(ITERATIONS):
        target = (y + mu * (m - multipliers).sum(axis=0)) / (1 + 3 * mu)
        for j, mode in enumerate(MODES):
            rest = mode_product(mode_product(core, u[j - 1], MODES[j - 1]), u[j - 2], MODES[j - 2])
            left, _, right = np.linalg.svd(unfold(target, mode) @ unfold(rest, mode).mT)
            u[j] = left @ right
        core = _expand(target, [axes.mT for axes in u])
        core *= shrinkage(core**2, CORE_WEIGHT / (1 + 3 * mu))
        x = _expand(core, u)
        for j, mode in enumerate(MODES):
            multipliers[j] += x
            energy, axes = principal_axes(multipliers[j], mode)
            gain = shrinkage(energy, RANK_WEIGHT * ranks[j - 1] * ranks[j - 2] / mu)
            m[j] = mode_product(multipliers[j], (axes * gain[:, None]) @ axes.mT, mode)
            ranks[j] = np.maximum(np.count_nonzero(gain, axis=1, keepdims=True), 1)
        multipliers -= m
        multipliers /= PENALTY_GROWTH
        mu *= PENALTY_GROWTH
    return x


def _expand(core: np.ndarray, factors: list[np.ndarray]) -> np.ndarray:
    for mode, factor in zip(MODES, factors, strict=True):
        core = mode_product(core, factor, mode)
    return core


def shrinkage(squares: np.ndarray, weight: float | np.ndarray) -> np.ndarray:
    """x / y at the local minimum of ½ (x - y)² + weight × log|x|, or 0 if there is none; `squares` is y²."""
    room = 1 - 4 * weight / np.maximum(squares, 1e-12)
    return (room > 0) * (1 + np.sqrt(np.maximum(room, 0))) / 2
