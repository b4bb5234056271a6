"""Sliding windows over (rows, cols, channels) arrays: sums of values, and runs in masks."""

from clearcube.engine.arrays import Array, namespace, zeros


def along(array: Array, axis: int, start: int, stop: int | None, step: int = 1) -> Array:
    """`array[start:stop:step]` on one axis."""
    return array[(slice(None),) * axis + (slice(start, stop, step), ...)]


def window_sums(image: Array, height: int, width: int) -> Array:
    """The sum over every window that fits, indexed by its top left pixel."""
    for axis, size in enumerate((height, width)):
        count = image.shape[axis] - size + 1
        summed = along(image, axis, 0, count)
        for shift in range(1, size):
            summed = summed + along(image, axis, shift, shift + count)
        image = summed
    return image


def padded(image: Array, rows: int, cols: int) -> Array:
    """`image` in a frame of zeros, `rows` deep above and below and `cols` deep at the sides."""
    height, width, channels = image.shape
    framed = zeros(image, (height + 2 * rows, width + 2 * cols, channels))
    framed[rows : rows + height, cols : cols + width, :] = image
    return framed


def cover(anchors: Array, height: int, width: int) -> Array:
    """The reverse of `window_sums`: at each pixel, the sum of the windows that hold it."""
    return window_sums(padded(anchors, height - 1, width - 1), height, width)


def fill_from_neighbours(image: Array, trust: Array, rings: int) -> Array:
    """Blend `image` toward its trusted neighbours where `trust` is below 1, reaching `rings` pixels in."""
    xp = namespace(image)
    for _ in range(rings):
        if xp.all(trust >= 1):
            break
        support = window_sums(padded(trust, 1, 1), 3, 3)
        nearby = window_sums(padded(image * trust, 1, 1), 3, 3) / (support + 1e-6)
        image = trust * image + (1 - trust) * nearby
        trust = xp.clip(support, 0.0, 1.0)
    return image


def solid_blocks(mask: Array, side: int) -> Array | None:
    """The part of `mask` that lies in full squares of this side."""
    tall = eroded(mask, 0, side)
    corners = None if tall is None else eroded(tall, 1, side)
    return None if corners is None else dilated(dilated(corners, 0, side), 1, side)


def eroded(mask: Array, axis: int, length: int) -> Array | None:
    """True where a run of `length` starts; None if none does."""
    if mask.shape[axis] < length:
        return None
    reach = 1
    while reach < length:
        shift = min(reach, length - reach)
        mask = along(mask, axis, shift, None) & along(mask, axis, 0, -shift)
        reach += shift
    return mask if namespace(mask).any(mask) else None


def dilated(starts: Array, axis: int, length: int) -> Array:
    """True along each run of `length` that begins in `starts`."""
    xp = namespace(starts)
    reach = 1
    while reach < length:
        shift = min(reach, length - reach)
        blank = zeros(
            starts, tuple(shift if index == axis else size for index, size in enumerate(starts.shape))
        )
        starts = xp.concat([starts, blank], axis=axis) | xp.concat([blank, starts], axis=axis)
        reach += shift
    return starts
