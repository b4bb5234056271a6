"""ENVI: a text header beside raw values."""

import gzip
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from clearcube.formats.checks import MAX_DEFLATE_RATIO, check_length, check_size, spelled
from clearcube.formats.dtypes import storable
from clearcube.formats.envi import fields
from clearcube.formats.envi import names as envi_names
from clearcube.formats.envi.header import LAYOUT_KEYS, Header, braced
from clearcube.formats.georeference import Georeference
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.request import SCIENTIFIC, WriteRequest
from clearcube.formats.sidecars import sidecars_of
from clearcube.formats.stores import INTERLEAVES, Oriented, Raw, Store, stored_shape

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 6: "c8", 9: "c16"}
DATA_TYPES |= {12: "u2", 13: "u4", 14: "i8", 15: "u8"}
CODES = {np.dtype(name): code for code, name in DATA_TYPES.items()}
PLACE_KEYS = (*fields.MAP_KEYS, "geo points", "rpc info", "pixel size", "x start", "y start")


class EnviImage(Image):
    format = "ENVI"

    def _open(self, source: ReadRequest) -> None:
        source.refuse_choices(self.format)
        if envi_names.is_header(source.path):
            # What is wrong with a header matters more than that its data is missing.
            _layout(Header.read(source.path))
        header_path, self.data_path = envi_names.input_pair(source.path.absolute())
        self.sidecars = sidecars_of(self.data_path)
        self.files = (header_path, self.data_path, *self.sidecars.values())
        self.header = Header.read(header_path)
        shape, dtype, self.interleave = _layout(self.header)
        offset = self.header.integer("header offset", 0)
        self.end = offset + math.prod(shape) * dtype.itemsize
        file: IO[bytes] = self._keep(self.data_path.open("rb"))
        if self.header.integer(fields.GZIP, 0):
            file = self._unzipped(file)
        self._check_length(file.seek(0, 2), shape, dtype)
        if dtype.itemsize > 1 and "byte order" not in self.header:
            self.notes += ("the header gives no byte order; little-endian is assumed",)
        axes = INTERLEAVES[self.interleave]
        self.raw = Raw(file, offset, stored_shape(shape, axes), dtype)
        self.stated, unfit = fields.metadata_of(self.header, shape[2])
        for key in unfit:
            problem = f"the header's '{key}' is not one number for each of the {shape[2]} bands"
            if key == "bbl":
                raise ValueError(problem)
            self.notes += (f"{problem}, and is not used",)
        self._hold(Oriented(self.raw, axes), self._with_gdal_sidecars(self.stated, shape[2]))
        if "classification" in (self.header.text("file type") or "").lower():
            self.not_spectra = "its header calls it a classification"

    def georeference(self) -> Georeference | None:
        return fields.place_of(self.header) or super().georeference()

    def extras(self) -> list[str]:
        return fields.other_fields(self.header, self.shape[2])

    def _unzipped(self, file: IO[bytes]) -> IO[bytes]:
        """gzip cannot seek, so it is unpacked once."""
        check_length(self.data_path.stat().st_size * MAX_DEFLATE_RATIO, self.end, "the data file")
        unpacked = self._keep(tempfile.TemporaryFile())  # noqa: SIM115
        with gzip.open(file) as packed:
            while unpacked.tell() < 2 * self.end and unpacked.write(packed.read(2**20)):
                pass
        return unpacked

    def _check_length(self, length: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        name = f"the data file {self.data_path.name}"
        check_length(length, self.end, name)
        # Padding is harmless. A whole row, column or band too many means that the header is wrong.
        spare, faces = length - self.end, [math.prod(shape) // side * dtype.itemsize for side in shape]
        if spare > 1 and (spare >= faces[0] or any(spare % face == 0 for face in faces)):
            raise ValueError(
                f"{name} is larger than its header says: {length:,} bytes, where the declared size, "
                f"{spelled(shape)} of {dtype.name}, needs {self.end:,}; check the header's size and data type"
            )
        if spare > 1:
            self.notes += (f"the last {spare} bytes of {self.data_path.name} are taken for padding",)


def _layout(header: Header) -> tuple[tuple[int, ...], np.dtype, str]:
    if (kind := header.text("file type") or "").lower() in ("tiff", "envi meta file"):
        raise ValueError(f"the header's file type is {kind}, not raw values; name the file that holds them")
    shape = tuple(header.integer(key) for key in ("lines", "samples", "bands"))
    code, order = header.integer("data type"), header.integer("byte order", 0)
    if code not in DATA_TYPES:
        raise ValueError(f"the header's data type, {code}, is not one of ENVI's")
    if order > 1:
        raise ValueError(f"the header's byte order is {order}, not 0 or 1")
    dtype = np.dtype("<>"[order] + DATA_TYPES[code])
    check_size(shape, dtype)
    interleave = (header.text("interleave") or ("bsq" if shape[2] == 1 else "")).partition(";")[0].strip()
    if interleave.lower() not in INTERLEAVES:
        found = f"the interleave {interleave[:40]!r}" if interleave else "no interleave"
        raise ValueError(f"the header gives {found}; it needs 'interleave = bsq', bil or bip")
    for key in ("major frame offsets", "minor frame offsets"):
        if set(header.items(key) or ()) - {"0"}:
            raise ValueError(f"the header's '{key}' are not supported")
    return shape, dtype, interleave.lower()


@contextmanager
def write(request: WriteRequest) -> Iterator[Store]:
    original = request.like if isinstance(request.like, EnviImage) else None
    header_path, data_path = envi_names.output_pair(request.path, original.data_path if original else None)
    data, text = request.claim(data_path), request.stage.claim(header_path)
    if header_path.exists() and not data_path.exists() and (others := envi_names.data_files_of(header_path)):
        raise FileExistsError(f"{header_path.name} is the header of {others[0].name}; choose another name")
    request.require_room()
    dtype = request.widened(CODES)
    named = data_path.suffix.lower()[1:]
    interleave = original.interleave if original else named if named in INTERLEAVES else "bil"
    order = original.header.integer("byte order", 0) if original else 0
    offset = original.raw.offset if original else 0
    header = _header(request)
    rows, cols, bands = request.shape
    header.update({"samples": cols, "lines": rows, "bands": bands, "header offset": offset})
    header.update({"data type": CODES[dtype], "interleave": interleave, "byte order": order})
    axes, empty = INTERLEAVES[interleave], np.ones(bands, bool)
    fill = storable(request.metadata.nodata, dtype)

    def find_empty_bands(block: np.ndarray) -> None:
        # One row settles nearly every band.
        for part in (block[len(block) // 2, None], block):
            values = part[..., empty]
            empty[empty] = (np.isnan(values) | (fill is not None and values == fill)).all(axis=(0, 1))

    request.inspect = find_empty_bands
    with data.open("wb") as file:
        raw = Raw(file, offset, stored_shape(request.shape, axes), dtype.newbyteorder(">" if order else "<"))
        yield Oriented(raw, axes)
        if original:
            # Some cameras keep a binary header before the values, and others a trailer.
            original.raw.file.seek(0)
            file.seek(0)
            file.write(original.raw.file.read(offset))
            if request.faithful:
                original.raw.file.seek(original.end)
                file.seek(original.end)
                shutil.copyfileobj(original.raw.file, file)
    good = np.ones(bands) if request.metadata.good_bands is None else request.metadata.good_bands
    if good[empty].any() and not empty.all():
        header.update({"bbl": braced(np.where(empty, 0, good).astype(int))})
    text.write_bytes(header.render())


def _header(request: WriteRequest) -> Header:
    """The input's own if it has one, with what only its sidecars said; else a new one."""
    like, wanted = request.like, fields.fields_for(request.metadata)
    if isinstance(like, EnviImage) and request.holds != "factors":
        header, stated = Header.parse(like.header.render().decode()), fields.fields_for(like.stated)
        request.dropped += ["gzip compression"] if header.integer(fields.GZIP, 0) else []
        gone = [fields.GZIP, *["data reflectance offset values"] * (request.holds != "values")]
        gone += ["data reflectance gain values", fields.DIVISOR] * (request.holds == "mask")
        header.update({key: value for key, value in wanted.items() if str(value) != str(stated[key])})
        header.update(dict.fromkeys(gone))
    else:
        request.carry(*SCIENTIFIC)
        header = Header(dict.fromkeys(LAYOUT_KEYS, "") | {"file type": "ENVI Standard"} | wanted)
        if isinstance(like, EnviImage):
            header.update({key: like.header[key] for key in PLACE_KEYS if key in like.header})
    if "map info" not in header and (place := like.georeference()):
        header.update(spelled_place := fields.map_fields(place))
        request.dropped += [] if spelled_place else ["georeferencing (ENVI's map info cannot hold this grid)"]
    return header
