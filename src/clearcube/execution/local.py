"""Schedule the steps on this machine's threads, within the memory budget."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import reduce
from typing import Any

from clearcube.engine.arrays import Array, Progress, namespace, native, zeros
from clearcube.engine.threads import in_order
from clearcube.engine.units import float_dtype
from clearcube.execution.scene import InputStrip, OutputStrip, Scene
from clearcube.execution.steps import Plans, Steps, Sweep


class LocalJob:
    """One scene on this machine.

    The calling thread alone reads and writes, so a file's library need not be thread-safe.
    """

    def __init__(self, scene: Scene, steps: Steps, progress: Progress | None = None) -> None:
        self.scene, self.steps, self.layout, self.progress = scene, steps, steps.layout, progress
        self._whole: InputStrip | None = None

    def fit(self) -> Plans:
        """Fit, and keep the plans for `run`."""
        self.plans = self.steps.fit(self)
        return self.plans

    def run(
        self, encode: Callable[[OutputStrip], Any], write: Callable[[Any], Any], out: Array | None = None
    ) -> Generator[Any, None, None]:
        """Yield what `write` gives for each strip, while other threads denoise and `encode` the next."""
        with closing(self.steps.apply(self, self.plans, encode, out)) as encoded:
            yield from map(write, encoded)

    def collect(self) -> dict[str, Array]:
        """The arrays of `OutputStrip` for the whole scene. Values are written straight into their place."""
        shape, like = self.steps.shape, native(self.scene.values[:0, ...])
        xp = namespace(like)
        arrays = {"cube": xp.empty(shape, dtype=float_dtype(like), device=like.device)}

        def place(piece: OutputStrip) -> None:
            for name in ("replaced", "saturated", "coefficients"):
                if (part := vars(piece)[name]) is None:
                    continue
                if self.layout.whole:
                    arrays[name] = part
                    continue
                if name not in arrays:
                    arrays[name] = zeros(part, (shape[0], *part.shape[1:]))
                arrays[name][piece.rows, ...] = part

        deque(self.run(lambda piece: piece, place, arrays["cube"]), maxlen=0)
        return {name: zeros(like, shape, xp.bool) for name in ("replaced", "saturated")} | arrays

    def call(self, step: Callable[..., Any], *arguments: Any) -> Any:
        return step(*arguments)

    def each(self, sweep: Sweep, shared: Any) -> Generator[Any, None, None]:
        work = ((self._read(sweep.rows(run, shared)), run, shared) for run in sweep.runs)
        ahead = min(self.layout.ahead, len(sweep.runs))
        with closing(in_order(lambda arguments: sweep(*arguments), work, ahead=ahead)) as outcomes:
            for left in reversed(range(len(sweep.runs))):
                yield next(outcomes)
                if self.progress and sweep.shares:
                    before, after = sweep.shares
                    self.progress(after - (after - before) * left / len(sweep.runs))

    def fold(self, combine: Callable[[Any, Any], Any], outcomes: Iterable[Any]) -> Any:
        return reduce(combine, outcomes)

    def _read(self, rows: slice | None) -> InputStrip | None:
        if rows is None:
            return None
        if not self.layout.whole:
            return self.scene.read(rows)
        self._whole = self._whole or self.scene.read(rows).on()
        return self._whole
