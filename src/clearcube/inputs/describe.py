"""Check what a caller passes as a cube and a mask, and describe them as a scene."""

import os
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array, is_dask_array, is_writeable_array

from clearcube import formats
from clearcube.engine.arrays import Array, asarray_like, namespace, to_host
from clearcube.execution.scene import Scene
from clearcube.formats import Image
from clearcube.formats.axes import BAND_NAME, orient
from clearcube.formats.checks import reading
from clearcube.inputs.frame import Frame, is_labelled, masked_module
from clearcube.inputs.wavelengths import WAVELENGTH_NAME

NODATA_ATTRIBUTES = ("_FillValue", "missing_value", "nodata")
# What xarray calls the dimensions of a plain array, which keeps that array's order.
UNNAMED = ("dim_0", "dim_1", "dim_2")


def describe(cube: Any, mask: Any = None, band_axis: Hashable | None = None) -> tuple[Scene, Frame]:
    """The scene that `cube` and `mask` make, and the frame in which to give results back."""
    if isinstance(cube, Image):
        if band_axis is not None:
            raise ValueError("an opened image has its bands last; give band_axis to clearcube.open instead")
        if cube.not_spectra:
            raise ValueError(f"{cube.path} holds no spectra to denoise: {cube.not_spectra}")
        frame = Frame(cube, (0, 1, 2))
        masks = () if cube.mask is None else (cube.mask,)
        scene = Scene(cube, masks, cube.segments, cube.nodata, cube.bad_bands)
        scene = replace(
            scene, wavelengths=cube.wavelengths, wavelength_units=cube.wavelength_units, fwhm=cube.fwhm
        )
    else:
        scene, frame = _describe_array(cube, band_axis)
    mask = npy_loaded(mask)
    if isinstance(mask, str | os.PathLike | Image):
        scene = replace(scene, masks=(*scene.masks, _mask_image(mask, scene)))
    elif mask is not None and mask is not np.ma.nomask and mask is not False:
        scene = replace(scene, masks=(*scene.masks, _checked_mask(mask, scene, frame)))
    return scene, frame


def _describe_array(cube: Any, band_axis: Hashable | None) -> tuple[Scene, Frame]:
    if isinstance(cube, str | os.PathLike):
        raise ValueError("expected an array, got a path: use clearcube.open(path) or clearcube.denoise_file")
    if hasattr(cube, "data_vars"):
        raise ValueError(f"expected one variable of the dataset: choose from {list(cube.data_vars)}")
    labelled = is_labelled(cube)
    array = as_array(cube.data if labelled else cube, "cube")
    if array.ndim not in (2, 3):
        raise ValueError(f"expected (rows, cols, bands) or (rows, cols), got shape {array.shape}")
    if np.isnan(array.shape).any():
        raise ValueError("the Dask array's shape is unknown: call its compute_chunk_sizes() first")
    if labelled:
        frame = Frame(cube, _labelled_axes(cube, band_axis))
        declared = [cube.attrs[name] for name in NODATA_ATTRIBUTES if cube.attrs.get(name) is not None]
        nodata = np.ravel(declared[0])[0].item() if declared else None
        scene = Scene(frame.inward(array), nodata=nodata if isinstance(nodata, int | float) else None)
        return replace(scene, **_wavelengths(cube, frame)), frame
    frame = Frame(array, _axes(array.ndim, band_axis))
    masked = masked_module(array)
    return Scene(frame.inward(array), (frame.inward(masked.getmaskarray(array)),) if masked else ()), frame


def npy_loaded(given: Any) -> Any:
    """A map of the .npy file that `given` names, which need be no image; anything else as it is."""
    if not (isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".npy"):
        return given
    with reading(Path(given)):
        return np.lib.format.open_memmap(given, mode="r")


def as_array(given: Any, name: str) -> Array:
    """`given` where it is, if its library can do the work; else as a NumPy array."""
    array_api = hasattr(given, "__array_namespace__") and not isinstance(given, np.ndarray | np.generic)
    if not (is_cupy_array(given) or is_dask_array(given) or (array_api and is_writeable_array(given))):
        given = given if np.ma.isMaskedArray(given) else np.asarray(given)
    if isinstance(given.dtype, np.dtype):
        real = given.dtype.kind in "buif"
    else:
        real = namespace(given).isdtype(given.dtype, ("bool", "integral", "real floating"))
    if not real:
        raise ValueError(f"{name} must hold real numbers, got values of type {given.dtype}")
    return given


def _axes(ndim: int, band_axis: Hashable | None) -> tuple[int, ...]:
    if band_axis is None:
        return tuple(range(ndim))
    if ndim == 2:
        raise ValueError("a two-dimensional array is a grey picture, which has no band_axis")
    if not isinstance(band_axis, int | np.integer) or not -3 <= band_axis < 3:
        raise ValueError(f"band_axis must be 0, 1, 2 or the name of a dimension, got {band_axis!r}")
    bands = int(band_axis) % 3
    return (*(axis for axis in range(3) if axis != bands), bands)


def _labelled_axes(cube: Any, band_axis: Hashable | None) -> tuple[int, ...]:
    names = [str(name) for name in cube.dims]
    band_axis = cube.dims.index(band_axis) if band_axis in cube.dims else band_axis
    lists = (values for name, values in cube.coords.items() if BAND_NAME.search(str(name)))
    axes, _ = orient(
        cube.shape,
        None if band_axis is None else _axes(cube.ndim, band_axis)[2],
        names=names,
        spectral=[cube.dims.index(values.dims[0]) for values in lists if values.ndim == 1],
        unlabelled="last" if cube.dims == UNNAMED else "refuse",
    )
    return tuple(axis for axis in axes if axis is not None)


def wavelength_coordinate(labelled: Any) -> Any:
    """A `DataArray`'s list of numbers with a name such as `wavelength`, or None."""
    lists = (values for name, values in labelled.coords.items() if WAVELENGTH_NAME.fullmatch(str(name)))
    return next((values for values in lists if values.ndim == 1 and values.dtype.kind in "uif"), None)


def _wavelengths(cube: Any, frame: Frame) -> dict[str, Any]:
    """The fields of `Scene` that such a coordinate gives, if it runs along the bands."""
    values = wavelength_coordinate(cube)
    if values is None or values.dims != tuple(cube.dims[axis] for axis in frame.axes[2:]):
        return {}
    return {"wavelengths": np.asarray(values, np.float64), "wavelength_units": values.attrs.get("units")}


def _mask_image(given: Any, scene: Scene) -> Array:
    """A mask in a file. Beside an image or a NumPy array, it too is read strip by strip."""
    mask: Any = given if isinstance(given, Image) else formats.open(given)
    (rows, cols, bands), layers = scene.shape, mask.shape[2]
    if mask.shape[:2] != (rows, cols) or layers not in (1, 3, bands):
        raise ValueError(
            f"the mask {mask.path} has shape {mask.shape}, but the cube needs {(rows, cols)} or {scene.shape}"
        )
    if layers not in (1, bands):
        # A mask that was painted is saved in colour.
        mask = np.asarray(mask).any(axis=2, keepdims=True)
    if isinstance(scene.values, np.ndarray | Image):
        return mask
    mask = np.asarray(mask) != 0
    return mask if is_dask_array(scene.values) else asarray_like(scene.values, mask)


def _checked_mask(mask: Any, scene: Scene, frame: Frame) -> Array:
    """`mask` as (rows, cols, 1) or (rows, cols, bands), on the scene's device."""
    shape = tuple(frame.original.shape)
    if is_labelled(mask) and is_labelled(frame.original):
        if not set(mask.dims) <= set(frame.original.dims):
            raise ValueError(f"mask has dimensions {mask.dims}, but the cube has {frame.original.dims}")
        mask = mask.transpose(*frame.original.dims, missing_dims="ignore")
    mask = as_array(mask.data if is_labelled(mask) else mask, "mask")
    band_axis = frame.axes[2:]
    pixels = tuple(length for axis, length in enumerate(shape) if axis not in band_axis)
    one_band = tuple(1 if axis in band_axis else length for axis, length in enumerate(shape))
    if tuple(mask.shape) not in (pixels, one_band, shape):
        raise ValueError(f"mask must have shape {pixels}, per pixel, or {shape}, per value; got {mask.shape}")
    if mask.ndim < len(shape):
        mask = namespace(mask).expand_dims(mask, axis=band_axis[0])
    mask = frame.inward(mask)
    if is_dask_array(scene.values):
        return mask
    if isinstance(scene.values, np.ndarray | Image):
        return np.asarray(mask) if is_dask_array(mask) else to_host(mask)
    return asarray_like(scene.values, mask != 0) if isinstance(mask, np.ndarray) else mask
