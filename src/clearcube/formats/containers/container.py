"""The image that HDF5, netCDF, Zarr and MATLAB files share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clearcube.formats.axes import orient
from clearcube.formats.containers.conventions import HISTORY, Surroundings
from clearcube.formats.containers.variables import Variable, candidates, choose, text_of
from clearcube.formats.georeference import Georeference
from clearcube.formats.image import Image
from clearcube.formats.metadata import listed
from clearcube.formats.stores import Box, Oriented, Store, reversed_axes

# Bookkeeping of the formats themselves, and what `Metadata` carries.
PLAIN_ATTRIBUTES = {
    *("DIMENSION_LIST", "DIMENSION_LABELS", "MATLAB_class", "coordinates", "grid_mapping", HISTORY),
    *("scale_factor", "add_offset", "Scale_Factor"),
}


class ContainerImage(Image):
    """An adapter sets `variables` and `attrs`, then calls `_select`."""

    variables: Sequence[Variable]
    attrs: Mapping[str, Any]
    # The arrays that hold the cube: one, or one per detector.
    cubes: Sequence[Variable]

    def view(self, arrays: Sequence[Any]) -> Store:
        """Arrays laid out like `cubes`, this file's or a copy's, as (rows, cols, bands)."""
        store = Oriented(arrays[0], self.axes)
        unsigned = text_of(self.cubes[0].attrs.get("_Unsigned")) == "true" and store.dtype.kind == "i"
        return _Unsigned(store) if unsigned else store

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
        return candidates(self.variables)

    def _array(self, variable: Variable) -> Any:
        """What to read the variable's values through."""
        return variable.array

    def _select(self) -> None:
        cube = choose(self.variables, self.source.variable, self._likely())
        self.cubes, self._surroundings = [cube], Surroundings(cube, self.variables, self.attrs)
        self._orient(cube)
        store = self.view([self._array(cube)])
        metadata = self._surroundings.metadata(store.shape[2], self._dim(2))
        if isinstance(store, _Unsigned) and metadata.nodata is not None:
            metadata = replace(metadata, nodata=metadata.nodata % 256**store.dtype.itemsize)
        self._hold(store, metadata)

    def _orient(self, cube: Variable, bands_last: bool = False) -> None:
        counts, bands_last = self._surroundings.band_counts(), bands_last or cube.column_major
        axes, notes = orient(
            cube.shape, self.source.band_axis, names=cube.dims, band_counts=counts, bands_last=bands_last
        )
        self.axes = reversed_axes(axes, len(cube.shape)) if cube.column_major else axes
        self.notes += notes

    def _dim(self, axis: int) -> str | None:
        dims, stored = self.cubes[0].dims, self.axes[axis]
        return dims[stored] if dims and stored is not None else None


class _Unsigned:
    """netCDF's classic model has no unsigned types, and marks signed ones that stand in for them."""

    def __init__(self, signed: Store) -> None:
        self.signed, self.shape, self.chunks = signed, signed.shape, signed.chunks
        self.dtype = np.dtype(f"u{signed.dtype.itemsize}")

    def __getitem__(self, box: Box) -> np.ndarray:
        return self.signed[box].astype(self.dtype)

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        self.signed[box] = values.astype(self.signed.dtype)
