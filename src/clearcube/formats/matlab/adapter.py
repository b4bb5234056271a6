"""MATLAB files: v5 through SciPy, in memory, and v7.3 through h5py."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from scipy.io.matlab import matfile_version

from clearcube.formats.containers.conventions import HISTORY, describe
from clearcube.formats.image import Image, ReadRequest
from clearcube.formats.matlab import v5, v73
from clearcube.formats.request import NUMBER_TYPES, WriteRequest
from clearcube.formats.stores import Store

# A larger cube from another format becomes v7.3, which is written strip by strip.
MAX_V5_BYTES = 400 * 10**6


def read(source: ReadRequest) -> Image:
    major, _ = matfile_version(source.path, appendmat=False)
    if major == 0:
        raise ValueError("it is not a MATLAB file of version 5 to 7.3")
    return (v5.Matlab5Image if major == 1 else v73.Matlab73Image)(source)


def write(request: WriteRequest) -> AbstractContextManager[Store]:
    like: Any = request.like
    path = request.claim(request.path)
    if like.source.adapter == "matlab" and like.rewritable and request.takes_copy():
        return like.copy(path, request.metadata.history)
    request.require_room()
    dtype = request.widened(NUMBER_TYPES)
    is_v73 = math.prod(request.shape) * dtype.itemsize > MAX_V5_BYTES or isinstance(like, v73.Matlab73Image)
    return (v73 if is_v73 else v5).compose(path, request.shape, dtype, _beside(request, dtype))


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
