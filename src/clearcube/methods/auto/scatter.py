"""Read and write a few pixels of an image, by flat places that the host knows, on any device."""

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace


def take_pixels(image: Array, places: np.ndarray) -> Array:
    """(*places.shape, channels) of a (rows, cols, channels) image."""
    xp, channels = namespace(image), image.shape[2]
    taken = xp.take(xp.reshape(image, (-1, channels)), asarray_like(image, places.ravel()), axis=0)
    return xp.reshape(taken, (*places.shape, channels))


def put_pixels(image: Array, places: np.ndarray, pixels: Array) -> None:
    """Write `pixels` at these flat places of an image, whose first two axes are its rows and columns."""
    xp, (rows, cols, *channels) = namespace(image), image.shape
    if xp is np:
        image[np.divmod(places, cols)] = pixels
        return
    # The array API cannot assign by index, and assigning by mask would wait for the device.
    slots = np.full(rows * cols, -1)
    slots[places] = np.arange(places.size)
    spread = xp.reshape(xp.take(pixels, asarray_like(image, np.maximum(slots, 0)), axis=0), image.shape)
    image[...] = xp.where(
        asarray_like(image, slots.reshape(rows, cols, *[1] * len(channels)) >= 0), spread, image
    )
