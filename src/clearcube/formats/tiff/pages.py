"""A TIFF of many pages, as ImageJ, microscopes and tifffile save a cube."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from clearcube.formats.axes import orient
from clearcube.formats.georeference import of_dataset, open_raster
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.metadata import Metadata, from_band_names, per_band
from clearcube.formats.request import WriteRequest
from clearcube.formats.stores import Box, Oriented, Raw, Store, extent
from clearcube.formats.tiff import tags as tiff_tags

DESCRIPTION, SOFTWARE, HISTORY = 270, 305, 65000
PYRAMID = "the pyramid or thumbnails"


class PagesImage(Image):
    format = "multi-page TIFF"

    def _open(self, source: ReadRequest, file: tifffile.TiffFile, pages: list[int]) -> None:
        source.refuse_choices("a TIFF", "--band-axis")
        first, series = file.pages.first, file.series[0]
        # A stack may list only its first page, as ImageJ's do beyond 4 GB.
        count = series.size // first.size if series.is_truncated else len(pages)
        alike = all((file.pages[n].shape, file.pages[n].dtype) == (first.shape, first.dtype) for n in pages)
        if not alike or len(first.shape) != 2:
            raise ValueError(f"its {count} pages are not grey images of one size and type, so no cube")
        self.file_shape, dtype = (count, *first.shape), np.dtype(file.byteorder + series.dtype.char)
        if file.is_ome and len(file.series) > 1:
            raise ValueError(f"it holds {len(file.series)} separate images; export the one to denoise")
        long_axes = {axis: side for axis, side in enumerate(series.shape) if side > 1}
        if series.size == math.prod(self.file_shape) and len(long_axes) > 3:
            raise ValueError(f"its array has shape {series.shape}, not (rows, cols, bands)")
        # tifffile cuts any array into pages along its first axis, whatever that holds.
        names = [tifffile.TIFF.AXES_NAMES.get(series.axes[axis], "") for axis in long_axes]
        if series.kind not in ("shaped", "ome") or tuple(long_axes.values()) != self.file_shape:
            names = ["band", "y", "x"]
        names = [] if "other" in names else ["band" if name == "sample" else name for name in names]
        self.axes, self.notes = orient(self.file_shape, source.band_axis, names=names)
        self.has_pyramid = bool(first.subifds) or len(pages) < len(file.pages)
        self.tags, self.byte_order = tiff_tags.portable(first, geo=True), file.byteorder
        self.compressed, self.resolution = first.compression != 1, (first.resolution, first.resolutionunit)
        array: Raw | _Pages = _Pages(self.files[0], pages, self.file_shape, dtype)
        if series.dataoffset is not None and series.size == math.prod(self.file_shape):
            array = Raw(self._keep(source.path.open("rb")), series.dataoffset, self.file_shape, dtype)
        store = Oriented(array, self.axes)
        with open_raster(source.path) as dataset:
            self._place = of_dataset(dataset)
            metadata = Metadata(nodata=dataset.nodata, history=first.tags.valueof(HISTORY))
        self._hold(store, metadata.completed(_channels(file, store.shape[2])))

    def extras(self) -> list[str]:
        sized = ["the pixels' size"] * (self.resolution[0] != (1, 1))
        return [*tiff_tags.phrases(self.tags), *sized, *[PYRAMID] * self.has_pyramid]

    @contextmanager
    def copy(self, request: WriteRequest, path: Path) -> Iterator[Store]:
        """Uncompressed and contiguous, which is how ImageJ needs a stack."""
        request.dropped += ["compression"] * self.compressed + [PYRAMID] * self.has_pyramid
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


def _channels(file: tifffile.TiffFile, bands: int) -> Metadata:
    """The names and wavelengths that OME and ImageJ give the bands."""
    if not file.ome_metadata:
        return from_band_names(np.ravel((file.imagej_metadata or {}).get("Labels", [])).tolist(), bands)
    channels = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Channel")
    wavelengths = per_band([channel.get("EmissionWavelength", "") for channel in channels], bands)
    units = None if wavelengths is None else channels[0].get("EmissionWavelengthUnit", "nm")
    named = from_band_names([channel.get("Name") for channel in channels], bands)
    return Metadata(wavelengths, wavelength_units=units).completed(named)


class _Pages:
    """Pages decoded whole by GDAL, which has more codecs than tifffile."""

    def __init__(self, path: Path, pages: list[int], shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.path, self.pages, self.shape, self.dtype = path, pages, shape, dtype.newbyteorder("=")
        self.chunks = (1, *shape[1:])

    def __getitem__(self, box: Box) -> np.ndarray:
        values = np.empty(extent(box), self.dtype)
        for plane, page in zip(values, self.pages[box[0]], strict=True):
            with open_raster(f"GTIFF_DIR:{page + 1}:{self.path}") as dataset:
                plane[...] = dataset.read(1)[box[1:]]
        return values
