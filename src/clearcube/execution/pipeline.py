"""Run a plan on this machine: sample, fit, survey, then strip after strip within the memory budget."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import TypeVar

from clearcube import methods
from clearcube.engine.arrays import Array, Progress
from clearcube.engine.layout import StripWindow
from clearcube.engine.settings import Settings
from clearcube.engine.threads import add, in_order
from clearcube.execution.plan import (
    InputStrip,
    OutputStrip,
    Plan,
    check_and_lay_out,
    fit,
    gather,
    sample_part,
)

Item = TypeVar("Item")

# The time of each stage for one value, in units of `apply`; they only pace the progress bar.
FIT_COST = 3.0
SURVEY_COST = 0.7


def run(
    source: Array, settings: Settings, *, mask: Array | None = None, progress: Progress | None = None
) -> tuple[Plan, Iterator[OutputStrip]]:
    """Fit now, and return the plan with an iterator that denoises the strips in order as it is read.

    `source` and `mask` need only a (rows, cols, bands) `shape` and `[start:stop, ...]`. They are read from
    the calling thread alone, so a file's library need not be thread-safe.
    """
    shape = tuple(source.shape)
    layout = check_and_lay_out(shape, settings)
    report = progress or (lambda share: None)

    def read(rows: slice) -> InputStrip:
        return InputStrip(source[rows, ...], None if mask is None else mask[rows, ...], rows.start)

    sample = gather([sample_part(read(rows), layout.sample_cols) for rows in layout.sample_rows])
    surveys = methods.by_name(settings.method).surveys
    fit_cost = FIT_COST * sample.stored.size / (shape[0] * shape[1] * shape[2])
    whole_cost = fit_cost + SURVEY_COST * surveys + 1
    fitted, surveyed = fit_cost / whole_cost, 1 - 1 / whole_cost

    plan, whole = fit(sample, shape, settings, lambda share: report(share * fitted))
    del sample
    if whole is not None:
        report(1.0)
        return plan, iter([whole])

    def paced(items: Iterable[Item], begin: float, end: float) -> Iterator[Item]:
        for done, item in enumerate(items, 1):
            yield item
            report(end - (end - begin) * (1 - done / len(layout.cuts)))

    if surveys:
        statistics = in_order(plan.survey, (read(cut.kept) for cut in layout.cuts), ahead=layout.ahead)
        plan = plan.adapted(reduce(add, paced(statistics, fitted, surveyed)))

    def finish(work: tuple[InputStrip, StripWindow]) -> OutputStrip:
        return plan.apply(work[0], work[1].kept)

    pieces = in_order(finish, ((read(cut.read), cut) for cut in layout.cuts), ahead=layout.ahead)
    return plan, paced(pieces, surveyed, 1.0)
