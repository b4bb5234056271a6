"""JPEG, through Pillow. It is lossy, so it is written only for a name that asks for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from PIL import Image as Pillow
from PIL.JpegImagePlugin import JpegImageFile

from clearcube.formats.checks import check_length
from clearcube.formats.image import ReadRequest
from clearcube.formats.metadata import listed
from clearcube.formats.pictures.picture import PictureImage, canvas
from clearcube.formats.request import WriteRequest
from clearcube.formats.stores import Store

QUALITY = 95
EXIF_PREFIX, HISTORY = b"Exif\0\0", b"clearcube provenance: "
IPTC_MARKER = b"\xff\xed"
# Each block of 8 x 8 pixels takes a bit at least.
MAX_PIXELS_PER_BYTE = 512


class JpegImage(PictureImage):
    format = "JPEG"

    def _open(self, source: ReadRequest) -> None:
        # Not `Image.open`, whose limit on size is below real mosaics.
        picture = self._keep(JpegImageFile(source.path))
        if picture.mode not in ("L", "RGB"):
            raise ValueError(f"{picture.mode} pictures are not supported; convert it to RGB")
        info = picture.info
        self.icc_profile = info.get("icc_profile")
        self.exif = info.get("exif", b"").removeprefix(EXIF_PREFIX) or None
        comment, _, history = info.get("comment", b"").partition(HISTORY)
        iptc = [data for marker, data in picture.applist if marker == "APP13"]
        extra = b"".join(IPTC_MARKER + (len(data) + 2).to_bytes(2) + data for data in iptc)
        kept = {"dpi": info.get("dpi"), "xmp": info.get("xmp"), "comment": comment.rstrip(), "extra": extra}
        self.options = {key: value for key, value in kept.items() if value}
        shape = (picture.height, picture.width, len(picture.mode))
        self._hold_pixels(shape, np.dtype(np.uint8), lambda: np.asarray(picture), history)
        check_length(source.path.stat().st_size, picture.height * picture.width // MAX_PIXELS_PER_BYTE)

    def extras(self) -> list[str]:
        return listed("JPEG metadata", ["IPTC" if key == "extra" else key for key in self.options])


@contextmanager
def write(request: WriteRequest) -> Iterator[Store]:
    like, path = request.like, request.claim(request.path)
    dtype = request.widened([np.dtype(np.uint8)])
    request.dropped.append(f"exact values (JPEG is lossy; quality {QUALITY})")
    if not isinstance(like, JpegImage):
        request.carry("history", "icc_profile", "exif")
    options = dict(like.options) if isinstance(like, JpegImage) else {}
    options |= {"icc_profile": like.icc_profile, "exif": EXIF_PREFIX + like.exif if like.exif else b""}
    if request.metadata.history:
        history = HISTORY + request.metadata.history.encode(errors="replace")
        options["comment"] = b"\n".join(filter(None, [options.get("comment"), history]))

    def encode(pixels: np.ndarray) -> None:
        picture = Pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        # Through memory, since Pillow's own writes to a file can miss a full disk.
        picture.save(encoded := BytesIO(), "JPEG", quality=QUALITY, subsampling="4:4:4", **options)
        path.write_bytes(encoded.getvalue())

    with canvas(request, dtype, False, encode) as store:
        yield store
