"""MATLAB v7.3: HDF5 after a 512-byte header, with the axes reversed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from clearcube.formats.containers import hdf5
from clearcube.formats.containers.conventions import CUBE, HISTORY
from clearcube.formats.containers.variables import Variable
from clearcube.formats.matlab.image import MatlabImage
from clearcube.formats.stores import Oriented, Store

HEADER = b"MATLAB 7.3 MAT-file, Created by: clearcube, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\0\2IM"
CLASSES = {"float64": "double", "float32": "single"}


class Matlab73Image(MatlabImage, hdf5.Hdf5Image):
    format = "MATLAB v7.3"

    def stamp(self, file: h5py.File, history: str) -> None:
        file.pop(HISTORY, None)
        _add(file, HISTORY, history)

    def _list(self, items: dict[str, Any]) -> list[Variable]:
        kept = (v for v in super()._list(items) if "#subsystem#" not in v.name)
        return [replace(v, dims=(), column_major=True) for v in kept if "MATLAB_empty" not in v.attrs]


@contextmanager
def compose(path: Path, shape: tuple[int, ...], dtype: np.dtype, beside: dict[str, Any]) -> Iterator[Store]:
    h5py.File(path, "w", userblock_size=512).close()
    # HDF5 crashes if a write that it has buffered fails as the dataset closes.
    (access := h5py.h5p.create(h5py.h5p.FILE_ACCESS)).set_sieve_buf_size(0)
    with h5py.File(h5py.h5f.open(bytes(path), h5py.h5f.ACC_RDWR, access)) as file:
        _classify(cube := file.create_dataset(CUBE, shape[::-1], dtype))
        for key, value in beside.items():
            _add(file, key, value)
        yield Oriented(cube, (2, 1, 0))
    with path.open("r+b") as raw:
        raw.write(HEADER)


def _add(file: h5py.File, name: str, value: Any) -> None:
    """Write numbers or text as a row."""
    if isinstance(value, str):
        _add(file, name, np.frombuffer(value.encode("utf-16-le", errors="replace"), "<u2"))
        file[name].attrs.update(MATLAB_class=np.bytes_("char"), MATLAB_int_decode=np.int32(2))
    else:
        _classify(file.create_dataset(name, data=np.reshape(value, (-1, 1))))


def _classify(data: h5py.Dataset) -> None:
    data.attrs["MATLAB_class"] = np.bytes_(CLASSES.get(data.dtype.name, data.dtype.name))
