"""A rasterio dataset as a store, with GDAL's block cache kept small."""

from typing import Any

import numpy as np
import rasterio

from clearcube.formats.stores import Box, extent
from clearcube.formats.strips import TILE_BYTES

# GDAL's default is 5% of the machine's memory. Only whole blocks pass here, so it needs next to none.
CACHE_BYTES = TILE_BYTES


def gdal(cache_bytes: int = CACHE_BYTES, **options: Any) -> rasterio.Env:
    return rasterio.Env(GDAL_CACHEMAX=cache_bytes, GDAL_TIFF_INTERNAL_MASK=True, **options)


class Bands:
    """Some of a dataset's bands, numbered from 0."""

    def __init__(self, dataset: Any, bands: range) -> None:
        self.dataset, self.dtype = dataset, np.dtype(dataset.dtypes[0])
        self._indexes = [band + 1 for band in bands]
        self.shape: tuple[int, ...] = (*dataset.shape, len(bands))
        rows, cols = map(min, dataset.block_shapes[0], dataset.shape, strict=True)
        # A block of all bands can pass 100 MB. GDAL keeps the last one decoded, so a few bands at a time
        # cost nothing more, as long as they come block by block.
        depth = max(TILE_BYTES // (rows * cols * self.dtype.itemsize), 1)
        by_pixel = dataset.profile.get("interleave") == "pixel"
        self.chunks: tuple[int, ...] = (rows, cols, min(depth, len(bands)) if by_pixel else 1)
        # GDAL fills a (rows, cols, bands) array quickly only from blocks that fit its cache.
        self._interleaves = by_pixel and depth >= 2 * dataset.count

    def __getitem__(self, box: Box) -> np.ndarray:
        out = np.empty(extent(box), self.dtype).transpose(2, 0, 1) if self._interleaves else None
        with gdal():
            return self.dataset.read(self._indexes[box[2]], out=out, window=_window(box)).transpose(1, 2, 0)

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        with gdal():
            planes = np.ascontiguousarray(values.transpose(2, 0, 1), self.dtype)
            self.dataset.write(planes, self._indexes[box[2]], window=_window(box))


class BandsWithAlpha(Bands):
    """Writes another image's alpha with each box, so that no compressed block is written twice."""

    def __init__(self, dataset: Any, opacity: Any) -> None:
        super().__init__(dataset, range(dataset.count))
        self._opacity, self.shape = opacity, (*dataset.shape, dataset.count - 1)
        self.chunks = (*self.chunks[:2], min(self.chunks[2], self.shape[2]))

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        rows, cols, bands = box
        if bands.stop == self.shape[2]:
            values = np.dstack([values, self._opacity(rows.start, rows.stop, self.dtype)[:, cols]])
            bands = slice(bands.start, bands.stop + 1)
        super().__setitem__((rows, cols, bands), values)


class MaskBand(Bands):
    """The mask that all bands share: 0 where a pixel is missing, else 255."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset, range(1))
        self.dtype = np.dtype(np.uint8)

    def __getitem__(self, box: Box) -> np.ndarray:
        with gdal():
            return self.dataset.read_masks(1, window=_window(box))[..., None]


def _window(box: Box) -> tuple[tuple[int, int], ...]:
    return tuple((part.start, part.stop) for part in box[:2])
