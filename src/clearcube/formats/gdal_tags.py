"""A cube's metadata as GDAL shows it, from a TIFF's tags or from any file's .aux.xml."""

from dataclasses import replace
from typing import Any

from clearcube.formats.envi.header import Header, plain
from clearcube.formats.metadata import Metadata, from_band_names, per_band

HISTORY, UNITS = "clearcube_provenance", "wavelength_units"
BAND_TAGS = {"wavelengths": "wavelength", "fwhm": "fwhm", "good_bands": "bbl"}
IMAGERY_TAGS = {"wavelengths": "central_wavelength_um", "fwhm": "fwhm_um"}
CARRIED = (HISTORY, *BAND_TAGS.values(), *IMAGERY_TAGS.values())
# GDAL derives these domains from the file's structure, or keeps them in tags of their own.
DERIVED_DOMAINS = ("IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "COLOR_PROFILE", "EXIF", "RPC")


def tags_by_domain(dataset: Any, band: int) -> dict[str | None, dict[str, str]]:
    """Band 0 is the dataset. The old values' statistics are left out, since they will not hold."""
    domains = [name for name in dataset.tag_namespaces(band) if name not in DERIVED_DOMAINS]
    return {
        domain: {key: text for key, text in dataset.tags(band, domain).items() if "STATISTICS_" not in key}
        for domain in (*domains, None)
        if not (domain or "").startswith("xml:")
    }


def metadata_of(dataset: Any, bands: int) -> Metadata:
    """From each band's tags in any domain, else from the dataset's lists, else from the bands' names."""
    domains = (tags_by_domain(dataset, band).values() for band in range(bands + 1))
    whole, *tags = ({key.lower(): one[key] for one in band for key in one} for band in domains)

    def of_bands(keys: dict[str, str]) -> dict[str, Any]:
        return {name: per_band([band.get(key, "") for band in tags], bands) for name, key in keys.items()}

    header = Header({key: plain(whole.get(key, "").strip("{}[] ")) for key in BAND_TAGS.values()})
    lists: dict[str, Any] = {name: per_band(header.items(key), bands) for name, key in BAND_TAGS.items()}
    stated = Metadata(
        **of_bands(BAND_TAGS),
        wavelength_units=tags[0].get(UNITS) or whole.get(UNITS),
        scales=per_band(dataset.scales[:bands], bands, unless=1),
        offsets=per_band(dataset.offsets[:bands], bands, unless=0),
        nodata=dataset.nodata,
        history=whole.get(HISTORY),
    )
    stated = stated.completed(Metadata(**lists, wavelength_units=whole.get(UNITS)))
    if (imagery := Metadata(**of_bands(IMAGERY_TAGS))).wavelengths is not None:
        stated = stated.completed(replace(imagery, wavelength_units="Micrometers"))
    return stated.completed(from_band_names(dataset.descriptions[:bands], bands))
