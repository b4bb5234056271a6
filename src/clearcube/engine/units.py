"""Between a scene's own units and the standard units that methods work in."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from clearcube.engine.arrays import (
    Array,
    any_of,
    asarray_like,
    assign,
    assign_result,
    bounded,
    namespace,
    zeros,
)
from clearcube.engine.contract import Restored, Strip
from clearcube.engine.fill import Extent
from clearcube.engine.missing import MissingRule, zero_border
from clearcube.engine.threads import blocks, parallel_map

# Wild values are held within this many spreads, so that their squares still add up in float32.
WILDEST = 1e9
# NumPy is quickest over whole rows, so the units are repeated along rows of up to this many values.
LONGEST_ROW = 1 << 18


@dataclass(frozen=True)
class Units:
    """standard = (stored - offset) / scale, on the usable bands."""

    bands: np.ndarray
    """Indices of the bands that are denoised; the others pass through."""
    offset: np.ndarray
    scale: np.ndarray
    missing: MissingRule = field(default_factory=MissingRule)
    extent: Extent = field(default_factory=Extent)
    labels: tuple[int, ...] = ()
    """The bands that pass through because they hold flags or classes."""

    def with_fill(self, levels: set[float]) -> Units:
        """These units, with further levels of undeclared fill."""
        fill = tuple(sorted({*self.missing.fill, *levels} - {self.missing.nodata}))
        return replace(self, missing=replace(self.missing, fill=fill))

    def with_fill_of(self, stored: Array, mask: Array | None) -> Units:
        """These units, with the undeclared fill that these rows hold in their usable bands."""
        if not self.bands.size:
            return self
        return self.with_fill(
            self.extent.fill_in(self.usable(stored), self.usable_mask(mask), self.missing.levels)
        )

    def standardise(self, stored: Array, mask: Array | None, start: int = 0) -> Strip:
        """The usable bands of `stored` as a strip in standard units, in one pass through the cache."""
        xp, shape = namespace(stored), (*stored.shape[:2], self.bands.size)
        values = xp.empty(shape, dtype=xp.float32, device=stored.device)
        if not self.bands.size:
            return Strip(values, None, start)
        # Memory that is never written costs nothing.
        missing, zero = zeros(stored, shape, xp.bool), np.zeros(shape[:2], bool)
        offset, scale = self._beside(stored)
        reach = WILDEST * self.scale
        tame = float((self.offset - reach).max()), float((self.offset + reach).min())

        def convert(rows: slice) -> bool:
            part, target = self.usable(stored[rows, ...]), values[rows, ...]
            gaps = self.missing.gaps(part, self.usable_mask(None if mask is None else mask[rows, ...]))
            work = target if offset.dtype == xp.float32 else xp.empty_like(part, dtype=offset.dtype)
            with np.errstate(over="ignore", invalid="ignore"):
                assign_result(work, "subtract", part, offset)
                work /= scale
            if not tame[0] <= gaps.low <= gaps.high <= tame[1]:
                work = bounded(work, -WILDEST, WILDEST)
            if work is not target:
                assign(target, work)
            if gaps.missing is not None:
                missing[rows, ...] = gaps.missing
                assign(target, 0.0, where=gaps.missing)
            if gaps.zero is not None:
                zero[rows] = gaps.zero
            return gaps.missing is not None

        some_missing = any(parallel_map(convert, blocks(values)))
        if zero.any() and (border := zero_border(zero, shape[2])) is not None:
            pixels = asarray_like(stored, border[..., None])
            missing |= pixels
            assign(values, 0.0, where=pixels)
            some_missing = True
        return Strip(values, missing if some_missing else None, start)

    def restore(self, restored: Restored, given: Strip, stored: Array, out: Array) -> None:
        """Write what a method made of the strip `given` into `out`, in the scene's units.

        What is missing, what passes through and what the method did not change is `stored`, bit for bit.
        """
        xp, every_band = namespace(out), self.bands.size == stored.shape[2]
        offset, scale = self._beside(stored)

        def convert(rows: slice) -> None:
            part, original, target = restored.values[rows, ...], stored[rows, ...], out[rows, ...]
            work = target if every_band else xp.empty_like(part, dtype=out.dtype)
            assign_result(work, "multiply", part, scale)
            work += offset
            if not every_band:
                assign(target, original)
                self.spread(work, target)
            same = any_of(
                None if given.missing is None else given.missing[rows, ...],
                part == given.values[rows, ...] if restored.spares else None,
            )
            if same is None:
                return
            for usable, placed in self._runs:
                assign(target[:, :, placed], original[:, :, placed], where=same[:, :, usable])

        parallel_map(convert, blocks(out))

    def usable(self, cube: Array) -> Array:
        """The usable bands of `cube`."""
        parts = [cube[:, :, placed] for _, placed in self._runs] or [cube[:, :, :0]]
        return parts[0] if len(parts) == 1 else namespace(cube).concat(parts, axis=2)

    def usable_mask(self, mask: Array | None) -> Array | None:
        """The same for a mask, which may have one layer for all bands."""
        return mask if mask is None or mask.shape[2] == 1 else self.usable(mask)

    def spread(self, usable: Array, out: Array) -> None:
        """The inverse of `usable`: write those bands into their places in `out`."""
        for inner, placed in self._runs:
            assign(out[:, :, placed], usable[:, :, inner])

    @cached_property
    def _runs(self) -> list[tuple[slice, slice]]:
        """Each run of consecutive bands, as a slice of the usable bands and as one of all bands."""
        breaks = [0, *(np.flatnonzero(np.diff(self.bands) > 1) + 1).tolist(), self.bands.size]
        return [
            (slice(first, last), slice(int(self.bands[first]), int(self.bands[last - 1]) + 1))
            for first, last in pairwise(breaks)
            if first < last
        ]

    def _beside(self, stored: Array) -> list[Array]:
        """The offset and the scale, on the device of `stored` and in the precision that it needs."""
        repeats = (stored.shape[1] if stored.shape[1] * self.bands.size <= LONGEST_ROW else 1, 1)
        return [
            namespace(stored).asarray(
                np.tile(per_band, repeats), dtype=float_dtype(stored), device=stored.device
            )
            for per_band in (self.offset, self.scale)
        ]


def float_dtype(stored: Array) -> object:
    """The smallest floating-point type, float32 at least, that holds the values of `stored`."""
    xp = namespace(stored)
    if xp.isdtype(stored.dtype, "real floating"):
        return xp.float32 if xp.finfo(stored.dtype).bits <= 32 else xp.float64
    return xp.float32 if xp.iinfo(stored.dtype).bits <= 16 else xp.float64
