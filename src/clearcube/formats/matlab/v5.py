"""MATLAB v5 to v7, read by SciPy into memory."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat, savemat

from clearcube.formats.checks import MAX_LOADED_BYTES
from clearcube.formats.containers.conventions import CUBE, HISTORY
from clearcube.formats.containers.variables import Variable
from clearcube.formats.image import ReadRequest
from clearcube.formats.matlab import v5_elements as elements
from clearcube.formats.matlab.image import MatlabImage
from clearcube.formats.stores import INTERLEAVES, Oriented, Store

Route = tuple[int, ...]


class Matlab5Image(MatlabImage):
    format = "MATLAB v5"
    rewritable = True

    def _open(self, source: ReadRequest) -> None:
        if source.path.stat().st_size > MAX_LOADED_BYTES:
            raise ValueError(f"MATLAB v5 is read whole, up to {MAX_LOADED_BYTES / 1e9:.1f} GB; use -v7.3")
        self.variables: list[Variable] = []
        self.attrs = {}
        self._routes: dict[str, tuple[str, Route]] = {}
        for top, value in _load(source.path).items():
            for name, route, array in () if top.startswith("__") else _arrays(top, (), value):
                self.variables.append(Variable(name, array.T, column_major=True))
                self._routes[name] = top, route
        self._select()

    @contextmanager
    def copy(self, path: Path, history: str | None) -> Iterator[Store]:
        """Yield a new cube to fill, then write the file with it to `path`."""
        cube = self.cubes[0]
        values = np.empty(cube.array.shape, self.dtype)
        yield self.view([values])
        texts = {HISTORY: history} if history else {}
        elements.rewrite(self.data_path, path, *self._routes[cube.name], values, texts)


@contextmanager
def compose(path: Path, shape: tuple[int, ...], dtype: np.dtype, beside: dict[str, Any]) -> Iterator[Store]:
    values = np.empty(shape, dtype, order="F")
    yield Oriented(values, INTERLEAVES["bip"])
    savemat(path, {CUBE: values, **beside}, appendmat=False)


def _load(path: Path) -> dict[str, Any]:
    """Every variable in its MATLAB class: a double of whole numbers is stored as integers, but is none."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        variables = loadmat(path, mat_dtype=True, appendmat=False)
        # SciPy drops imaginary parts when it casts to the class.
        if any(warning.category is np.exceptions.ComplexWarning for warning in caught):
            variables = loadmat(path, appendmat=False)
    return variables


def _arrays(name: str, route: Route, value: Any) -> Iterator[tuple[str, Route, np.ndarray]]:
    """Each array in a variable, its structs and cells, with its place among the nested elements."""
    if type(value) is not np.ndarray:
        yield name, route, np.empty((), object)
    elif value.dtype.names:
        for index, item in enumerate(value.ravel("F")):
            for field, key in enumerate(value.dtype.names):
                place = elements.FIRST_FIELD + index * len(value.dtype.names) + field
                owner = name if value.size == 1 else f"{name}({index + 1})"
                yield from _arrays(f"{owner}.{key}", (*route, place), item[key])
    elif value.dtype == object:
        for index, item in enumerate(value.ravel("F")):
            yield from _arrays(f"{name}{{{index + 1}}}", (*route, elements.CONTENT + index), item)
    else:
        yield name, (*route, elements.CONTENT), value
