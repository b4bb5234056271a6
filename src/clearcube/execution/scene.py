"""A scene with its masks and detectors, and the rows that are read from it and given back."""

from dataclasses import dataclass

import numpy as np
from array_api_compat import is_array_api_obj, is_dask_array

from clearcube.engine.arrays import Array, any_of, assign, namespace, to_device
from clearcube.engine.threads import blocks, parallel_map

MASKS = ("replaced", "saturated", "untouched")


def native(array: Array) -> Array:
    """(rows, cols, bands) `array` as numbers; from NumPy, contiguous and in native byte order."""
    if not isinstance(array, np.ndarray):
        xp = namespace(array)
        return xp.astype(array, xp.uint8) if array.dtype == xp.bool else array
    dtype = np.uint8 if array.dtype == bool else array.dtype.newbyteorder("=")
    if array.flags.c_contiguous and array.dtype == dtype:
        return np.asarray(array)
    # Cut across the slower axis, so that each block reads whole cache lines. In MATLAB's order, columns.
    copy, slower = np.empty(array.shape, dtype), int(abs(array.strides[1]) > abs(array.strides[0]))
    source, target = array.swapaxes(0, slower), copy.swapaxes(0, slower)
    parallel_map(lambda cut: assign(target[cut], source[cut]), blocks(source))
    return copy


@dataclass(frozen=True)
class InputStrip:
    """Consecutive rows of a scene as they are stored."""

    stored: Array
    mask: Array | None = None
    """True where missing: (rows, cols, 1) or (rows, cols, bands)."""
    start: int = 0

    def part(
        self, rows: slice = slice(None), cols: slice = slice(None), bands: slice = slice(None)
    ) -> InputStrip:
        """A view; `rows` count from the strip's first."""
        mask = self.mask
        if mask is not None:
            mask = mask[rows, cols, bands if mask.shape[2] > 1 else slice(None)]
        return InputStrip(self.stored[rows, cols, bands], mask, self.start + (rows.start or 0))

    def on(self, device: str | None = None) -> InputStrip:
        """Ready to be computed with, on the named device or where it is."""
        mask = None if self.mask is None else to_device(self.mask, device)
        return InputStrip(to_device(native(self.stored), device), mask, self.start)

    @staticmethod
    def stack(parts: list[InputStrip]) -> InputStrip:
        """The parts one below the other."""
        if len(parts) == 1:
            return parts[0]
        xp = namespace(parts[0].stored)
        mask = None if parts[0].mask is None else xp.concat([part.mask for part in parts])
        return InputStrip(xp.concat([part.stored for part in parts]), mask, parts[0].start)


@dataclass(frozen=True)
class OutputStrip:
    """Finished rows in the scene's units. Masks have the shape of `cube`; None means all false."""

    start: int
    stored: Array
    cube: Array
    replaced: Array | None = None
    saturated: Array | None = None
    untouched: Array | None = None
    """Missing values and bands that pass through, which `cube` holds as they were."""
    coefficients: Array | None = None
    uncertainty: Array | None = None
    """NaN where a value is untouched."""
    components: Array | None = None

    @property
    def rows(self) -> slice:
        """The scene's rows that this holds."""
        return slice(self.start, self.start + self.cube.shape[0])


@dataclass(frozen=True)
class Scene:
    """Values that can be read by `[start:stop, ...]`, and what is known about them."""

    values: Array
    """(rows, cols, bands)."""
    masks: tuple[Array, ...] = ()
    """Each is non-zero where missing: (rows, cols, 1) or (rows, cols, bands)."""
    segments: tuple[slice, ...] = (slice(None),)
    """Consecutive runs of bands that come from separate detectors."""
    nodata: float | None = None
    bad_bands: tuple[int, ...] = ()
    wavelengths: np.ndarray | None = None
    wavelength_units: str | None = None
    fwhm: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        rows, cols, bands = self.values.shape
        return rows, cols, bands

    @property
    def empty(self) -> Array:
        """An array of the values' library, device and type, for which nothing is read."""
        if is_array_api_obj(self.values) and not is_dask_array(self.values):
            return native(self.values[:0, ...])
        return native(np.empty((0, *self.shape[1:]), self.values.dtype))

    def read(self, rows: slice) -> InputStrip:
        """Those rows with the union of their masks; of an array, a view."""
        masks = [mask[rows, ...] for mask in self.masks]
        masks = [namespace(mask).astype(mask, namespace(mask).bool, copy=False) for mask in masks]
        return InputStrip(self.values[rows, ...], any_of(*masks), rows.start or 0)
