"""What a comparison gives: rows to print or save as CSV, and panels to draw."""

import csv
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING

from clearcube.compare import figures
from clearcube.formats.atomic import staged
from clearcube.metrics import DECIMALS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METRIC_COLUMNS = tuple(DECIMALS)
REAL_COLUMNS = ("removed_rms", "mean_shift")
"""With no reference: the RMS of what a method removed, and the most that it moved a band's mean."""


@dataclass(frozen=True)
class Row:
    """One method on one case. If it failed, `scores` is empty and `error` says why."""

    method: str
    case: str
    scores: dict[str, float]
    seconds: float | None = None
    error: str = ""

    def printed(self, column: str) -> str:
        """One score, rounded for reading."""
        return format(self.scores[column], f".{DECIMALS[column]}f" if column in DECIMALS else ".4g")


@dataclass(frozen=True)
class Comparison:
    """Print it for the table."""

    columns: tuple[str, ...]
    rows: list[Row] = field(default_factory=list)
    panels: list[list[figures.Panel]] = field(default_factory=list, repr=False)

    def __str__(self) -> str:
        return "\n".join([header(self.columns), *(line(row, self.columns) for row in self.rows)])

    def save_csv(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write one line for each row, unrounded."""
        with (
            staged(path, overwrite=overwrite) as temporary,
            temporary.open("w", newline="", encoding="utf-8") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(["method", "case", *self.columns, "seconds", "error"])
            for row in self.rows:
                scores = [row.scores.get(column) for column in self.columns]
                writer.writerow(
                    [_inert(row.method), _inert(row.case), *scores, row.seconds, _inert(row.error)]
                )

    def figure(self) -> Figure:
        """The chosen bands of every result, side by side."""
        return figures.side_by_side(self.panels)

    def save_figure(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write `figure()` in the format that the suffix names."""
        figures.check_name(path)
        with staged(path, overwrite=overwrite) as temporary:
            self.figure().savefig(temporary)


def header(columns: tuple[str, ...]) -> str:
    """The table's first line. Widths are fixed, so that each row can be printed when it is done."""
    return _aligned("case", "method", [*columns, "seconds"], columns)


def line(row: Row, columns: tuple[str, ...]) -> str:
    """One row of the table."""
    seconds = "" if row.seconds is None else f"{row.seconds:.2f}"
    cells = [f"failed: {row.error}"] if row.error else [*map(row.printed, columns), seconds]
    return _aligned(row.case, row.method, cells, columns)


def _aligned(case: str, method: str, cells: list[str], columns: tuple[str, ...]) -> str:
    width = max(7, *map(len, columns))
    return "  ".join([f"{case:14}", f"{method:10}", *(cell.rjust(width) for cell in cells)]).rstrip()


def _inert(text: str) -> str:
    """`text` such that a spreadsheet does not take it for a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
