"""Write a cube like another, strip by strip, atomically."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clearcube.formats import registry
from clearcube.formats.atomic import staging
from clearcube.formats.checks import writing
from clearcube.formats.dtypes import ValidValues, storable
from clearcube.formats.image import Image
from clearcube.formats.metadata import Metadata
from clearcube.formats.request import Holds, WriteRequest
from clearcube.formats.stores import Store, whole
from clearcube.formats.strips import StripWriter


class Writer:
    """Takes every row of the output once. `valid` is for `to_stored`: any other value would mean missing."""

    def __init__(self, request: WriteRequest, store: Store) -> None:
        self.path, self.shape, self.dtype = request.path, request.shape, request.dtype
        self.valid = request.like.valid if request.faithful else None
        # A new file has one no-data value, which takes the place of all the input's other marks.
        self._fill = (
            storable(request.metadata.nodata, self.dtype) if self.valid and not request.copied else None
        )
        self._request, self._strips = request, StripWriter(store, request.stage.folder)
        self._shared = False

    @property
    def dropped(self) -> tuple[str, ...]:
        """What the output's format cannot carry."""
        return tuple(dict.fromkeys(self._request.dropped))

    def write(self, start_row: int, block: np.ndarray) -> None:
        """Write (rows, cols, bands) values that are already in the output's type."""
        with writing(self.path):
            block = _prepared(start_row, block, self.shape, self.dtype, self.valid, self._fill)
            if len(block):
                if self._request.inspect:
                    self._request.inspect(block)
                self._strips.write(start_row, block)

    def remote(self) -> "RemoteWriter":
        """A picklable writer for other processes that see this file system. Zarr only."""
        if self.path.suffix.lower() != ".zarr":
            raise ValueError(
                f"only Zarr can be written by many processes: name {self.path.stem}.zarr instead"
            )
        self._shared = True
        return RemoteWriter(self.path, self._strips.store, self.dtype, self.valid, self._fill)

    def _finish(self) -> None:
        missing = np.flatnonzero(~self._strips.written)
        if missing.size and not self._shared:
            raise ValueError(f"{missing.size} rows were never written, from row {missing[0]}")


@dataclass(frozen=True)
class RemoteWriter:
    """Writes whole rows of chunks, so that workers never share one, and a repeated write does no harm."""

    path: Path
    store: Store
    dtype: np.dtype
    valid: ValidValues | None
    fill: np.number | None

    def write(self, start_row: int, block: np.ndarray) -> None:
        stop, height, shape = start_row + len(block), self.store.chunks[0], self.store.shape
        with writing(self.path):
            block = _prepared(start_row, block, shape, self.dtype, self.valid, self.fill)
            if start_row % height or (stop % height and stop != shape[0]):
                raise ValueError(f"rows {start_row} to {stop - 1} are not whole chunks of {height} rows")
            self.store[slice(start_row, stop), *whole(shape[1:])] = block


@contextmanager
def create(
    path: str | os.PathLike[str],
    like: Image,
    *,
    dtype: DTypeLike | None = None,
    nodata: float | EllipsisType | None = ...,
    provenance: str = "",
    overwrite: bool = False,
    holds: Holds = "values",
    bands: int | None = None,
    chunk_rows: int | None = None,
) -> Iterator[Writer]:
    """Write a cube of `like`'s shape, in the format that `path` names, with all else that `like` holds.

    The output appears on a clean exit; any exception leaves nothing. `like` must stay open until then.

    Args:
        dtype, nodata: the output's, if not `like`'s.
        provenance: a line for the file's history.
        holds: a "residual" or an "uncertainty" takes no offsets or alpha from `like`, and a "mask" no scales
            either. "factors" keep only the map grid and the history.
        bands: how many "factors" there are.
        chunk_rows: the height of a Zarr output's chunks.
    """
    path = Path(path)
    if (bands is None) == (holds == "factors"):
        raise ValueError('holds="factors" needs bands=, and no other output takes it')
    shape = (*like.shape[:2], like.shape[2] if bands is None else bands)
    adapter = registry.adapter_for_output(path, like.path, like.source.adapter)
    metadata = _metadata(like.metadata, nodata, provenance, holds)
    stored = np.dtype(like.dtype if dtype is None else dtype).newbyteorder("=")
    with staging(path, overwrite, like.files) as stage, ExitStack() as opened:
        request = WriteRequest(
            path, like, shape, stored, holds, metadata, provenance, stage, chunk_rows, adapter
        )
        with writing(path):
            writer = Writer(request, opened.enter_context(registry.load(adapter).write(request)))
        opened.callback(writer._strips.close)
        try:
            yield writer
            with writing(path):
                writer._finish()
                opened.close()
        except BaseException:
            # Closing a file on a full disk fails again, and would hide the first error.
            with suppress(Exception):
                opened.__exit__(*sys.exc_info())
            raise


def _metadata(like: Metadata, nodata: float | EllipsisType | None, provenance: str, holds: Holds) -> Metadata:
    metadata = replace(like, history="\n".join(filter(None, [like.history, provenance])) or None)
    if not isinstance(nodata, EllipsisType) and nodata != like.nodata:
        metadata = replace(metadata, nodata=nodata)
    if holds == "factors":
        return Metadata(nodata=metadata.nodata, history=metadata.history)
    if holds != "values":
        metadata = replace(metadata, offsets=None, scales=None if holds == "mask" else like.scales)
    return metadata


def _prepared(
    start: int, block: np.ndarray, shape: Sequence[int], dtype: np.dtype, valid: ValidValues | None, fill: Any
) -> np.ndarray:
    if block.shape[1:] != shape[1:] or not 0 <= start <= shape[0] - len(block):
        raise ValueError(f"a block of {block.shape} at row {start} does not fit the cube, {shape}")
    if block.dtype.newbyteorder("=") != dtype:
        raise ValueError(f"the block is {block.dtype}, but the output is {dtype}")
    return block if valid is None or fill is None else np.where(valid.missing(block), fill, block)
