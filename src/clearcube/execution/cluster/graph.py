"""Schedule the steps as a Dask graph."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, TypeAlias

from dask import delayed

from clearcube.engine.arrays import Progress
from clearcube.execution.scene import InputStrip
from clearcube.execution.steps import Sweep

Delayed: TypeAlias = Any


class Graph:
    """Each step becomes a task, which reads its rows as `read(rows, needs(those that it may reach))`."""

    progress: Progress | None = None

    def __init__(
        self, read: Callable[[slice, Any], InputStrip], needs: Callable[[slice], Any] = lambda _: None
    ) -> None:
        self.read, self.needs = read, needs

    def call(self, step: Callable[..., Any], *arguments: Delayed) -> Delayed:
        return delayed(step)(*arguments)

    def each(self, sweep: Sweep, shared: Delayed) -> list[Delayed]:
        return [
            delayed(partial(_read_and_run, self.read, sweep, run))(
                self.needs(slice(run.start - sweep.margin, run.stop + sweep.margin)), shared
            )
            for run in sweep.runs
        ]

    def fold(self, combine: Callable[[Any, Any], Any], outcomes: Iterable[Delayed]) -> Delayed:
        return reduce(delayed(partial(combine)), outcomes)


def _read_and_run(
    read: Callable[[slice, Any], InputStrip], sweep: Sweep, run: slice, needed: Any, shared: Any
) -> Any:
    rows = sweep.rows(run, shared)
    return sweep(None if rows is None else read(rows, needed), run, shared)
