"""Find the block of numbers in a text table, as spreadsheets and scripts save one."""

import csv
import re
import unicodedata
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

Cells: TypeAlias = list[float | str]

# Each is a delimiter and a decimal mark; a space stands for any run of blanks.
DIALECTS = [(delimiter, decimal) for delimiter in ",;\t| " for decimal in ".,"]
# A spreadsheet's error, such as #DIV/0! or #N/A, is a faulty cell and no comment.
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)[# ]*")
# Digits without a word: a number in a form that is not understood, never a name.
UNREAD_NUMBER = re.compile(r"[\W\de]*\d[\W\de]*", re.I)


@dataclass(frozen=True)
class Series:
    """One column or row of numbers."""

    name: str
    values: np.ndarray


def read_series(text: str, length: int) -> list[Series]:
    """The table's columns or its rows, whichever hold `length` numbers.

    Titles, names, `#` comments and empty cells may surround the numbers. Every dialect is tried, and a
    table that reads in two ways is refused.
    """
    lines = unicodedata.normalize("NFKC", text).replace("−", "-").splitlines()
    readings, failures = [], []
    for dialect in DIALECTS:
        rows = _rows(lines, *dialect)
        try:
            readings.append(_series(rows, length))
        except ValueError as error:
            failures.append((sum(len(_numeric(cells)) for cells in rows.values()), error))
    if not readings:
        raise max(failures, key=lambda failure: failure[0])[1]
    named = [reading for reading in readings if all(series.name for series in reading)]
    if not named and len({len(reading) for reading in readings}) > 1:
        raise ValueError("a comma may be a decimal mark or a separator here: add a line of column names")
    return (named or readings)[0]


def _rows(lines: list[str], delimiter: str, decimal: str) -> dict[int, Cells]:
    """The cells of each line, by its number, without the empty ones at its end."""
    group = "[, ']" if decimal == "." else "[. ']"
    fraction = rf"[{decimal}]\d+"
    plain = rf"(\d+({fraction}|\.(?!\d))?|{fraction})(e[+-]?\d+)?"
    number = re.compile(rf"[+-]?({plain}|\d{{1,3}}({group}\d{{3}})+{fraction})", re.I)

    def parsed(cell: str) -> float | str:
        return float(re.sub(group, "", cell).replace(",", ".")) if number.fullmatch(cell) else cell

    rows = {}
    for place, line in enumerate(lines, 1):
        comment = COMMENT.match(line)
        text = line[comment.end() :] if comment else line
        text = " ".join(text.split()) if delimiter == " " else text
        cells = [
            cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        ]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[place] = [cell if comment else parsed(cell) for cell in cells]
    return rows


def _numeric(cells: Cells) -> list[int]:
    return [index for index, cell in enumerate(cells) if isinstance(cell, float)]


def _series(rows: dict[int, Cells], length: int) -> list[Series]:
    counts = {place: len(_numeric(cells)) for place, cells in rows.items() if _numeric(cells)}
    if not counts:
        raise ValueError("found no numbers")
    columns = _numeric(rows[max(reversed(counts), key=lambda place: counts[place])])
    # Above the block, a line with few numbers is a title, and so is any that a whole column does not need.
    body = list(counts)
    while _numeric(rows[body[0]]) != columns and (2 * counts[body[0]] < len(columns) or len(body) > length):
        del body[0]
    in_rows = len(columns) == length
    for place in body:
        for index, cell in enumerate(rows[place] + [""] * (columns[-1] + 1 - len(rows[place]))):
            wanted = index in columns or (not in_rows and UNREAD_NUMBER.fullmatch(str(cell)))
            if wanted and isinstance(cell, str):
                raise ValueError(f"line {place}, cell {index + 1}: expected a number, found {cell[:40]!r}")
        if _numeric(rows[place]) != columns:
            raise ValueError(f"line {place} holds numbers in other cells than the rest")

    table = np.array([[rows[place][index] for index in columns] for place in body], dtype=np.float64)
    width = max(len(rows[place]) for place in body)
    above = [cells for place, cells in rows.items() if place < body[0] and len(cells) == width][-2:]
    headings = [" ".join(str(cells[index]) for cells in above).strip() for index in columns]
    labels = [" ".join(map(str, rows[place][: columns[0]])) for place in body]
    if in_rows and len(table) == length > 1:
        if any(headings) == any(labels):
            raise ValueError(
                "the table is square: name either its columns or its rows, whichever are spectra"
            )
        in_rows = any(labels)
    if in_rows:
        return [Series(name, row) for name, row in zip(labels, table, strict=True)]
    if len(table) == length:
        return [Series(name, column) for name, column in zip(headings, table.T, strict=True)]
    raise ValueError(
        f"expected a number for each of the cube's {length} bands, but lines {body[0]} to {body[-1]} "
        f"hold {len(table)} rows of {len(columns)}"
    )
