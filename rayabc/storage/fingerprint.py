"""Digests of user code and data, by part, to tell what changed since work was stored.

A function stands for its bytecode and everything it refers to, so comments and moved lines do
not count, and an edited helper or constant does. Installed libraries count by name alone.
"""

import dis
import hashlib
import importlib.util
import inspect
import random
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic, PurePath, range, slice)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_MAX_DEPTH = 40
_MAX_NAMED_ITEMS = 100


def fingerprint(parts: Mapping[str, Any]) -> dict[str, str]:
    """A digest for each part and each thing that it refers to, under names such as
    "simulator.NOISE"."""
    walk = _Walk()
    return dict(entry for name, value in parts.items() for entry in walk.entries(name, value))


def differences(
    stored: Mapping[str, str], current: Mapping[str, str], ignore: Iterable[str] = ()
) -> list[str]:
    """The outermost names under which two fingerprints differ."""
    names = {name for name in {*stored, *current} if stored.get(name) != current.get(name)}
    names -= set(ignore)
    return sorted(name for name in names if name.rpartition(".")[0] not in names)


def generators_in(value: Any) -> list[Any]:
    """Random generators that `value` holds on to, other than the global ones."""
    walk = _Walk(read_data=False)
    list(walk.entries("", value))
    shared = (np.random.mtrand._rand, random._inst)  # type: ignore[attr-defined]
    return [
        generator
        for generator in walk.generators.values()
        if not any(generator is other for other in shared)
        and not isinstance(generator, random.SystemRandom)
    ]


def _digest(*parts: Any) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=10).hexdigest()


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(f"{folder}/" for folder in folders)


def _is_users(module_name: str | None) -> bool:
    name = module_name or ""
    if name.partition(".")[0] == "rayabc":
        return name.startswith("rayabc.experiments")
    if name in sys.builtin_module_names:
        return False
    file = getattr(sys.modules.get(name), "__file__", None)
    return name == "__main__" or not (file and file.startswith(_library_folders()))


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


@lru_cache(maxsize=1024)
def _instructions(code: CodeType) -> list[tuple[str, Any]]:
    steps = []
    for nested in _nested_code(code):
        for step in dis.get_instructions(nested):
            value = None if isinstance(step.argval, CodeType) else step.argval
            steps.append(
                (step.opname, sorted(map(repr, value)) if type(value) is frozenset else value)
            )
    return steps


class _Walk:
    def __init__(self, *, read_data: bool = True) -> None:
        self.generators: dict[int, Any] = {}
        self._read_data = read_data
        self._seen: dict[int, Any] = {}
        self._depth = 0

    def entries(self, name: str, value: Any) -> Iterator[tuple[str, str]]:
        own, children = self._split(value) if self._depth < _MAX_DEPTH else (None, {})
        yield name, _digest(own)
        self._depth += 1
        for key, child in children.items():
            yield from self.entries(f"{name}.{key}", child)
        self._depth -= 1

    def _whole(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return self._split(value)[0]
        self._depth += 1
        entries = list(self.entries("", value))
        self._depth -= 1
        return _digest(entries)

    def _split(self, value: Any) -> tuple[Any, Mapping[Any, Any]]:
        """What `value` is in itself, and what it refers to by name."""
        if isinstance(value, _PLAIN):
            return (value.item() if isinstance(value, np.generic) else value), {}
        if isinstance(value, _GENERATORS):
            self.generators[id(value)] = value
            return "generator", {}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            content = hashlib.blake2b(value.tobytes()).digest() if self._read_data else None
            return (value.dtype.str, value.shape, content), {}
        if isinstance(value, tuple):
            return [self._whole(item) for item in value], {}
        if isinstance(value, ModuleType):
            return value.__name__, {}
        if id(value) in self._seen:
            return "seen before", {}
        self._seen[id(value)] = value
        if isinstance(value, list | np.ndarray):
            return [self._whole(item) for item in value], {}
        if isinstance(value, set | frozenset):
            return sorted(repr(self._whole(item)) for item in value), {}
        if isinstance(value, dict):
            if len(value) <= _MAX_NAMED_ITEMS and all(isinstance(key, str) for key in value):
                return "mapping", dict(value)
            return [self._whole(item) for item in list(value.items())], {}
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        return self._instance(value)

    def _function(self, function: FunctionType) -> tuple[Any, Mapping[Any, Any]]:
        code, children = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if repr(cell).endswith("empty>"):
                continue
            children[name] = cell.cell_contents
        if not _is_users(function.__module__):
            own = function.__module__.partition(".")[0], function.__qualname__
            if hasattr(function, "__wrapped__"):
                return own, {"wrapped": function.__wrapped__}
            return own, children
        steps = _instructions(code)
        for operation, name in steps:
            if operation in ("LOAD_GLOBAL", "LOAD_NAME") and name in function.__globals__:
                children[name] = function.__globals__[name]
            elif operation == "IMPORT_NAME" and self._read_data:
                children[f"import {name}"] = _users_source(name)
        mentioned = dict.fromkeys(name for nested in _nested_code(code) for name in nested.co_names)
        modules = [(name, m) for name, m in children.items() if isinstance(m, ModuleType)]
        for prefix, module in modules:
            if _is_users(module.__name__) and prefix.count(".") < 4:
                used = {f"{prefix}.{n}": vars(module)[n] for n in mentioned if n in vars(module)}
                children |= used
                modules += [(name, m) for name, m in used.items() if isinstance(m, ModuleType)]
        return steps, children | {"defaults": (function.__defaults__, function.__kwdefaults__)}

    def _class(self, kind: type) -> tuple[Any, Mapping[Any, Any]]:
        if not _is_users(kind.__module__):
            return kind.__qualname__, {}
        members = {
            name: getattr(member, "fget", None) or getattr(member, "__func__", member)
            for name, member in vars(kind).items()
            if not name.startswith(("__", "_abc")) or name in ("__call__", "__init__")
        }
        return kind.__qualname__, members | {"bases": kind.__bases__}

    def _instance(self, value: Any) -> tuple[Any, Mapping[Any, Any]]:
        kind = type(value)
        library = kind.__module__.partition(".")[0]
        if isinstance(value, MethodType):
            return "method", {"function": value.__func__, "self": value.__self__}
        if isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, _GENERATORS):
            return value.__name__, {"self": value.__self__}
        if hasattr(kind, "arguments") and library == "rayabc":
            return kind.__name__, value.arguments()
        if library == "scipy" and hasattr(value, "kwds"):
            table = [getattr(value.dist, name, None) for name in ("xk", "pk", "_histogram")]
            own = self._whole((type(value.dist), value.args, value.kwds, table))
            return own, {"random_state": value.random_state}
        if library == "scipy" and hasattr(value, "icdf"):
            return repr(value), {}
        if library in ("pandas", "xarray") and hasattr(value, "to_dict"):
            return (self._whole(_labelled_data(value)) if self._read_data else None), {}
        if callable(value) and (inner := inspect.getattr_static(value, "__wrapped__", None)):
            return "wrapper", {"wrapped": inner}
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # a lock or an open file: nothing about it decides a result
            return kind.__qualname__, {}
        if isinstance(recipe, str):
            return recipe, {}
        _, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
        contents = self._whole((arguments, list(items or ()), list(pairs or ())))
        named = state if isinstance(state, dict) else {"state": state}
        return (kind.__qualname__, contents), {**named, "class": kind}


def _labelled_data(value: Any) -> Any:
    if hasattr(value, "dims"):
        return value.to_dict(data="array")
    columns = value.items() if hasattr(value, "columns") else [(value.name, value)]
    return value.index.to_numpy(), [(name, column.to_numpy()) for name, column in columns]


def _users_source(module_name: str) -> bytes | None:
    """The file behind an import inside a function, which may not have run yet."""
    try:
        spec = importlib.util.find_spec(module_name.partition(".")[0])
    except (ImportError, ValueError):
        return None
    if not (spec and spec.has_location and spec.origin) or spec.name == "rayabc":
        return None
    return None if spec.origin.startswith(_library_folders()) else Path(spec.origin).read_bytes()
