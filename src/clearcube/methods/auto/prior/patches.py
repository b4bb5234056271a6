"""Cut (rows, cols, channels) images into overlapping patches, and put them together again."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import product

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace, zeros
from clearcube.engine.threads import DEVICE_BLOCK_VALUES, even_slices, parallel_map
from clearcube.methods.auto import constants as c


def runs(images: Array, width: int) -> Array:
    """(rows, cols - width + 1, width * channels): each pixel with those to its right."""
    cols = images.shape[1] - width + 1
    return namespace(images).concat([images[:, j : j + cols, :] for j in range(width)], axis=2)


def patches_at(table: Array, corners: Array, height: int) -> Array:
    """(corners, values): the patches that begin at these flat places in a table of `runs`."""
    xp, (_, cols, length) = namespace(table), table.shape
    places = xp.reshape(xp.stack([corners + i * cols for i in range(height)], axis=1), (-1,))
    return xp.reshape(xp.take(xp.reshape(table, (-1, length)), places, axis=0), (-1, height * length))


def overlap_add(patches: Array, slots: Array, height: int, width: int) -> Array:
    """The sum of all patches at each pixel. `slots` gives the row of `patches` for each top left corner."""
    xp, (rows, cols), channels = namespace(patches), slots.shape, patches.shape[1] // (height * width)
    table = xp.reshape(patches, (-1, width * channels))
    tall = zeros(patches, (rows + height - 1, cols, width * channels))
    for i in range(height):
        taken = xp.take(table, xp.reshape(slots, (-1,)) * height + i, axis=0)
        tall[i : i + rows, ...] += xp.reshape(taken, (rows, cols, -1))
    summed = zeros(patches, (rows + height - 1, cols + width - 1, channels))
    for j in range(width):
        summed[:, j : j + cols, :] += tall[:, :, j * channels : (j + 1) * channels]
    return summed


def window_sums(images: Array, height: int, width: int) -> Array:
    """The sum over every window that fits, at its top left corner."""
    rows, cols = images.shape[0] - height + 1, images.shape[1] - width + 1
    tall = sum((images[i : i + rows, ...] for i in range(1, height)), images[:rows, ...])
    return sum((tall[:, j : j + cols, ...] for j in range(1, width)), tall[:, :cols, ...])


def cover(corners: Array, height: int, width: int) -> Array:
    """The reverse of `window_sums`: at each pixel, the sum over the windows that hold it."""
    rows, cols, channels = corners.shape
    framed = zeros(corners, (rows + 2 * height - 2, cols + 2 * width - 2, channels))
    framed[height - 1 : height - 1 + rows, width - 1 : width - 1 + cols, :] = corners
    return window_sums(framed, height, width)


def mirrored(images: Array, rows: int, cols: int) -> Array:
    """`images` with this many mirrored rows and columns on each side."""
    for axis, margin in enumerate((rows, cols)):
        if margin:
            lines = _reflected(images.shape[axis], margin)
            images = namespace(images).take(images, asarray_like(images, lines), axis=axis)
    return images


@lru_cache(64)
def _reflected(length: int, margin: int) -> np.ndarray:
    return np.pad(np.arange(length), margin, mode="reflect")


def by_pieces(
    function: Callable[..., tuple[Array, ...]], outputs: list[Array], *images: Array, halo: tuple[int, int]
) -> None:
    """Fill `outputs` with `function` of pieces of the images, on all cores.

    Each piece is read with `halo` pixels before it and after it.
    """
    rows, cols, channels = images[0].shape
    most = c.PIECE_VALUES // max(channels, c.PIECE_CHANNELS)
    pixels = min(most, max(-(-rows * cols // 2), most // 8))
    if not isinstance(images[0], np.ndarray):
        pixels = DEVICE_BLOCK_VALUES // (c.PATCH_VALUES + channels)
    down = max(1, round(rows / max(math.sqrt(pixels), pixels / cols)))
    across = min(cols, math.ceil(rows * cols / down / pixels))

    def run(kept: tuple[slice, slice]) -> None:
        read = [
            slice(max(k.start - halo[0], 0), min(k.stop + halo[1], n))
            for k, n in zip(kept, (rows, cols), strict=True)
        ]
        inner = [slice(k.start - r.start, k.stop - r.start) for k, r in zip(kept, read, strict=True)]
        for whole, part in zip(outputs, function(*(image[*read, ...] for image in images)), strict=True):
            whole[*kept, ...] = part[*inner, ...]

    parallel_map(run, product(even_slices(rows, down), even_slices(cols, across)))
