"""Arms: the settings that a sweep compares, and the labels that identify them."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from rayabc.errors import InputError
from rayabc.limits import MAX_CELLS

Plain = bool | int | float | str | None


class Option(NamedTuple):
    """One value of a swept key. `shown` is what the result holds in its place."""

    value: Any
    shown: Plain
    text: str

    @property
    def is_object(self) -> bool:
        return self.value is not self.shown

    @property
    def is_ambiguous(self) -> bool:
        """Whether another value could have its text, as 1 has that of "1"."""
        return self.is_object or isinstance(self.value, str)


Grid = dict[str, list[Option]]
Arm = dict[str, Option]


def label(arm: Arm, keys: Iterable[str]) -> str:
    return ", ".join(f"{key}={arm[key].text}" for key in keys) or "all"


def text_of(value: Plain) -> str:
    """1 and 1.0 read alike, and so do 0.3 and the 0.30000000000000004 of a `linspace`."""
    return f"{value + 0.0:.15g}" if isinstance(value, float) else str(value)


def storable_text(text: str) -> str:
    """netCDF ends a string at a NUL, and cannot hold the surrogates of an undecodable file name."""
    safe = text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
    return text if safe == text else safe


def grids_of(arms: Any, declared: Sequence[Grid] = ()) -> list[Grid]:
    """The checked form of an `arms` argument. Text can stand for a `declared` value."""
    grids = [arms] if isinstance(arms, Mapping) else arms
    if not (isinstance(grids, list | tuple) and grids) or not all(
        isinstance(grid, Mapping) and all(isinstance(key, str) for key in grid) for grid in grids
    ):
        raise InputError(
            f"arms must map names to values, as in {{'alpha': [0.3, 0.5]}}, or be a list of such "
            f"mappings, not {arms!r:.100}."
        )
    if any(set(grid) != set(grids[0]) for grid in grids):
        raise InputError("Every grid in a list of arms must have the same keys.")
    return [
        {key: _options(key, grid[key], options_of(declared, key)) for key in grids[0]}
        for grid in grids
    ]


def options_of(grids: Sequence[Grid], key: str) -> dict[str, Option]:
    """Every value that `key` takes, by its text."""
    return {option.text: option for grid in grids for option in grid.get(key, ())}


def expand(grids: Sequence[Grid], replicates: int) -> list[Arm]:
    """Each grid's combinations, with the last key varying fastest."""
    require_room(sum(math.prod(map(len, grid.values())) for grid in grids), replicates)
    arms: dict[str, Arm] = {}
    for grid in grids:
        for options in itertools.product(*grid.values()):
            arm = dict(zip(grid, options, strict=True))
            twin = arms.setdefault(name := label(arm, grid), arm)
            if twin is not arm and any(twin[key].text != arm[key].text for key in arm):
                raise InputError(f"Two arms are both called {name!r}. Rename a value.")
    return list(arms.values())


def require_room(arms: int, replicates: int) -> None:
    if arms * replicates > MAX_CELLS:
        raise InputError(
            f"Arms ({arms:,}) times replicates ({replicates:,}) make {arms * replicates:,} cells. "
            f"The limit is {MAX_CELLS:,}."
        )


def _options(key: str, given: Any, declared: Mapping[str, Option]) -> list[Option]:
    if isinstance(given, Mapping):
        named = ((_shown(key, name), value) for name, value in given.items())
        options = [Option(value, name, text_of(name)) for name, value in named]
    else:
        if hasattr(given, "to_numpy") or isinstance(given, np.ndarray):
            given = np.atleast_1d(given)
        if isinstance(given, str) or not isinstance(given, Iterable):
            given = [given]
        if not isinstance(given, Collection):
            given = list(itertools.islice(given, MAX_CELLS + 1))
        require_room(len(given), 1)
        options = [_option(key, value, declared) for value in given]
        if isinstance(given, set | frozenset):
            options.sort(key=lambda option: option.text)
    if not options:
        raise InputError(f"The key {key!r} of arms has no values.")
    seen: set[str] = set()
    for option in options:
        if option.text in seen:
            raise InputError(
                f"Two values of {key!r} are both called {option.text!r}. Drop one, or name them: "
                f"{{{key!r}: {{'first': ..., 'second': ...}}}}."
            )
        seen.add(option.text)
    return options


def _option(key: str, value: Any, declared: Mapping[str, Option]) -> Option:
    shown = _shown(key, value)
    if not isinstance(value, Plain | np.generic):
        return Option(value, shown, text_of(shown))
    text = text_of(shown)
    if text in declared:
        return declared[text]
    kind = str if isinstance(value, str) else Real
    if value is not None and declared and _only_names(declared, kind):
        raise InputError(f"{key} cannot be {value!r}. It has: {', '.join([*declared][:20])}.")
    return Option(value if isinstance(value, str) and value != shown else shown, shown, text)


def _only_names(declared: Mapping[str, Option], kind: type) -> bool:
    """Whether every value goes by a name, and none is of this kind."""
    return all(known.is_object and not isinstance(known.value, kind) for known in declared.values())


def _shown(key: str, value: Any) -> Plain:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str):
        return storable_text(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, list | tuple):
        return f"({', '.join(text_of(_shown(key, item)) for item in value)})"
    if isinstance(name := getattr(value, "__name__", None), str):
        return name
    text = repr(value)
    if (
        " at 0x" in text
        or "\n" in text
        or (len(text) > 100 and not dataclasses.is_dataclass(value))
    ):
        raise InputError(
            f"A {type(value).__name__} in {key!r} has no name to label its arm with. Give the "
            f"values names: {{{key!r}: {{'first': ..., 'second': ...}}}}."
        )
    return text
