"""A walk over a value and all that it refers to: data, functions, classes and modules."""

import ctypes
import hashlib
import inspect
import os
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from rayabc.storage import bytecode, user_code

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, np.float64, np.int64)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# The rest of what these hold changes from one release of SciPy to the next.
_PARAMETERS = {
    "multivariate_normal_frozen": ("mean", "cov"),
    "multivariate_t_frozen": ("loc", "shape", "df"),
    "dirichlet_frozen": ("alpha",),
    "multinomial_frozen": ("n", "p"),
}
_MAX_NAMED_ITEMS = 100
_LONGEST_NAME = 300


def _is_users(module_name: Any) -> bool:
    module = sys.modules.get(name := str(module_name))
    return (
        getattr(module, "__spec__", None) is None
        or name == "__main__"
        or name.startswith("rayabc.experiments")
        or user_code.is_users(module)
    )


class Held(NamedTuple):
    """A generator. Each simulation seeds it afresh, so its state decides nothing."""

    generator: Any

    def __repr__(self) -> str:
        return "generator"


class _Node(NamedTuple):
    """What a value is in itself, what it refers to by name, and what else it holds."""

    own: Any
    named: Mapping[Any, Any] = {}
    items: Iterable[Any] = ()


class Walk:
    """Breadth first, so that names are short and no depth of nesting is too great."""

    def __init__(self, *, read_data: bool = True, for_sorting: bool = False) -> None:
        self._read_data, self._for_sorting = read_data, for_sorting
        self._seen: dict[int, tuple[Any, str, int]] = {}
        self._counts: dict[str, int] = {}
        self._mentioned: set[str] = set()
        self._unvisited: dict[str, dict[str, Any]] = {}  # What each module met has left.

    def digests(self, parts: Mapping[str, Any]) -> dict[str, str]:
        hashes: dict[str, Any] = {}
        for part in parts.items():
            for name, own in self.visit(*part):
                if name not in hashes:
                    hashes[name] = hashlib.blake2b(digest_size=10)
                hashes[name].update(repr([own]).encode())
        return {name: found.hexdigest() for name, found in hashes.items()}

    def visit(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        waiting = deque([(name, value)])
        while waiting:
            name, value = waiting.popleft()
            node = self._node(name, value)
            yield name, node.own
            waiting.extend((name, item) for item in node.items)
            for key, child in node.named.items():
                waiting.append((f"{name}.{key}" if len(name) < _LONGEST_NAME else name, child))
            if not waiting:  # Any code met so far may have been handed any of the modules.
                for prefix, members in self._unvisited.items():
                    used = sorted(self._mentioned & members.keys())
                    waiting.extend((f"{prefix}.{key}", members.pop(key)) for key in used)

    def _node(self, name: str, value: Any) -> _Node:
        if (node := self._simple(value)) is not None:
            return node
        if id(value) in self._seen:
            return _Node(("same as", *self._seen[id(value)][1:]))
        self._counts[name] = self._counts.get(name, 0) + 1
        self._seen[id(value)] = value, name, self._counts[name]
        if isinstance(value, ModuleType):
            members = {key: v for key, v in vars(value).items() if not key.startswith("__")}
            self._unvisited.setdefault(name, {}).update(members)
            return _Node("module")
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return _class(value)
        if isinstance(value, np.ndarray):
            return _sequence(value.shape, value.ravel().tolist())
        if type(value) is list:
            return _sequence("list", value)
        if isinstance(value, set | frozenset):
            return self._set(value)
        if type(value) in (dict, MappingProxyType):
            if len(value) <= _MAX_NAMED_ITEMS and all(isinstance(key, str) for key in value):
                return _Node(("mapping", list(value)), dict(value))
            return _Node("mapping", {}, [list(value), list(value.values())])
        return self._instance(value)

    def _simple(self, value: Any) -> _Node | None:
        """Values for which being the same object means no more than being equal."""
        library = str(type(value).__module__).partition(".")[0]
        if isinstance(value, np.generic):
            return _Node(value.item())
        if type(value) in _PLAIN or isinstance(value, PurePath):
            return _Node(value)
        if type(value) is tuple:
            return _sequence("tuple", value)
        if isinstance(value, _GENERATORS):
            return _Node(Held(value))
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            content = self._read_data and hashlib.blake2b(value.tobytes()).digest()
            return _Node((str(value.dtype), value.shape, content))
        if value is os.environ:
            return _Node("environment")
        if isinstance(value, ModuleType) and not _is_users(value.__name__):
            return _Node((value.__name__, self._compiled(value)))
        if isinstance(value, type) and not _is_users(value.__module__):
            return _Node((value.__qualname__, self._compiled(value)))
        if library == "scipy" and hasattr(value, "kwds"):
            table = [getattr(value.dist, key, None) for key in ("xk", "pk", "_histogram")]
            items = type(value.dist), value.args, tuple(sorted(value.kwds.items())), *table
            return _Node("distribution", {"random_state": value.random_state}, items)
        if library == "scipy" and (keys := _PARAMETERS.get(type(value).__name__)):
            items = tuple(getattr(value, key) for key in keys)
            return _Node(type(value).__name__, {"random_state": value.random_state}, items)
        if library == "scipy" and hasattr(value, "icdf"):
            with np.printoptions(precision=17):
                return _Node(repr(value))
        return None

    def _compiled(self, value: Any) -> str | None:
        return bytecode.compiled_file(value) if self._read_data else None

    def _set(self, value: Any) -> _Node:
        """A set's own order differs from one process to the next."""
        if all(type(item) in _PLAIN for item in value):
            return _Node(("set", sorted(map(repr, value))))
        if self._for_sorting:
            return _Node(("set", len(value)))
        apart = partial(Walk, read_data=self._read_data, for_sorting=True)
        return _sequence("set", sorted(value, key=lambda item: repr(apart().digests({"": item}))))

    def _function(self, function: FunctionType) -> _Node:
        code, scope, named = function.__code__, function.__globals__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # An empty cell.
                named[name] = cell.cell_contents
        if not _is_users(scope.get("__name__")):
            own = str(scope["__name__"]).partition(".")[0], code.co_qualname
            wrapped = getattr(function, "__wrapped__", None)
            return _Node(own, {"wrapped": wrapped} if wrapped else named)
        reading = bytecode.read(code)
        named |= {name: scope[name] for name in reading.globals if name in scope}
        self._mentioned |= reading.names
        if {"getattr", "vars", "__dict__"} & reading.names:
            for module in named.values():
                self._mentioned.update(vars(module) if isinstance(module, ModuleType) else ())
        if self._read_data:
            imported = bytecode.imported_files(code, scope.get("__package__"))
            named |= {f"import {name}": digest for name, digest in imported.items()}
        named |= {f"attribute {key}": value for key, value in vars(function).items()}
        defaults = function.__defaults__, function.__kwdefaults__
        return _Node(reading.digest, named | {"defaults": defaults})

    def _instance(self, value: Any) -> _Node:
        kind = type(value)
        library = str(kind.__module__).partition(".")[0]
        if isinstance(value, MethodType):
            return _Node("method", {"function": value.__func__, "self": value.__self__})
        if isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, _GENERATORS):
            return _Node(value.__name__, {"self": value.__self__})
        if isinstance(value, ctypes.CDLL | bytecode.C_FUNCTION):
            return _Node((vars(value).get("__name__"), self._compiled(value)))
        if library == "rayabc" and hasattr(kind, "arguments"):
            return _Node(kind.__name__, value.arguments())
        if library in ("pandas", "xarray") and hasattr(kind, "to_dict"):
            return _Node(kind.__name__, {}, [_labelled_data(value)] if self._read_data else ())
        if callable(value) and (inner := inspect.getattr_static(value, "__wrapped__", None)):
            state = vars(value) if _is_users(kind.__module__) else {}
            return _Node("wrapper", {**state, "wrapped": inner, "class": kind})
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:  # Such as a lock or an open file, which decide no result.
            state = getattr(value, "__dict__", {}) if _is_users(kind.__module__) else {}
            return _Node(kind.__qualname__, {**state, "class": kind})
        if isinstance(recipe, str):
            return _Node((recipe, self._compiled(value)))
        _, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
        named = state if isinstance(state, dict) else {"state": state}
        contents = arguments, tuple(items or ()), tuple(pairs or ())
        return _Node(kind.__qualname__, {**named, "class": kind}, contents)


def _sequence(kind: Any, items: Any) -> _Node:
    if set(map(type, items)).issubset(_PLAIN):
        return _Node((kind, items))
    return _Node((kind, len(items)), {}, items)


def _class(kind: type) -> _Node:
    members = {
        name: getattr(member, "fget", None) or getattr(member, "__func__", member)
        for name, member in vars(kind).items()
    }
    kept = {
        name: member
        for name, member in members.items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc"))
    }
    return _Node(kind.__qualname__, kept | {"bases": kind.__bases__})


def _labelled_data(value: Any) -> Any:
    if hasattr(type(value), "dims"):
        data = value.to_dict(data="array")
        # One of our results also records how long it took, which no second run repeats.
        return data | {"attrs": {}} if "format_version" in value.attrs else data
    columns = value.items() if value.ndim == 2 else [(value.name, value)]
    return value.index.to_numpy(), [(name, column.to_numpy()) for name, column in columns]
