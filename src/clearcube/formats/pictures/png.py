"""PNG, through Pillow; and through GDAL for 16-bit colour, which Pillow cuts to 8 bits."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image as Pillow
from PIL.PngImagePlugin import ChunkStream, PngImageFile, putchunk

from clearcube.formats.checks import MAX_DEFLATE_RATIO, check_length
from clearcube.formats.georeference import open_raster
from clearcube.formats.image import ReadRequest
from clearcube.formats.metadata import listed
from clearcube.formats.pictures.picture import PictureImage, canvas
from clearcube.formats.request import WriteRequest
from clearcube.formats.stores import Store

Chunk = tuple[bytes, bytes]

SIGNATURE = b"\x89PNG\r\n\x1a\n"
CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
PALETTE = 3
# Chunks that encode the pixels, or refer to how they were encoded.
PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"bKGD", b"hIST", b"sBIT", b"iDOT")
HISTORY = b"clearcube provenance\0\0\0\0\0"


class PngImage(PictureImage):
    format = "PNG"

    def _open(self, source: ReadRequest) -> None:
        chunks = _split(self.files[0].read_bytes())
        kinds = dict(chunks)
        if b"acTL" in kinds:
            raise ValueError("it is an animation; save its frames as a folder of one image per band")
        cols, rows, bits, colour = struct.unpack(">IIBB", kinds[b"IHDR"][:10])
        channels = (3 if colour == PALETTE else CHANNELS[colour]) + (b"tRNS" in kinds and colour <= PALETTE)
        history = next((data for _, data in chunks if data.startswith(HISTORY)), HISTORY)
        self.chunks = [(kind, data) for kind, data in chunks if kind not in PIXEL_CHUNKS and data != history]
        self.exif = kinds.get(b"eXIf")
        if b"iCCP" in kinds:
            self.icc_profile = zlib.decompressobj().decompress(kinds[b"iCCP"].partition(b"\0")[2][1:], 2**24)
        path, key = self.files[0], kinds.get(b"tRNS")
        decode = partial(_decode_deep, path, key) if bits == 16 else partial(_decode, path, channels)
        dtype = np.dtype(np.uint16 if bits == 16 else np.uint8)
        self._hold_pixels((rows, cols, channels), dtype, decode, history.removeprefix(HISTORY))
        check_length(path.stat().st_size, rows * cols * CHANNELS[colour] * bits // 8 // MAX_DEFLATE_RATIO)

    def extras(self) -> list[str]:
        kinds = {kind.decode("latin-1") for kind, _ in self.chunks}
        return listed("PNG chunks", sorted(kinds - {"iCCP", "eXIf"}))


@contextmanager
def write(request: WriteRequest) -> Iterator[Store]:
    like, path = request.like, request.claim(request.path)
    dtype = request.widened([np.dtype(np.uint8), np.dtype(np.uint16)])
    if isinstance(like, PngImage):
        others = list(like.chunks)
    else:
        request.carry("alpha", "history", "icc_profile", "exif")
        others = [(b"iCCP", b"ICC\0\0" + zlib.compress(like.icc_profile))] if like.icc_profile else []
        others += [(b"eXIf", like.exif)] if like.exif else []
    if request.metadata.history:
        others.append((b"iTXt", HISTORY + request.metadata.history.encode(errors="replace")))

    def encode(pixels: np.ndarray) -> None:
        first, *rest = _split(_encode(pixels))
        with path.open("wb") as file:
            file.write(SIGNATURE)
            for kind, data in (first, *others, *rest):
                putchunk(file, kind, data)

    with canvas(request, dtype, request.has_alpha, encode) as store:
        yield store


def _split(content: bytes) -> list[Chunk]:
    """The chunks, each checked, since decoders let some damage through."""
    if not content.startswith(SIGNATURE):
        raise ValueError("it is truncated, or not a PNG file")
    stream = ChunkStream(file := BytesIO(content[len(SIGNATURE) :]))
    chunks: list[Chunk] = []
    while not chunks or chunks[-1][0] != b"IEND":
        kind, _, length = stream.read()
        chunks.append((kind, file.read(length)))
        stream.crc(*chunks[-1])
    return chunks


def _decode(path: Path, channels: int) -> np.ndarray:
    # Not `Image.open`, whose limit on size is below real mosaics; ours has been checked.
    with PngImageFile(path) as picture:
        return np.asarray(picture.convert(("L", "LA", "RGB", "RGBA")[channels - 1]))


def _decode_deep(path: Path, transparent: bytes | None) -> np.ndarray:
    with open_raster(path, driver="PNG") as dataset:
        pixels = np.empty((*dataset.shape, dataset.count), np.uint16)
        dataset.read(out=pixels.transpose(2, 0, 1))
    if transparent is None or pixels.shape[2] % 2 == 0:
        return pixels
    opaque = (pixels != np.frombuffer(transparent, ">u2")).any(axis=2)
    return np.dstack([pixels, opaque * np.uint16(65535)])


def _encode(pixels: np.ndarray) -> bytes:
    rows, cols, channels = pixels.shape
    if pixels.dtype == np.uint8 or channels == 1:
        Pillow.fromarray(pixels[..., 0] if channels == 1 else pixels).save(encoded := BytesIO(), "PNG")
        return encoded.getvalue()
    from rasterio.io import MemoryFile

    with MemoryFile() as memory:
        with open_raster(memory.name, "w", "PNG", cols, rows, channels, dtype=pixels.dtype) as dataset:
            dataset.write(pixels.transpose(2, 0, 1))
        return memory.read()
