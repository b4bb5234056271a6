"""Between the caller's kind of array, in its own axis order, and plain (rows, cols, bands) arrays."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import is_dask_array

from clearcube.engine.arrays import Array, namespace

# How a file packed the input into integers; unclipped values might not fit that packing.
PACKING = ("dtype", "scale_factor", "add_offset", "_Unsigned")


def is_labelled(array: Any) -> bool:
    """Whether `array` is an `xarray.DataArray`; if xarray is not imported, it cannot be one."""
    return "xarray" in sys.modules and isinstance(array, sys.modules["xarray"].DataArray)


def masked_module(array: Array) -> Any:
    """The module that handles `array` if it is a masked array, of NumPy or of Dask; else None."""
    if is_dask_array(array):
        return sys.modules["dask.array"].ma if np.ma.isMaskedArray(array._meta) else None
    return np.ma if np.ma.isMaskedArray(array) else None


@dataclass(frozen=True)
class Frame:
    """The form in which a cube came, and in which its results go back."""

    original: Any
    axes: tuple[int, ...]
    """The original's axes of rows, columns and, unless it is a grey picture, bands."""

    def inward(self, array: Any) -> Array:
        """An array in the original's form as a plain (rows, cols, bands) view."""
        array = array.data if is_labelled(array) else array
        if masked := masked_module(array):
            array = masked.getdata(array)
        array = namespace(array).permute_dims(array, self.axes)
        return array if len(self.axes) == 3 else array[..., None]

    def outward(self, array: Array, *, attributes: bool = False) -> Any:
        """A (rows, cols, bands) array in the original's axis order, with its coordinates."""
        array = array if len(self.axes) == 3 else array[..., 0]
        array = namespace(array).permute_dims(array, tuple(np.argsort(self.axes).tolist()))
        if not is_labelled(self.original):
            return array
        labelled = self.original.copy(deep=False, data=array)
        labelled.name = self.original.name
        if attributes:
            labelled.encoding = {key: value for key, value in labelled.encoding.items() if key not in PACKING}
        else:
            labelled.attrs, labelled.encoding = {}, {}
        return labelled

    def measurement(self, array: Array) -> Any:
        """As `outward`, and with the original's attributes or its own mask."""
        given = self.outward(array, attributes=True)
        if masked := masked_module(self.original):
            fill = getattr(self.original, "fill_value", None)
            return masked.masked_array(given, masked.getmaskarray(self.original).copy(), fill_value=fill)
        return given
