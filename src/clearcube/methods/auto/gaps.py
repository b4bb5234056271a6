"""Give unknown values their conditional mean, from the other bands of their pixel."""

from collections.abc import Callable
from functools import partial

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, band_matmul, bounded, masked, namespace
from clearcube.engine.reductions import pixel_count
from clearcube.engine.scatter import update_rows
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.subspace import Subspace


def impute(
    subspace: Subspace, spectra: Array, unknown: Array, steps: int = c.GAP_STEPS
) -> tuple[Array, Array]:
    """A copy of (pixels, bands) centred `spectra` with the unknown values filled, and its discrepancies."""
    filled = masked(spectra, ~unknown)
    return refine(subspace, steps, filled, subspace.discrepancy(filled), unknown)


def refine(
    subspace: Subspace, steps: int, filled: Array, discrepancy: Array, unknown: Array
) -> tuple[Array, Array]:
    """The same in place, from a first guess."""
    unit = asarray_like(filled, subspace.unpredictable)
    return _minimise(subspace.discrepancy, unit, steps, filled, discrepancy, unknown)


def filled_in(subspace: Subspace, spectra: Array, unknown: Array) -> Array:
    """The filled copy of `impute` alone. If few bands have gaps, the host works on those bands only."""
    bands = np.flatnonzero(pixel_count(unknown)) if isinstance(unknown, np.ndarray) else None
    if bands is None or bands.size > c.FEW_GAPPY_BANDS * spectra.shape[1]:
        return impute(subspace, spectra, unknown)[0]
    filled, unit = masked(spectra, ~unknown), asarray_like(spectra, subspace.unpredictable[bands])
    predictor = asarray_like(spectra, subspace.precision[:, bands] * unit)
    among = partial(band_matmul, matrix=predictor[bands])
    start = filled.take(bands, axis=1), filled @ predictor, unknown.take(bands, axis=1)
    filled[:, bands] = _minimise(among, unit, c.GAP_STEPS, *start)[0]
    return filled


def _minimise(
    discrepancy_of: Callable[[Array], Array],
    unit: Array,
    steps: int,
    filled: Array,
    discrepancy: Array,
    unknown: Array,
) -> tuple[Array, Array]:
    """Conjugate gradients on the precision of the unknown values."""
    xp = namespace(filled)

    def descend(
        steps: int, filled: Array, discrepancy: Array, direction: Array, left: Array, unknown: Array
    ) -> tuple[Array, Array]:
        move = direction * unit
        image = discrepancy_of(move)
        # Where rounding has left no curvature, the known values say nothing more.
        curvature = xp.vecdot(direction, image)
        sound = curvature > 1e-5 * xp.vecdot(direction, direction)
        length = (xp.where(sound, left, 0.0) / bounded(curvature, 1e-20))[:, None]
        move *= length
        image *= length
        filled -= move
        discrepancy -= image
        if steps == 1:
            return filled, discrepancy
        gradient = masked(discrepancy, unknown)
        left, before = xp.vecdot(gradient, gradient), left
        direction *= xp.where(sound, left / (before + 1e-20), 0.0)[:, None]
        direction += gradient
        # On a device no row drops out, and every step's arrays would stay until the last.
        del move, image, gradient
        rest = partial(descend, steps - 1)
        return update_rows(left > c.IMPUTE_TOLERANCE, rest, (filled, discrepancy), direction, left, unknown)

    direction = masked(discrepancy, unknown)
    left, first = xp.vecdot(direction, direction), partial(descend, steps)
    return update_rows(left > c.IMPUTE_TOLERANCE, first, (filled, discrepancy), direction, left, unknown)


def lost_shares(subspace: Subspace, unknown: Array) -> Array:
    """(pixels, 2): the unknown values' share of the information on the coefficients, and of the bands."""
    xp, leverage = namespace(unknown), subspace.leverage
    shares = np.stack([leverage / leverage.sum(), np.full(leverage.size, 1 / leverage.size)], axis=1)
    return band_matmul(xp.astype(unknown, xp.float32), shares)
