"""Work out every path that a run or a batch reads or writes, and refuse any clash before the work starts."""

import os
import sys
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from clearcube.formats.envi import names as envi_names
from clearcube.formats.registry import adapter_for_input, adapter_for_output
from clearcube.formats.sidecars import sidecars_for, sidecars_of

Runs = Mapping[Any, Mapping[str, Any]]
# The outputs that are one file and no cube, each with the suffix that a batch gives it.
DOCUMENTS = {"report": ".html", "noise_table": ".csv", "save_model": ".npz"}


def refuse_clashes(runs: Runs, also_read: Iterable[object] = ()) -> None:
    """Raise if an output, or a file that goes with it, would land on an input or on another output.

    Args:
        runs: for each input, its outputs by role. Any role but those of `DOCUMENTS` is a cube.
        also_read: further inputs, such as a mask or a table. What is not a path is passed over.
    """
    inputs = [Path(name) for name in (*runs, *also_read) if isinstance(name, str | os.PathLike)]
    read, written = _Places(), _Places()
    for source in inputs:
        for file in input_files(source):
            read.add(file, (source, source))
    copies = set()
    for source, role, output in (
        (s, *item) for s, outputs in runs.items() for item in outputs.items() if item[1]
    ):
        files: dict[Path, Path | None] = {Path(output): None}
        # A run with a bad input or suffix fails in its turn, and says why.
        with suppress(ValueError, OSError):
            files = files if role in DOCUMENTS else output_files(Path(output), Path(source), role == "output")
        # The images of one product may all bring its XML file.
        new = [file for file, original in files.items() if (file, original) not in copies]
        copies |= {(file, original) for file, original in files.items() if original}
        for file in new:
            if found := read.overlapping(file):
                raise ValueError(f"{file} would overwrite the input {found[0]}; choose another name for it")
            if (found := written.overlapping(file)) and found[0] != Path(source):
                raise ValueError(f"{found[0]} and {source} would both be written to {file}")
            if found:
                raise ValueError(f"the outputs {found[1]} and {output} would overwrite each other")
        for file in new:
            written.add(file, (Path(source), Path(output)))


def input_files(path: Path) -> list[Path]:
    """`path`, then the files that belong to it. They are found by name, so a damaged input has them too."""
    named = [path]
    if envi_names.is_header(path):
        named += envi_names.data_files_of(path)
    elif path.is_file() and path.suffix.lower() not in envi_names.OTHER_SUFFIXES:
        named += filter(None, [envi_names.header_of(path)])
    return [*named, *(sidecar for file in named if file.is_file() for sidecar in sidecars_of(file).values())]


def output_files(path: Path, source: Path, with_sidecars: bool) -> dict[Path, Path | None]:
    """Every path that a cube made from `source` writes or removes, each with the sidecar that it copies."""
    own = adapter_for_input(source)
    adapter = adapter_for_output(path, source, own)
    data = envi_names.input_pair(source)[1] if own == "envi" else source
    named = envi_names.output_pair(path, data if own == "envi" else None) if adapter == "envi" else (path,)
    originals = sidecars_of(data) if with_sidecars and adapter == own else {}
    return dict.fromkeys(named) | sidecars_for(named[-1], originals)


class _Places:
    """Paths that are taken, each by an input and one of its outputs. A folder takes all that is in it."""

    def __init__(self) -> None:
        self._taken: dict[Hashable, tuple[Path, Path]] = {}
        self._above: dict[Hashable, tuple[Path, Path]] = {}

    def add(self, path: Path, owner: tuple[Path, Path]) -> None:
        self._taken[_identity(path)] = owner
        self._above.update({_identity(folder): owner for folder in path.resolve().parents})

    def overlapping(self, path: Path) -> tuple[Path, Path] | None:
        owners = (self._taken.get(_identity(place)) for place in (path, *path.resolve().parents))
        return next(filter(None, owners), self._above.get(_identity(path)))


def _identity(path: Path) -> Hashable:
    """What all names of one file share, through links and on disks that ignore case."""
    if path.exists() and (status := path.stat()).st_ino:
        return status.st_dev, status.st_ino
    return str(path.resolve()).casefold() if sys.platform in ("darwin", "win32") else path.resolve()
