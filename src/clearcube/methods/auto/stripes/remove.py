"""Take the stripes of one direction out of a strip or a sample."""

import numpy as np

from clearcube.engine.arrays import Array
from clearcube.engine.threads import blocks, parallel_map
from clearcube.methods.auto import constants as c
from clearcube.methods.auto.stripes.estimate import LineResponse, estimate_stripes
from clearcube.methods.auto.stripes.lines import COLUMNS, ROWS, Direction, LineFamily
from clearcube.methods.auto.stripes.profile import sum_lines
from clearcube.methods.auto.subspace import Subspace


def destripe(
    subspace: Subspace,
    centred: Array,
    gaps: Array | None,
    direction: Direction,
    contrast: np.ndarray,
    tile_rows: int | None = None,
    least: float = 0.0,
) -> LineResponse | None:
    """Estimate the stripes of (rows, cols, bands) centred values, and remove them in place.

    They must have `least` variance, in units of the noise's.
    """
    lines = direction.lines(centred.shape[0], centred.shape[1], tile_rows)
    if lines.count < c.FEWEST_LINES or lines.length < c.FEWEST_LINE_PIXELS:
        return None
    most = c.LONG_LINE if direction == COLUMNS and lines.length >= c.LONG_LINE else c.LINE_PIXELS
    # The stripes of a sample's tiles are thrown away, and need not be exact within the subspace.
    steps = direction in (COLUMNS, ROWS) and lines.groups == 1
    profile = sum_lines(subspace, centred, gaps, lines.members(most), steps=steps)
    stripes = estimate_stripes(subspace, profile, lines, contrast)
    if stripes is None or (least and stripes.power(subspace) < least):
        return None
    remove_stripes(stripes, lines, centred, gaps)
    return stripes


def remove_stripes(stripes: LineResponse, lines: LineFamily, centred: Array, gaps: Array | None) -> None:
    """In place, on all cores."""
    # One row or one column of the lines' numbers will do, if the others repeat it.
    index = next(
        part for part in (lines.index[:1], lines.index[:, :1], lines.index) if (part == lines.index).all()
    )

    def remove(rows: slice) -> None:
        own = index[rows] if len(index) > 1 else index
        stripes.remove(centred[rows, ...], own, None if gaps is None else gaps[rows, ...])

    parallel_map(remove, blocks(centred))
