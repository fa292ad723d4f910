"""Columns of numbers from a CSV, TSV or xlsx file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rayabc import validation
from rayabc.datafiles.header import Table, find_table, folded, listed, refuse_total
from rayabc.datafiles.numerals import column_values, parse, quoted
from rayabc.datafiles.sheets import Row, Sheet, open_sheets
from rayabc.errors import InputError


def read_data(
    path: str | os.PathLike[str],
    columns: str | Sequence[str],
    *,
    where: Mapping[str, Any] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> Any:
    """One column as an array, or a list of columns as a DataFrame, in the file's row order.

    Names are matched without regard to letter case, spaces and underscores. `where` keeps the
    rows of a long table that have the given values, as in `{"site": "north"}`. `sheet` and
    `decimal` ("." or ",") are needed only where the file is ambiguous, and the error says so.
    A cell that is empty or is not a number raises `InputError` with its row and column.
    """
    import pandas as pd

    names = [str(name) for name in ([columns] if np.ndim(columns) == 0 else columns)]
    if not all(map(folded, names)) or len(set(names)) < len(names):
        raise InputError(f"Each column must be named, and only once: {listed(names)}.")
    if not isinstance(where, Mapping | None):
        raise InputError(f"where must map column names to values, not {where!r}.")
    validation.choice("decimal", decimal, (None, ".", ","))
    try:
        sheets = _named(open_sheets(Path(path).expanduser()), sheet)
        values = _read(sheets, names, where or {}, decimal)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return values[names[0]] if np.ndim(columns) == 0 else pd.DataFrame(values)


def _read(
    sheets: list[Sheet], names: list[str], where: Mapping[str, Any], decimal: str | None
) -> dict[str, np.ndarray]:
    table = find_table(sheets, [*names, *where] if names else [])
    positions = [table.position(name) for name in names]
    rows = table.rows(positions)
    for name, value in where.items():
        rows = _matching(table, rows, name, value)
    refuse_total(rows)
    return {
        name: column_values(rows, at, str(table.header.at(at)), decimal, table.sheet.delimiter)
        for name, at in zip(names, positions, strict=True)
    }


def _named(sheets: list[Sheet], name: str | None) -> list[Sheet]:
    if name is None:
        return sheets
    titles = [sheet.name for sheet in sheets if sheet.name is not None]
    found = [sheet for sheet in sheets if sheet.name == name] or [
        sheet for sheet in sheets if sheet.name and folded(sheet.name) == folded(name)
    ]
    if not found:
        known = f"It has {listed(titles)}." if titles else "It is a text file."
        raise InputError(f"There is no sheet {quoted(name)}. {known}")
    return found


def _matching(table: Table, rows: list[Row], name: str, value: Any) -> list[Row]:
    position = table.position(name)
    first_rows = {row.at(position): row.number for row in reversed(rows)}
    spellings = sorted(first_rows, key=first_rows.__getitem__)
    if "" in first_rows:
        raise InputError(
            f"Row {first_rows['']}, column {quoted(name)}: the cell is empty, so there is no "
            "telling whether the row belongs to the data."
        )
    text = str(value).strip()
    found = [
        cell
        for cell in spellings
        if folded(cell).rstrip(".,;:") == folded(text).rstrip(".,;:")
        or parse(str(cell).replace(",", "."), ".") == parse(text.replace(",", "."), ".")
    ]
    if not found:
        raise InputError(
            f"No row has {quoted(text)} in column {quoted(name)}, which holds {listed(spellings)}."
        )
    if len(set(map(str, found))) > 1:
        raise InputError(
            f"Column {quoted(name)} has {quoted(found[0])} in row {first_rows[found[0]]} and "
            f"{quoted(found[1])} in row {first_rows[found[1]]}. Spell them alike if they are one "
            "group, or further apart if they are two."
        )
    return [row for row in rows if row.at(position) in found]
