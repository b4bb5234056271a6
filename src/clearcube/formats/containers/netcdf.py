"""Through netCDF4: classic files, which are copied with the cube overwritten, and new netCDF-4 files."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from scipy.io import netcdf_file

from clearcube.formats.containers.container import ContainerImage
from clearcube.formats.containers.conventions import CUBE, DIMS, HISTORY, describe
from clearcube.formats.containers.variables import NETCDF_LOCK, Variable
from clearcube.formats.image import ReadRequest
from clearcube.formats.request import NUMBER_TYPES, WriteRequest
from clearcube.formats.stores import INTERLEAVES, Oriented, Store


class Netcdf3Image(ContainerImage):
    format = "classic netCDF"
    _library_lock = NETCDF_LOCK

    def _open(self, source: ReadRequest) -> None:
        _check_whole(source.path)
        with NETCDF_LOCK:
            file = self._keep(_opened(source.path, "r"))
            self.attrs = vars(file)
            self.variables = [Variable(name, v, v.dimensions, vars(v)) for name, v in file.variables.items()]
            self._select()

    def _prefilled(self, cube: Variable) -> bool:
        return True


@contextmanager
def write(request: WriteRequest) -> Iterator[Store]:
    like, path = request.like, request.claim(request.path)
    if isinstance(like, Netcdf3Image) and request.adapter == "netcdf3" and request.takes_copy():
        with _opened(shutil.copyfile(like.data_path, path), "a", request.metadata.history) as file:
            yield like.view([file.variables[like.cubes[0].name]])
        return
    request.require_room()
    dtype = request.widened(NUMBER_TYPES)
    attrs, variables = describe(request, dtype)
    fill, default = attrs.pop("_FillValue", False), netCDF4.default_fillvals[dtype.str[1:]]

    def find_default_fill(block: np.ndarray) -> None:
        if (block == default).any():
            request.dropped.append(f"the value {default}, which netCDF's readers take for missing")

    if fill is False and dtype.kind != "f" and dtype.itemsize > 1:
        request.inspect = find_default_fill
    with _opened(path, "w", request.metadata.history) as file:
        with NETCDF_LOCK:
            file.set_fill_off()
            for name, side in zip(DIMS, request.shape, strict=True):
                file.createDimension(name, side)
            for variable in variables:
                created = file.createVariable(variable.name, variable.array.dtype, variable.dims)
                created[...] = variable.array
                created.setncatts(variable.attrs)
            cube = file.createVariable(CUBE, dtype, DIMS, fill_value=fill)
            cube.setncatts(attrs)
            cube.set_auto_maskandscale(False)
        yield Oriented(cube, INTERLEAVES["bip"], lock=NETCDF_LOCK)


@contextmanager
def _opened(path: Path, mode: Any, history: str | None = None) -> Iterator[Any]:
    with NETCDF_LOCK:
        file = netCDF4.Dataset(path.absolute(), mode)
    try:
        with NETCDF_LOCK:
            file.set_auto_maskandscale(False)
            if history:
                file.setncattr(HISTORY, history.encode(errors="replace"))
        yield file
    finally:
        with NETCDF_LOCK:
            file.close()


def _check_whole(path: Path) -> None:
    """netCDF4 reads zeros past the end of a truncated file. SciPy notices, and maps it without reading."""
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        if stream.read(4) == b"CDF\5":
            raise ValueError("CDF-5 files are not supported; convert it with `nccopy -k nc4`")
        stream.seek(0)
        try:
            netcdf_file(stream, mmap=True).close()
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError("it is truncated or damaged: shorter than its header says") from error
