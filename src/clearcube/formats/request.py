"""What an adapter is asked to write."""

import math
import shutil
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from clearcube.formats.atomic import Stage
from clearcube.formats.image import Image
from clearcube.formats.metadata import PHRASES, Metadata, listed
from clearcube.formats.sidecars import PIXEL_KINDS, lasting_content, names_beside, sidecars_for

Holds = Literal["values", "residual", "uncertainty", "mask", "factors"]
# What every scientific format carries.
SCIENTIFIC = (*PHRASES, "place")
METADATA_BYTES = 2**19
NUMBER_TYPES = [np.dtype(code) for code in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")]


@dataclass
class WriteRequest:
    path: Path
    like: Image
    shape: tuple[int, int, int]
    dtype: np.dtype
    holds: Holds
    metadata: Metadata  # the output's: its history ends with the new provenance
    stage: Stage
    chunk_rows: int | None
    adapter: str
    dropped: list[str] = field(default_factory=list)
    # Whether the output is a copy of the input, and so declares the same values valid.
    copied: bool = False
    # An adapter's look at each block before it is written.
    inspect: Callable[[np.ndarray], None] | None = None

    def claim(self, data: Path, absorbed: Collection[str] = (), folder: bool = False) -> Path:
        """The temporary path for `data`. The input's sidecars are copied or listed, unless `absorbed`."""
        own = {kind: path for kind, path in self.like.sidecars.items() if kind not in absorbed}
        own = {kind: path for kind, path in own.items() if kind in PIXEL_KINDS or lasting_content(path)}
        alike = self.faithful and self.adapter == self.like.source.adapter
        copied = {kind: own.pop(kind) for kind in {*own} & {*names_beside(data)} - {*PIXEL_KINDS} if alike}
        for target, original in sidecars_for(data, copied).items():
            if original:
                self.stage.claim(target).write_bytes(lasting_content(original))
            else:
                self.stage.retire(target)
        self.dropped += listed("sidecar files", [path.name for path in own.values()])
        return self.stage.claim(data, folder=folder)

    @property
    def faithful(self) -> bool:
        """Whether the output holds what the input does, in the same type."""
        return self.holds == "values" and self.dtype == self.like.dtype

    def takes_copy(self) -> bool:
        """Whether a copy of the input can take the values. It keeps the no-data value that it declares."""
        if self.faithful and self.metadata.nodata is not self.like.nodata:
            self.dropped.append("the no-data value that was given")
        self.copied = self.faithful
        return self.copied

    def require_room(self) -> None:
        """For uncompressed outputs: fail now, and not at the end of a long run."""
        needed = math.prod(self.shape) * self.dtype.itemsize + METADATA_BYTES
        if (free := shutil.disk_usage(self.stage.folder).free) < needed:
            raise OSError(f"No space left on device: it needs {needed:,} bytes, and {free:,} are free")
        # Meets any limit on a file's size, on which HDF5 can crash.
        with tempfile.TemporaryFile(dir=self.stage.folder) as probe:
            probe.truncate(needed)

    def widened(self, supported: Collection[np.dtype]) -> np.dtype:
        """The output's type, or else the smallest that the format has and that holds it exactly."""
        larger = (dtype for dtype in supported if dtype.itemsize > self.dtype.itemsize or dtype == self.dtype)
        wider = [dtype for dtype in larger if np.can_cast(self.dtype, dtype)]
        if not wider:
            names = " or ".join(sorted(dtype.name for dtype in supported))
            raise ValueError(f"that format holds {names}, not {self.dtype.name}; use .tif, .hdr or .npy")
        dtype = min(wider, key=lambda one: (one.itemsize, one.kind != self.dtype.kind, one.kind == "f"))
        if dtype != self.dtype:
            self.dropped.append(f"the type {self.dtype.name} (the same values are stored as {dtype.name})")
        return dtype

    @property
    def has_alpha(self) -> bool:
        return self.like.alpha is not None and self.holds == "values"

    def carry(self, *kept: str) -> None:
        """Record the loss of the input's extras, and of all that formats share but the named items."""
        items = {
            "alpha": self.has_alpha and "transparency or mask band",
            "icc_profile": self.like.icc_profile and "colour profile",
            "exif": self.like.exif and "EXIF",
            "place": self.like.georeference() and "georeferencing",
        } | self.metadata.present()
        self.dropped += [text for name, text in items.items() if isinstance(text, str) and name not in kept]
        self.dropped += self.like.extras()
