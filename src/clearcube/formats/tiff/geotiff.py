"""GeoTIFF and plain TIFF. rasterio carries nothing over to an output by itself, so each item is set here."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, Resampling

from clearcube.formats.dtypes import storable
from clearcube.formats.gdal_tags import BAND_TAGS, HISTORY, UNITS, tags_by_domain
from clearcube.formats.georeference import open_raster
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.metadata import listed
from clearcube.formats.request import NUMBER_TYPES, SCIENTIFIC, WriteRequest
from clearcube.formats.sidecars import GDAL_KINDS, PIXEL_KINDS
from clearcube.formats.stores import Store
from clearcube.formats.tiff import tags as tiff_tags
from clearcube.formats.tiff.gdal_store import Bands, BandsWithAlpha, MaskBand, gdal
from clearcube.formats.tiff.geotiff_image import TiffImage
from clearcube.formats.tiff.pages import PagesImage

LOSSLESS = ("lzw", "deflate", "zstd", "lzma", "packbits")
MASK_ROWS = 256
OVERVIEW_CACHE_BYTES, OVERVIEW_BANDS = 256 * 2**20, 16


def read(source: ReadRequest) -> Image:
    with tiff_tags.whole_file(source.path) as file:
        # Overviews, thumbnails and masks are pages too.
        pages = [index for index, page in enumerate(file.pages) if not page.aspage().subfiletype & 0b101]
        if len(pages) > 1 or ((file.is_imagej or file.is_shaped) and file.series[0].is_truncated):
            return PagesImage(source, file, pages)
        return TiffImage(source, file)


@contextmanager
def write(request: WriteRequest) -> Iterator[Store]:
    like = request.like
    original = like if isinstance(like, TiffImage) and request.holds != "factors" else None
    if isinstance(like, PagesImage) and request.takes_copy():
        with like.copy(request, request.claim(request.path)) as store:
            yield store
        return

    path = request.claim(request.path, absorbed=(*GDAL_KINDS, *PIXEL_KINDS) if original else ())
    masked = request.has_alpha and isinstance(like.alpha and like.alpha.store, MaskBand)
    with_alpha = request.has_alpha and not masked
    rows, cols, bands = request.shape
    dtype = request.widened(NUMBER_TYPES)
    nodata = storable(request.metadata.nodata, dtype)
    with gdal():
        overviews = _overviews(original.dataset, request) if original else []
        options = _kept_options(original, request) if original else _new_options(request, dtype)
        options |= {"dtype": dtype, "nodata": nodata and nodata.item(), "bigtiff": "if_safer"}
        options |= place.for_rasterio() if (place := like.georeference()) else {}
        if "compress" not in options:
            request.require_room()
        dataset = open_raster(path, "w", "GTiff", cols, rows, bands + with_alpha, **options)
    try:
        with gdal():
            if with_alpha:
                dataset.colorinterp = [*dataset.colorinterp[:-1], ColorInterp.alpha]
            if original:
                _copy_tags(original.dataset, dataset)
            _describe(dataset, request)
        yield BandsWithAlpha(dataset, like.opacity) if with_alpha else Bands(dataset, range(bands))
        for start in range(0, rows if masked else 0, MASK_ROWS):
            stop = min(start + MASK_ROWS, rows)
            with gdal():
                dataset.write_mask(like.opacity(start, stop, "u1")[..., 0], ((start, stop), (0, cols)))
        if overviews:
            with gdal(OVERVIEW_CACHE_BYTES):
                dataset.build_overviews(overviews, Resampling.average)
    finally:
        with gdal():
            dataset.close()
    tiff_tags.check_written(path)
    tiff_tags.add(path, original.tags if original else _picture_tags(request))


def _new_options(request: WriteRequest, dtype: np.dtype) -> dict[str, Any]:
    request.carry(*SCIENTIFIC, "alpha", "icc_profile")
    is_colour = request.shape[2] == 3 and dtype in (np.uint8, np.uint16)
    photometric, interleave = ("rgb", "pixel") if is_colour else ("minisblack", "band")
    return {"photometric": photometric, "interleave": interleave, "endianness": "little"}


def _kept_options(original: TiffImage, request: WriteRequest) -> dict[str, Any]:
    source = original.dataset
    structure, profile = source.tags(ns="IMAGE_STRUCTURE"), source.profile
    layout = ("tiled", "blockysize", "interleave", "compress", *["blockxsize"] * profile["tiled"])
    options = {key: profile[key] for key in layout if key in profile}
    if options.get("compress", "lzw") not in LOSSLESS:
        request.dropped.append(f"{options['compress'].upper()} compression (deflate takes its place)")
        options["compress"] = "deflate"
    if "PREDICTOR" in structure and request.dtype == original.dtype:
        options["predictor"] = structure["PREDICTOR"]
    if original.premultiplied and request.has_alpha:
        options["alpha"] = "premultiplied"
    request.dropped += ["the cloud-optimised layout"] * (structure.get("LAYOUT") == "COG")
    request.dropped += ["EXIF"] * original.has_exif
    documents = [name for name in source.tag_namespaces() if name.startswith("xml:") and name != "xml:XMP"]
    request.dropped += listed("metadata domains", documents)
    options["photometric"] = {0: "miniswhite", 1: "minisblack"}.get(original.photometric, "rgb")
    options["endianness"] = "big" if original.byte_order == ">" else "little"
    return options


def _overviews(source: Any, request: WriteRequest) -> list[int]:
    """The factors to rebuild. GDAL works band by band, and decodes blocks of all bands again for each."""
    deep = source.profile.get("interleave") == "pixel" and source.count > OVERVIEW_BANDS
    cached = 2 * math.prod(request.shape) * request.dtype.itemsize <= OVERVIEW_CACHE_BYTES
    if source.overviews(1) and deep and not cached:
        request.dropped.append("overviews (gdaladdo rebuilds them)")
        return []
    return source.overviews(1)


def _copy_tags(source: Any, target: Any) -> None:
    for band in range(target.count + 1):
        for domain, tags in tags_by_domain(source, band).items():
            # Two names are rasterio's own arguments.
            target.update_tags(band, domain, **{key: tags[key] for key in tags if key not in ("bidx", "ns")})
    target.colorinterp = source.colorinterp[: target.count]
    target.units = source.units[: target.count]
    target.descriptions = source.descriptions[: target.count]
    if source.gcps[0]:
        target.gcps = source.gcps
    if source.rpcs:
        target.rpcs = source.rpcs


def _describe(dataset: Any, request: WriteRequest) -> None:
    metadata, bands = request.metadata, request.shape[2]
    for band in range(bands):
        present = {key.lower() for key in dataset.tags(band + 1)}
        tags: dict[str, Any] = {UNITS: metadata.wavelength_units} if metadata.wavelength_units else {}
        for name, key in BAND_TAGS.items():
            if (values := vars(metadata)[name]) is not None:
                tags[key] = int(values[band]) if key == "bbl" else values[band]
        dataset.update_tags(band + 1, **{key: value for key, value in tags.items() if key not in present})
        if metadata.band_names:
            dataset.set_band_description(band + 1, metadata.band_names[band])
    # A sidecar's gains stay in it: readers that apply both would scale twice.
    scaled = request.like.dataset if isinstance(request.like, TiffImage) and request.faithful else metadata
    if scaled.scales is not None:
        dataset.scales = [*scaled.scales, 1][: dataset.count]
    if scaled.offsets is not None:
        dataset.offsets = [*scaled.offsets, 0][: dataset.count]
    if metadata.history:
        dataset.update_tags(**{HISTORY: metadata.history})


def _picture_tags(request: WriteRequest) -> list[tiff_tags.Tag]:
    profile, exif = request.like.icc_profile, request.like.exif
    tags = [(tiff_tags.ICC_PROFILE, 7, len(profile), profile)] if profile else []
    if exif:
        from PIL.Image import Exif

        (fields := Exif()).load(exif)
        tags.append((tiff_tags.ORIENTATION, 3, 1, struct.pack("<H", fields.get(tiff_tags.ORIENTATION, 1))))
    return tags
