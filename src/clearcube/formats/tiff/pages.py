"""A TIFF of many pages, as ImageJ, microscopes and tifffile save a cube."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import rasterio
import tifffile

from clearcube.formats.axes import orient
from clearcube.formats.georeference import Georeference, of_dataset, quietly
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.metadata import Metadata
from clearcube.formats.request import WriteRequest
from clearcube.formats.stores import Box, Oriented, Raw, Store, extent
from clearcube.formats.tiff import tags as tiff_tags

DESCRIPTION, SOFTWARE, HISTORY = 270, 305, 65000


class PagesImage(Image):
    format = "multi-page TIFF"

    def __init__(
        self, source: ReadRequest, resources: ExitStack, file: tifffile.TiffFile, pages: list[int]
    ) -> None:
        super().__init__(source, resources)
        if source.variable is not None:
            raise ValueError("--variable does not apply: a TIFF holds one cube")
        first, series = file.pages.first, file.series[0]
        # A stack may list only its first page, as ImageJ's do beyond 4 GB.
        count = series.size // first.size if series.is_truncated else len(pages)
        alike = all((file.pages[n].shape, file.pages[n].dtype) == (first.shape, first.dtype) for n in pages)
        if not alike or len(first.shape) != 2:
            raise ValueError(
                f"its {count} pages are not grey images of one size and type, so they are no cube"
            )
        self.file_shape, dtype = (count, *first.shape), np.dtype(file.byteorder + series.dtype.char)
        if series.size == math.prod(self.file_shape) and len(series.shape) > 3 and min(series.shape) > 1:
            raise ValueError(f"its array has shape {series.shape}, not (rows, cols, bands)")
        # tifffile cuts any array into pages along its first axis, whatever that holds.
        unlabelled = series.kind == "shaped" and "Q" in series.axes and len(series.shape) == 3
        names = () if unlabelled else ("band", "y", "x")
        self.axes, self.notes = orient(self.file_shape, source.band_axis, names=names)
        self.tags, self.byte_order = tiff_tags.portable(first, geo=True), file.byteorder
        self.compressed, self.resolution = first.compression != 1, (first.resolution, first.resolutionunit)
        array: Raw | _Pages = _Pages(self.files[0], pages, self.file_shape, dtype)
        if series.dataoffset is not None and series.size == math.prod(self.file_shape):
            array = Raw(
                resources.enter_context(source.path.open("rb")), series.dataoffset, self.file_shape, dtype
            )
        with quietly(), rasterio.open(source.path) as dataset:
            self._place, nodata = of_dataset(dataset), dataset.nodata
        self._hold(Oriented(array, self.axes), Metadata(nodata=nodata, history=first.tags.valueof(HISTORY)))

    def georeference(self) -> Georeference | None:
        return self._place

    def extras(self) -> list[str]:
        return tiff_tags.phrases(self.tags)

    @contextmanager
    def copy(self, request: WriteRequest, path: Path) -> Iterator[Store]:
        """Uncompressed and contiguous, which is how ImageJ needs a stack."""
        request.dropped += ["compression"] if self.compressed else []
        texts = {code: data.rstrip(b"\0") for code, _, _, data in self.tags}
        tags = [(*tag, True) for tag in self.tags if tag[0] not in (DESCRIPTION, SOFTWARE, HISTORY)]
        if request.metadata.history:
            tags.append((HISTORY, 2, 0, request.metadata.history.encode("ascii", "backslashreplace"), True))
        dtype = self.dtype.newbyteorder(self.byte_order)
        placed = tifffile.imwrite(
            path,
            shape=self.file_shape,
            dtype=dtype,
            byteorder=self.byte_order,
            bigtiff=math.prod(self.shape) * dtype.itemsize > 4e9,
            photometric="minisblack",
            description=texts.get(DESCRIPTION),
            software=texts.get(SOFTWARE),
            resolution=self.resolution[0],
            resolutionunit=self.resolution[1],
            metadata=None,
            extratags=tags,
            returnoffset=True,
        )
        assert placed is not None
        with path.open("r+b") as file:
            yield Oriented(Raw(file, placed[0], self.file_shape, dtype), self.axes)


class _Pages:
    """Pages decoded whole by GDAL, which has more codecs than tifffile."""

    def __init__(self, path: Path, pages: list[int], shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.path, self.pages, self.shape, self.dtype = path, pages, shape, dtype.newbyteorder("=")
        self.chunks = (1, *shape[1:])

    def __getitem__(self, box: Box) -> np.ndarray:
        values = np.empty(extent(box), self.dtype)
        for plane, page in zip(values, self.pages[box[0]], strict=True):
            with quietly(), rasterio.open(f"GTIFF_DIR:{page + 1}:{self.path}") as dataset:
                plane[...] = dataset.read(1)[box[1:]]
        return values
