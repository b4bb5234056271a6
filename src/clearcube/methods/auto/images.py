"""From settled pixels to the estimate of the scene: coefficient images through the spatial prior."""

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace
from clearcube.engine.threads import by_blocks
from clearcube.methods.auto.settle import Settled
from clearcube.methods.auto.spatial.prior import denoise_images
from clearcube.methods.auto.spatial.windows import fill_from_neighbours
from clearcube.methods.auto.subspace import Subspace

# A coefficient with less than this share of the usual information borrows the rest from its neighbours.
LEAST_INFORMATION = 0.2
# Float32 cannot filter noise that is fainter than this share of a direction's variance, nor is there need to.
FAINTEST_NOISE = 1e-5
# Noise variances within this share of 1 are taken as 1.
EVEN = 0.03


def coefficient_images(
    state: Settled, valid: Array | None, subspace: Subspace, boost: np.ndarray
) -> tuple[Array, Array | None]:
    """Unbiased coefficients on all directions of `subspace`, and their variances unless those are all 1."""
    xp = namespace(state.centred)
    # The share of what is known of each coefficient that comes from each band.
    shares = (subspace.basis / subspace.sigma[:, None]) ** 2
    shares /= shares.sum(axis=0)

    def of_rows(centred: Array, coefficients: Array, weight: Array) -> tuple[Array, Array]:
        residual = centred - band_matmul(coefficients, state.basis.T)
        residual *= weight
        information = band_matmul(weight, shares)
        images = band_matmul(residual, subspace.analysis * boost[:, None]) / xp.clip(information, 1e-3, None)
        return images + band_matmul(coefficients, state.basis.T @ subspace.analysis), information

    images, information = by_blocks(of_rows, state.centred, state.coefficients, state.weight)
    if valid is not None:
        trust = xp.clip(band_matmul(valid, shares) / LEAST_INFORMATION, 0.0, 1.0)
        images = fill_from_neighbours(images, trust, rings=4)
        information = information + (1 - trust)
    information = xp.clip(information, 0.01, None)
    if xp.mean(xp.abs(information - 1)) < EVEN:
        return images, None
    return images, 1 / information


def filtered(images: Array, variance: Array | None, subspace: Subspace, pilot: Array | None = None) -> Array:
    """One pass of the spatial prior. Directions far above the noise guide it, and are left as they are."""
    scale = np.minimum(1, (FAINTEST_NOISE * subspace.strengths) ** -0.5)
    if scale.min() == 1:
        return denoise_images(images, variance, pilot)
    shrunk = asarray_like(images, scale)
    estimate = denoise_images(images * shrunk, variance, None if pilot is None else pilot * shrunk)
    return namespace(images).where(shrunk < 1, images, estimate)
