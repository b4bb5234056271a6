"""Which parts of a scene are sampled for the fit, and how it is cut into strips within a memory budget."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from clearcube.engine.contract import MOST_HALO, Method
from clearcube.engine.threads import CORES, DEVICE_BLOCK_VALUES

DEFAULT_MEMORY = 1 << 30
# For each value of a strip, besides the method's own work: stored, standardised, denoised, restored, masked.
STRIP_BYTES = 18
FIT_BYTES = 56
# A spatial method needs these too: for each pixel, and in its survey for each column of each band.
PIXEL_BYTES, COLUMN_BYTES = 64, 380
# A GPU takes a strip as one block, so the temporary arrays of each step are as large as the strip.
GPU_BYTES = 48
GPU_SHARE = 4  # by default, one part in so many of its memory
# A fit holds this many times as many matrices of bands × bands as one strip's survey.
FIT_TO_SURVEY = 8
# The allocator keeps freed blocks for reuse: up to half as much as is in use, within these bounds.
LEAST_RETAINED, MOST_RETAINED = 8 << 20, 96 << 20

WHOLE_VALUES = 1 << 23
# A larger scene's sample is this share of it, within these bounds.
SAMPLED_SHARE, FEWEST_VALUES, MOST_VALUES = 1 / 16, 5_500_000, 12_000_000
FEWEST_PIXELS, MOST_PIXELS = 10_000, 1 << 19
TILE, PICTURE_TILE, FEW_BANDS = 38, 128, 12
FEWEST_TILES = 4
# A method without a halo needs no neighbours, and gains more from seeing every column's faults.
SHORT_TILE, FEWEST_SAMPLE_ROWS = 3, 40

STRIP_VALUES = 3 << 22
SHORTEST_STRIP, TALLEST_STRIP = 64, 160


@dataclass(frozen=True)
class Layout:
    """The plan of reading for one scene."""

    tile: tuple[int, int]
    """The rows and columns of each of the sample's tiles."""
    tiles: int
    strips: list[slice]
    """The rows that each strip gives back. All but the last have one height, like the chunks of an array."""
    ahead: int
    """How many strips the memory budget allows to be under way at once."""
    whole: bool = False
    """Whether the scene is its own sample, and one strip."""


def lay_out(
    shape: tuple[int, ...],
    method: Method,
    memory: int | None,
    *,
    options: Mapping[str, Any] | None = None,
    extra_bytes: int = 0,
    gpu_memory: int | None = None,
) -> Layout:
    """Choose the sample and the strips of a (rows, cols, bands) scene within `memory` bytes.

    `extra_bytes` are needed for each value of a strip, for further outputs or a wide dtype. They change
    how many strips are under way, and the strips themselves only if not even one would fit. `gpu_memory` is
    all that the GPU has, if one computes.
    """
    rows, cols, bands = shape
    if gpu_memory:
        memory, extra_bytes = memory or gpu_memory // GPU_SHARE, extra_bytes + GPU_BYTES
    matrix_bytes = method.matrices(options or {}) * 8 * bands**2
    pixel_bytes = PIXEL_BYTES * bool(method.halo)
    fit_bytes = bands * FIT_BYTES + pixel_bytes
    plain_row = cols * (bands * (STRIP_BYTES + method.working_bytes) + pixel_bytes)
    row_bytes, survey_bytes = (
        plain_row + cols * bands * extra_bytes,
        cols * bands * COLUMN_BYTES * bool(method.halo),
    )
    as_whole = rows * max(cols * fit_bytes, row_bytes)
    in_strips = max(
        min(2 * method.halo + 1, rows) * row_bytes, survey_bytes, min(rows * cols, bands) * fit_bytes
    )
    least, room = min(as_whole, in_strips), _usable(memory or DEFAULT_MEMORY) - matrix_bytes
    if room < least:
        needed = math.ceil(_budget_for(least + matrix_bytes) / 2**20)
        raise ValueError(
            f"rows of {cols} columns by {bands} bands need a memory budget (--memory) of {needed}MB or more"
        )
    if as_whole <= room and (rows * cols * bands <= WHOLE_VALUES or as_whole <= in_strips):
        return Layout((rows, cols), 1, [slice(0, rows)], ahead=1, whole=True)

    # A GPU's time goes by the number of strips, since each step of each must be started from Python.
    wanted = max(DEVICE_BLOCK_VALUES // (cols * bands), 1) if gpu_memory else _best_height(shape, method.halo)
    height = min(
        _strip_height(rows, wanted, room // plain_row, method.halo),
        max(room // row_bytes - 2 * method.halo, 1),
    )
    # A picture's model reaches much further than a cube's, by how much only its fit can tell.
    reach = MOST_HALO if method.halo and bands <= FEW_BANDS else method.halo
    strip_bytes = max(min(height + 2 * reach, rows) * row_bytes, survey_bytes) + matrix_bytes // FIT_TO_SURVEY
    values = min(max(SAMPLED_SHARE * rows * cols * bands, FEWEST_VALUES), MOST_VALUES)
    pixels = min(max(values // bands, FEWEST_PIXELS) if method.halo else WHOLE_VALUES // bands, MOST_PIXELS)
    pixels = int(min(max(pixels, 4 * bands), room // fit_bytes, rows * cols))
    tile = _tile(shape, pixels, min(rows, height + 2 * method.halo), method)
    return Layout(
        tile=tile,
        tiles=min(max(round(pixels / math.prod(tile)), 1), (rows // tile[0]) * (cols // tile[1])),
        strips=[slice(start, min(start + height, rows)) for start in range(0, rows, height)],
        ahead=max(1, min(CORES + 1, room // strip_bytes)),
    )


def _usable(budget: int) -> int:
    return budget - min(max(budget - LEAST_RETAINED, 0) // 3, MOST_RETAINED)


def _budget_for(usable: int) -> int:
    return usable + min(max(usable - LEAST_RETAINED, 0) // 2, MOST_RETAINED)


def _best_height(shape: tuple[int, ...], halo: int) -> int:
    """For a processor. It does not depend on the number of cores, so neither does any result."""
    _, cols, bands = shape
    wanted = max(STRIP_VALUES // (cols * bands), SHORTEST_STRIP if halo else 1)
    if bands > FEW_BANDS and halo:
        return min(wanted, max(TALLEST_STRIP, STRIP_VALUES // (8 * cols * bands)))
    return wanted


def _strip_height(rows: int, wanted: int, affordable: int, halo: int) -> int:
    # With two strips under way, one is computed while the other is read or written; a third evens that out.
    together = 3 if affordable >= 3 * (SHORTEST_STRIP + 2 * halo) else 2 if affordable > 16 * halo + 1 else 1
    count = math.ceil(rows / max(min(affordable // together - 2 * halo, wanted), 1))
    return math.ceil(rows / (count + count % 2))


def _tile(shape: tuple[int, ...], pixels: int, tallest: int, method: Method) -> tuple[int, int]:
    """Sides that nearly divide the scene's, so that all of it is within some tile's reach."""
    rows, cols, bands = shape
    if bands < method.whole_rows_below:
        return min(SHORT_TILE, tallest), cols
    if method.halo:
        area = min((PICTURE_TILE if bands <= FEW_BANDS else TILE) ** 2, max(pixels // FEWEST_TILES, 1))
        width = _dividing(cols, max(math.isqrt(area), area // tallest))
        height = _dividing(rows, max(area // width, 1))
        return min(height, tallest), width
    height = min(SHORT_TILE, tallest)
    width = max(pixels // min(rows, FEWEST_SAMPLE_ROWS), math.isqrt(pixels))
    return height, cols // math.ceil(cols / width)


def _dividing(length: int, side: int) -> int:
    return length // max(round(length / side), 1)
