"""MATLAB v7.3: HDF5 after a 512-byte header, with the axes reversed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from clearcube.formats.containers import hdf5
from clearcube.formats.containers.conventions import HISTORY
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
        return [
            Variable(name, data, attrs=data.attrs, column_major=True)
            for name, data in items.items()
            if isinstance(data, h5py.Dataset)
            and "#subsystem#" not in name
            and "MATLAB_empty" not in data.attrs
        ]


@contextmanager
def compose(
    path: Path, name: str, shape: tuple[int, ...], dtype: np.dtype, beside: Mapping[str, Any]
) -> Iterator[Store]:
    with h5py.File(path, "w", userblock_size=512) as file:
        cube = file.create_dataset(name, shape[::-1], dtype)
        _classify(cube, dtype.name)
        for key, value in beside.items():
            _add(file, key, value)
        yield Oriented(cube, (2, 1, 0))
    with path.open("r+b") as raw:
        raw.write(HEADER)


def _add(file: h5py.File, name: str, value: Any) -> None:
    """Write numbers or text as a row."""
    is_text = isinstance(value, str)
    values = (
        np.frombuffer(value.encode("utf-16-le", errors="replace"), "<u2") if is_text else np.asarray(value)
    )
    data = file.create_dataset(name, data=values.reshape(-1, 1))
    _classify(data, "char" if is_text else values.dtype.name)
    if is_text:
        data.attrs["MATLAB_int_decode"] = np.int32(2)


def _classify(data: h5py.Dataset, name: str) -> None:
    data.attrs["MATLAB_class"] = np.bytes_(CLASSES.get(name, name))
