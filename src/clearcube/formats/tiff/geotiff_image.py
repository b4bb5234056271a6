"""A GeoTIFF or plain TIFF of one page, read through rasterio."""

from pathlib import Path

import tifffile
from rasterio.enums import ColorInterp, MaskFlags

from clearcube.formats import gdal_tags
from clearcube.formats.georeference import of_dataset, open_raster
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.metadata import listed
from clearcube.formats.stores import Store
from clearcube.formats.tiff import products
from clearcube.formats.tiff import tags as tiff_tags
from clearcube.formats.tiff.gdal_store import Bands, MaskBand, gdal

# Grey either way up, RGB and YCbCr. In the others, such as a palette, values are not levels of light.
PHOTOMETRICS = (0, 1, 2, 6)


class TiffImage(Image):
    format = "TIFF"

    def _open(self, source: ReadRequest, file: tifffile.TiffFile) -> None:
        source.refuse_choices(self.format)
        page = file.pages.first
        if page.photometric not in PHOTOMETRICS:
            name = tifffile.PHOTOMETRIC(page.photometric).name
            raise ValueError(f"its colours are of the kind {name}; convert it to grey or RGB")
        self.tags, self.byte_order = tiff_tags.portable(page), file.byteorder
        self.photometric, self.premultiplied = page.photometric, 1 in page.extrasamples
        self.has_exif = any(code in page.tags for code in tiff_tags.EXIF)
        self.icc_profile = page.tags.valueof(tiff_tags.ICC_PROFILE)
        # Uncompressed strips are read fastest past the block cache; tiles are not.
        with gdal(GTIFF_DIRECT_IO=not page.is_tiled):
            self.dataset = dataset = open_raster(self.data_path, driver="GTiff")
            self._resources.callback(dataset.close)
            self.files = tuple(dict.fromkeys([*self.files, *map(Path, dataset.files)]))
            self._place = of_dataset(dataset)
            self.format = "GeoTIFF" if self._place else self.format
            if dataset.dtypes[0].startswith("complex"):
                raise ValueError("its values are complex; only integers and floats can be read")
            bands = dataset.count - (dataset.count > 1 and dataset.colorinterp[-1] == ColorInterp.alpha)
            alpha: Store | None = None
            if bands < dataset.count:
                alpha = Bands(dataset, range(bands, dataset.count))
                self.notes += (f"band {dataset.count} is marked as alpha, and is left as it is",)
            elif dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
                alpha = MaskBand(dataset)
            metadata = gdal_tags.metadata_of(dataset, bands)
        store = Bands(dataset, range(bands))
        for path in filter(None, map(self.sidecars.get, ("header", "product"))):
            sensor, found = products.described_by(path, self.path, store)
            self.format, metadata = f"{sensor} GeoTIFF" if sensor else self.format, metadata.completed(found)
            if not found.present():
                self.notes += (f"{path.name} does not list these {bands} bands, and is not used",)
        self._hold(store, metadata, alpha)

    def extras(self) -> list[str]:
        dataset, carried = self.dataset, (*gdal_tags.CARRIED, "area_or_point", "tifftag_")
        domains = [tags for band in (0, 1) for tags in gdal_tags.tags_by_domain(dataset, band).values()]
        names = {name for tags in domains for name in tags if not name.lower().startswith(carried)}
        present = {
            "ground control points": dataset.gcps[0],
            "rational polynomial coefficients": dataset.rpcs,
            "overviews": dataset.overviews(1),
            "the values' units": any(dataset.units),
            "EXIF": self.has_exif,
        }
        others = [name for name, part in present.items() if part]
        return [*listed("GDAL tags", sorted(names)), *tiff_tags.phrases(self.tags), *others]
