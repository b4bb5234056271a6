"""What an ENVI header's fields say about the bands and the map. GDAL translates the map's spelling."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from clearcube.formats.envi.header import LAYOUT_KEYS, Header, braced, plain
from clearcube.formats.georeference import Georeference, of_dataset, open_raster
from clearcube.formats.metadata import Metadata, from_band_names, listed, per_band

LISTS = {"wavelengths": "wavelength", "fwhm": "fwhm", "good_bands": "bbl"}
LISTS |= {"scales": "data gain values", "offsets": "data offset values"}
NODATA, UNITS, NAMES = "data ignore value", "wavelength units", "band names"
DIVISOR, HISTORY, GZIP = "reflectance scale factor", "clearcube provenance", "file compression"
MAP_KEYS = ("map info", "projection info", "coordinate system string")


def metadata_of(header: Header, bands: int) -> tuple[Metadata, list[str]]:
    """What the header says, and the keys of its lists that do not fit the bands."""
    lists: Any = {name: per_band(header.items(key), bands) for name, key in LISTS.items()}
    unfit = [key for name, key in LISTS.items() if key in header and lists[name] is None]
    if _divides(header):
        lists["scales"] = np.full(bands, 1 / float(header.text(DIVISOR) or 1))
    texts: Any = {"wavelength_units": header.text(UNITS), "history": header.text(HISTORY)}
    named = from_band_names(header.items(NAMES) or [], bands)
    return Metadata(**lists, **texts, nodata=_nodata(header)).completed(named), unfit


def other_fields(header: Header, bands: int) -> list[str]:
    """A phrase for what neither `Metadata` nor `Georeference` carries."""
    metadata, unfit = metadata_of(header, bands)
    carried = {*LAYOUT_KEYS, *LISTS.values(), NODATA, UNITS, HISTORY, GZIP, "file type"} - {*unfit}
    carried |= {*[DIVISOR] * _divides(header), *[NAMES] * bool(metadata.band_names)}
    carried |= {*MAP_KEYS} if place_of(header) else set()
    others = [key for key in header.names() if key in header and key not in carried]
    return listed("ENVI header fields", others)


def fields_for(metadata: Metadata) -> dict[str, object]:
    fields: dict[str, object] = {NODATA: metadata.nodata}
    fields[UNITS] = metadata.wavelength_units and plain(metadata.wavelength_units)
    fields[NAMES] = metadata.band_names and braced(metadata.band_names)
    fields[HISTORY] = metadata.history and "{" + "\n ".join(map(plain, metadata.history.splitlines())) + "}"
    for name, key in LISTS.items():
        values = vars(metadata)[name]
        fields[key] = None if values is None else braced(values.astype(int) if key == "bbl" else values)
    return fields


def place_of(header: Header) -> Georeference | None:
    if "map info" not in header:
        return None
    pixel = Header({"samples": 1, "lines": 1, "bands": 1, "data type": 1, "interleave": "bsq"})
    pixel.update({key: header[key] for key in MAP_KEYS if key in header})
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pixel.hdr").write_bytes(pixel.render())
        Path(folder, "pixel.img").write_bytes(bytes(2))
        with open_raster(Path(folder, "pixel.img")) as dataset:
            return of_dataset(dataset)


def map_fields(place: Georeference) -> dict[str, str]:
    """None of them for a grid that ENVI cannot spell, such as a sheared one: GDAL would write another."""
    left, width, row_turn, top, col_turn, height = place.transform
    upright = row_turn == col_turn == 0
    # GDAL mistakes a mirror for a turn, so an upright grid's steps are put in afterwards.
    grid = replace(place, transform=(left, 2, 0, top, 0, -2)) if upright else place
    with tempfile.TemporaryDirectory() as folder:
        open_raster(Path(folder, "pixel"), "w", "ENVI", 1, 1, 1, dtype="uint8", **grid.for_rasterio()).close()
        header = Header.read(Path(folder, "pixel.hdr"))
    if upright and (items := header.items("map info")):
        header.update({"map info": braced([*items[:5], float(width), float(-height), *items[7:]])})
    back, step = place_of(header), np.hypot(width, col_turn)
    is_right = back and np.allclose(back.transform, place.transform, rtol=1e-12, atol=1e-8 * step)
    return {key: header[key] for key in MAP_KEYS if key in header and is_right}


def _divides(header: Header) -> bool:
    """Beside gains or offsets, which give radiance, the divisor is not the values' scale."""
    alone = LISTS["scales"] not in header and LISTS["offsets"] not in header
    return alone and per_band(header.text(DIVISOR), 1, unless=0) is not None


def _nodata(header: Header) -> float | None:
    text = header.text(NODATA)
    if text is None or text.lower() == "none":
        return None
    try:
        return int(text) if text.isdecimal() and len(text) <= 20 else float(text)
    except ValueError:
        raise ValueError(f"the header's '{NODATA}' is {text[:40]!r}, not a number") from None
