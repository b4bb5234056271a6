"""Find the block of numbers in a text table, as spreadsheets and scripts save one."""

import csv
import re
import unicodedata
from dataclasses import dataclass

import numpy as np

type Cells = list[float | str]

# Each is a delimiter and a decimal mark; a space stands for any run of blanks.
DIALECTS = [(delimiter, decimal) for delimiter in ",;\t| " for decimal in ".,"]
# A spreadsheet's error, such as #DIV/0! or #N/A, is a faulty cell and no comment.
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)[# ]*")
# What stands in for a number, and digits without a word: a number in a form that is not understood.
UNUSABLE = re.compile(
    r"#.+|n[./]?[ad]\.?|[+-]?(nan|inf\w*)|null|none|missing|[-–—?.*]+|[\W\de]*\d[\W\de]*", re.I
)
REMARKS = re.compile(r"note|comment|remark", re.I)
AXIS = re.compile(r"wave_?l|wv?l\b|lambda|λ", re.I)


@dataclass(frozen=True)
class Series:
    """One column or row of numbers."""

    name: str
    values: np.ndarray


def read_series(text: str, length: int, *, any_length: bool = False) -> list[Series]:
    """The table's columns or its rows, whichever hold `length` numbers.

    With `any_length`, a table of another length is read too, along its names or else its longer side.
    Titles, names, `#` comments and empty lines may surround the numbers. Every dialect is tried; a table
    that reads in two ways is refused, and so is one with an empty or unusable cell.
    """
    lines = unicodedata.normalize("NFKC", text).replace("−", "-").splitlines()
    # Splitting at blanks would close the gap that an empty cell leaves between two tabs.
    has_tabs = any(re.search(r"\d *\t", line) for line in lines)
    outcomes: list[tuple[tuple[int, int], list[Series] | ValueError, str]] = []
    for delimiter, decimal in DIALECTS:
        if not (delimiter == " " and has_tabs):
            rows, fit = _rows(lines, delimiter, decimal)
            try:
                outcomes.append((fit, _series(rows, length, any_length), delimiter))
            except ValueError as error:
                outcomes.append((fit, error, delimiter))
    outcomes.sort(key=lambda outcome: outcome[0], reverse=True)
    # A fault in the dialect that fits best is the table's. Blanks also split titles, so they fit too well.
    best = max(fit for fit, _, delimiter in outcomes if delimiter != " ")
    readings = [found for fit, found, _ in outcomes if fit >= best and isinstance(found, list)]
    if not readings:
        raise next(found for _, found, _ in outcomes if isinstance(found, ValueError))
    named = [reading for reading in readings if all(series.name for series in reading)]
    if not named and len({len(reading) for reading in readings}) > 1:
        raise ValueError("a comma may be a decimal mark or a separator here: add a line of column names")
    return (named or readings)[0]


def _rows(lines: list[str], delimiter: str, decimal: str) -> tuple[dict[int, Cells], tuple[int, int]]:
    """The cells of each line, by its number, and how well the dialect fits: digits read, then names."""
    group = "[, ']" if decimal == "." else "[. ']"
    fraction = rf"[{decimal}]\d+"
    plain = rf"(\d+({fraction}|\.(?!\d))?|{fraction})(e[+-]?\d+)?"
    number = re.compile(rf"[+-]?({plain}|\d{{1,3}}({group}\d{{3}})+{fraction})", re.I)

    def parsed(cell: str) -> float | str:
        return float(re.sub(group, "", cell).replace(",", ".")) if number.fullmatch(cell) else cell

    rows: dict[int, Cells] = {}
    digits = names = 0
    for place, line in enumerate(lines, 1):
        comment = COMMENT.match(line)
        text = line[comment.end() :] if comment else line
        text = " ".join(text.split()) if delimiter == " " else text
        cells = [
            cell.strip() for cell in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        ]
        # A rule of dashes is no line of the table, but a comment before the numbers may name them.
        if ("".join(cells).strip("-=") or cells == ["-"]) and not (comment and digits):
            rows[place] = [cell if comment else parsed(cell) for cell in cells]
            digits += sum(len(re.findall(r"\d", cells[index])) for index in _numeric(rows[place]))
            names = names if digits or delimiter == " " else len(cells)
    widest = max((len(cells) for cells in rows.values() if _numeric(cells)), default=0)
    if delimiter == " ":
        # Names with blanks in them cannot be matched to their columns.
        rows = {place: cells for place, cells in rows.items() if len(cells) <= widest or _numeric(cells)}
    return rows, (digits, names if names == widest else 0)


def _numeric(cells: Cells) -> list[int]:
    return [index for index, cell in enumerate(cells) if isinstance(cell, float)]


def _is_unusable(cell: float | str) -> bool:
    return isinstance(cell, str) and bool(UNUSABLE.fullmatch(cell))


def _series(rows: dict[int, Cells], length: int, any_length: bool) -> list[Series]:
    columns = max(map(_numeric, reversed(rows.values())), key=len, default=[])
    if not columns:
        raise ValueError("found no numbers")
    width = max(map(len, rows.values()))
    grid = {place: cells + [""] * (width - len(cells)) for place, cells in rows.items()}
    height = sum(_numeric(cells) == columns for cells in rows.values())
    first, last = _extent(
        rows, grid, columns, len(columns) == length or (any_length and len(columns) > height)
    )
    body = {place: cells for place, cells in grid.items() if first <= place <= last}

    # A heading has a cell over each series, but perhaps the first, and no more than the table has.
    above = [grid[place] for place in grid if place < first and len(rows[place]) <= len(rows[first]) + 1]
    above = [cells for cells in above if all(cells[index] != "" for index in columns[1:] or columns)][-2:]
    headings = [" ".join(str(cells[index]) for cells in above).strip() for index in range(width)]
    labels = [" ".join(map(str, cells[: columns[0]])).strip() for cells in body.values()]
    in_rows = _runs_in_rows([headings[index] for index in columns], labels, length, any_length)
    _check_cells(body, columns, headings, labels, in_rows)
    if in_rows is None:
        raise ValueError(
            f"expected a number for each of the cube's {length} bands, but lines {first} to {last} "
            f"hold {len(body)} rows of {len(columns)}"
        )
    table = np.array([[cells[index] for index in columns] for cells in body.values()], dtype=np.float64)
    if in_rows:
        return [Series(name, row) for name, row in zip(labels, table, strict=True)]
    return [Series(headings[index], column) for index, column in zip(columns, table.T, strict=True)]


def _extent(
    rows: dict[int, Cells], grid: dict[int, Cells], columns: list[int], wide: bool
) -> tuple[int, int]:
    """The table's first and last line. One without a number belongs to it if it is plainly meant to."""

    def belongs(place: int) -> bool:
        cells = [grid[place][index] for index in columns]
        above = [grid[line] for line in grid if line < place]
        if not any(cell != "" for cell in cells):
            return wide and len(rows[place]) > columns[-1] and any(line[columns[-1]] != "" for line in above)
        if not wide and len(cells) > 1 and _numeric(cells) == [*range(1, len(cells))]:
            # Numbers may name the columns, but not under other names, nor beside a spoilt number.
            named = any(all(line[index] != "" for index in columns) for line in above)
            if named or re.search(r"\d", str(cells[0])):
                return True
        return all(cell == "" or _is_unusable(cell) for cell in cells)

    places = [place for place, cells in grid.items() if _numeric(cells)]
    first, last = next(place for place in places if not _is_title(grid[place], columns, wide)), places[-1]
    while first - 1 in grid and belongs(first - 1):
        first -= 1
    while last + 1 in grid and belongs(last + 1):
        last += 1
    return first, last


def _check_cells(
    body: dict[int, Cells], columns: list[int], headings: list[str], labels: list[str], in_rows: bool | None
) -> None:
    """Raise for the first cell that should hold a number and does not, or the reverse."""
    for index, heading in enumerate(headings):
        cells, in_columns = [row[index] for row in body.values()], in_rows is False
        is_void = all(cell == "" or _is_unusable(cell) for cell in cells) and not REMARKS.search(heading)
        is_void &= bool(heading or any(cells)) if index > columns[0] else in_columns and any(cells)
        wanted = index in columns or is_void or (not in_columns and columns[0] < index < columns[-1])
        for place, label, cell in zip(body, labels, cells, strict=True):
            if isinstance(cell, float) and index not in columns:
                raise ValueError(f"line {place} holds numbers in other cells than the rest")
            if isinstance(cell, str) and wanted:
                name = label if in_rows or not heading else heading
                where = f"line {place}, cell {index + 1}" + (f" of {name[:40]!r}" if name else "")
                raise ValueError(
                    f"{where}: expected a number, found {repr(cell[:40]) if cell else 'nothing'}"
                )


def _is_title(cells: Cells, columns: list[int], wide: bool) -> bool:
    """Whether a line above the table is a title or heading that has numbers, and no series with gaps."""
    numeric, opening = _numeric(cells), cells[columns[0]]
    if numeric == columns or any(_is_unusable(cells[index]) for index in columns):
        return False
    if wide:
        is_setting = len(numeric) == 1 and isinstance(cells[0], str) and cells[0] != ""
        has_words = any(isinstance(cells[index], str) and cells[index] for index in columns)
        return 2 * len(numeric) < len(columns) and (is_setting or has_words)
    if opening == "":
        return all(float(cells[index]).is_integer() for index in numeric)
    return isinstance(opening, str) and not opening[0].isdigit()


def _runs_in_rows(headings: list[str], labels: list[str], length: int, any_length: bool) -> bool | None:
    """Whether the series are the rows; None if neither they nor the columns have a length that will do."""
    fits = {True: len(headings) == length, False: len(labels) == length}
    if AXIS.search(headings[0]) and len(headings) > 1 and not AXIS.search(headings[-1]):
        return False if fits[False] or any_length else None
    if fits[True] != fits[False] and not (any_length and AXIS.search(labels[0])):
        return fits[True]
    if not (fits[True] or any_length):
        return None
    if any(headings) != any(labels):
        return any(labels)
    if len(headings) == len(labels) > 1:
        raise ValueError("the table is square: name either its columns or its rows, whichever are spectra")
    return len(headings) >= len(labels)
