"""What PNG and JPEG share: a picture is decoded whole, on first use, and encoded whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from clearcube.formats.checks import MAX_LOADED_BYTES, check_size
from clearcube.formats.image import Image
from clearcube.formats.metadata import Metadata
from clearcube.formats.request import WriteRequest
from clearcube.formats.stores import INTERLEAVES, Box, Oriented, Store

Decoder = Callable[[], np.ndarray]


class PictureImage(Image):
    def _hold_pixels(self, shape: tuple[int, ...], dtype: np.dtype, decode: Decoder, history: bytes) -> None:
        """`shape` counts all channels: grey or RGB, then alpha if their number is even."""
        self.source.refuse_choices(self.format)
        check_size(shape, dtype, MAX_LOADED_BYTES)
        pixels, colours = cache(lambda: decode().reshape(shape)), 3 if shape[2] > 2 else 1
        self._resources.callback(pixels.cache_clear)
        alpha = _Channels(pixels, shape, dtype, slice(colours, shape[2])) if shape[2] > colours else None
        store, text = _Channels(pixels, shape, dtype, slice(0, colours)), history.decode(errors="replace")
        self._hold(store, self._with_gdal_sidecars(Metadata(history=text or None), colours), alpha)


class _Channels:
    chunks: tuple[int, ...] = (1, 1, 1)

    def __init__(self, pixels: Decoder, shape: tuple[int, ...], dtype: np.dtype, span: slice) -> None:
        self._pixels, self._span, self.dtype = pixels, span, dtype
        self.shape: tuple[int, ...] = (*shape[:2], span.stop - span.start)

    def __getitem__(self, box: Box) -> np.ndarray:
        return self._pixels()[..., self._span][box].copy()

    def __setitem__(self, box: Box, values: np.ndarray) -> None:
        raise ValueError("an input is never written")


@contextmanager
def canvas(
    request: WriteRequest, dtype: np.dtype, alpha: bool, encode: Callable[[np.ndarray], None]
) -> Iterator[Store]:
    """Yield the colour channels to fill, then hand all channels to `encode`."""
    like = request.like
    rows, cols, bands = request.shape
    if bands not in (1, 3):
        raise ValueError(f"a picture holds 1 or 3 bands, not {bands}; use .tif, .hdr or .npy")
    pixels = np.empty((rows, cols, bands + alpha), dtype)
    if alpha:
        pixels[..., bands:] = like.opacity(0, rows, dtype)
    yield Oriented(pixels[..., :bands], INTERLEAVES["bip"])
    encode(pixels)
