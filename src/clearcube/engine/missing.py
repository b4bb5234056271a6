"""Find the values that are not measurements."""

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace, to_host, union_masks

# In a picture, black is a colour too; with more bands than that, no measurement is zero in all.
PICTURE_BANDS = 3
BORDER_RUN = 10
# A line must be this long to show that its detector is dead.
DEAD_LENGTH = 16


def find_missing(values: Array, mask: Array | None, nodata: float | None) -> Array | None:
    """True where a value is masked, not finite, the no-data value or in a zero border; None if none is."""
    xp = namespace(values)
    found = [] if mask is None else [mask]
    is_float = xp.isdtype(values.dtype, "real floating")
    if is_float:
        found.append(~xp.isfinite(values))
    if nodata is not None and is_float:
        # A header's decimal for float32's lowest value lies just outside the type.
        limit = float(xp.finfo(values.dtype).max)
        found.append(values == min(max(float(nodata), -limit), limit))
    elif nodata is not None and float(nodata).is_integer():
        limits = xp.iinfo(values.dtype)
        if limits.min <= nodata <= limits.max:
            found.append(values == int(nodata))
    missing = union_masks(*found)
    missing = union_masks(missing, _zero_border(values, missing))
    return None if missing is None else xp.broadcast_to(missing, values.shape)


def _zero_border(values: Array, missing: Array | None) -> Array | None:
    """(rows, cols, 1): pixels of an undeclared border, which hold nothing but zeros."""
    xp = namespace(values)
    zero = values == 0
    if not xp.any(zero):
        return None
    blank = xp.all(zero if missing is None else zero | missing, axis=2, keepdims=True)
    if not xp.any(blank):
        return None
    if values.shape[2] > PICTURE_BANDS:
        # A thin blank line is a dead detector.
        long_axes = (axis for axis in (0, 1) if blank.shape[axis] >= DEAD_LENGTH)
        dead = union_masks(*(thin_lines(xp.all(blank, axis=axis, keepdims=True), axis) for axis in long_axes))
        return blank if dead is None else blank & ~dead
    from scipy import ndimage

    # Black that runs along an edge, and all that it touches; lone black pixels and dead lines are faults.
    black = to_host(blank)[..., 0]
    seeds = np.zeros_like(black)
    for edge in (np.s_[0, :], np.s_[-1, :], np.s_[:, 0], np.s_[:, -1]):
        seeds[edge] |= ndimage.binary_opening(black[edge], np.ones(BORDER_RUN))
    return asarray_like(values, ndimage.binary_propagation(seeds, mask=black)[..., None])


def thin_lines(lines: Array, axis: int) -> Array:
    """Of the marked lines along `axis`, those that are one or two wide with unmarked lines on both sides."""
    marked = to_host(lines).ravel()
    threes = np.convolve(np.pad(marked, 2, constant_values=True), np.ones(3), "valid") == 3
    return asarray_like(
        lines, np.expand_dims(marked & (np.convolve(threes, np.ones(3), "valid") == 0), (axis, 2))
    )
