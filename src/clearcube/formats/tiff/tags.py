"""A TIFF's structure, through tifffile: is it whole, and which of its tags does GDAL not carry?"""

import logging
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from clearcube.formats.checks import check_length
from clearcube.formats.metadata import listed

# Code, type, count and the value's bytes, in the byte order of the file that it came from.
Tag = tuple[int, int, int, bytes]

ORIENTATION, ICC_PROFILE, EXIF = 274, 34675, (34665, 34853, 40965)
DESCRIPTIVE = (269, 270, 271, 272, ORIENTATION, 285, 305, 306, 315, 316, 318, 319, 700)
FIRST_PRIVATE = 32768
# GeoTIFF's and GDAL's own, which GDAL writes anew.
GDAL_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113, 50674, 50844)


@contextmanager
def whole_file(path: Path) -> Iterator[tifffile.TiffFile]:
    """Open a TIFF, and raise if any of it is missing. tifffile only logs a lost page or tag."""
    errors = []

    def collect(record: logging.LogRecord) -> bool:
        # A lost tag that only describes the image, such as its wavelengths, is a mere warning.
        if record.levelno >= logging.ERROR or "TiffTag.fromfile" in record.getMessage():
            errors.append(record.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(collect)
    try:
        with tifffile.TiffFile(path) as file:
            file.pages.cache = True
            ends = [np.add(page.dataoffsets, page.databytecounts).max() for page in file.pages]
            check_length(file.filehandle.size, int(max(ends, default=0)))
            if errors or not ends:
                raise ValueError(f"it is truncated or damaged: {errors[0] if errors else 'it has no image'}")
            yield file
    finally:
        logger.removeFilter(collect)


def portable(page: Any, geo: bool = False) -> list[Tag]:
    """The tags that stay true of new pixels, and point nowhere else in the file."""
    skipped = EXIF if geo else (*EXIF, *GDAL_TAGS)
    kept = (tag for tag in page.tags if tag.code in DESCRIPTIVE or tag.code >= FIRST_PRIVATE)
    return [tag.astuple()[:4] for tag in kept if tag.code not in skipped]


def phrases(tags: Sequence[Tag]) -> list[str]:
    codes = [code for code, *_ in tags if code not in (ICC_PROFILE, *GDAL_TAGS)]
    return listed("TIFF tags", [tifffile.TIFF.TAGS.get(code, str(code)) for code in codes])


def check_written(path: Path) -> None:
    """GDAL closes a file without an error when the disk filled up on the way."""
    with suppress(ValueError, struct.error), whole_file(path) as file:
        if all(min(page.databytecounts) > 0 for page in file.pages):
            return
    raise OSError("the file came out incomplete; the disk may be full")


def add(path: Path, tags: Sequence[Tag]) -> None:
    """Give the first page the tags that it lacks, in a new directory at the end of the file."""
    with tifffile.TiffFile(path) as file:
        form, page = file.tiff, file.pages.first
        present = {tag.code: tag.offset for tag in page.tags}
    if not (new := [tag for tag in tags if tag[0] not in present]):
        return
    with path.open("r+b") as stream:

        def read(offset: int, size: int) -> bytes:
            stream.seek(offset)
            return stream.read(size)

        def append(data: bytes) -> bytes:
            stream.write(bytes(stream.seek(0, 2) % 2))
            place = struct.pack(form.offsetformat, stream.tell())
            stream.write(data)
            return place

        entries = {code: read(offset, form.tagsize) for code, offset in present.items()}
        following = read(max(present.values()) + form.tagsize, form.offsetsize)
        for code, kind, count, data in new:
            value = data if len(data) <= form.offsetsize else append(data)
            entries[code] = struct.pack(form.tagformat1 + form.tagformat2[1:], code, kind, count, value)
        listing = b"".join(entries[code] for code in sorted(entries))
        directory = append(struct.pack(form.tagnoformat, len(entries)) + listing + following)
        # The header points to the first directory from byte 4, or from byte 8 in a BigTIFF.
        stream.seek(form.offsetsize)
        stream.write(directory)
