"""Which adapter reads a file, and which writes a name. An adapter, and its library, load on first use."""

import os
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from types import ModuleType

from clearcube.formats.checks import reading
from clearcube.formats.envi import names as envi_names
from clearcube.formats.image import Image, ReadRequest

SUFFIXES = {
    "npy": (".npy",),
    "envi": (".hdr", *envi_names.DATA_SUFFIXES),
    "geotiff": (".tif", ".tiff"),
    "hdf5": (".h5", ".hdf5", ".he5", ".nc", ".nc4"),
    "matlab": (".mat",),
    "zarr_store": (".zarr",),
    "png": (".png",),
    "jpeg": (".jpg", ".jpeg"),
}
MODULES = {
    "npy": "npy",
    "envi": "envi.adapter",
    "geotiff": "tiff.geotiff",
    "hdf5": "containers.hdf5",
    "netcdf3": "containers.netcdf3",
    "zarr_store": "containers.zarr_store",
    "matlab": "matlab.adapter",
    "png": "pictures.png",
    "jpeg": "pictures.jpeg",
    "band_folder": "pictures.band_folder",
}
ADAPTERS = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
SIGNATURES = {
    "npy": (b"\x93NUMPY",),
    "geotiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "hdf5": (b"\x89HDF",),
    "netcdf3": (b"CDF",),
    "matlab": (b"MATLAB",),
    "png": (b"\x89PNG",),
    "jpeg": (b"\xff\xd8\xff",),
}
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
# GDAL's statistics, overviews and masks, which describe one file's pixels and no other's.
GDAL_SIDE_FILES = (".aux.xml", ".ovr", ".msk")
KNOWN = "ENVI (.hdr), .tif, .h5, .nc, .mat, .zarr, .npy, .png or .jpg"


def open_image(
    path: str | os.PathLike[str], *, variable: str | None = None, band_axis: int | None = None
) -> Image:
    """Open a cube without reading its values.

    Args:
        path: the file; either of ENVI's two; a Zarr store; or a folder of one image per band.
        variable: which array to read, where the file holds several.
        band_axis: which of the array's axes holds the bands, where the file does not say.

    Raises:
        ValueError, OSError: the file is missing, damaged, ambiguous or beyond the limits.
    """
    path = Path(path)
    with reading(path), ExitStack() as guard:
        source = ReadRequest(path, _adapter_for_input(path), variable, band_axis)
        image = _load(source.adapter).read(source, guard.enter_context(ExitStack()))
        guard.pop_all()
    return image


def adapter_for_output(path: Path, like: Image) -> ModuleType:
    return _load(_output_adapter(path, like.path, like.source.adapter))


def input_files(path: Path) -> list[Path]:
    """`path` and the files beside it that belong to it. Found by name, so a damaged input has them too."""
    named = [path]
    if envi_names.is_header(path) and path.is_file():
        named += envi_names.data_files_of(path)
    elif path.is_file() and path.suffix.lower() not in envi_names.OTHER_SUFFIXES:
        named += filter(None, [envi_names.header_of(path)])
    beside = [Path(f"{file}{suffix}") for file in named for suffix in GDAL_SIDE_FILES]
    return [*named, *(file for file in beside if file.is_file())]


def output_files(path: Path, source: Path) -> list[Path]:
    """Every path that an output named `path` writes or removes, when it is made from the input `source`."""
    adapter = _output_adapter(path, source, _adapter_for_input(source))
    if adapter == "envi":
        is_envi = _adapter_for_input(source) == "envi"
        header, data = envi_names.output_pair(path, envi_names.input_pair(source)[1] if is_envi else None)
        return [header, data, Path(f"{data}.aux.xml")]
    return [path, *(Path(f"{path}{suffix}") for suffix in GDAL_SIDE_FILES if adapter == "geotiff")]


def _output_adapter(path: Path, source: Path, own: str) -> str:
    suffix = path.suffix.lower()
    if own == "netcdf3" and suffix in (".nc", source.suffix.lower()):
        return own
    if suffix in ADAPTERS:
        return ADAPTERS[suffix]
    # ENVI data and folders go by any name; so does a format whose input had this unusual suffix.
    if suffix == source.suffix.lower() or (own in ("envi", "band_folder") and not suffix[1:].isalpha()):
        return own
    raise ValueError(f"cannot write {path}: its suffix names no format; use {KNOWN}")


def is_zarr(path: Path) -> bool:
    return any((path / mark).is_file() for mark in ZARR_MARKS)


def _adapter_for_input(path: Path) -> str:
    by_suffix = ADAPTERS.get(path.suffix.lower())
    if path.is_dir():
        return "zarr_store" if is_zarr(path) or by_suffix == "zarr_store" else "band_folder"
    if path.exists() and not path.is_file():
        raise ValueError("it is not a regular file")
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise ValueError("the file is empty")
    # Raw values can start with anything, so a header counts for more than a signature.
    if envi_names.is_header(path) or (by_suffix in (None, "envi") and envi_names.header_of(path)):
        return "envi"
    name = next((name for name, marks in SIGNATURES.items() if start.startswith(marks)), by_suffix)
    if name is None:
        raise ValueError(f"it has no ENVI header ({path.name}.hdr) and is in no known format; use {KNOWN}")
    return name


def _load(name: str) -> ModuleType:
    return import_module(f"clearcube.formats.{MODULES[name]}")
