"""What lies beside a TIFF and lists its bands: an ENVI header, and EnMAP's or DESIS's XML file."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from clearcube.formats.envi.fields import metadata_of
from clearcube.formats.envi.header import Header
from clearcube.formats.envi.names import is_header
from clearcube.formats.metadata import Metadata, per_band
from clearcube.formats.sidecars import read_xml
from clearcube.formats.stores import Store

# By the name of the XML file's root.
SENSORS = {"level_X": "EnMAP", "hsi_doc": "DESIS"}
FIELDS = {"wavelengthCenterOfBand": "wavelengths", "FWHMOfBand": "fwhm", "wavelengthWidthOfBand": "fwhm"}
GAINS = {"GainOfBand": "scales", "gainOfBand": "scales", "OffsetOfBand": "offsets", "offsetOfBand": "offsets"}


def described_by(path: Path, image: Path, store: Store) -> tuple[str | None, Metadata]:
    """The sensor, if the sidecar at `path` names one, and what it says of the bands if it fits them."""
    bands = store.shape[2]
    if is_header(path):
        # Other programs' headers end in .hdr too.
        with suppress(ValueError):
            header = Header.read(path)
            if store.shape == tuple(header.integer(key) for key in ("lines", "samples", "bands")):
                return None, metadata_of(header, bands)[0]
        return None, Metadata()
    root, found = read_xml(path), dict[str, Any]()
    listed = root.findall(".//{*}bandCharacterisation/*")
    # EnMAP's level 1B has an image per detector, and one list for both.
    if detector := re.search("IMAGE_(VNIR|SWIR)", image.name.upper()):
        listed = listed[:bands] if detector[1] == "VNIR" else listed[-bands:]
    # The gains are for the product's counts. An image of floats has had them applied.
    for tag, name in (FIELDS if store.dtype.kind == "f" else FIELDS | GAINS).items():
        if (values := per_band([band.findtext(f"{{*}}{tag}", "") for band in listed], bands)) is not None:
            found[name] = values
    units = "Nanometers" if "wavelengths" in found else None
    return SENSORS.get(root.tag.rpartition("}")[2]), Metadata(**found, wavelength_units=units)
