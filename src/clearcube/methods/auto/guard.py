"""The last word on a strip: whatever was real, and that the model did not hold, goes back in."""

import math

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, namespace, to_host, union_masks
from clearcube.engine.contract import Restored
from clearcube.engine.missing import PICTURE_BANDS
from clearcube.engine.threads import by_blocks
from clearcube.methods.auto.noise.bands import BandMixture
from clearcube.methods.auto.screen import Screened
from clearcube.methods.auto.settle import Settled
from clearcube.methods.auto.spatial.targets import find_targets
from clearcube.methods.auto.subspace import Subspace

# Fewer adjacent bands than this cannot be told from impulses.
NARROWEST_FEATURE = 3
# No single value counts for more sigmas than this in the search for targets.
LOUDEST = 8.0


def guard(
    screened: Screened,
    state: Settled,
    coefficients: Array,
    subspace: Subspace,
    mixture: BandMixture,
    keep: tuple[np.ndarray, np.ndarray] | None,
) -> Restored:
    """Rebuild the strip from its denoised `coefficients`, and give back what they lack."""
    xp = namespace(coefficients)
    bands = subspace.mean.size
    spectral = bands > PICTURE_BANDS
    adjacent = 0 if subspace.correlation is None else np.diag(subspace.correlation, 1).mean()
    usual_jaggedness = math.sqrt(4 / math.pi * (1 - adjacent)) * (1 + 1 / math.sqrt(bands))

    def of_rows(
        centred: Array, denoised: Array, weight: Array, outliers: Array, valid: Array | None
    ) -> tuple[Array, ...]:
        estimate = band_matmul(denoised, subspace.basis.T)
        residual = centred - estimate
        if valid is not None:
            residual *= valid
            outliers = outliers & (valid > 0)
        if xp.any(outliers):
            features = (
                mixture.features(mixture.standardised(residual, estimate)[0], NARROWEST_FEATURE)
                if spectral
                else None
            )
            if features is not None:
                estimate, outliers = xp.where(features, centred, estimate), outliers & ~features
            residual *= xp.astype(~(outliers if features is None else outliers | features), residual.dtype)
        z = xp.sqrt(weight)
        z *= residual
        z *= asarray_like(z, 1 / subspace.sigma)
        z = xp.clip(z, -LOUDEST, LOUDEST)
        energy = band_matmul(z * z, np.full((bands, 1), 1 / bands))
        if spectral:
            # A pixel that is simply noisier is jagged in all its bands, which no target is.
            jagged = band_matmul(xp.abs(z[..., 1:] - z[..., :-1]), np.full((bands - 1, 1), 1 / (bands - 1)))
            z /= xp.clip(jagged / usual_jaggedness, 1.0, None)
        estimate += asarray_like(estimate, subspace.mean)
        return estimate, residual, z, energy, outliers

    estimate, residual, z, energy, outliers = by_blocks(
        of_rows, state.centred, coefficients, state.weight, state.outliers, screened.valid
    )
    if spectral:
        present_share = max(screened.pixels / energy.size, 1e-3)
        if (targets := find_targets(z, residual, present_share)) is not None:
            estimate[targets[0]] += targets[1]
            residual[targets[0]] -= targets[1]
        if (alien := _alien_pixels(energy, present_share, subspace)) is not None:
            estimate[alien] += residual[alien]
            residual[alien] = 0
    if keep is not None:
        estimate += band_matmul(band_matmul(residual, keep[0]), keep[1])

    saturated = screened.highlights
    if screened.at_ceiling is not None and spectral:
        near = estimate + asarray_like(estimate, 3 * mixture.scale) >= screened.values
        saturated = union_masks(saturated, screened.at_ceiling & near)
    if screened.flat is not None:
        estimate = xp.where(screened.flat, screened.values, estimate)
    replaced, real = union_masks(screened.faults, outliers), union_masks(saturated, screened.flat)
    return Restored(estimate, replaced if replaced is None or real is None else replaced & ~real, saturated)


def _alien_pixels(energy: Array, present_share: float, subspace: Subspace) -> Array | None:
    """(rows, cols): pixels of a material of their own, whose residual may have any shape and is all kept."""
    bands = subspace.mean.size
    freedom = bands if subspace.correlation is None else bands**2 / float((subspace.correlation**2).sum())
    some = to_host(energy).ravel()
    usual = max(np.minimum(some, 3).mean() / present_share, 0.5)
    chance = usual * (1.5 + 6 * math.sqrt(2 / freedom) + 16 / freedom)
    return union_masks(energy[:, :, 0] > float(max(chance, 2 * np.quantile(some, 0.98))))
