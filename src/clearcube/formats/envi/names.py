"""Pair an ENVI header with its data file, starting from either."""

import glob
from pathlib import Path

from clearcube.formats.stores import INTERLEAVES

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".hyspex", *(f".{name}" for name in INTERLEAVES))
# Files that often share a header's name, and are never its data.
OTHER_SUFFIXES = (
    *(".hdr", ".sta", ".enp", ".aux", ".xml", ".ovr", ".prj", ".log", ".txt", ".csv", ".json", ".html"),
    *(".nav", ".kml", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".npy", ".mat", ".h5", ".nc", ".zip"),
    *(".tfw", ".tifw", ".pgw", ".jgw", ".wld", ".qml", ".npz", ".he5", ".pdf"),
)


def is_header(path: Path) -> bool:
    return path.suffix.lower() == ".hdr"


def header_of(data: Path) -> Path | None:
    """`scan.bil.hdr`, or else `scan.hdr`."""
    names = (stem + suffix for stem in (data.name, data.stem) for suffix in (".hdr", ".HDR", ".Hdr"))
    return next((data.with_name(name) for name in names if data.with_name(name).is_file()), None)


def data_files_of(header: Path) -> list[Path]:
    """The files that `header` could describe: those with a usual suffix or none, or else any others."""
    alike = sorted(header.parent.glob(f"{glob.escape(header.stem)}*"))
    named = [p for p in alike if header.stem in (p.name, p.stem) and p.is_file() and not is_header(p)]
    # `scan.bil` belongs to `scan.bil.hdr` if there is one, and not to `scan.hdr`.
    named = [path for path in named if (header_of(path) or header).stem == header.stem]
    usual = [path for path in named if path.name == header.stem or path.suffix.lower() in DATA_SUFFIXES]
    return usual or [path for path in named if path.suffix.lower() not in OTHER_SUFFIXES]


def input_pair(path: Path) -> tuple[Path, Path]:
    """The header and the data file."""
    if not is_header(path):
        header = header_of(path)
        if header is None:
            raise FileNotFoundError(f"its ENVI header, {path.stem}.hdr or {path.name}.hdr, is missing")
        return header, path
    found = data_files_of(path)
    if not found:
        raise FileNotFoundError(f"the header's data file is missing: looked for {path.stem} with any suffix")
    if len(found) > 1:
        names = " or ".join(data.name for data in found)
        raise ValueError(f"the header could describe {names}; name the data file instead")
    return path, found[0]


def output_pair(path: Path, like: Path | None) -> tuple[Path, Path]:
    """The header and the data file to write. An earlier pair keeps its names, so none of it is left over."""
    if not is_header(path):
        # The `.2` of `scan_v1.2` is part of its name.
        if not path.suffix[1:].isalpha():
            return path.with_name(f"{path.name}.hdr"), path
        return header_of(path) or path.with_suffix(".hdr"), path
    if path.exists() and len(found := data_files_of(path)) == 1:
        return path, found[0]
    data = path.with_suffix("")
    data_suffix = like.suffix.lower() if like and like.suffix.lower() in DATA_SUFFIXES else ".img"
    return path, data if data.suffix.lower() in DATA_SUFFIXES else data.with_name(data.name + data_suffix)
