"""ENVI: a text header beside raw values."""

import gzip
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

import numpy as np

from clearcube.formats import georeference
from clearcube.formats.checks import MAX_DEFLATE_RATIO, check_length, check_size, spelled
from clearcube.formats.envi import names as envi_names
from clearcube.formats.envi.header import LAYOUT_KEYS, Header, braced, plain
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.metadata import Metadata, listed, per_band
from clearcube.formats.request import PICTURE_PARTS, WriteRequest
from clearcube.formats.stores import INTERLEAVES, Oriented, Raw, Store, stored_shape

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 6: "c8", 9: "c16"}
DATA_TYPES |= {12: "u2", 13: "u4", 14: "i8", 15: "u8"}
CODES = {np.dtype(name): code for code, name in DATA_TYPES.items()}
LISTS = {
    "wavelengths": "wavelength",
    "fwhm": "fwhm",
    "good_bands": "bbl",
    "scales": "data gain values",
    "offsets": "data offset values",
}
NODATA, UNITS, NAMES = "data ignore value", "wavelength units", "band names"
DIVISOR, HISTORY, GZIP = "reflectance scale factor", "clearcube provenance", "file compression"
PLACE_KEYS = (*georeference.ENVI_KEYS, "geo points", "rpc info", "pixel size", "x start", "y start")
SHARED_KEYS = {*LAYOUT_KEYS, *LISTS.values(), *georeference.ENVI_KEYS, NODATA, UNITS, NAMES, DIVISOR, HISTORY}


class EnviImage(Image):
    format = "ENVI"

    def __init__(self, source: ReadRequest, resources: ExitStack) -> None:
        super().__init__(source, resources)
        source.refuse_choices(self.format)
        if envi_names.is_header(source.path):
            # What is wrong with a header matters more than that its data is missing.
            _layout(Header.read(source.path))
        header_path, self.data_path = envi_names.input_pair(source.path)
        self.files = (header_path.absolute(), self.data_path.absolute())
        self.header = Header.read(header_path)
        shape, dtype, self.interleave = _layout(self.header)
        offset = self.header.integer("header offset", 0)
        self.end = offset + math.prod(shape) * dtype.itemsize
        file: IO[bytes] = resources.enter_context(self.data_path.open("rb"))
        if self.header.integer(GZIP, 0):
            file = self._unzipped(file)
        self._check_length(file.seek(0, 2), shape, dtype)
        if dtype.itemsize > 1 and "byte order" not in self.header:
            self.notes += ("the header gives no byte order; little-endian is assumed",)
        axes = INTERLEAVES[self.interleave]
        self.raw = Raw(file, offset, stored_shape(shape, axes), dtype)
        self._hold(Oriented(self.raw, axes), self._metadata(shape[2]))

    def georeference(self) -> georeference.Georeference | None:
        return georeference.from_envi(self.header)

    def extras(self) -> list[str]:
        others = [key for key in self.header.names() if key not in {*SHARED_KEYS, "file type", GZIP}]
        return listed("ENVI header fields", [key for key in others if key in self.header])

    def _unzipped(self, file: IO[bytes]) -> IO[bytes]:
        """gzip cannot seek, so it is unpacked once."""
        check_length(self.data_path.stat().st_size * MAX_DEFLATE_RATIO, self.end, "the data file")
        unpacked = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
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

    def _metadata(self, bands: int) -> Metadata:
        header, lists = self.header, {}
        for name, key in LISTS.items():
            lists[name] = per_band(header.items(key), bands)
            if lists[name] is None and key in header:
                problem = f"the header's '{key}' is not one number for each of the {bands} bands"
                if key == "bbl":
                    raise ValueError(problem)
                self.notes += (f"{problem}, and is not used",)
        divisor = per_band(header.text(DIVISOR), 1, unless=0)
        if lists["scales"] is None and divisor is not None:
            lists["scales"] = np.full(bands, 1 / divisor[0])
        names = header.items(NAMES) or []
        units = header.text(UNITS)
        if lists["wavelengths"] is None and (spoken := _wavelengths_in(names, bands)):
            lists["wavelengths"], units = spoken
        return Metadata(
            **lists,
            wavelength_units=units,
            band_names=tuple(names) if len(names) == bands else None,
            nodata=_nodata(header),
            history=header.text(HISTORY),
        )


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


def _nodata(header: Header) -> float | None:
    text = header.text(NODATA)
    if text is None or text.lower() == "none":
        return None
    try:
        return int(text) if text.isdecimal() and len(text) <= 20 else float(text)
    except ValueError:
        raise ValueError(f"the header's '{NODATA}' is {text[:40]!r}, not a number") from None


def _wavelengths_in(names: list[str], bands: int) -> tuple[np.ndarray, str] | None:
    """GDAL writes wavelengths only as band names, such as "376.44 Nanometers"."""
    numbers, units = [name.partition(" ")[0] for name in names], {name.partition(" ")[2] for name in names}
    wavelengths = per_band(numbers, bands) if units in ({"Nanometers"}, {"Micrometers"}) else None
    return None if wavelengths is None else (wavelengths, units.pop())


def read(source: ReadRequest, resources: ExitStack) -> Image:
    return EnviImage(source, resources)


@contextmanager
def write(request: WriteRequest) -> Iterator[Store]:
    original = request.like if isinstance(request.like, EnviImage) else None
    header_path, data_path = envi_names.output_pair(request.path, original.data_path if original else None)
    data, text = request.stage.claim(data_path), request.stage.claim(header_path)
    request.stage.retire(data_path.with_name(f"{data_path.name}.aux.xml"))

    request.require_room()
    dtype = request.widened(CODES)
    named = data_path.suffix.lower()[1:]
    interleave = original.interleave if original else named if named in INTERLEAVES else "bil"
    order = original.header.integer("byte order", 0) if original else 0
    offset = original.raw.offset if original else 0
    header = _edited(original, request) if original and request.holds != "factors" else _composed(request)
    rows, cols, bands = request.shape
    header.update({"samples": cols, "lines": rows, "bands": bands, "header offset": offset})
    header.update({"data type": CODES[dtype], "interleave": interleave, "byte order": order})
    if request.metadata.history:
        header.update({HISTORY: "{" + "\n ".join(map(plain, request.metadata.history.splitlines())) + "}"})

    axes = INTERLEAVES[interleave]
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
    text.write_bytes(header.render())


def _edited(original: EnviImage, request: WriteRequest) -> Header:
    header = Header.parse(original.header.render().decode())
    if header.integer(GZIP, 0):
        header.update({GZIP: None})
        request.dropped.append("gzip compression")
    if request.metadata.nodata is not original.nodata:
        header.update({NODATA: request.metadata.nodata})
    if request.holds != "values":
        header.update({LISTS["offsets"]: None, "data reflectance offset values": None})
    if request.holds == "mask":
        header.update({LISTS["scales"]: None, "data reflectance gain values": None, DIVISOR: None})
    return header


def _composed(request: WriteRequest) -> Header:
    request.carry_all_but(*PICTURE_PARTS)
    header, metadata = Header(), request.metadata
    header.update(dict.fromkeys(LAYOUT_KEYS, "") | {"file type": "ENVI Standard"})
    if isinstance(like := request.like, EnviImage):
        header.update({key: like.header[key] for key in PLACE_KEYS if key in like.header})
    elif place := like.georeference():
        header.update(georeference.to_envi(place))
    header.update(
        {NODATA: metadata.nodata, UNITS: metadata.wavelength_units and plain(metadata.wavelength_units)}
    )
    header.update({NAMES: metadata.band_names and braced(metadata.band_names)})
    for name, key in LISTS.items():
        if (values := getattr(metadata, name)) is not None:
            header.update({key: braced(values.astype(int) if key == "bbl" else values)})
    return header
