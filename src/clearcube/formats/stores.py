"""Stored arrays of any layout, seen as (rows, cols, bands)."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import IO, Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

Box = tuple[slice, ...]
# Which stored axis holds the rows, the columns and the bands; None for one that is not stored.
Axes = tuple[int | None, ...]
INTERLEAVES: dict[str, Axes] = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (1, 2, 0)}


class Store(Protocol):
    """An array that is read and written in boxes: a slice per axis, each with a start and a stop.

    `chunks` is the smallest box that it handles without waste. What it returns may have any strides.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...]

    def __getitem__(self, box: Box) -> np.ndarray: ...
    def __setitem__(self, box: Box, values: np.ndarray) -> None: ...


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, side) for side in shape)


def extent(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def stored_shape(shape: Sequence[int], axes: Axes) -> tuple[int, ...]:
    """The shape on disk of a (rows, cols, bands) cube."""
    return tuple(shape[axes.index(axis)] for axis in range(3) if axis in axes)


def reversed_axes(axes: Axes, ndim: int) -> Axes:
    """Where the axes of a column-major array are, when it is read as row-major."""
    return tuple(None if axis is None else ndim - 1 - axis for axis in axes)


class Raw:
    """A C-ordered array in a file. Not a memory map, whose pages stay resident and crash on a full disk."""

    def __init__(self, file: IO[bytes], offset: int, shape: Sequence[int], dtype: np.dtype) -> None:
        self.file, self.offset, self.shape, self.dtype = file, offset, tuple(shape), dtype
        self._steps = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]

    def __getitem__(self, box: Box) -> np.ndarray:
        values = np.empty(extent(box), self.dtype)
        for run in self._runs(box, values):
            if self.file.readinto(run) != run.nbytes:  # type: ignore[attr-defined]
                raise ValueError("it is truncated: the data ends early")
        return values

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        for run in self._runs(box, np.ascontiguousarray(values, self.dtype)):
            self.file.write(run)

    def _runs(self, box: Box, values: np.ndarray) -> Iterator[memoryview]:
        """Seek to each unbroken run of the box, and yield its bytes in `values`."""
        partial = [axis for axis, side in enumerate(values.shape) if side != self.shape[axis]]
        outer = values.shape[: max(partial, default=0)]
        first = self.offset + sum(part.start * step for part, step in zip(box, self._steps, strict=True))
        starts = np.tensordot(np.array(self._steps[: len(outer)], np.int64), np.indices(outer), 1)
        runs = values.reshape(starts.size, -1).view(np.uint8)
        for start, run in zip(starts.ravel().tolist(), runs, strict=True):
            self.file.seek(first + start)
            yield run.data


class Oriented:
    """A library's array seen as (rows, cols, bands). Any further axes have length 1.

    `dtype` reads its bits as another type, and `lock` guards a library that is not safe for threads.
    """

    def __init__(self, array: Any, axes: Axes, dtype: DTypeLike | None = None, lock: Any = None) -> None:
        self.array, self.axes, self.dtype = array, axes, np.dtype(dtype or array.dtype)
        # An unchunked file is read in runs along its last axis.
        runs = (*[1] * (len(array.shape) - 1), 1 if isinstance(array, np.ndarray) else array.shape[-1])
        chunks = getattr(array, "shards", None) or getattr(array, "chunks", None) or runs
        self.shape = tuple(1 if axis is None else array.shape[axis] for axis in axes)
        self.chunks = tuple(1 if axis is None else min(chunks[axis], array.shape[axis]) for axis in axes)
        self._order = np.argsort([-1 if axis is None else axis for axis in axes]).tolist()
        self._lock = lock or nullcontext()

    def __getitem__(self, box: Box) -> np.ndarray:
        with self._lock:
            values = self.array[self._stored(box)].astype(self.dtype, copy=isinstance(self.array, np.ndarray))
        return values.reshape([extent(box)[axis] for axis in self._order]).transpose(np.argsort(self._order))

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        stored = self._stored(box)
        values = np.ascontiguousarray(values.transpose(self._order), self.array.dtype)
        with self._lock:
            self.array[stored] = values.reshape(extent(stored))

    def _stored(self, box: Box) -> Box:
        parts = dict(zip(self.axes, box, strict=True))
        return tuple(parts.get(axis, slice(0, 1)) for axis in range(len(self.array.shape)))


class Stacked:
    """Stores of equal rows and columns, one after the other along the bands."""

    def __init__(self, parts: Sequence[Store]) -> None:
        edges = [0, *itertools.accumulate(part.shape[2] for part in parts)]
        self.parts, self.dtype = parts, parts[0].dtype
        self.spans = tuple(itertools.starmap(slice, itertools.pairwise(edges)))
        self.shape: tuple[int, ...] = (*parts[0].shape[:2], edges[-1])
        self.chunks = tuple(map(max, zip(*(part.chunks for part in parts), strict=True)))

    def __getitem__(self, box: Box) -> np.ndarray:
        values = np.empty(extent(box), self.dtype)
        for part, inside, span in self._split(box):
            values[..., span] = part[inside]
        return values

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        for part, inside, span in self._split(box):
            part[inside] = values[..., span]

    def _split(self, box: Box) -> Iterator[tuple[Store, Box, slice]]:
        for part, span in zip(self.parts, self.spans, strict=True):
            start, stop = max(span.start, box[2].start), min(span.stop, box[2].stop)
            if start < stop:
                inside = (*box[:2], slice(start - span.start, stop - span.start))
                yield part, inside, slice(start - box[2].start, stop - box[2].start)
