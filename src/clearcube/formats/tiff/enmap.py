"""EnMAP's band list, which lies in an XML file beside the image."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from clearcube.formats.metadata import Metadata, per_band

FIELDS = {
    "wavelengths": "wavelengthCenterOfBand",
    "fwhm": "FWHMOfBand",
    "scales": "GainOfBand",
    "offsets": "OffsetOfBand",
}


def xml_beside(image: Path) -> Path | None:
    """The XML file of `*-SPECTRAL_IMAGE*.TIF`, or the name that it would have; None for other names."""
    if not (match := re.match(r"(.*)SPECTRAL_IMAGE", image.name, re.IGNORECASE)):
        return None
    paths = [image.with_name(match[1] + name) for name in ("METADATA.XML", "METADATA.xml", "metadata.xml")]
    return next((path for path in paths if path.is_file()), paths[0])


def completed(metadata: Metadata, xml: Path, image: Path, bands: int) -> Metadata:
    """`metadata` with what it lacks taken from the XML file."""
    try:
        listed = ElementTree.parse(xml).findall(".//{*}bandCharacterisation/{*}bandID")
    except ElementTree.ParseError as error:
        raise ValueError(f"{xml.name} is truncated or damaged: {error}") from error
    # Level 1B has an image per detector, and one list for both.
    if detector := re.search("IMAGE_(VNIR|SWIR)", image.name.upper()):
        listed = listed[:bands] if detector[1] == "VNIR" else listed[-bands:]
    found = {
        name: per_band([band.findtext(f"{{*}}{tag}", "") for band in listed], bands)
        for name, tag in FIELDS.items()
        if getattr(metadata, name) is None
    }
    units = "Nanometers" if found.get("wavelengths") is not None else metadata.wavelength_units
    return replace(metadata, **found, wavelength_units=units)  # type: ignore[arg-type]
