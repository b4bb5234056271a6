"""Give unknown values their conditional mean, from the other bands of their pixel."""

from functools import partial

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, bounded, masked, namespace
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.scatter import update_rows
from clearcube.methods.auto.subspace import Subspace


def impute(subspace: Subspace, spectra: Array, unknown: Array, steps: int = c.GAP_STEPS) -> tuple[Array, Array]:
    """A copy of (pixels, bands) centred `spectra` with the unknown values filled, and its discrepancies."""
    return refine(subspace, masked(spectra, ~unknown), unknown, steps)


def refine(subspace: Subspace, spectra: Array, unknown: Array, steps: int) -> tuple[Array, Array]:
    """The same in place, from a first guess of the unknown values.

    Conjugate gradients on the precision of the unknown values, for all pixels at once.
    """
    xp, unit = namespace(spectra), asarray_like(spectra, subspace.unpredictable)

    def descend(
        steps: int, spectra: Array, discrepancy: Array, direction: Array, left: Array, unknown: Array
    ) -> tuple[Array, Array]:
        for step in range(steps):
            if isinstance(left, np.ndarray) and 2 * np.count_nonzero(going := left[:, 0] > c.IMPUTE_TOLERANCE) < len(left):
                rest = partial(descend, steps - step)
                return update_rows(going, rest, (spectra, discrepancy), direction, left, unknown)
            move = direction * unit
            image = subspace.discrepancy(move)
            # Where rounding has left no curvature, the known values say nothing more.
            curvature = xp.vecdot(direction, image)[:, None]
            length = xp.where(
                curvature > 1e-5 * xp.vecdot(direction, direction)[:, None], left, 0.0
            ) / bounded(curvature, 1e-20)
            move *= length
            image *= length
            spectra -= move
            discrepancy -= image
            gradient = discrepancy * unknown
            left, before = xp.vecdot(gradient, gradient)[:, None], left
            direction *= xp.where(length > 0, left / (before + 1e-20), 0.0)
            direction += gradient
        return spectra, discrepancy

    unknown, discrepancy = xp.astype(unknown, spectra.dtype), subspace.discrepancy(spectra)
    direction = discrepancy * unknown
    return descend(steps, spectra, discrepancy, direction, xp.vecdot(direction, direction)[:, None], unknown)
