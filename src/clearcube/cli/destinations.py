"""Name each input's outputs, when the command was given folders."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

LOSSY = (".jpg", ".jpeg", ".jpe", ".jfif")
PICTURES = (".png", *LOSSY)


def destinations(
    inputs: Sequence[str],
    named: Mapping[str, str],
    suffix: str | None = None,
    also_read: Iterable[object] = (),
) -> dict[str, dict[str, Path]]:
    """For each input, the path of each of the `named` outputs. Any clash is refused, then folders are made.

    `suffix` replaces the inputs' own in the names that are made up here. `also_read` are the further files
    that the runs read.
    """
    from clearcube.files.clashes import DOCUMENTS, refuse_clashes

    several, first = len(inputs) > 1, Path(inputs[0])
    folders = {role for role, name in named.items() if several or _is_folder(name, first, role in DOCUMENTS)}
    for role in folders:
        name, option = named[role], role.replace("_", "-")
        if Path(name).suffix and not (Path(name).is_dir() or name.endswith(("/", os.sep))):
            raise ValueError(f"with several inputs, --{option} names a folder: end {name} with a slash")

    def place(source: Path, role: str) -> Path:
        if role not in folders:
            return Path(named[role])
        name = source.name + DOCUMENTS[role] if role in DOCUMENTS else _cube_name(source, role, suffix)
        return Path(named[role], name)

    runs = {path: {role: place(Path(path), role) for role in named} for path in without_sidecars(inputs)}
    refuse_clashes(runs, also_read)
    for role in folders:
        Path(named[role]).mkdir(parents=True, exist_ok=True)
    return runs


def _is_folder(name: str, source: Path, is_document: bool) -> bool:
    """Whether a lone input's output goes into `name`. Zarr and a folder of bands are outputs themselves."""
    if (_is_band_folder(source) and not is_document) or Path(name).suffix.lower() == ".zarr":
        return False
    return name.endswith(("/", os.sep)) or Path(name).is_dir()


def _is_band_folder(source: Path) -> bool:
    return source.is_dir() and source.suffix.lower() != ".zarr"


def _cube_name(source: Path, role: str, suffix: str | None) -> str:
    if suffix is None and role == "factors" and _is_band_folder(source):
        return f"{source.name}_factors.tif"
    suffix = suffix or source.suffix
    if role == "output":
        return source.stem + (".png" if suffix.lower() in LOSSY else suffix)
    return f"{source.stem}_{role}{'.tif' if suffix.lower() in PICTURES else suffix}"


def without_sidecars(inputs: Sequence[str]) -> list[str]:
    """A wildcard names an image's header and side files too; the image is denoised once."""
    from clearcube.files.clashes import input_files

    data = (Path(path) for path in inputs if not path.lower().endswith(".hdr"))
    sidecars = {file.resolve() for path in data for file in input_files(path)[1:]}
    return [path for path in inputs if Path(path).resolve() not in sidecars]
