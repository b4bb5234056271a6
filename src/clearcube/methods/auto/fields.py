"""Faults are independent from pixel to pixel, so strays that fill a field of one band are scene."""

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.engine.reductions import band_any
from clearcube.engine.scatter import take_pixels, update_rows
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.faults import FaultMixture
from clearcube.methods.auto.prior.patches import cover
from clearcube.methods.auto.sensor import filled_blocks


def solid_flags(flags: Array, places: np.ndarray, high: Array, mixture: FaultMixture) -> Array:
    """The flags of the pixels at `places` that lie in a 3 × 3 block of (rows, cols, bands) `high` values.

    Near the limit only some values of a field are flagged, so to be high asks for less.
    """
    rows, cols, _ = high.shape
    row, col = np.divmod(places[:, None, None], cols)
    row, col = row + np.arange(-2, 3)[:, None], col + np.arange(-2, 3)
    inside = asarray_like(flags, (row >= 0) & (row < rows) & (col >= 0) & (col < cols))
    around = asarray_like(flags, row.clip(0, rows - 1) * cols + col.clip(0, cols - 1))

    def in_block(flags: Array, around: Array, inside: Array) -> tuple[Array]:
        def runs(i: int) -> Array:
            line = take_pixels(high, around[:, i, :]) & inside[:, i, :, None]
            return line[:, :-2, :] & line[:, 1:-1, :] & line[:, 2:, :]

        above, below = runs(1), runs(3)
        blocks = runs(2) & (above & (runs(0) | below) | below & runs(4))
        return (flags & (blocks[:, 0, :] | blocks[:, 1, :] | blocks[:, 2, :]),)

    flags = flags & asarray_like(flags, mixture.rate**9 < c.CHANCE / 10)
    # Few flags have a high neighbour both in their column and in their row.
    for i, j in ((1, 2), (2, 1)):
        flags &= take_pixels(high, around[:, i, j]) | take_pixels(high, around[:, 4 - i, 4 - j])
    return update_rows(band_any(flags), in_block, (flags,), around, inside)[0]


def in_fields(high: Array) -> Array:
    """(rows, cols): the pixels of the 3 × 3 blocks in which a band is `high`."""
    xp, corners = namespace(high), band_any(filled_blocks(filled_blocks(high)))
    return cover(xp.astype(corners[..., None], xp.int8), 3, 3)[..., 0] > 0
