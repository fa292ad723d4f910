"""Stored results as one HTML page that needs no other file and runs no script."""

import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import xarray as xr

from rayabc.errors import InputError, RayABCWarning, StorageError
from rayabc.report.digest import Table, digest, kind_of
from rayabc.report.gallery import pictures
from rayabc.storage.netcdf import load, replacing
from rayabc.sweeps.table import as_text
from rayabc.version import __version__

MOST_ROWS, MOST_COLUMNS = 500, 60
_MOST_VALUES = 30
_QUESTIONS = {
    "ceiling": "How much could a better sampler win?",
    "calibration": "Are the posterior's intervals honest, and how narrow are they?",
    "goodness_of_fit": "Can the model produce these data?",
    "check": "Can this posterior be trusted?",
}
# These are shown elsewhere on the page, or mean something only to the program.
_NOT_SETTINGS = {
    *("kind", "experiment", "question", "notes", "verdict", "versions", "format_version"),
    *("identity", "figures", "table", "keys", "cell_variables", "derived", "prior_id"),
}


def write_report(paths: Sequence[Path], out: Path) -> None:
    """A section for each file in `paths`, and for each result directly inside a folder there."""
    out = out.expanduser()
    if out.exists() and (out.is_dir() or out.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{out} exists and is not an .html file, so the report cannot replace it.")
    files = _files(paths)
    with replacing(out) as draft:
        sections = [_section(name, result) for name, result in _results(files)]
        if not sections:
            raise InputError(f"There is no rayabc result in {', '.join(map(str, paths))}.")
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader("rayabc.report", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        page = pages.get_template("page.jinja").render(sections=sections, version=__version__)
        draft.write_text(page, encoding="utf-8", errors="replace")


def _files(paths: Sequence[Path]) -> dict[Path, bool]:
    """Each file, and whether it was asked for by name."""
    files: dict[Path, bool] = {}
    for path in (given.expanduser() for given in paths):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        for file in sorted(path.glob("[!.]*.nc")) if path.is_dir() else [path]:
            files[file.absolute()] = file is path or files.get(file.absolute(), False)
    return files


def _results(files: dict[Path, bool]) -> Iterator[tuple[str, xr.Dataset]]:
    """One at a time, to hold only one in memory. A page is shared, so no whole path is named."""
    stems = [file.stem for file in files]
    for file, by_name in files.items():
        name = file.stem if stems.count(file.stem) == 1 else f"{file.parent.name}/{file.stem}"
        try:
            yield name, load(file)
        except StorageError as error:
            if by_name:
                raise
            warnings.warn(f"{error} It is left out.", RayABCWarning, stacklevel=2)


def _section(name: str, result: xr.Dataset) -> dict[str, Any]:
    found = digest(result)
    question = _QUESTIONS.get(result.attrs.get("kind", ""), found.heading)
    return {
        "name": name,
        "question": "" if question == name else question.removeprefix(f"{name}: "),
        "digest": found,
        "tables": [_table(table) for table in found.tables],
        "notes": list(_paragraphs(result, found.notes)),
        "pictures": pictures(result),
        "settings": list(_settings(result)),
        "versions": _mapping(result.attrs.get("versions")) or {},
    }


def _paragraphs(result: xr.Dataset, notes: list[str]) -> Iterator[str]:
    """A docstring's lines are broken for the terminal, and a browser breaks its own."""
    for note in notes:
        is_prose = note == result.attrs.get("notes")
        yield from (" ".join(p.split()) for p in note.split("\n\n")) if is_prose else [note]


def _table(table: Table) -> dict[str, Any]:
    frame = table.flat()
    shown = as_text(frame.iloc[:MOST_ROWS, :MOST_COLUMNS])
    return {
        "title": table.title,
        "labels": table.labels,
        "headings": list(shown.columns),
        "rows": shown.values.tolist(),
        "whole": None if shown.shape == frame.shape else frame.shape,
    }


def _settings(result: xr.Dataset) -> Iterator[tuple[str, str]]:
    if kind_of(result) == "sweep":
        yield "replicates", _text(result.sizes.get("replicate", 1))
        for key in (key for key in json.loads(result.attrs["keys"]) if key in result.coords):
            yield f"arms: {key}", _text(list(dict.fromkeys(result[key].values.ravel().tolist())))
    for key, value in result.attrs.items():
        if key in _NOT_SETTINGS:
            continue
        if (parts := _mapping(value)) is None:
            yield key, _text(value)
        else:
            prefix = "given: " if key == "settings" else f"{key}: "
            yield from ((prefix + part, _text(own)) for part, own in parts.items())


def _mapping(value: Any) -> dict[str, Any] | None:
    """The mapping that an attribute holds as JSON, if it does."""
    try:
        parsed = json.loads(value)
    except (TypeError, ValueError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _text(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        rest = f", and {len(value) - _MOST_VALUES:,} more" if len(value) > _MOST_VALUES else ""
        return ", ".join(map(_text, value[:_MOST_VALUES])) + rest
    return f"{value:.10g}" if isinstance(value, float) else str(value)
