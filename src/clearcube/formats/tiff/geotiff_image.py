"""A GeoTIFF or plain TIFF of one page, read through rasterio."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import rasterio
import tifffile
from rasterio.enums import ColorInterp, MaskFlags

from clearcube.formats.georeference import Georeference, of_dataset
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.metadata import Metadata, listed, per_band
from clearcube.formats.stores import Store
from clearcube.formats.tiff import enmap
from clearcube.formats.tiff import tags as tiff_tags
from clearcube.formats.tiff.gdal_store import Bands, MaskBand, gdal

HISTORY, UNITS = "clearcube_provenance", "wavelength_units"
BAND_TAGS = {"wavelengths": "wavelength", "fwhm": "fwhm", "good_bands": "bbl"}
# Grey either way up, RGB and YCbCr. In the others, such as a palette, values are not levels of light.
PHOTOMETRICS = (0, 1, 2, 6)


class TiffImage(Image):
    format = "TIFF"

    def __init__(self, source: ReadRequest, resources: ExitStack, file: tifffile.TiffFile) -> None:
        super().__init__(source, resources)
        source.refuse_choices(self.format)
        page = file.pages.first
        if page.photometric not in PHOTOMETRICS:
            name = getattr(page.photometric, "name", page.photometric)
            raise ValueError(f"its colours are of the kind {name}; convert it to grey or RGB")
        self.tags, self.byte_order = tiff_tags.portable(page), file.byteorder
        self.photometric, self.premultiplied = page.photometric, 1 in page.extrasamples
        self.has_exif = any(code in page.tags for code in tiff_tags.EXIF)
        self.icc_profile = page.tags.valueof(tiff_tags.ICC_PROFILE)
        # Uncompressed strips are read fastest past the block cache; tiles are not.
        with gdal(GTIFF_DIRECT_IO=not page.is_tiled):
            self.dataset = dataset = rasterio.open(self.files[0], driver="GTiff")
            resources.callback(dataset.close)
            self.files = tuple(map(Path, dataset.files))
            self.format = "GeoTIFF" if self.georeference() else self.format
            if dataset.dtypes[0].startswith("complex"):
                raise ValueError("its values are complex; only integers and floats can be read")
            bands = dataset.count - (dataset.count > 1 and dataset.colorinterp[-1] == ColorInterp.alpha)
            alpha: Store | None = None
            if bands < dataset.count:
                alpha = Bands(dataset, range(bands, dataset.count))
                self.notes += (f"band {dataset.count} is marked as alpha, and is left as it is",)
            elif dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                alpha = MaskBand(dataset)
            metadata = _metadata(dataset, bands)
        self.xml = enmap.xml_beside(self.files[0])
        if self.xml and self.xml.is_file():
            self.format, self.files = "EnMAP GeoTIFF", (*self.files, self.xml)
            metadata = enmap.completed(metadata, self.xml, source.path, bands)
            if metadata.wavelengths is None:
                self.notes += (f"{self.xml.name} does not list these {bands} bands, and is not used",)
        self._hold(Bands(dataset, range(bands)), metadata, alpha=alpha)

    def georeference(self) -> Georeference | None:
        return of_dataset(self.dataset)

    def extras(self) -> list[str]:
        dataset = self.dataset
        names = {*dataset.tags(), *dataset.tags(1)} - {*BAND_TAGS.values(), UNITS, HISTORY, "AREA_OR_POINT"}
        return [
            *listed(
                "GDAL tags",
                sorted(name for name in names if not name.startswith(("STATISTICS_", "TIFFTAG_"))),
            ),
            *tiff_tags.phrases(self.tags),
            *["ground control points"] * bool(dataset.gcps[0]),
            *["rational polynomial coefficients"] * bool(dataset.rpcs),
            *["EXIF"] * self.has_exif,
        ]


def _metadata(dataset: Any, bands: int) -> Metadata:
    tags = [{key.lower(): value for key, value in dataset.tags(band + 1).items()} for band in range(bands)]
    lists = {name: per_band([band.get(key, "") for band in tags], bands) for name, key in BAND_TAGS.items()}
    units = tags[0].get(UNITS) or dataset.tags().get(UNITS)
    if lists["wavelengths"] is None and "CENTRAL_WAVELENGTH_UM" in dataset.tags(1, ns="IMAGERY"):
        units, imagery = "Micrometers", [dataset.tags(band + 1, ns="IMAGERY") for band in range(bands)]
        for name, key in (("wavelengths", "CENTRAL_WAVELENGTH_UM"), ("fwhm", "FWHM_UM")):
            lists[name] = per_band([band.get(key, "") for band in imagery], bands)
    names = dataset.descriptions[:bands]
    return Metadata(
        **lists,
        wavelength_units=units,
        band_names=tuple(name or "" for name in names) if any(names) else None,
        scales=per_band(dataset.scales[:bands], bands, unless=1),
        offsets=per_band(dataset.offsets[:bands], bands, unless=0),
        nodata=dataset.nodata,
        history=dataset.tags().get(HISTORY),
    )
