"""What lies beside a TIFF and lists its bands: an ENVI header, and EnMAP's or DESIS's XML file."""

import re
from dataclasses import replace
from pathlib import Path

from clearcube.formats.envi.fields import metadata_of
from clearcube.formats.envi.header import Header
from clearcube.formats.metadata import Metadata, per_band
from clearcube.formats.sidecars import read_xml

# By the name of the XML file's root.
SENSORS = {"level_X": "EnMAP", "hsi_doc": "DESIS"}
FIELDS = {
    "wavelengths": ("wavelengthcenterofband",),
    "fwhm": ("fwhmofband", "wavelengthwidthofband"),
    "scales": ("gainofband",),
    "offsets": ("offsetofband",),
}


def from_header(path: Path, shape: tuple[int, ...]) -> Metadata:
    header = Header.read(path)
    fits = shape == tuple(header.integer(key) for key in ("lines", "samples", "bands"))
    return metadata_of(header, shape[2])[0] if fits else Metadata()


def from_xml(path: Path, image: Path, bands: int) -> tuple[str | None, Metadata]:
    """The sensor, if the file names one, and its list of bands."""
    root = read_xml(path)
    listed = root.findall(".//{*}bandCharacterisation/*")
    # EnMAP's level 1B has an image per detector, and one list for both.
    if detector := re.search("IMAGE_(VNIR|SWIR)", image.name.upper()):
        listed = listed[:bands] if detector[1] == "VNIR" else listed[-bands:]
    found = {
        name: per_band(
            [item.text for band in listed for item in band if _name(item.tag).lower() in tags], bands
        )
        for name, tags in FIELDS.items()
    }
    units = None if found["wavelengths"] is None else "Nanometers"
    return SENSORS.get(_name(root.tag)), replace(Metadata(wavelength_units=units), **found)  # type: ignore[arg-type]


def _name(tag: str) -> str:
    return tag.rpartition("}")[2]
