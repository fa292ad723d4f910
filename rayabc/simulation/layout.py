"""From whatever the user's functions return to rows of numbers, matched by name."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from rayabc.errors import InputError
from rayabc.limits import MAX_SUMMARIES


@dataclass(frozen=True, eq=False)
class Layout:
    """The names and shapes that one simulation's summaries have. Unnamed ones have key None."""

    shapes: dict[Any, tuple[int, ...]]

    @classmethod
    def of(cls, value: Any, n: int | None = None) -> "Layout":
        """The layout of one simulation's summaries, or of a batch of `n`."""
        layout = cls({key: _shape(part, key, n) for key, part in _parts(value, n).items()})
        if not 0 < layout.size <= MAX_SUMMARIES:
            raise InputError(
                f"There must be 1 to {MAX_SUMMARIES:,} summaries, not {layout.size:,}."
            )
        if len(layout.shapes) > 1 and len(set(layout.names)) < layout.size:
            raise InputError(f"Two summaries share a name, among {layout._describe()}.")
        return layout

    @cached_property
    def size(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    @cached_property
    def names(self) -> list[str]:
        return list(_names(tuple(self.shapes.items())))

    def row(self, value: Any) -> Any:
        """One simulation's summaries as a new sequence of floats."""
        # The usual returns come first: this runs once a simulation.
        kind, shapes = type(value), self.shapes
        if kind is np.ndarray:
            if value.shape == shapes.get(None) and value.dtype.kind in "fiub":
                return value.astype(float).ravel()
        elif isinstance(value, float | int | np.integer):
            if shapes.get(None) == ():
                return (float(value),)
        elif kind is dict:
            if value.keys() == shapes.keys():
                row = [value[key] for key in shapes]
                if self._all_single and _all_numbers(row):
                    return row
                if self._plain_shapes == list(map(_plain_shape, row)):
                    return np.concatenate(row, axis=None, dtype=float)
        elif (kind is list or kind is tuple) and len(value) == self.size:  # noqa: SIM102
            if self._flat and _all_numbers(value):
                return list(value)
        if isinstance(value, float) and math.isnan(value):
            return [math.nan] * self.size
        return self.rows(value, None)[0]

    def rows(self, value: Any, n: int | None) -> np.ndarray:
        """The summaries of a batch of `n`, or of one simulation, as a new (n, size) array."""
        parts = _parts(value, n)
        if parts.keys() != self.shapes.keys():
            raise InputError(
                f"A simulation gave {Layout.of(value, n)._describe()}, "
                f"where {self._describe()} were expected."
            )
        result, at = np.empty((n or 1, self.size)), 0
        for key, expected in self.shapes.items():
            if (shape := _shape(parts[key], key, n)) != expected:
                raise InputError(
                    f"One simulation's {_called(key)} had shape {shape or (1,)}, where shape "
                    f"{expected or (1,)} was expected. Every simulation and the observed data "
                    "must give the same summaries."
                )
            width = math.prod(expected)
            result[:, at : at + width] = parts[key].reshape(n or 1, width)
            at += width
        return result

    def stacked(self, rows: list[Any]) -> np.ndarray:
        """What `row` returned, as one array. A None stands for a failure."""
        failed = [math.nan] * self.size
        return np.array([failed if row is None else row for row in rows], dtype=float)

    @cached_property
    def _all_single(self) -> bool:
        return not any(self.shapes.values())

    @cached_property
    def _plain_shapes(self) -> list[tuple[int, ...]]:
        return list(self.shapes.values())

    @cached_property
    def _flat(self) -> bool:
        return None in self.shapes and len(self.shapes[None]) < 2

    def _describe(self) -> str:
        if None in self.shapes:
            return f"unnamed summaries of shape {self.shapes[None] or (1,)}"
        return f"the summaries {list(self.shapes)[:20]}"


_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})


@lru_cache(maxsize=4)
def _names(shapes: tuple[tuple[Any, tuple[int, ...]], ...]) -> tuple[str, ...]:
    """Cached, since each task of a table finds the layout anew."""
    return tuple(
        f"s{i}" if key is None else f"{key}[{i}]" if shape else str(key)
        for key, shape in shapes
        for i in range(math.prod(shape))
    )


def _all_numbers(values: Any) -> bool:
    return _NUMBERS.issuperset(map(type, values))


def _plain_shape(part: Any) -> tuple[int, ...] | None:
    if type(part) is np.ndarray and part.dtype.kind in "fiub":
        return part.shape
    return () if type(part) in _NUMBERS else None


def _called(key: Any) -> str:
    return "summaries" if key is None else f"summary {key!r}"


def _shape(part: np.ndarray, key: Any, n: int | None) -> tuple[int, ...]:
    """The shape for one simulation, without axes of length 1."""
    if n is not None and part.shape[:1] != (n,):
        raise InputError(
            f"A vectorised model must return one row a simulation, but for {n} simulation(s) its "
            f"{_called(key)} had shape {part.shape}, where shape ({n}, ...) was expected. "
            "Several columns can go in a mapping, in a tuple or through np.column_stack."
        )
    return tuple(length for length in part.shape[n is not None :] if length != 1)


def _parts(value: Any, n: int | None, key: Any = None) -> dict[Any, np.ndarray]:
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return {key: value}
    if (named := named_parts(value, n)) is not None:
        parts: dict[Any, np.ndarray] = {}
        for inner, part in named.items():
            parts |= _parts(part, n, inner if key is None else f"{key}.{inner}")
        return parts
    if isinstance(value, list | tuple) and any(named_parts(x, n) is not None for x in value[:1]):
        return _parts(dict(enumerate(value)), n, key)
    if key is not None:
        return {key: _numbers(value, key)}
    if isinstance(value, tuple) and n is not None:
        columns = [_numbers(part, None) for part in value]
        for column in columns:
            _shape(column, None, n)
        return {None: np.hstack([column.reshape(n, -1) for column in columns])}
    if isinstance(value, list | tuple) and n is None and len({np.shape(x) for x in value}) > 1:
        return {None: np.concatenate([_numbers(part, None).ravel() for part in value])}
    return {None: _numbers(value, None)}


def places(found: Sequence[str], wanted: Sequence[str]) -> list[int] | None:
    """Where each wanted name is among those found, or None if they are not the same names."""
    if sorted(found) != sorted(wanted):
        return None
    place = {name: index for index, name in enumerate(found)}
    return [place[name] for name in wanted]


def named_parts(value: Any, n: int | None) -> Mapping[Any, Any] | None:
    """Of mappings, named tuples, records, tables, and pandas or xarray axes with text labels."""
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "_asdict"):
        return value._asdict()
    if hasattr(value, "columns"):
        if len(set(value.columns)) < len(value.columns):
            raise InputError(f"Two columns share a name, among {list(value.columns)[:20]}.")
        return {name: value[name] for name in value.columns}
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    if hasattr(value, "dims"):
        for dim in value.dims[n is not None :]:
            if _are_names(labels := value.get_index(dim)):
                return {label: value.isel({dim: i}) for i, label in enumerate(labels)}
    elif hasattr(value, "iloc") and n is None and _are_names(value.index):
        return dict(zip(value.index, value.to_numpy(), strict=True))
    return None


def _are_names(labels: Any) -> bool:
    return labels.inferred_type == "string" and labels.is_unique


def _numbers(value: Any, key: Any) -> np.ndarray:
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(float), np.nan)
    try:
        array = np.asarray(value)
        if value is not None and array.dtype.kind in "fiubO":
            return array.astype(float, copy=False)
    except (TypeError, ValueError):
        pass
    raise InputError(f"The {_called(key)} must be real numbers, but got {value!r:.200}.")


def as_batch_of_one(data: Any) -> Any:
    """Observed data with the leading axis that a vectorised model's functions expect."""
    if hasattr(data, "expand_dims"):
        return data.expand_dims("simulation")
    if hasattr(data, "_asdict"):
        return type(data)(*map(as_batch_of_one, data))
    if (named := named_parts(data, None)) is not None:
        return {key: as_batch_of_one(part) for key, part in named.items()}
    if isinstance(data, tuple) and any(np.ndim(part) for part in data):
        return tuple(map(as_batch_of_one, data))
    return np.asarray(data)[None]
