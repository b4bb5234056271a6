"""What both MATLAB versions share: cubes stored as a bands x pixels matrix beside `nRow` and `nCol`."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from clearcube.formats.checks import spelled
from clearcube.formats.containers.container import ContainerImage
from clearcube.formats.containers.variables import Variable, nearest
from clearcube.formats.stores import Box, Oriented, Store, extent

SIDE_NAMES = ("n_?rows?|num_?rows|rows|nl", "n_?cols?|num_?cols|cols|nc")
# A matrix this many times longer than wide is a list of spectra, and no picture.
TABLE_RATIO = 10


class MatlabImage(ContainerImage):
    # For a matrix: its stored axis of pixels, and the image's rows.
    _folding: tuple[int, int] | None = None

    def view(self, arrays: Sequence[Any]) -> Store:
        if self._folding is None:
            return super().view(arrays)
        matrix, folded = arrays[0], _Folded(arrays[0], *self._folding)
        return Oriented(matrix.reshape(folded.shape) if isinstance(matrix, np.ndarray) else folded, self.axes)

    def _likely(self) -> Sequence[Variable]:
        found = super()._likely()
        tables = [v for v in self.variables if v.is_numeric and self._image_size(v)]
        # Unmixing sets also hold abundances, which a bands x materials matrix gives away.
        shapes, depths = {v.shape for v in self.variables}, {min(table.shape) for table in tables}
        materials = {k for k in depths for bands in depths if k < bands and {(bands, k), (k, bands)} & shapes}
        if materials and self.source.variable is None:
            names = ", ".join(table.name for table in tables if min(table.shape) in materials)
            self.notes += (f"{names} is taken for abundances and left as it is; --variable chooses it",)
        tables = [table for table in tables if min(table.shape) not in materials]
        return [*tables, *(v for v in found if v.rank > 2)] or found

    def _orient(self, cube: Variable) -> None:
        size = self._image_size(cube)
        if size is None:
            if len(cube.shape) == 2 and max(cube.shape) > TABLE_RATIO * min(cube.shape):
                raise ValueError(
                    f"{cube.name} ({spelled(cube.shape)}) looks like bands x pixels; "
                    "save the image's size beside it as nRow and nCol"
                )
            super()._orient(cube)
            return
        rows, pixels = size
        axes = [axis for axis in (0, 1) if cube.shape[1 - axis] == pixels]
        if self.source.band_axis is not None:
            axes = [axis for axis in axes if self.source.band_axis in (axis, axis - 2)]
        if len(axes) != 1:
            raise ValueError(
                f"choose the band axis of {cube.name} ({spelled(cube.shape)}) with --band-axis 0 or 1; "
                f"the other must hold the {pixels} pixels"
            )
        # Seen reversed, the pixels lie on the axis that MATLAB gives the bands.
        self._folding, self.axes = (axes[0], rows), ((1, 0, 2), (2, 1, 0))[axes[0]]

    def _image_size(self, variable: Variable) -> tuple[int, int] | None:
        """The image's rows and pixels, if `variable` is a matrix with a spectrum for each."""
        if len(variable.shape) != 2 or variable.rank != 2:
            return None
        numbers = nearest([v for v in self.variables if v.is_numeric and v.rank == 0], variable)
        rows, cols = (
            next((int(v.read().item()) for v in numbers if re.fullmatch(names, v.leaf, re.IGNORECASE)), 0)
            for names in SIDE_NAMES
        )
        return (rows, rows * cols) if rows > 0 and rows * cols in variable.shape else None


class _Folded:
    """A lazy matrix with its axis of pixels split into (cols, rows). A box holds whole columns."""

    def __init__(self, matrix: Any, axis: int, rows: int) -> None:
        self.matrix, self.axis, self.rows, self.dtype = matrix, axis, rows, matrix.dtype
        self.shape = self._split(matrix.shape)
        self.chunks = self._split(getattr(matrix, "chunks", None) or (1, matrix.shape[1]))

    def __getitem__(self, box: Box) -> np.ndarray:
        return self.matrix[self._flat(box)].reshape(extent(box))

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        self.matrix[self._flat(box)] = values.reshape(extent(self._flat(box)))

    def _split(self, sides: Sequence[int]) -> tuple[int, ...]:
        before, pixels, after = sides[: self.axis], sides[self.axis], sides[self.axis + 1 :]
        return (*before, math.ceil(pixels / self.rows), self.rows, *after)

    def _flat(self, box: Box) -> Box:
        pixels = slice(box[self.axis].start * self.rows, box[self.axis].stop * self.rows)
        return (*box[: self.axis], pixels, *box[self.axis + 2 :])
