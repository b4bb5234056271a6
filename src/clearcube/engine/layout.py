"""Which parts of a scene are sampled for the fit, and how it is cut into strips."""

import math
from dataclasses import dataclass

import numpy as np

from clearcube.engine.threads import CORES, even_slices

DEFAULT_MEMORY = 1 << 30
# Peak working memory for each value under way: stored, standardised, weighed, restored and masked.
BYTES_PER_VALUE = 48
# Beyond these sizes a fit learns nothing more, and a strip gains no speed.
SAMPLE_VALUES = 1 << 23
SAMPLE_PIXELS = 1 << 19
STRIP_VALUES = 1 << 23
# Sampled rows and columns come in runs, so that the sample still has patches and stripes in it.
RUN, SHORT_RUN = 12, 3
FEWEST_SAMPLE_ROWS = 40


@dataclass(frozen=True)
class StripWindow:
    """The rows that a strip is read from, and those of them that it gives back."""

    read: slice
    kept: slice


@dataclass(frozen=True)
class Layout:
    """The plan of reading for one scene."""

    sample_rows: list[slice]
    sample_cols: np.ndarray | None
    """None for every column."""
    cuts: list[StripWindow]
    """A single cut means that the scene is its own sample."""
    ahead: int
    """How many strips the memory budget allows to be under way at once."""


def lay_out(shape: tuple[int, ...], *, halo: int, memory: int | None, whole_rows: bool) -> Layout:
    """Choose the sample and the strips of a (rows, cols, bands) scene within `memory` bytes."""
    rows, cols, bands = shape
    budget = (memory or DEFAULT_MEMORY) // BYTES_PER_VALUE
    pixels = min(min(SAMPLE_VALUES, budget) // bands, SAMPLE_PIXELS)
    if rows * cols <= pixels or rows == 1:
        return Layout([slice(0, rows)], None, [StripWindow(slice(0, rows), slice(0, rows))], ahead=1)

    affordable = budget // (cols * bands)
    if affordable < min(2 * halo + 1, rows):
        needed = math.ceil(min(2 * halo + 1, rows) * cols * bands * BYTES_PER_VALUE / 2**20)
        raise ValueError(
            f"rows of {cols} columns by {bands} bands need a memory budget of {needed} MB or more"
        )
    # Two strips at a time hide the reading, unless their halos would then be most of the work.
    tallest = affordable // 2 if affordable >= 12 * halo + 2 else affordable
    height = min(tallest - 2 * halo, max(STRIP_VALUES // (cols * bands), 10 * halo, 1))
    # All strips but the last have one height, which lets them be the chunks of a Zarr array.
    height = math.ceil(rows / max(2, math.ceil(rows / max(height, 1))))
    kept = [slice(start, min(start + height, rows)) for start in range(0, rows, height)]
    cuts = [StripWindow(slice(max(part.start - halo, 0), min(part.stop + halo, rows)), part) for part in kept]

    # A method without a halo needs no neighbours, and gains more from seeing every column's faults.
    width = max(math.isqrt(pixels), pixels // rows, 0 if halo else pixels // FEWEST_SAMPLE_ROWS, 1)
    sample_width, run = cols if whole_rows else min(cols, width), RUN if halo else SHORT_RUN
    col_runs = _spread_runs(cols, sample_width, run)
    return Layout(
        sample_rows=_spread_runs(rows, max(pixels // sample_width, 2), run),
        sample_cols=None if sample_width == cols else np.r_[tuple(col_runs)],
        cuts=cuts,
        ahead=max(1, min(CORES + 1, affordable // (height + 2 * halo))),
    )


def _spread_runs(length: int, wanted: int, run: int) -> list[slice]:
    """About `wanted` of `length` lines, as one run in the middle of each of several even parts."""
    if wanted >= length:
        return [slice(0, length)]
    run = min(run, wanted)
    starts = [(part.start + part.stop - run) // 2 for part in even_slices(length, wanted // run)]
    return [slice(start, start + run) for start in starts]
