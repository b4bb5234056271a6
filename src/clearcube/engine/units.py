"""Between a scene's own units and the standard units that methods work in."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from clearcube.engine.arrays import Array, asarray_like, count_by_band, namespace, to_host
from clearcube.engine.contract import Strip
from clearcube.engine.missing import find_missing
from clearcube.engine.threads import blocks, parallel_map

QUANTILE_PIXELS = 1024
# A band that is nearly all missing, with fewer values than this, cannot be fitted and passes through.
FEWEST_VALUES = 300
# Wild values are held within this many spreads, so that their squares still add up in float32.
WILDEST = 1e9


@dataclass(frozen=True)
class Units:
    """standard = (stored - offset) / scale, on the usable bands."""

    bands: np.ndarray
    """Indices of the bands that are denoised; the others pass through."""
    offset: np.ndarray
    scale: np.ndarray
    nodata: float | None

    def standardise(self, stored: Array, mask: Array | None, start: int = 0) -> Strip:
        """The usable bands of `stored` as a strip in standard units."""
        xp = namespace(stored)
        stored = self.usable(stored)
        if mask is not None and mask.shape[2] > 1:
            mask = self.usable(mask)
        missing = find_missing(stored, mask, self.nodata)
        values = xp.empty(stored.shape, dtype=xp.float32, device=stored.device)

        def convert(rows: slice) -> None:
            part = xp.astype(stored[rows, ...], float_dtype(stored), copy=False)
            with np.errstate(over="ignore", invalid="ignore"):
                part = part - asarray_like(part, self.offset)
                part /= asarray_like(part, self.scale)
            if missing is not None:
                part[missing[rows, ...]] = 0
            values[rows, ...] = xp.astype(xp.clip(part, -WILDEST, WILDEST), xp.float32, copy=False)

        parallel_map(convert, blocks(values))
        return Strip(values, missing, start)

    def restore(self, values: Array, stored: Array, missing: Array | None) -> Array:
        """`values` in the scene's units, with missing values and unused bands just as in `stored`."""
        xp = namespace(values)
        cube = xp.empty(stored.shape, dtype=float_dtype(stored), device=stored.device)

        def convert(rows: slice) -> None:
            part = xp.astype(values[rows, ...], cube.dtype, copy=False)
            part = part * asarray_like(part, self.scale)
            part += asarray_like(part, self.offset)
            original = stored[rows, ...]
            if missing is not None:
                part = xp.where(missing[rows, ...], xp.astype(self.usable(original), cube.dtype), part)
            cube[rows, ...] = self.all_bands(part, original)

        parallel_map(convert, blocks(cube))
        return cube

    def usable(self, cube: Array) -> Array:
        """The usable bands of `cube`."""
        if self.bands.size == cube.shape[2]:
            return cube
        return namespace(cube).take(cube, asarray_like(cube, self.bands), axis=2)

    def all_bands(self, usable: Array, others: Array) -> Array:
        """The inverse of `usable`, with the remaining bands taken from `others`."""
        if self.bands.size == others.shape[2]:
            return usable
        merged = namespace(others).astype(others, usable.dtype)
        breaks = [0, *(np.flatnonzero(np.diff(self.bands) > 1) + 1).tolist(), self.bands.size]
        for first, last in pairwise(breaks if self.bands.size else ()):
            begin = int(self.bands[first])
            merged[:, :, begin : begin + last - first] = usable[:, :, first:last]
        return merged


def float_dtype(stored: Array) -> object:
    """The smallest floating-point type, float32 at least, that holds the values of `stored`."""
    xp = namespace(stored)
    if xp.isdtype(stored.dtype, "real floating"):
        return xp.float32 if xp.finfo(stored.dtype).bits <= 32 else xp.float64
    return xp.float32 if xp.iinfo(stored.dtype).bits <= 16 else xp.float64


def measure_units(
    sample: Array, mask: Array | None, *, nodata: float | None, bad_bands: tuple[int, ...], common_scale: bool
) -> Units:
    """Find the bands of `sample` that vary, and a centre and spread for each that outliers cannot move."""
    xp = namespace(sample)
    missing = find_missing(sample, mask, nodata)
    if missing is not None and xp.all(missing):
        raise ValueError("every value is missing (masked, NaN, no-data or zero): there is nothing to denoise")

    rows, cols, _ = sample.shape
    step = max(1, math.isqrt(rows * cols // QUANTILE_PIXELS))
    grid = np.s_[::step, ::step, :]
    low, centre, high = _quantiles(sample[grid], None if missing is None else missing[grid], 0.1)
    scale = high / 2 - low / 2
    # The thinned pixels may have missed all that varies in these bands.
    doubtful = np.flatnonzero(~(scale > 0))
    if doubtful.size:
        picked = asarray_like(sample, doubtful)
        gaps = None if missing is None else xp.take(missing, picked, axis=2)
        least, middle, most = _quantiles(xp.take(sample, picked, axis=2), gaps, 0.0)
        centre[doubtful], scale[doubtful] = middle, most / 2 - least / 2

    if missing is not None:
        there = count_by_band(~missing)
        scale[there < min(FEWEST_VALUES, there.max() / 10)] = 0

    usable = np.setdiff1d(np.flatnonzero(scale > 0), bad_bands)
    scale = scale[usable]
    if common_scale and usable.size:
        scale = np.full_like(scale, np.median(scale))
    return Units(usable, centre[usable], scale, nodata)


def _quantiles(cube: Array, absent: Array | None, tail: float) -> np.ndarray:
    """Per band, the `tail`, middle and 1 - `tail` quantiles of the values present; NaN if there is none."""
    by_band = np.array(to_host(cube).reshape(-1, cube.shape[2]).T, dtype=np.float64, order="C")
    if absent is not None:
        by_band[to_host(absent).reshape(-1, cube.shape[2]).T] = np.nan
    by_band.sort(axis=1)
    last = np.maximum((~np.isnan(by_band)).sum(axis=1) - 1, 0)
    ranks = np.rint(np.outer(last, [tail, 0.5, 1 - tail])).astype(np.intp)
    return np.take_along_axis(by_band, ranks, axis=1).T.copy()
