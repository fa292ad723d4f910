"""Where in a file the table is: its sheet, its header and its rows of data."""

import itertools
import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from rayabc.datafiles.numerals import is_number, quoted
from rayabc.datafiles.sheets import Cell, Row, Sheet
from rayabc.errors import InputError, RayABCWarning

ROWS_SEARCHED = 1000
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A|#NV")
_TOTAL = re.compile(r"(grand |sub)?(total|sum|summe|gesamt|mean|average)s?:?", re.IGNORECASE)


def folded(name: Cell) -> str:
    """A column's name without letter case, spaces or underscores."""
    return re.sub(
        r"^#+|[\s_\u200b\ufeff]+", "", unicodedata.normalize("NFKC", str(name))
    ).casefold()


def listed(cells: Sequence[Cell]) -> str:
    return ", ".join(map(quoted, cells[:20])) + (", ..." if len(cells) > 20 else "")


@dataclass(frozen=True)
class Table:
    sheet: Sheet
    header: Row

    def position(self, name: str) -> int:
        cells = self.header.cells
        found = [index for index, cell in enumerate(cells) if folded(cell) == folded(name)]
        if len({cells[index] for index in found}) == len(found):
            found = [index for index in found if cells[index] == name] or found
        if len(found) > 1:
            raise InputError(
                f"Row {self.header.number} names both column {found[0] + 1} and column "
                f"{found[1] + 1} {quoted(name)}. Rename one."
            )
        return found[0]

    def rows(self, positions: Sequence[int]) -> list[Row]:
        """The rows of data, given the columns that should hold numbers."""
        below = list(self.sheet.rows(self.header.number))[1:]
        rows = [row for row in below if not _is_comment(row, positions)]
        if not rows:
            raise InputError(f"There are no data below the header in row {self.header.number}.")
        width = len(self.header.cells)
        for row in rows if self.sheet.delimiter else ():
            if any(row.cells[width:]):
                raise InputError(
                    f"Row {row.number} has {len(row.cells)} cells and the header has {width}. "
                    f"Put quotation marks around values that hold {self.sheet.delimiter!r}."
                )
        if _width(self.header) == 1:
            _warn_of_gaps(below)
        return rows


def find_table(sheets: Sequence[Sheet], names: Sequence[str]) -> Table:
    """The one table whose header has all the names."""
    tables = [Table(sheet, header) for sheet in sheets if (header := _header(sheet, names))]
    if not tables:
        raise _no_such_columns(sheets, names)
    if len(tables) > 1 and tables[0].sheet.name is not None:
        raise InputError(
            f"The sheets {listed([str(table.sheet.name) for table in tables])} all have these "
            "columns. Name one with sheet= (--sheet on the command line)."
        )
    return max(tables, key=lambda table: (not _has_hash(table.header), len(table.header.cells)))


def refuse_total(rows: Sequence[Row]) -> None:
    """A sum under a column looks like one more observation."""
    for position, cell in enumerate(rows[-1].cells):
        if _TOTAL.fullmatch(str(cell)) and rows[0].at(position) != cell:
            raise InputError(
                f"Row {rows[-1].number} is labelled {quoted(cell)}, so it does not look like an "
                "observation. Delete it, or start it with '# '."
            )


def _header(sheet: Sheet, names: Sequence[str]) -> Row | None:
    """The last row with all the names before numbers start, since a title may have them too."""
    wanted, header, positions = set(map(folded, names)), None, list[int]()
    for row in itertools.islice(sheet.rows(), ROWS_SEARCHED if names else 0):
        cells = [folded(cell) for cell in row.cells]
        if any(is_number(row.at(position)) for position in positions) and not _has_hash(row):
            break
        if wanted.issubset(cells) and (header is None or _has_hash(header) or not _has_hash(row)):
            header, positions = row, [cells.index(name) for name in wanted]
    return header


def _no_such_columns(sheets: Sequence[Sheet], names: Sequence[str]) -> InputError:
    wanted = set(map(folded, names))

    def likeness(pair: tuple[Row, Row]) -> tuple[int, bool, bool, int]:
        row, following = pair
        tops_numbers = any(map(is_number, following.cells)) and not _has_hash(following)
        words = sum(cell != "" and not is_number(cell) for cell in row.cells)
        known = len(wanted.intersection(map(folded, row.cells)))
        return known, tops_numbers and words > 0, words == _width(row), words

    pairs = [
        pair
        for sheet in sheets
        for pair in itertools.pairwise(itertools.islice(sheet.rows(), ROWS_SEARCHED))
    ]
    if not pairs:
        return InputError("It holds no table: that needs a row of column names, then the data.")
    header = max(pairs, key=likeness)[0]
    cells = [cell for cell in header.cells if cell != ""]
    unknown = [name for name in names if folded(name) not in map(folded, cells)]
    problem = f"There is no column {listed(unknown)}." if unknown else "Name a column to read."
    if all(map(is_number, cells)):
        return InputError(f"{problem} The data need a row of column names above them.")
    return InputError(f"{problem} The header in row {header.number} has {listed(cells)}.")


def _width(row: Row) -> int:
    return sum(cell != "" for cell in row.cells)


def _has_hash(row: Row) -> bool:
    return str(row.cells[0]).startswith("#")


def _is_comment(row: Row, positions: Sequence[int]) -> bool:
    first = str(row.cells[0])
    if not _has_hash(row) or _SPREADSHEET_ERROR.fullmatch(first):
        return False
    if first[1:2].isdigit() or (
        first[1:2].isalpha() and any(is_number(row.at(position)) for position in positions)
    ):
        raise InputError(
            f"Row {row.number} starts with {quoted(first)}, so it may be a comment or data. "
            "Put a space after the # to leave the row out, or remove the # to keep it."
        )
    return True


def _warn_of_gaps(rows: Sequence[Row]) -> None:
    for row, following in itertools.pairwise(rows):
        if following.number > row.number + 1:
            message = (
                f"Skipped empty rows between the values, the first being row {row.number + 1}. "
                "In a table of one column these may be missing values."
            )
            warnings.warn(message, RayABCWarning, stacklevel=5)
            return
