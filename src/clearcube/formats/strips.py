"""Read and write strips of whole rows, in bounded memory, touching each compressed chunk once.

A slab is one row of a store's chunks. Strips rarely line up with slabs, so the slabs in use are kept
decoded: in memory if they are small, else in a temporary file.
"""

import itertools
import math
import tempfile
import weakref
from pathlib import Path

import numpy as np

from clearcube.formats.stores import Box, Raw, Store, extent, whole

SLAB_BYTES = 64 * 2**20
TILE_BYTES = 16 * 2**20


class _SpilledSlab:
    """Some rows of a store in a temporary file, as tiles of whole chunks. Each is (rows, bands, cols)."""

    def __init__(self, store: Store, rows: slice, folder: Path | None = None) -> None:
        self.store, file = store, tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        self.tiles: list[tuple[Box, Raw]] = []
        # As many whole chunks as fit a tile, wide before deep.
        height, chunk_cols, chunk_bands = store.chunks
        room, offset = TILE_BYTES // (height * store.dtype.itemsize), 0
        width = min(store.shape[1], max(1, room // (chunk_cols * chunk_bands)) * chunk_cols)
        depth = max(1, room // (width * chunk_bands)) * chunk_bands
        for cols, bands in itertools.product(_cuts(store.shape[1], width), _cuts(store.shape[2], depth)):
            tile = Raw(file, offset, extent((rows, bands, cols)), store.dtype)
            self.tiles.append(((rows, cols, bands), tile))
            offset += math.prod(tile.shape) * store.dtype.itemsize

    def load(self) -> _SpilledSlab:
        for box, tile in self.tiles:
            tile[whole(tile.shape)] = self.store[box].transpose(0, 2, 1)
        return self

    def save(self) -> None:
        for box, tile in self.tiles:
            self.store[box] = tile[whole(tile.shape)].transpose(0, 2, 1)

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = np.empty((rows.stop - rows.start, *self.store.shape[:0:-1]), self.store.dtype)
        for (_, cols, bands), tile in self.tiles:
            values[:, bands, cols] = tile[rows, *whole(tile.shape[1:])]
        return values.transpose(0, 2, 1)

    def __setitem__(self, rows: slice, values: np.ndarray) -> None:
        planar = np.ascontiguousarray(values.transpose(0, 2, 1), self.store.dtype)
        for (_, cols, bands), tile in self.tiles:
            tile[rows, *whole(tile.shape[1:])] = planar[:, bands, cols]


def _cuts(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


class _Slabs:
    def __init__(self, store: Store) -> None:
        self.store, self.shape, self.dtype = store, store.shape, store.dtype.newbyteorder("=")
        self._height, self._across = store.chunks[0], whole(store.shape[1:])
        self._spills = self._height * math.prod(self.shape[1:]) * self.dtype.itemsize > SLAB_BYTES
        # By their first rows.
        self._slabs: dict[int, np.ndarray | _SpilledSlab] = {}

    def close(self) -> None:
        self._slabs.clear()

    def _rows(self, first: int, last: int) -> slice:
        """The rows of a run of slabs."""
        return slice(first, min(last + self._height, self.shape[0]))


class StripReader(_Slabs):
    """Keeps the slabs of the last strip, since the next one overlaps it."""

    def read(self, start: int, stop: int) -> np.ndarray:
        """The rows as a new C-ordered array in native byte order."""
        if start < stop and (self._height == 1 or stop - start == self.shape[0]):
            return np.ascontiguousarray(self.store[slice(start, stop), *self._across], self.dtype)
        values = np.empty((stop - start, *self.shape[1:]), self.dtype)
        if start < stop:
            self._load(range(start - start % self._height, stop, self._height))
            for top, slab in self._slabs.items():
                first, last = max(start, top), min(stop, top + self._height)
                values[first - start : last - start] = slab[first - top : last - top]
        return values

    def _load(self, tops: range) -> None:
        self._slabs = {top: slab for top, slab in self._slabs.items() if top in tops}
        missing = [top for top in tops if top not in self._slabs]
        if self._spills:
            self._slabs |= {top: _SpilledSlab(self.store, self._rows(top, top)).load() for top in missing}
        elif missing:
            # In one call, since a call can cost more than a thin slab.
            run = self.store[self._rows(missing[0], missing[-1]), *self._across]
            self._slabs |= {top: run[top - missing[0] :][: self._height] for top in missing}


class StripWriter(_Slabs):
    """Takes each row once, in any order. Rows in order keep one slab waiting at most."""

    def __init__(self, store: Store, folder: Path | None = None) -> None:
        super().__init__(store)
        self.written, self._folder = np.zeros(self.shape[0], bool), folder

    def write(self, start: int, values: np.ndarray) -> None:
        stop = start + len(values)
        if self.written[start:stop].any():
            raise ValueError(f"rows {start} to {stop - 1} were written before")
        # The rows up to the first slab's end, the whole slabs, and the rest.
        first = min(start + -start % self._height, stop)
        last = stop if stop == self.shape[0] else max(stop - stop % self._height, first)
        self._gather(start, values[: first - start])
        if first < last:
            self.write_slabs(first, values[first - start : last - start])
        self._gather(last, values[last - start :])

    def write_slabs(self, start: int, values: np.ndarray) -> None:
        stop = start + len(values)
        if start % self._height or (stop % self._height and stop != self.shape[0]):
            raise ValueError(f"rows {start} to {stop - 1} are not whole chunks of {self._height} rows")
        self.store[slice(start, stop), *self._across] = values
        self.written[start:stop] = True

    def _gather(self, start: int, values: np.ndarray) -> None:
        """Add rows to one slab, and write it when it is whole."""
        if not len(values):
            return
        top = start - start % self._height
        box = (self._rows(top, top), *self._across)
        if top not in self._slabs and self._spills:
            self._slabs[top] = _SpilledSlab(self.store, box[0], self._folder)
        elif top not in self._slabs:
            self._slabs[top] = np.empty(extent(box), values.dtype)
        self._slabs[top][start - top : start - top + len(values)] = values
        self.written[start : start + len(values)] = True
        if self.written[box[0]].all():
            if isinstance(slab := self._slabs.pop(top), _SpilledSlab):
                slab.save()
            else:
                self.store[box] = slab
