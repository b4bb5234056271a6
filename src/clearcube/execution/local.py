"""Schedule the steps on this machine's threads, within the memory budget."""

import mmap
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import reduce
from typing import Any

import numpy as np

from clearcube.engine.arrays import Array, Progress, namespace, zeros
from clearcube.engine.threads import in_order, submit
from clearcube.engine.units import float_dtype
from clearcube.execution.scene import MASKS, InputStrip, OutputStrip, Scene
from clearcube.execution.steps import Plans, RowPass, Steps


class LocalJob:
    """One scene on this machine.

    The calling thread alone reads and writes, so a file's library need not be thread-safe.
    """

    def __init__(self, scene: Scene, steps: Steps, progress: Progress | None = None) -> None:
        self.scene, self.steps, self.layout, self.progress = scene, steps, steps.layout, progress
        self._whole: InputStrip | None = None
        self._reserved: Future[Array] | None = None

    def reserve(self) -> None:
        """Have the system map the cube's memory during the fit, which leaves a core idle.

        The first write to each page costs up to a sixth of a large scene's time.
        """
        if namespace(self.scene.empty) is np and not self.layout.whole:
            self._reserved = submit(_mapped, self.steps.shape, float_dtype(self.scene.empty))

    def fit(self) -> Plans:
        return self.steps.fit(self)

    def run(
        self,
        plans: Plans,
        encode: Callable[[OutputStrip], Any],
        write: Callable[[Any], Any],
        out: Array | None = None,
    ) -> Generator[Any]:
        """Yield what `write` gives for each strip, while other threads denoise and `encode` the next."""
        with closing(self.steps.apply(self, plans, encode, out)) as encoded:
            yield from map(write, encoded)

    def collect(self, plans: Any, names: Sequence[str]) -> dict[str, Array]:
        """The named arrays of `OutputStrip` for the whole scene. The cube is written straight into place."""
        shape, like = self.steps.shape, self.scene.empty
        xp = namespace(like)
        cube = self._reserved.result() if self._reserved else None
        if cube is None and "cube" in names:
            cube = xp.empty(shape, dtype=float_dtype(like), device=like.device)
        arrays = {} if cube is None else {"cube": cube}

        def place(piece: OutputStrip) -> None:
            for name in names:
                if name == "cube" or (part := vars(piece)[name]) is None:
                    continue
                if len(self.layout.strips) == 1:
                    arrays[name] = part
                    continue
                if name not in arrays:
                    arrays[name] = zeros(part, (shape[0], *part.shape[1:]))
                arrays[name][piece.rows, ...] = part

        deque(self.run(plans, lambda piece: piece, place, cube), maxlen=0)
        return {name: zeros(like, shape, xp.bool) for name in names if name in MASKS} | arrays

    def call(self, step: Callable[..., Any], *arguments: Any) -> Any:
        return step(*arguments)

    def each(self, row_pass: RowPass, shared: Any) -> Generator[Any]:
        work = ((self._read(row_pass.rows(run, shared)), run, shared) for run in row_pass.runs)
        # On a device there is no reading to overlap, and threads would only queue for the interpreter.
        ahead = min(self.layout.ahead, len(row_pass.runs)) if namespace(self.scene.empty) is np else 1
        with closing(in_order(lambda arguments: row_pass(*arguments), work, ahead=ahead)) as outcomes:
            for left in reversed(range(len(row_pass.runs))):
                yield next(outcomes)
                if self.progress and row_pass.shares:
                    before, after = row_pass.shares
                    self.progress(after - (after - before) * left / len(row_pass.runs))

    def fold(self, combine: Callable[[Any, Any], Any], outcomes: Iterable[Any]) -> Any:
        return reduce(combine, outcomes)

    def _read(self, rows: slice | None) -> InputStrip | None:
        if rows is None:
            return None
        if not self.layout.whole:
            return self.scene.read(rows)
        self._whole = self._whole or self.scene.read(rows).on()
        return self._whole


def _mapped(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    cube = np.empty(shape, dtype)
    cube.reshape(-1)[:: mmap.PAGESIZE // cube.itemsize] = 0
    return cube
