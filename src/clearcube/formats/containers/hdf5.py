"""HDF5 and netCDF-4, through h5py. An output is a copy of the input with the cube overwritten."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from clearcube.formats.containers.container import NEON_CUBE, ContainerImage
from clearcube.formats.containers.conventions import HISTORY
from clearcube.formats.containers.named_axes import with_named_axes
from clearcube.formats.containers.variables import Variable, text_of
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.request import WriteRequest
from clearcube.formats.stores import Store

BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
# Chunks pass once, so one slot is enough. Without any, h5py moves an uncompressed chunk in tiny pieces.
CHUNK_CACHE = {"rdcc_nslots": 1, "rdcc_nbytes": 2**26}


class Hdf5Image(ContainerImage):
    format = "HDF5"

    def _open(self, source: ReadRequest) -> None:
        file = self._keep(h5py.File(source.path, "r", **CHUNK_CACHE))
        items = {"": file}
        file.visititems(items.__setitem__)
        self.file, self.variables, self.attrs = file, self._list(items), file.attrs
        marks = ("_NCProperties", "_Netcdf4Dimid")
        self.is_netcdf = any(mark in item.attrs for item in items.values() for mark in marks)
        self._select()
        if any(text_of(file.attrs.get(key)) == "EMIT" for key in ("instrument", "sensor")):
            self.format = "EMIT netCDF"
        elif self.cubes[0].name.endswith(NEON_CUBE):
            self.format = "NEON HDF5"
        elif self.is_netcdf:
            self.format = "netCDF"

    @property
    def rewritable(self) -> bool:
        """Not if a copy would write through to other files, or round the new values."""
        datasets = [cube.array for cube in self.cubes]
        return not any(data.is_virtual or data.external or data.scaleoffset is not None for data in datasets)

    def stamp(self, file: h5py.File, history: str) -> None:
        # A fixed-length string is netCDF's classic text.
        file.attrs[HISTORY] = np.bytes_(history.encode(errors="replace"))

    @contextmanager
    def copy(self, path: Path, history: str | None) -> Iterator[Store]:
        """Copy the file to `path`, and yield the cube in the copy."""
        with h5py.File(shutil.copyfile(self.data_path, path), "r+", **CHUNK_CACHE) as file:
            if history:
                self.stamp(file, history)
            yield self.view([file[cube.name] for cube in self.cubes])
            file.flush()

    def _list(self, items: dict[str, Any]) -> list[Variable]:
        arrays = {name: data for name, data in items.items() if _is_variable(data)}
        variables = [Variable(name, data, _dim_names(data), data.attrs) for name, data in arrays.items()]
        return list(with_named_axes(variables, {name: item.attrs for name, item in items.items()}))

    def _prefilled(self, cube: Variable) -> bool | None:
        defined = cube.array.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
        return defined if self.is_netcdf else None

    def _array(self, variable: Variable) -> Any:
        data, filters = variable.array, variable.array.id.get_create_plist()
        for code, *_, name in map(filters.get_filter, range(filters.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                raise ValueError(
                    f"{variable.name} needs the HDF5 filter {text_of(name) or code}, which h5py lacks; "
                    "set HDF5_PLUGIN_PATH to a folder that has it"
                )
        # The files that hold the values are inputs too.
        elsewhere = [part.file_name for part in data.virtual_sources()] if data.is_virtual else []
        elsewhere += [name for name, *_ in data.external or ()]
        self.files += tuple(self.data_path.parent / name for name in elsewhere if name != ".")
        return data


def read(source: ReadRequest) -> Image:
    from clearcube.formats.containers.prisma import PrismaImage, cubes_in

    with h5py.File(source.path, "r") as file:
        is_prisma = bool(cubes_in(file, source.variable))
    return (PrismaImage if is_prisma else Hdf5Image)(source)


def write(request: WriteRequest) -> AbstractContextManager[Store]:
    like, suffix = request.like, request.path.suffix
    if like.source.adapter == "hdf5" and isinstance(like, Hdf5Image):
        # Plain HDF5 under a netCDF name would not open as netCDF.
        renamed = suffix.lower().startswith(".nc") and suffix != like.path.suffix and not like.is_netcdf
        if not renamed and like.rewritable and request.takes_copy():
            return like.copy(request.claim(request.path), request.metadata.history)
    from clearcube.formats.containers import netcdf

    return netcdf.write(request)


def _is_variable(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and BARE_DIMENSION not in (text_of(item.attrs.get("NAME")) or "")


def _dim_names(data: h5py.Dataset) -> tuple[str, ...]:
    dims = data.dims if data.ndim > 1 else ()
    return tuple(dim.label or (dim[0].name.rpartition("/")[2] if len(dim) else "") for dim in dims)
