"""HDF5 and netCDF-4, through h5py. An output is a copy of the input with the cube overwritten."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from clearcube.formats.containers.container import ContainerImage
from clearcube.formats.containers.conventions import CUBE, DIMS, HISTORY, describe
from clearcube.formats.containers.variables import Variable, text_of
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.request import NUMBER_TYPES, WriteRequest
from clearcube.formats.stores import INTERLEAVES, Oriented, Raw, Store

BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
PIECE_BYTES = 2**20


class Hdf5Image(ContainerImage):
    format = "HDF5"

    def __init__(self, source: ReadRequest, resources: ExitStack) -> None:
        super().__init__(source, resources)
        file = resources.enter_context(_open(source.path, "r"))
        self._bytes = resources.enter_context(source.path.open("rb"))
        self.file, self.variables, self.attrs = file, self._list(file), file.attrs
        self._select()
        if "sensor_band_parameters" in file or text_of(file.attrs.get("instrument")) == "EMIT":
            self.format = "EMIT netCDF"
        elif self._is_neon(self.cubes[0]):
            self.format = "NEON HDF5"
        elif "_NCProperties" in file.attrs:
            self.format = "netCDF"

    @property
    def rewritable(self) -> bool:
        """Not if a copy would write through to other files, or round the new values."""
        datasets = [cube.array for cube in self.cubes]
        return not any(data.is_virtual or data.external or data.scaleoffset is not None for data in datasets)

    def stamp(self, file: h5py.File, history: str) -> None:
        _set_attrs(file, {HISTORY: history})

    @contextmanager
    def copy(self, path: Path, history: str | None) -> Iterator[Store]:
        """Copy the file to `path`, and yield the cube in the copy."""
        spans = [_span(cube.array) for cube in self.cubes]
        _copy_around(self._bytes, path, [span for span in spans if span])
        with ExitStack() as opened:
            file = opened.enter_context(_open(path, "r+"))
            if history:
                self.stamp(file, history)
            raw = opened.enter_context(path.open("r+b"))
            yield self.view([_direct(file[cube.name], raw) for cube in self.cubes])

    def _list(self, file: h5py.File) -> list[Variable]:
        return [
            Variable(
                name, data, tuple(_dim_name(dim) for dim in data.dims) if data.ndim > 1 else (), data.attrs
            )
            for name, data in datasets(file)
            if not (text_of(data.attrs.get("NAME")) or "").startswith(BARE_DIMENSION)
        ]

    def _likely(self) -> Sequence[Variable]:
        return [variable for variable in self.variables if self._is_neon(variable)] or super()._likely()

    def _orient(self, cube: Variable, bands_last: bool = False) -> None:
        super()._orient(cube, self._is_neon(cube))

    def _array(self, variable: Variable) -> Any:
        filters = variable.array.id.get_create_plist()
        for code, *_, name in map(filters.get_filter, range(filters.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                raise ValueError(
                    f"{variable.name} needs the HDF5 filter {text_of(name) or code}, which h5py lacks; "
                    "set HDF5_PLUGIN_PATH to a folder that has it"
                )
        return _direct(variable.array, self._bytes)

    @staticmethod
    def _is_neon(variable: Variable) -> bool:
        return variable.name.endswith("Reflectance/Reflectance_Data")


def datasets(file: h5py.File) -> list[tuple[str, h5py.Dataset]]:
    names: list[str] = []
    file.visit(names.append)
    return [(name, item) for name in names if isinstance(item := file[name], h5py.Dataset)]


def read(source: ReadRequest, resources: ExitStack) -> Image:
    from clearcube.formats.containers.prisma import PrismaImage, swath_of

    with _open(source.path, "r") as file:
        both_detectors = source.variable is None and swath_of(file)
    return (PrismaImage if both_detectors else Hdf5Image)(source, resources)


@contextmanager
def write(request: WriteRequest) -> Iterator[Store]:
    like, path = request.like, request.stage.claim(request.path)
    # Plain HDF5 under a netCDF name would not open as netCDF.
    renamed = request.path.suffix.lower().startswith(".nc") and "netCDF" not in like.format
    renamed &= request.path.suffix != like.path.suffix
    same_kind = like.source.adapter == "hdf5" and not renamed
    if same_kind and isinstance(like, Hdf5Image) and like.rewritable and request.takes_copy():
        with like.copy(path, request.metadata.history) as store:
            yield store
        return
    request.require_room()
    dtype = request.widened(NUMBER_TYPES)
    attrs, variables = describe(request, dtype)
    with _open(path, "w", track_order=True) as file:
        cube = allocate(file, CUBE, request.shape, dtype)
        _set_attrs(cube, attrs)
        _set_attrs(file, {HISTORY: request.metadata.history} if request.metadata.history else {})
        _add_netcdf_variables(file, cube, variables)
        offset = cube.id.get_offset()
    with path.open("r+b") as raw:
        yield Oriented(Raw(raw, offset, request.shape, dtype), INTERLEAVES["bip"])


def allocate(file: h5py.File, name: str, shape: Sequence[int], dtype: np.dtype) -> h5py.Dataset:
    """A contiguous dataset whose place in the file is fixed now, but not filled."""
    plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plan.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return file.create_dataset(name, shape, dtype, dcpl=plan, fill_time="never")


def _add_netcdf_variables(file: h5py.File, cube: h5py.Dataset, variables: Sequence[Variable]) -> None:
    """netCDF's dimensions are HDF5's dimension scales."""
    for variable in variables:
        values = variable.array
        values = values.astype(h5py.string_dtype()) if values.dtype.kind == "U" else values
        _set_attrs(file.create_dataset(variable.name, data=values), variable.attrs)
    for axis, name in enumerate(DIMS):
        label = name if name in file else BARE_DIMENSION
        file.require_dataset(name, (cube.shape[axis],), float).make_scale(label)
        cube.dims[axis].attach_scale(file[name])
    for variable in variables:
        if variable.dims and variable.name not in DIMS:
            file[variable.name].dims[0].attach_scale(file[variable.dims[0]])


def _open(path: Path, mode: str, **options: Any) -> h5py.File:
    # Only whole chunks are read and written, so a chunk cache would just hold memory and delay errors.
    return h5py.File(path, mode, rdcc_nbytes=0, **options)


def _set_attrs(item: h5py.HLObject, attrs: Any) -> None:
    for key, value in attrs.items():
        # Fixed-length strings are netCDF's classic text.
        item.attrs[key] = np.bytes_(value.encode(errors="replace")) if isinstance(value, str) else value


def _dim_name(dim: Any) -> str:
    return dim.label or (dim[0].name.rpartition("/")[2] if len(dim) else "")


def _span(data: h5py.Dataset) -> range | None:
    """The bytes of the file that hold the dataset as a plain array, if any do."""
    offset, size = data.id.get_offset(), math.prod(data.shape) * data.dtype.itemsize
    plain = data.chunks is None and not data.external and data.id.get_type() == h5py.h5t.py_create(data.dtype)
    return range(offset, offset + size) if plain and offset and data.id.get_storage_size() == size else None


def _direct(data: h5py.Dataset, file: IO[bytes]) -> Any:
    """A contiguous dataset as `Raw`, which knows that some strips of it are scattered."""
    span = _span(data)
    return data if span is None else Raw(file, span.start, data.shape, data.dtype)


def _copy_around(source: IO[bytes], path: Path, skipped: Sequence[range]) -> None:
    """Copy a file but for the parts that are about to be overwritten."""
    position, length = 0, source.seek(0, 2)
    with path.open("wb") as target:
        for span in [*sorted(skipped, key=lambda span: span.start), range(length, length)]:
            source.seek(position)
            target.seek(position)
            for start in range(position, span.start, PIECE_BYTES):
                target.write(source.read(min(PIECE_BYTES, span.start - start)))
            position = span.stop
        target.truncate(length)
