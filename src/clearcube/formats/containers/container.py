"""The image that HDF5, netCDF, Zarr and MATLAB files share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clearcube.formats.axes import orient
from clearcube.formats.checks import check_size
from clearcube.formats.containers.conventions import Surroundings
from clearcube.formats.containers.validity import BOUNDS, valid_values
from clearcube.formats.containers.variables import Variable, candidates, choose, text_of
from clearcube.formats.dtypes import limits, storable
from clearcube.formats.georeference import Georeference
from clearcube.formats.image import Image
from clearcube.formats.metadata import listed
from clearcube.formats.stores import Oriented, Store, reversed_axes

# Bookkeeping of the formats themselves.
PLAIN_ATTRIBUTES = {"DIMENSION_LIST", "DIMENSION_LABELS", "MATLAB_class", "coordinates", "grid_mapping"}
NEON_CUBE = "Reflectance/Reflectance_Data"


class ContainerImage(Image):
    """An adapter sets `variables` and `attrs`, then calls `_select`."""

    variables: Sequence[Variable]
    attrs: Mapping[str, Any]
    # The arrays that hold the cube: one, or one per detector.
    cubes: Sequence[Variable]
    _library_lock: Any = None

    def view(self, arrays: Sequence[Any]) -> Store:
        """Arrays laid out like `cubes`, this file's or a copy's, as (rows, cols, bands)."""
        stored = arrays[0].dtype
        unsigned = text_of(self.cubes[0].attrs.get("_Unsigned")) in ("true", "True") and stored.kind == "i"
        return Oriented(arrays[0], self.axes, f"u{stored.itemsize}" if unsigned else None, self._library_lock)

    def georeference(self) -> Georeference | None:
        return self._surroundings.georeference([self._dim(0), self._dim(1)])

    def extras(self) -> list[str]:
        self.georeference()
        carried = self._surroundings.used | {cube.name for cube in self.cubes}
        attrs = [key for key in (*self.cubes[0].attrs, *self.attrs) if key not in carried | PLAIN_ATTRIBUTES]
        return [
            *listed("other variables", [v.name for v in self.variables if v.name not in carried]),
            *listed("attributes", [key for key in attrs if not key.startswith("_")]),
        ]

    def _likely(self) -> Sequence[Variable]:
        return [v for v in self.variables if v.name.endswith(NEON_CUBE)] or candidates(self.variables)

    def _array(self, variable: Variable) -> Any:
        """What to read the variable's values through."""
        return variable.array

    def _prefilled(self, cube: Variable) -> bool | None:
        """netCDF's fill mode; None in any other file."""
        return None

    def _select(self) -> None:
        cube = choose(self.variables, self.source.variable, self._likely())
        self.cubes, self._surroundings = [cube], Surroundings(cube, self.variables, self.attrs)
        self._orient(cube)
        store = self.view([self._array(cube)])
        check_size(store.shape, store.dtype)
        metadata = self._surroundings.metadata(store.shape[2], self._dim(2))
        stored, seen = cube.array.dtype.newbyteorder("="), store.dtype.newbyteorder("=")
        nodata, prefilled = metadata.nodata, self._prefilled(cube)
        nodata = nodata % 256**seen.itemsize if nodata and seen != stored else nodata
        if seen != np.float16 and (prefilled is not None or {*cube.attrs} & {"missing_value", *BOUNDS}):
            valid = valid_values(cube.attrs, stored, seen, prefilled)
            nodata = valid.marks[0].item() if nodata is None and valid.marks else nodata
            marks = tuple(mark for mark in valid.marks if mark != storable(nodata, seen))
            if marks or (valid.low, valid.high) != limits(seen):
                self.valid = replace(valid, marks=marks)
        self._hold(store, replace(metadata, nodata=nodata))
        if cube.holds_flags:
            self.not_spectra = f"its variable {cube.name} holds flags"

    def _orient(self, cube: Variable) -> None:
        clues: Any = {"names": cube.dims, "spectral": self._surroundings.spectral_axes()}
        clues["unlabelled"] = "last" if cube.column_major or cube.name.endswith(NEON_CUBE) else "guess"
        axes, notes = orient(cube.shape, self.source.band_axis, **clues)
        self.axes = reversed_axes(axes, len(cube.shape)) if cube.column_major else axes
        self.notes += notes

    def _dim(self, axis: int) -> str | None:
        dims, stored = self.cubes[0].dims, self.axes[axis]
        return dims[stored] if dims and stored is not None else None
