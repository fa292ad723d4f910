"""Gather cells into arrays of (arm, replicate, ...)."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from rayabc.errors import InputError
from rayabc.limits import MAX_KEPT_NUMBERS
from rayabc.storage.journal import unpack
from rayabc.sweeps.arms import storable_text
from rayabc.sweeps.records import Record

CELL = ("arm", "replicate")
_NOTES = ("status", "error", "warning")
_NOTE_CHARACTERS = 25_000_000  # In all: xarray loads each text at the width of the longest.


class _Block(NamedTuple):
    """Cells with the same layout. Each variable's values have a leading axis of cells."""

    cells: np.ndarray
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]]
    labels: Mapping[str, list[Any]]


class Grid:
    """The cells of a sweep. Arrays that differ in length or labels are padded with NaN."""

    def __init__(self, arms: int, replicates: int) -> None:
        self.shape = arms, replicates
        self.status = np.full(self.shape, "missing", dtype=object)
        self.error, self.warning = np.full((2, *self.shape), "", dtype=object)
        self._stored: list[_Block] = []
        self._records: dict[bytes, dict[int, Record]] = defaultdict(dict)
        self._kinds: dict[str, Any] = {}
        self._labels: dict[str, set[Any]] = defaultdict(set)
        self._lengths: dict[str, int] = defaultdict(int)

    def adopt(self, stored: xr.Dataset, rows: list[int], derived: list[str]) -> None:
        """Take in an earlier result, whose arms belong in `rows`."""
        place = np.ix_(np.array(rows), np.arange(stored.sizes["replicate"]))
        for name in _NOTES:
            getattr(self, name)[place] = stored[name].values
        ok = stored["status"].values == "ok"
        variables = {
            str(name): (tuple(map(str, array.dims[2:])), array.values[ok])
            for name, array in stored.data_vars.items()
            if array.dims[:2] == CELL and name not in (*_NOTES, *derived)
        }
        if ok.any():
            dims = {dim for dims, _ in variables.values() for dim in dims}
            labels = {dim: stored[dim].values.tolist() for dim in dims if dim in stored.coords}
            self._admit(
                [(k, d, v.shape[1:], v.dtype.kind in "UO") for k, (d, v) in variables.items()],
                labels,
            )
            self._stored = [_Block(np.ravel_multi_index(place, self.shape)[ok], variables, labels)]

    def add(self, arm: int, replicate: int, record: Record) -> Record:
        """Take in a cell, and return it: as a failure, if it does not fit with the others."""
        is_new = not record.error and record.layout not in self._records
        if is_new and (conflict := self._admit(*unpack(record.layout))):
            record = Record(error=conflict)
        if not record.error:
            self._records[record.layout][arm * self.shape[1] + replicate] = record
        self.status[arm, replicate] = "failed" if record.error else "ok"
        self.error[arm, replicate], self.warning[arm, replicate] = record.error, record.warning
        return record

    def dataset(self) -> xr.Dataset:
        blocks = sorted([*self._stored, *self._blocks()], key=lambda block: block.cells.min())
        labels = _joined_labels(blocks)
        places = {dim: {x: i for i, x in enumerate(found)} for dim, found in labels.items()}
        arrays: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
        for block in blocks:
            for name, (dims, values) in block.variables.items():
                if name not in arrays:
                    blank = np.array("", object) if values.dtype.kind in "UO" else np.nan
                    arrays[name] = dims, np.full((self.status.size, *map(self._size, dims)), blank)
                positions = [
                    [places[dim][x] for x in block.labels[dim]] if dim in labels else range(size)
                    for dim, size in zip(dims, values.shape[1:], strict=True)
                ]
                arrays[name][1][np.ix_(block.cells, *positions)] = values  # type: ignore[arg-type]
        variables = {
            name: ((*CELL, *dims), _typed(values.reshape(*self.shape, *values.shape[1:])))
            for name, (dims, values) in arrays.items()
        }
        width = min(max(_NOTE_CHARACTERS // self.status.size, 100), 4000)
        shorten = np.frompyfunc(lambda text: text and storable_text(text[:width]), 1, 1)
        notes = {name: (CELL, _typed(shorten(getattr(self, name)))) for name in _NOTES}
        return xr.Dataset(variables | notes, labels | {"replicate": np.arange(self.shape[1])})

    def _size(self, dim: str) -> int:
        return len(self._labels[dim]) or self._lengths[dim]

    def _admit(self, variables: Any, labels: Mapping[str, list[Any]]) -> str:
        """Make room for a layout, or say why there can be none."""
        kinds: dict[str, Any] = {}
        for name, dims, shape, is_text in variables:
            kinds[name] = ("text" if is_text else "numbers", tuple(dims))
            for dim in (dim for dim, size in zip(dims, shape, strict=True) if size):
                sort = "text" if dim in labels and isinstance(labels[dim][0], str) else "number"
                kinds[dim] = f"a dimension with {sort if dim in labels else 'no'} labels"
        for name, kind in kinds.items():
            if (earlier := self._kinds.get(name, kind)) != kind:
                return f"{name!r} is {_words(kind)} here, and {_words(earlier)} in other cells."
        self._kinds |= kinds
        for _, dims, shape, _ in variables:
            for dim, size in zip(dims, shape, strict=True):
                self._lengths[dim] = max(self._lengths[dim], size)
                self._labels[dim].update(labels.get(dim, ()))
        for name, dims, _, _ in variables:
            if (size := self.status.size * math.prod(map(self._size, dims))) > MAX_KEPT_NUMBERS:
                raise InputError(
                    f"{name!r} would hold {size:,} numbers over all cells. The limit is "
                    f"{MAX_KEPT_NUMBERS:,}: return less from each cell, or split the sweep."
                )
        return ""

    def _blocks(self) -> Iterator[_Block]:
        for layout, records in self._records.items():
            described, labels = unpack(layout)
            n, variables = len(records), {}
            numbers = np.frombuffer(b"".join(r.numbers for r in records.values()), "<f8")
            texts = np.array([r.texts for r in records.values()], dtype=object)
            left = {False: numbers.reshape(n, numbers.size // n), True: texts}
            for name, dims, shape, is_text in described:
                values, left[is_text] = np.split(left[is_text], [math.prod(shape)], axis=1)
                variables[name] = tuple(dims), values.reshape(n, *shape)
            yield _Block(np.fromiter(records, int, n), variables, labels)


def _joined_labels(blocks: list[_Block]) -> dict[str, list[Any]]:
    """Labels in order of first appearance, but numbers in order if cells differ in them."""
    lists: dict[str, dict[tuple[Any, ...], None]] = defaultdict(dict)
    for block in blocks:
        for dim, labels in block.labels.items():
            lists[dim][tuple(labels)] = None
    joined = {dim: list({x: None for xs in found for x in xs}) for dim, found in lists.items()}
    return {
        dim: sorted(labels) if len(lists[dim]) > 1 and not isinstance(labels[0], str) else labels
        for dim, labels in joined.items()
        if labels
    }


def _typed(values: np.ndarray) -> np.ndarray:
    return values.astype(str) if values.dtype == object else values


def _words(kind: Any) -> str:
    if isinstance(kind, str):
        return kind
    return f"{kind[0]} along {', '.join(kind[1])}" if kind[1] else f"a scalar of {kind[0]}"
