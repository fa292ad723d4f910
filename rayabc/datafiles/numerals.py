"""A column of cells to numbers, whichever decimal mark it was written with."""

import math
import re
from collections.abc import Sequence

import numpy as np

from rayabc.datafiles.sheets import Cell, Row
from rayabc.errors import InputError

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "?"}
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"
_GROUPERS = {".": "," + _SPACERS, ",": "." + _SPACERS}
_PATTERNS = {
    mark: re.compile(
        rf"[-+\u2212]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{groupers}]\d{{3}})+)"
        rf"([{mark}]\d*)?([eE][-+\u2212]?\d+)?",
        re.ASCII,
    )
    for mark, groupers in _GROUPERS.items()
}
_TO_PYTHON = {
    mark: str.maketrans(mark + "\N{MINUS SIGN}", ".-", groupers)
    for mark, groupers in _GROUPERS.items()
}


def parse(cell: Cell, mark: str) -> float:
    """The cell's value with `mark` as the decimal mark, or NaN."""
    if not isinstance(cell, str):
        return float(cell)
    if _PATTERNS[mark].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[mark]))
    return math.nan


def is_number(cell: Cell) -> bool:
    return any(math.isfinite(parse(cell, mark)) for mark in ".,")


def quoted(cell: Cell) -> str:
    """A cell as it can safely be shown in a message."""
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:40] + "...")


def column_values(
    rows: Sequence[Row], position: int, name: str, decimal: str | None, delimiter: str | None
) -> np.ndarray:
    """The numbers at `position` in each row: integers if all are whole, else floats."""
    cells = [row.at(position) for row in rows]

    def fault(index: int, text: str) -> InputError:
        return InputError(f"Row {rows[index].number}, column {quoted(name)}: {text}")

    readings = {mark: np.array([parse(cell, mark) for cell in cells]) for mark in decimal or ".,"}
    unread = {mark: ~np.isfinite(values) for mark, values in readings.items()}
    hopeless = np.flatnonzero(np.all([*unread.values()], axis=0))
    if hopeless.size:
        cell = cells[hopeless[0]]
        text = f"{quoted(cell)} is not a number."
        if str(cell).casefold() in _MISSING:
            text = f"the value is missing ({quoted(cell) if cell else 'the cell is empty'})."
        elif is_number(cell):
            text = f"{quoted(cell)} is not a number with {decimal!r} as the decimal mark."
        if hopeless.size > 1:
            text += f" {hopeless.size} of its {len(cells)} rows have no number."
        raise fault(hopeless[0], text)

    marks = [mark for mark in readings if not unread[mark].any()]
    if not marks:
        index = int(min(unread.values(), key=np.sum).argmax())
        raise fault(index, f"{quoted(cells[index])} has another decimal mark than other rows.")
    values = readings[marks[0]]
    if (differs := values != readings[marks[-1]]).any():
        index = int(differs.argmax())
        mark = _customary_mark(cells, delimiter)
        if mark is None:
            raise fault(
                index,
                f"{quoted(cells[index])} may mean {readings['.'][index]:g} or "
                f"{readings[','][index]:g}. Name the decimal mark: decimal='.' or ',' "
                "(--decimal on the command line).",
            )
        values = readings[mark]
    whole = np.all(values == np.rint(values)) and np.abs(values).max() < 2**53
    return values.astype(np.int64) if whole else values


def _customary_mark(cells: Sequence[Cell], delimiter: str | None) -> str | None:
    """What settles a column of the likes of 1.234, where the mark might group thousands."""
    mark = "," if delimiter == ";" else "."
    marked = [isinstance(cell, str) and mark in cell for cell in cells]
    return mark if all(marked) or (delimiter == "," and any(marked)) else None
