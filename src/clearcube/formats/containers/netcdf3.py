"""Classic netCDF, through netCDF4. An output is a copy of the input with the cube overwritten."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

import netCDF4
from scipy.io import netcdf_file

from clearcube.formats.containers import hdf5
from clearcube.formats.containers.container import ContainerImage
from clearcube.formats.containers.conventions import HISTORY
from clearcube.formats.containers.variables import Variable
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.request import WriteRequest
from clearcube.formats.stores import Store


class Netcdf3Image(ContainerImage):
    format = "classic netCDF"

    def __init__(self, source: ReadRequest, resources: ExitStack) -> None:
        super().__init__(source, resources)
        _check_whole(source.path)
        file = resources.enter_context(_open(source.path, "r"))
        self.attrs = vars(file)
        self.variables = [
            Variable(name, item, item.dimensions, vars(item)) for name, item in file.variables.items()
        ]
        self._select()


def read(source: ReadRequest, resources: ExitStack) -> Image:
    return Netcdf3Image(source, resources)


@contextmanager
def write(request: WriteRequest) -> Iterator[Store]:
    like = request.like
    if not (isinstance(like, Netcdf3Image) and request.takes_copy()):
        with hdf5.write(request) as store:
            yield store
        return
    with _open(shutil.copyfile(like.files[0], request.stage.claim(request.path)), "a") as file:
        if request.metadata.history:
            file.setncattr(HISTORY, request.metadata.history)
        yield like.view([file.variables[like.cubes[0].name]])


def _open(path: Path, mode: Literal["r", "a"]) -> netCDF4.Dataset:
    file = netCDF4.Dataset(path.absolute(), mode)
    file.set_auto_maskandscale(False)
    return file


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
