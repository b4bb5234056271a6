"""Read and write a few pixels of an image, by flat places that the host knows, on any device."""

from collections.abc import Callable

import numpy as np
from array_api_compat import is_cupy_array

from clearcube.engine.arrays import Array, asarray_like, namespace
from clearcube.engine.threads import blocks


def take_pixels(image: Array, places: Array) -> Array:
    """(*places.shape, channels) of a (rows, cols, channels) image. These places may be on its device."""
    xp, channels = namespace(image), image.shape[2]
    if xp is np and not image.flags.c_contiguous:
        return image[np.divmod(places, image.shape[1])]
    flat = xp.reshape(xp.asarray(places, device=image.device), (-1,))
    taken = xp.take(xp.reshape(image, (-1, channels)), flat, axis=0)
    return xp.reshape(taken, (*places.shape, channels))


def put_pixels(image: Array, places: np.ndarray, pixels: Array) -> None:
    """Write `pixels` at these flat places of an image, whose first two axes are its rows and columns."""
    xp, (rows, cols, *channels) = namespace(image), image.shape
    if xp is np or is_cupy_array(image):
        image[divmod(asarray_like(image, places), cols)] = pixels
        return
    # The array API cannot assign by index, and assigning by mask would wait for the device.
    slots = np.full(rows * cols, -1)
    slots[places] = np.arange(places.size)
    spread = xp.reshape(xp.take(pixels, asarray_like(image, np.maximum(slots, 0)), axis=0), image.shape)
    image[...] = xp.where(
        asarray_like(image, slots.reshape(rows, cols, *[1] * len(channels)) >= 0), spread, image
    )


def pixel_blocks(image: Array, count: int) -> list[slice]:
    """Cuts of so many pixels, for threads to put into `image`. A device has one."""
    if not isinstance(image, np.ndarray):
        return [slice(0, count)]
    return blocks(np.empty(count, bool), values_each=image.shape[2])


def put_rows(table: Array, places: np.ndarray, rows: Array) -> None:
    """Write `rows` at these places of a table."""
    put_pixels(table[None, ...], places, rows)


def update_rows(
    which: Array,
    function: Callable[..., tuple[Array, ...]],
    targets: tuple[Array, ...],
    *others: Array | None,
) -> tuple[Array, ...]:
    """`targets` after `function` of them and the `others`. The host spares the rows outside `which`.

    A device would stall to learn which they are, so `function` must do those rows no harm. With several axes
    in `which`, it must also take tables that have them all.
    """
    if not isinstance(which, np.ndarray) or np.count_nonzero(which) > 0.7 * which.size:
        return function(*targets, *others)
    if (rows := np.nonzero(which))[0].size:
        parts = function(*(None if table is None else table[rows] for table in (*targets, *others)))
        for target, part in zip(targets, parts, strict=True):
            target[rows] = part
    return targets
