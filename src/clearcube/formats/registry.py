"""Which adapter reads a file, and which writes a name. An adapter, and its library, load on first use."""

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType

from clearcube.formats.checks import reading
from clearcube.formats.envi import names as envi_names
from clearcube.formats.image import Image, ReadRequest

# Each adapter's module and reader, the suffixes that call for it, and how its files start.
FORMATS: dict[str, tuple[str, str, tuple[str, ...], tuple[bytes, ...]]] = {
    "npy": ("npy", "NpyImage", (".npy",), (b"\x93NUMPY",)),
    "envi": ("envi.adapter", "EnviImage", (".hdr", *envi_names.DATA_SUFFIXES), ()),
    "geotiff": ("tiff.geotiff", "read", (".tif", ".tiff"), (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")),
    "hdf5": ("containers.hdf5", "read", (".h5", ".hdf5", ".he5", ".nc", ".nc4"), (b"\x89HDF",)),
    "netcdf3": ("containers.netcdf", "Netcdf3Image", (), (b"CDF",)),
    "zarr_store": ("containers.zarr_store", "ZarrImage", (".zarr",), ()),
    "matlab": ("matlab.adapter", "read", (".mat",), (b"MATLAB",)),
    "png": ("pictures.png", "PngImage", (".png",), (b"\x89PNG",)),
    "jpeg": ("pictures.jpeg", "JpegImage", (".jpg", ".jpeg"), (b"\xff\xd8\xff",)),
    "band_folder": ("pictures.band_folder", "BandFolderImage", (), ()),
}
ADAPTERS = {suffix: name for name, (*_, suffixes, _) in FORMATS.items() for suffix in suffixes}
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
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
    with reading(Path(path)):
        source = ReadRequest(Path(path), adapter_for_input(Path(path)), variable, band_axis)
        return vars(load(source.adapter))[FORMATS[source.adapter][1]](source)


def adapter_for_output(path: Path, source: Path, own: str) -> str:
    """For an output made from `source`, which the adapter `own` reads."""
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


def adapter_for_input(path: Path) -> str:
    by_suffix = ADAPTERS.get(path.suffix.lower())
    if path.is_dir():
        return "zarr_store" if is_zarr(path) or by_suffix == "zarr_store" else "band_folder"
    if path.exists() and not path.is_file():
        raise ValueError("it is not a regular file")
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise ValueError("the file is empty")
    name = next((name for name, (*_, marks) in FORMATS.items() if start.startswith(marks)), by_suffix)
    header = envi_names.header_of(path) if by_suffix in (None, "envi") else None
    # Raw values can start with anything, so a header counts for more than a signature, if it is this file's.
    if envi_names.is_header(path) or (header and (not name or path in envi_names.data_files_of(header))):
        return "envi"
    if name is None:
        raise ValueError(f"it has no ENVI header ({path.name}.hdr) and is in no known format; use {KNOWN}")
    return name


def load(name: str) -> ModuleType:
    return import_module(f"clearcube.formats.{FORMATS[name][0]}")
