"""The one meaning of missing: masked, not finite, no-data, undeclared fill, or in a border of zeros."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, namespace, to_host, to_host_numbers
from clearcube.engine.reductions import band_any, extremes

# In a picture, black is a colour too; with more bands than that, a pixel of zeros needs another reason.
PICTURE_BANDS = 3
BORDER_RUN = 10
EDGES = (np.s_[0, :], np.s_[-1, :], np.s_[:, 0], np.s_[:, -1])
# A line must be this long to show that its detector is dead.
DEAD_LENGTH = 16
# Zeros are counts if this share of a cube's other pixels holds hardly any, or of a picture's touches one.
NEARLY_EMPTY_SHARE, TOUCHING_SHARE = 0.02, 0.25


class Gaps(NamedTuple):
    """What a block of rows shows by itself."""

    missing: Array | None
    zero: np.ndarray | None
    """(rows, cols), on the host: pixels with zeros and nothing else. None if there is none."""
    low: float
    high: float
    """The extremes, missing values among them; NaN if there is one."""


@dataclass(frozen=True)
class MissingRule:
    """Which of a scene's values are no measurements, besides those that are masked or not finite."""

    nodata: float | None = None
    fill: tuple[float, ...] = ()
    """Levels that were found to be fill, though nothing declared them."""
    zero_border: bool = False
    """Whether pixels of nothing but zeros can be a border. Among sparse counts they cannot."""

    @property
    def levels(self) -> list[float]:
        """The finite values that mean missing."""
        return [level for level in (self.nodata, *self.fill) if level is not None and math.isfinite(level)]

    def find(self, values: Array, mask: Array | None = None) -> Array | None:
        """True where one of the (rows, cols, bands) `values` is missing; None if none is."""
        missing, zero, *_ = self.gaps(values, mask)
        border = None if zero is None else zero_border(zero, values.shape[2])
        if border is None:
            return missing
        whole = namespace(values).broadcast_to(asarray_like(values, border[..., None]), values.shape)
        return whole if missing is None else missing | whole

    def gaps(self, values: Array, mask: Array | None) -> Gaps:
        """All but the border. A clean block costs its two extremes, and a device is waited for twice."""
        xp, bands = namespace(values), values.shape[2]
        # A pixel of zeros shows in any band that is not missing there.
        probes = [
            xp.any((values[:, :, bands // 4] == 0) | (values[:, :, 3 * bands // 4] == 0)),
            *([] if mask is None else [xp.any(mask)]),
        ]
        low, high, some_zero, *masked = to_host_numbers(*extremes(values), *probes)
        found = [mask] if any(masked) else []
        if not math.isfinite(high - low):
            found.append(~xp.isfinite(values))
        for level in self.levels:
            if (stored := _storable(level, values)) is not None and not (stored < low or stored > high):
                found.append(values == stored)
        missing = xp.broadcast_to(reduce(or_, found), values.shape) if found else None
        if not (self.zero_border and some_zero):
            return Gaps(missing if found and xp.any(missing) else None, None, low, high)
        zero = values == 0
        if missing is None:
            return Gaps(None, _or_none(to_host(xp.all(zero, axis=2))), low, high)
        empty = xp.all(zero | missing, axis=2) & xp.any(zero, axis=2)
        empty, holed = to_host(xp.stack([empty, xp.any(missing, axis=2)]))
        return Gaps(missing if holed.any() else None, _or_none(empty), low, high)


def _or_none(mask: np.ndarray) -> np.ndarray | None:
    return mask if mask.any() else None


def _storable(level: float, values: Array) -> float | None:
    """`level` as `values` would hold it, or None if they cannot."""
    xp = namespace(values)
    if xp.isdtype(values.dtype, "real floating"):
        # A header's decimal for float32's lowest value lies just outside the type.
        limits = xp.finfo(values.dtype)
        level = min(max(float(level), -float(limits.max)), float(limits.max))
        return float(np.dtype(f"f{min(limits.bits // 8, 8)}").type(level))
    limits = xp.iinfo(values.dtype)
    return int(level) if level == int(level) and limits.min <= level <= limits.max else None


def zeros_are_counts(sample: np.ndarray, missing: np.ndarray | None) -> bool:
    """Whether pixels of zeros belong to the scene. A border is abrupt; few counts shade into none."""
    counted = sample != 0
    if missing is not None:
        counted &= ~missing
    if sample.shape[2] > PICTURE_BANDS:
        pixels = counted.reshape(-1, sample.shape[2])[:: counted[..., 0].size // 20_000 | 1]
        counts = np.einsum("pb->p", pixels.view(np.uint8), dtype=np.int32)
        nearly_empty = (counts > 0) & (counts <= min(3, sample.shape[2] // 4))
        lit = np.count_nonzero(counts)
        return nearly_empty.sum() > NEARLY_EMPTY_SHARE * lit or 4 * counts.sum() < lit * sample.shape[2]
    lit = reduce(or_, np.moveaxis(counted, 2, 0))
    dark = ~lit if missing is None else ~lit & ~missing[..., 0]
    touching = lit[1:, 1:] & (dark[:-1, 1:] | dark[1:, :-1])
    return touching.sum() > TOUCHING_SHARE * lit.sum()


def zero_border(zero: np.ndarray, bands: int) -> np.ndarray | None:
    """Of the (rows, cols) pixels with nothing but zeros, those that make a border; None if none does."""
    from scipy import ndimage

    if bands > PICTURE_BANDS:
        # A line that is one or two wide is a dead detector, unless it runs along an edge.
        border = zero.copy()
        long_axes = [axis for axis in (0, 1) if zero.shape[axis] >= DEAD_LENGTH]
        for axis in long_axes:
            lines = np.pad(zero.all(axis=axis), 2, constant_values=True)
            thin = lines & ~ndimage.binary_opening(lines, np.ones(3))
            border &= ~np.expand_dims(thin[2:-2], axis)
        return _or_none(border)
    # Black that runs along an edge, and all that it touches; lone black pixels and dead lines are faults.
    seeds = np.zeros_like(zero)
    for edge in EDGES:
        seeds[edge] |= ndimage.binary_opening(zero[edge], np.ones(BORDER_RUN))
    return _or_none(ndimage.binary_propagation(seeds, mask=zero))


def informative(values: Array, missing: Array | None) -> Array:
    """(rows, cols): pixels with a value that is there and unlike its neighbour's, as no kind of fill is."""
    xp = namespace(values)
    pixels = xp.reshape(values, (-1, values.shape[2]))
    differs = xp.ones(pixels.shape, dtype=xp.bool, device=values.device)
    differs[1:, :] = pixels[1:, :] != pixels[:-1, :]
    differs = xp.reshape(differs, values.shape)
    return band_any(differs if missing is None else differs & ~missing)
