"""Picklers that send the user's functions, classes and modules by value."""

import ctypes
import functools
import importlib
import io
import marshal
import random
import sys
import threading
import uuid
import weakref
from collections.abc import Container
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from rayabc.storage import bytecode, user_code

_Cached = type(functools.cache(len))
_STABLE_MARSHAL = 2  # Later versions give bytes that depend on reference counts.

_registry_lock = threading.RLock()
# Classes sent by value. They come back as tokens: unpickling a copy would alter the original.
_class_of: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_token_of: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


def adopt_classes(classes: dict[str, type]) -> None:
    for token, kind in classes.items():
        _token_of[kind], _class_of[token] = token, kind


def _known_class(token: str) -> type:
    return _class_of[token]


def _cached(function: FunctionType, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def fill(module: ModuleType, names: dict[str, Any]) -> None:
    vars(module).update(names)


def _numpys_generator() -> Any:
    return np.random.random.__self__  # type: ignore[attr-defined]


def _pythons_generator() -> Any:
    return random.random.__self__  # type: ignore[attr-defined]


def _same(value: Any) -> Any:
    return value


def _blank_module(name: str, names: dict[str, Any]) -> ModuleType:
    module = ModuleType(name)
    fill(module, names)
    return module


def _reduce_numba(obj: Any) -> Any:
    if hasattr(obj, "py_func") and user_code.is_installed(obj):
        return obj.__qualname__  # By name, it keeps its cache on disk.
    if type(obj).__name__ == "_CustomPickled":
        # Numba would pass this to a pickler of its own, which sends the user's code by name.
        return type(obj), (obj.ctor, obj.states)
    return NotImplemented


class _Blank:
    """Pickles as an empty module. It is filled afterwards, as modules may refer to each other."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __reduce__(self) -> tuple:
        names = {name: vars(self._module).get(name) for name in ("__package__", "__file__")}
        return _blank_module, (self._module.__name__, names)


class _Globals(dict):
    """Pickles as the module's own namespace, so that its functions see `module.x = 1`."""

    def __init__(self, module: ModuleType) -> None:
        self.blank = _Blank(module)

    def __reduce__(self) -> tuple:
        return vars, (self.blank,)


class CodePickler(cloudpickle.Pickler):
    """Registers the user's modules for pickling by value as it meets them."""

    def __init__(self, remade: set[str], left_out: Container[tuple[str, str]]) -> None:
        self.buffer = io.BytesIO()
        super().__init__(self.buffer)
        self.remade, self.left_out = remade, left_out
        self.latest: Any = None
        self.imports: set[str] = set()
        self.names_used: set[str] = set()
        self.classes: dict[str, type] = {}
        self._registered: list[ModuleType] = []

    def write(self, value: Any) -> None:
        with _registry_lock:
            try:
                self.dump(value)
            finally:
                while self._registered:
                    cloudpickle.unregister_pickle_by_value(self._registered.pop())

    def reducer_override(self, obj: Any) -> Any:
        self.latest = obj
        if isinstance(obj, CodeType):
            # cloudpickle would drop the file's name, and with it the lines of a traceback.
            return marshal.loads, (marshal.dumps(obj, _STABLE_MARSHAL),)
        if isinstance(obj, np.random.RandomState | random.Random):
            # A copy of a global generator would miss the seed that each simulation gives it.
            known = {id(find()): find for find in (_numpys_generator, _pythons_generator)}
            return (known[id(obj)], ()) if id(obj) in known else NotImplemented
        if isinstance(obj, ctypes.CDLL | bytecode.C_FUNCTION):
            raise TypeError("it is loaded from a C library")
        if type(obj).__module__.startswith("numba."):
            return _reduce_numba(obj)
        if not isinstance(obj, FunctionType | type | ModuleType | _Cached):
            return NotImplemented
        if user_code.is_installed(obj):
            return super().reducer_override(obj)
        home = user_code.home_of(obj)
        if home and home.__name__ in self.remade:
            if obj is home:
                return importlib.import_module, (home.__name__,)
            if getattr(home, name := getattr(obj, "__qualname__", ""), None) is obj:
                return getattr, (home, name)
        if isinstance(obj, ModuleType):
            return (
                self._reduce_module(obj)
                if user_code.is_users(obj)
                else super().reducer_override(obj)
            )
        if isinstance(obj, _Cached):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if user_code.is_users(home):
            self._register(home)
        self._note(obj)
        return super().reducer_override(obj)

    def _register(self, module: Any) -> None:
        if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._registered.append(module)

    def _note(self, obj: Any) -> None:
        if isinstance(obj, FunctionType):
            module = sys.modules.get(obj.__globals__.get("__name__", ""))
            if module and user_code.is_users(module) and vars(module) is obj.__globals__:
                self._globals_of(module)
            self.names_used.update(*(part.co_names for part in user_code.nested(obj.__code__)))
            self.imports |= user_code.imported_by(obj.__code__, obj.__globals__.get("__package__"))
        else:
            token = _token_of.setdefault(obj, uuid.uuid4().hex)
            self.classes[token] = _class_of[token] = obj

    def _globals_of(self, module: ModuleType) -> _Globals:
        return self.globals_ref.setdefault(id(vars(module)), _Globals(module))

    def _reduce_module(self, module: ModuleType) -> tuple:
        names = {
            name: list(value) if name == "__path__" else value
            for name, value in vars(module).items()
            if name not in ("__builtins__", "__loader__", "__spec__")
            and (module.__name__, name) not in self.left_out
        }
        return _same, (self._globals_of(module).blank,), names, None, None, fill


class ResultPickler(CodePickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type) and obj in _token_of:
            return _known_class, (_token_of[obj],)
        self.latest = obj
        if isinstance(obj, _Cached):
            return super().reducer_override(obj)
        return cloudpickle.Pickler.reducer_override(self, obj)
