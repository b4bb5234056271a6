"""Schedule the steps as a Dask graph."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

from dask import delayed

from clearcube.engine.arrays import Progress
from clearcube.execution.scene import InputStrip
from clearcube.execution.steps import RowPass

type Delayed = Any


class Graph:
    """Each step becomes a task, which reads its rows as `read(rows, needs(those that it may reach))`."""

    progress: Progress | None = None

    def __init__(
        self, read: Callable[[slice, Any], InputStrip], needs: Callable[[slice], Any] = lambda _: None
    ) -> None:
        self.read, self.needs = read, needs

    def call(self, step: Callable[..., Any], *arguments: Delayed) -> Delayed:
        return delayed(step)(*arguments)

    def each(self, row_pass: RowPass, shared: Delayed) -> list[Delayed]:
        return [
            delayed(partial(_read_and_run, self.read, row_pass, run))(
                self.needs(slice(run.start - row_pass.margin, run.stop + row_pass.margin)), shared
            )
            for run in row_pass.runs
        ]

    def fold(self, combine: Callable[[Any, Any], Any], outcomes: Iterable[Delayed]) -> Delayed:
        return reduce(delayed(partial(combine)), outcomes)


def _read_and_run(
    read: Callable[[slice, Any], InputStrip], row_pass: RowPass, run: slice, needed: Any, shared: Any
) -> Any:
    rows = row_pass.rows(run, shared)
    return row_pass(None if rows is None else read(rows, needed), run, shared)
