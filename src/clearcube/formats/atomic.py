"""Write outputs in a hidden folder beside their place, and move them there only when all is well."""

import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from clearcube.formats.checks import writing

UNFINISHED = ".partial"
NAME_LENGTH = 50  # of the output's name in its hidden folder's, which must fit the file system too


class Stage:
    """The files of one output. They appear in the order claimed, so the one that marks it whole goes last."""

    def __init__(self, folder: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
        self.folder, self._overwrite, self._inputs = folder, overwrite, tuple(inputs)
        self._moves: dict[Path, Path] = {}
        self._stale: list[Path] = []

    def claim(self, target: Path, *, folder: bool = False) -> Path:
        """Check that `target` may be written, and return the temporary path to write instead."""
        self._check(target, folder)
        return self._moves.setdefault(target, self.folder / f"{len(self._moves)}{UNFINISHED}{target.suffix}")

    def retire(self, target: Path) -> None:
        """Remove an earlier output's side file on commit, since it would describe the wrong pixels."""
        if target.is_file() and not self._is_input(target):
            self._check(target, folder=False)
            self._stale.append(target)

    def commit(self) -> None:
        for target, temporary in self._moves.items():
            self._check(target, temporary.is_dir())
        if self._stale or any(target.exists() for target in self._moves):
            # Else a power cut could leave neither the old file nor the new.
            for path in filter(Path.is_file, self.folder.rglob("*")):
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
        moves = [(temporary, target) for target, temporary in self._moves.items()]
        if len(moves) > 1 or self._stale or moves[0][0].is_dir():
            # Old files leave first, so that an old header never stands beside new data.
            old = [path for path in (*reversed(self._moves), *self._stale) if os.path.lexists(path)]
            moves = [(path, self.folder / f"{index}.old") for index, path in enumerate(old)] + moves
        with ExitStack() as undo:
            for source, target in moves:
                source.replace(target)
                undo.callback(target.replace, source)
            undo.pop_all()

    def _is_input(self, target: Path) -> bool:
        real = target.resolve()
        for source in self._inputs:
            if real in source.resolve().parents or source.resolve() in real.parents:
                return True
            if target.exists() and source.exists() and target.samefile(source):
                return True
        return False

    def _check(self, target: Path, folder: bool) -> None:
        if self._is_input(target):
            raise ValueError(f"{target.name} would overwrite the input; choose another name for the output")
        if not os.path.lexists(target) or (folder and target.is_dir() and not any(target.iterdir())):
            return
        if target.is_dir() and not folder:
            raise IsADirectoryError(f"{target.name} is a folder")
        if target.exists() and not (target.is_dir() or target.is_file()):
            raise ValueError(f"{target.name} is not a regular file")
        if not self._overwrite:
            raise FileExistsError(f"{target.name} already exists; --force (overwrite=True) replaces it")


@contextmanager
def staging(path: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Iterator[Stage]:
    """Yield a stage beside `path`; commit it on a clean exit, and leave nothing on any other."""
    prefix = f".{path.name[:NAME_LENGTH]}."
    with ExitStack() as cleanup:
        with writing(path):
            if not path.parent.is_dir():
                raise FileNotFoundError(f"the folder {path.parent} does not exist")
            _sweep(path.parent.glob(f"{glob.escape(prefix)}{'?' * 8}{UNFINISHED}"))
            folder = Path(tempfile.mkdtemp(UNFINISHED, prefix, path.parent)).absolute()
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            _lock(folder, cleanup)
        stage = Stage(folder, overwrite, inputs)
        yield stage
        with writing(path):
            stage.commit()


@contextmanager
def staged(
    path: str | os.PathLike[str], overwrite: bool = False, *, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` on success. `inputs` are refused."""
    path = Path(path)
    with staging(path, overwrite, inputs) as stage:
        with writing(path):
            temporary = stage.claim(path)
        yield temporary


def _sweep(folders: Iterable[Path]) -> None:
    """Delete what killed runs left. A live run still holds the lock on its folder."""
    for folder in folders:
        with ExitStack() as held:
            if _lock(folder, held):
                shutil.rmtree(folder, ignore_errors=True)


def _lock(folder: Path, held: ExitStack) -> bool:
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            handle = os.open(folder, os.O_RDONLY)
            held.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False
