"""Zarr 2 and 3. An output is a copy of the input but for the cube's chunks, which are written anew."""

import base64
import itertools
import math
import os
import shutil
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BloscCodec
from zarr.storage import LocalStore

from clearcube.formats.checks import check_length
from clearcube.formats.containers.container import ContainerImage
from clearcube.formats.containers.conventions import CUBE, DIMS, HISTORY, describe
from clearcube.formats.containers.named_axes import pyramids, with_named_axes
from clearcube.formats.containers.variables import Variable
from clearcube.formats.image import ReadRequest
from clearcube.formats.registry import ZARR_MARKS, is_zarr
from clearcube.formats.request import WriteRequest
from clearcube.formats.stores import INTERLEAVES, Box, Oriented, Store

BLOSC = (numcodecs.Blosc, BloscCodec)
DIMENSIONS = "_ARRAY_DIMENSIONS"
CHUNK_ROWS = 32
CHUNK_BYTES = 8 * 2**20
# Zarr warns of stray files in a store, and that consolidated metadata is not in its standard yet.
_quietly = partial(warnings.catch_warnings, action="ignore", category=UserWarning)


class ZarrImage(ContainerImage):
    format = "Zarr"

    def _open(self, source: ReadRequest) -> None:
        if not is_zarr(source.path):
            raise ValueError(f"it is not a Zarr store: it has none of {', '.join(ZARR_MARKS)}")
        with _quietly():
            self.root = zarr.open(self.files[0], mode="r")
            members = [("", self.root)] if isinstance(self.root, zarr.Array) else self.root.members(None)
        self.attrs = self.root.attrs.asdict()
        arrays = [_variable(name, item) for name, item in sorted(members) if isinstance(item, zarr.Array)]
        groups = {"": self.attrs} | {name: item.attrs.asdict() for name, item in members}
        self.variables = list(with_named_axes(arrays, groups))
        # For the finest level of each pyramid, the coarser ones.
        levels = [
            [f"{name}/{level['path']}".strip("/") for level in pyramid["datasets"]]
            for name, attrs in groups.items()
            for pyramid in pyramids(attrs)
        ]
        self.coarser = {finest: rest for finest, *rest in levels}
        self._select()

    def _likely(self) -> Sequence[Variable]:
        found = super()._likely()
        return [v for v in found if v.name in self.coarser and "labels/" not in v.name] or found

    def _array(self, variable: Variable) -> Any:
        return _Checked(variable.array, self.files[0])


class _Checked:
    """Zarr takes an empty shard for an unwritten one, and Blosc reads on past the end of a short chunk."""

    def __init__(self, array: Any, root: Path) -> None:
        self.array, self.folder, self.shape, self.dtype = array, root / array.path, array.shape, array.dtype
        # A shard is one file, but its chunks can be read one by one.
        self.chunks, self._per_file = array.chunks, array.shards or array.chunks
        self._blosc = not array.shards and any(isinstance(codec, BLOSC) for codec in array.compressors[-1:])

    def __getitem__(self, box: Box) -> np.ndarray:
        sides = zip(box, self._per_file, strict=True)
        spans = (range(part.start // side, math.ceil(part.stop / side)) for part, side in sides)
        for key in map(self.array.metadata.encode_chunk_key, itertools.product(*spans)):
            with suppress(FileNotFoundError), (self.folder / key).open("rb") as file:
                length = max(16, int.from_bytes(file.read(16)[12:], "little")) if self._blosc else 1
                check_length(file.seek(0, 2), length, f"the chunk {key}")
        return self.array[box]


def write(request: WriteRequest) -> nullcontext[Store]:
    if request.path.is_dir() and any(request.path.iterdir()) and not is_zarr(request.path):
        raise FileExistsError("it is a folder of other files, which --force never replaces")
    like, path = request.like, request.claim(request.path, folder=True)
    with _quietly():
        if isinstance(like, ZarrImage) and request.takes_copy():
            store = _copy(like, path, request)
        else:
            store = _compose(path, request)
        root = zarr.open(path, mode="r+")
        if request.metadata.history:
            root.attrs[HISTORY] = request.metadata.history
        if not request.copied or (isinstance(root, zarr.Group) and root.metadata.consolidated_metadata):
            zarr.consolidate_metadata(LocalStore(path))
    return nullcontext(store)


def _copy(like: ZarrImage, path: Path, request: WriteRequest) -> Store:
    source, cube = like.files[0], like.cubes[0].array
    coarser = like.coarser.get(cube.path, [])
    for folder, folders, names in os.walk(source, followlinks=True):
        here = Path(folder)
        folders[:] = [name for name in folders if (here / name).relative_to(source).as_posix() not in coarser]
        if here == source / cube.path:
            folders.clear()
            names = [name for name in names if name in (*ZARR_MARKS, ".zattrs")]
        (path / here.relative_to(source)).mkdir()
        for name in names:
            shutil.copyfile(here / name, path / here.relative_to(source) / name)
    if coarser:
        request.dropped.append("the pyramid's coarser levels")
        group = zarr.open_group((path / cube.path).parent, mode="r+", use_consolidated=False)
        for pyramid in pyramids(attrs := group.attrs.asdict()):
            del pyramid["datasets"][1:]
        group.attrs.put(attrs)
    if request.chunk_rows is None:
        return like.view([zarr.open_array(path / cube.path, mode="r+")])
    sides = dict(zip(like.axes, _chunks(like.shape, request.dtype, request.chunk_rows), strict=True))
    array = zarr.from_array(
        LocalStore(path / cube.path),
        data=cube,
        write_data=False,
        chunks=tuple(sides.get(axis, 1) for axis in range(cube.ndim)),
        shards=None,
        fill_value=cube.fill_value,
        attributes=cube.attrs.asdict(),
        zarr_format=cube.metadata.zarr_format,
        overwrite=True,
    )
    return like.view([array])


def _compose(path: Path, request: WriteRequest) -> Store:
    attrs, variables = describe(request, request.dtype)
    root = zarr.create_group(path)
    if (fill := attrs.get("_FillValue")) is not None:
        # As xarray spells it, since JSON has no NaN.
        packed = base64.standard_b64encode(np.array(fill, "<f8").tobytes()).decode()
        attrs["_FillValue"] = packed if request.dtype.kind == "f" else int(fill)
    for variable in variables:
        values = variable.array.astype("T") if variable.array.dtype.kind == "U" else variable.array
        attributes = dict(variable.attrs)
        root.create_array(variable.name, data=values, dimension_names=variable.dims, attributes=attributes)
    chunks = _chunks(request.shape, request.dtype, request.chunk_rows or CHUNK_ROWS)
    cube = root.create_array(
        CUBE, shape=request.shape, dtype=request.dtype, chunks=chunks, dimension_names=DIMS, attributes=attrs
    )
    return Oriented(cube, INTERLEAVES["bip"])


def _chunks(shape: tuple[int, ...], dtype: np.dtype, rows: int) -> tuple[int, int, int]:
    """Whole spectra, and equal runs of columns, so that the last chunk is not mostly padding."""
    rows = min(rows, shape[0])
    pieces = math.ceil(rows * shape[1] * shape[2] * dtype.itemsize / CHUNK_BYTES)
    return rows, math.ceil(shape[1] / pieces), shape[2]


def _variable(name: str, array: Any) -> Variable:
    attrs = array.attrs.asdict()
    dims = (array.metadata.zarr_format > 2 and array.metadata.dimension_names) or attrs.get(DIMENSIONS, ())
    if DIMENSIONS in attrs and array.metadata.zarr_format == 2 and array.fill_value is not None:
        # xarray keeps no-data there in Zarr 2. For other writers it is merely what unwritten chunks hold.
        attrs.setdefault("_FillValue", array.fill_value)
    elif isinstance(fill := attrs.get("_FillValue"), str) and len(fill) == 12 and fill.endswith("="):
        attrs["_FillValue"] = np.frombuffer(base64.standard_b64decode(fill), "<f8")
    return Variable(name, array, tuple(dim or "" for dim in dims), attrs)
