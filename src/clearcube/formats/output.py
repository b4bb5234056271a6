"""Write a cube like another, strip by strip, atomically."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import EllipsisType
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from clearcube.formats import registry
from clearcube.formats.atomic import staging
from clearcube.formats.checks import writing
from clearcube.formats.dtypes import storable
from clearcube.formats.image import Image
from clearcube.formats.metadata import Metadata
from clearcube.formats.request import Holds, WriteRequest
from clearcube.formats.stores import Store
from clearcube.formats.strips import StripWriter


class Writer:
    """Takes every row of the output once. `valid` is for `to_stored`: any other value would mean missing."""

    def __init__(self, request: WriteRequest, store: Store) -> None:
        self.path, self.shape, self.dtype = request.path, request.shape, request.dtype
        self.valid = request.like.valid if request.faithful else None
        # A new file has one no-data value, which takes the place of all the input's other marks.
        self._fill = None if request.copied else storable(request.metadata.nodata, self.dtype)
        self._dropped, self._inspect = request.dropped, request.inspect
        self._strips, self._is_remote = StripWriter(store, request.stage.folder), False

    @property
    def dropped(self) -> tuple[str, ...]:
        """What the output's format cannot carry."""
        return tuple(dict.fromkeys(self._dropped))

    def write(self, start_row: int, block: np.ndarray) -> None:
        """Write (rows, cols, bands) values that are already in the output's type."""
        with writing(self.path):
            if block.shape[1:] != self.shape[1:] or not 0 <= start_row <= self.shape[0] - len(block):
                raise ValueError(f"a block of {block.shape} at row {start_row} does not fit {self.shape}")
            if block.dtype.newbyteorder("=") != self.dtype:
                raise ValueError(f"the block is {block.dtype}, but the output is {self.dtype}")
            if self.valid and self._fill is not None:
                block = np.where(self.valid.missing(block), self._fill, block)
            if len(block):
                if self._inspect:
                    self._inspect(block)
                (self._strips.write_slabs if self._is_remote else self._strips.write)(start_row, block)

    def remote(self) -> Self:
        """Make it a writer that can be pickled for other processes that see this file system. Zarr only.

        It takes whole rows of chunks, so that workers never share one, and a repeated write does no harm.
        """
        if self.path.suffix.lower() != ".zarr":
            raise ValueError(f"only Zarr can be written by many processes: name {self.path.stem}.zarr")
        self._is_remote = True
        return self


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
        request = WriteRequest(path, like, shape, stored, holds, metadata, stage, chunk_rows, adapter)
        with writing(path):
            writer = Writer(request, opened.enter_context(registry.load(adapter).write(request)))
        opened.callback(writer._strips.close)
        try:
            yield writer
            with writing(path):
                if (missing := np.flatnonzero(~writer._strips.written)).size and not writer._is_remote:
                    raise ValueError(f"{missing.size} rows were never written, from row {missing[0]}")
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
