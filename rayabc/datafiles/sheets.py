"""Files to numbered rows of cells, with no opinion on what the cells mean."""

import csv
import datetime
import io
import itertools
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from rayabc.errors import InputError, StorageError
from rayabc.limits import MAX_FILE_BYTES, MAX_FILE_CELLS, MAX_UNPACKED_BYTES

# A spreadsheet's numbers arrive as numbers. Everything else is text, and "" when empty.
Cell = str | float


class Row(NamedTuple):
    number: int
    cells: list[Cell]

    def at(self, position: int) -> Cell:
        return self.cells[position] if position < len(self.cells) else ""


@dataclass(frozen=True)
class Sheet:
    """A worksheet, or a text file cut at one delimiter.

    `rows(start)` yields the rows that are not blank, from that row number on. With no `start`
    it yields them all, and overlooks the stray quotation marks of a title.
    """

    rows: Callable[..., Iterator[Row]]
    name: str | None = None
    delimiter: str | None = None


def open_sheets(path: Path) -> list[Sheet]:
    """Each worksheet of a workbook, or each way to cut a text file."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise _too_large(f"{MAX_FILE_BYTES // 10**6} MB")
    return _worksheets(content) if content.startswith(b"PK\x03\x04") else _text_sheets(content)


def _too_large(limit: str) -> InputError:
    return InputError(f"It is over the limit of {limit}. Save just the columns that you need.")


def _unreadable(cause: str) -> InputError:
    return InputError(f"It is not a CSV, TSV or xlsx file ({cause}). Save it as one of these.")


def _text_sheets(content: bytes) -> list[Sheet]:
    from charset_normalizer import from_bytes

    matches = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=9)
    decoded = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if decoded is None or "\0" in (text := str(decoded)):
        raise _unreadable("it holds bytes that are not text")
    if sum(map(text.count, "\t;,\n")) > MAX_FILE_CELLS:
        raise _too_large(f"{MAX_FILE_CELLS:,} cells")
    # An unpaired quotation mark in a comment would swallow the lines after it.
    lines = [
        line.replace('"', "") if line.lstrip().startswith("#") else line
        for line in io.StringIO(text, newline=None)
    ]
    return [Sheet(partial(_text_rows, lines, mark), delimiter=mark) for mark in "\t;,"]


def _text_rows(lines: list[str], delimiter: str, start: int | None = None) -> Iterator[Row]:
    first = number = start or 1
    remaining = itertools.islice(lines, first - 1, None)
    reader = csv.reader(remaining, delimiter=delimiter, skipinitialspace=True, strict=bool(start))
    try:
        for cells in reader:
            # A lone "" is how programs write a missing value in a table of one column.
            if any(map(str.strip, cells)) or lines[number - 1].strip() == '""':
                yield Row(number, [cell.strip() for cell in cells])
            number = first + reader.line_num
    except csv.Error as error:
        if start:
            raise InputError(f"Row {number} has a stray quotation mark ({error}).") from None


def _worksheets(content: bytes) -> list[Sheet]:
    import openpyxl

    sheets, n_cells = [], 0
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise _too_large(f"{MAX_UNPACKED_BYTES // 10**6} MB when unpacked")
        # openpyxl warns of styles and extensions that it drops; only values matter here.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            for worksheet in book.worksheets:
                worksheet.reset_dimensions()  # Some writers state too small a range.
                rows = []
                for number, values in enumerate(worksheet.values, 1):
                    n_cells += max(len(values), 1)
                    if n_cells > MAX_FILE_CELLS:
                        raise _too_large(f"{MAX_FILE_CELLS:,} cells")
                    cells = [_cell(value) for value in values]
                    if any(cell != "" for cell in cells):
                        rows.append(Row(number, cells))
                sheets.append(Sheet(partial(_rows_from, rows), name=worksheet.title))
    except InputError:
        raise
    except Exception as error:  # A damaged workbook can fail anywhere in zip or XML parsing.
        raise _unreadable(str(error)) from None
    return sheets


def _rows_from(rows: list[Row], start: int = 1) -> Iterator[Row]:
    return (row for row in rows if row.number >= start)


def _cell(value: Any) -> Cell:
    if type(value) in (int, float):
        return value
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()
