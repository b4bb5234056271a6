"""Work out every path that a run or a batch reads or writes, and refuse any clash before the work starts."""

import os
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from clearcube.formats.registry import input_files, output_files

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
    for source, output, files in _outputs(runs):
        for file in files:
            if found := read.overlapping(file):
                raise ValueError(f"{file} would overwrite the input {found[0]}; choose another name for it")
            if (found := written.overlapping(file)) and found[0] != source:
                raise ValueError(f"{found[0]} and {source} would both be written to {file}")
            if found:
                raise ValueError(f"the outputs {found[1]} and {output} would overwrite each other")
        for file in files:
            written.add(file, (source, output))


def _outputs(runs: Runs) -> Iterator[tuple[Path, Path, list[Path]]]:
    """Each output, between its input and the paths that it takes."""
    for source, outputs in runs.items():
        for role, output in outputs.items():
            if output is not None:
                files = [Path(output)]
                # A run with a bad input or suffix fails in its turn, and says why.
                with suppress(ValueError, OSError):
                    files = files if role in DOCUMENTS else output_files(Path(output), Path(source))
                yield Path(source), Path(output), files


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
