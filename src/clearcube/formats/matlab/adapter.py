"""MATLAB files: v5 through SciPy, in memory, and v7.3 through h5py."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from clearcube.formats.containers.conventions import HISTORY, describe
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.request import NUMBER_TYPES, WriteRequest
from clearcube.formats.stores import Store

HEADER_BYTES = 128
# A larger cube from another format becomes v7.3, which is written strip by strip.
MAX_V5_BYTES = 400 * 10**6


def read(source: ReadRequest) -> Image:
    with source.path.open("rb") as file:
        version = file.read(HEADER_BYTES)[-4:]
    if version in (b"\0\2IM", b"\2\0MI"):
        from clearcube.formats.matlab.v73 import Matlab73Image

        return Matlab73Image(source)
    if version in (b"\0\1IM", b"\1\0MI"):
        from clearcube.formats.matlab.v5 import Matlab5Image

        return Matlab5Image(source)
    raise ValueError("it is truncated, or not a MATLAB file of version 5 to 7.3")


def write(request: WriteRequest) -> AbstractContextManager[Store]:
    like: Any = request.like
    path = request.claim(request.path)
    if like.source.adapter == "matlab" and like.rewritable and request.takes_copy():
        return like.copy(path, request.metadata.history)
    request.require_room()
    dtype = request.widened(NUMBER_TYPES)
    if math.prod(request.shape) * dtype.itemsize > MAX_V5_BYTES or like.format == "MATLAB v7.3":
        from clearcube.formats.matlab.v73 import compose
    else:
        from clearcube.formats.matlab.v5 import compose
    return compose(path, request.shape, dtype, _beside(request, dtype))


def _beside(request: WriteRequest, dtype: np.dtype) -> dict[str, Any]:
    """MATLAB has no attributes, so all that describes the cube becomes numbers and text of its own."""
    attrs, variables = describe(request, dtype)
    values = {v.name: v.array for v in variables if v.dims == ("band",) and v.name != "band_names"}
    place = next((variable.attrs for variable in variables if variable.name == "spatial_ref"), {})
    metadata = request.metadata
    request.dropped += ["band names"] if metadata.band_names else []
    values |= {
        "band_scale": metadata.scales,
        "band_offset": metadata.offsets,
        "wavelength_units": metadata.wavelength_units,
        "nodata": attrs.get("_FillValue"),
        "crs_wkt": place.get("crs_wkt"),
        "gdal_transform": place.get("GeoTransform"),
        HISTORY: metadata.history,
    }
    return {name: value for name, value in values.items() if value is not None}
