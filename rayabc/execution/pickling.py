"""Pickling that carries the user's code along.

The user's functions, classes and modules travel by value, as they are now on the driver. So no
file of theirs is run again, and a worker needs no copy of it. Source text is sent only for a
module that the driver has not imported, or that holds something which must be made afresh.
"""

import functools
import importlib
import io
import os
import pickle
import sys
import threading
import uuid
import weakref
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from rayabc.errors import InputError, WorkerError
from rayabc.execution import culprit, user_code
from rayabc.execution.shipped import Source, Surroundings

# Running a module again would give each worker its own lock, or truncate the user's file.
_NEVER_REMADE = (io.IOBase, type(threading.Lock()), type(threading.RLock()))
_PLAIN = (bool, int, float, complex, str, bytes, tuple, list, dict, set, type(None))
_Cached = type(functools.cache(len))

_registry_lock = threading.RLock()
# Classes sent by value. They come back as tokens: unpickling a copy would alter the original.
_class_of: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_token_of: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()


def _known_class(token: str) -> type:
    return _class_of[token]


def _cached(function: FunctionType, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _fill(module: ModuleType, names: dict[str, Any]) -> None:
    vars(module).update(names)


def _same(value: Any) -> Any:
    return value


def _blank_module(name: str, names: dict[str, Any]) -> ModuleType:
    module = ModuleType(name)
    _fill(module, names)
    return module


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


class _Pickler(cloudpickle.Pickler):
    """Registers the user's modules for pickling by value as it meets them."""

    def __init__(self, remade: set[str], left_out: set[tuple[str, str]]) -> None:
        self.buffer = io.BytesIO()
        super().__init__(self.buffer)
        self.remade, self.left_out = remade, left_out
        self.latest: Any = None
        self.imports: set[str] = set()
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
        if not isinstance(obj, FunctionType | type | ModuleType | _Cached):
            return NotImplemented
        if user_code.is_installed(obj):
            return super().reducer_override(obj)
        home = user_code.home_of(obj)
        if home and home.__name__ in self.remade:
            if obj is home:
                return importlib.import_module, (home.__name__,)
            if getattr(home, obj.__qualname__, None) is obj:
                return getattr, (home, obj.__qualname__)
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
        return _same, (self._globals_of(module).blank,), names, None, None, _fill


class _ResultPickler(_Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type) and obj in _token_of:
            return _known_class, (_token_of[obj],)
        self.latest = obj
        return cloudpickle.Pickler.reducer_override(self, obj)


def dump(value: Any, *, same_machine: bool) -> bytes:
    """`value` with the code it needs, for `Received`."""
    remade: set[str] = set()
    left_out: set[tuple[str, str]] = set()
    while True:
        pickler, modules = _Pickler(remade, left_out), dict[str, ModuleType]()
        try:
            pickler.write(value)
            surroundings = Surroundings(_add_imports(pickler, modules))
            pickler.write(_Closing(modules, pickler.classes, _plain_values(remade)))
            break
        except Exception as error:
            path = culprit.path_to(pickler.latest, (value, *modules.values()))
            if not _work_around(pickler, path):
                raise InputError(
                    f"Workers cannot be sent {culprit.describe(pickler.latest, path)} ({error}). "
                    "Create it inside the function that uses it, or run without a pool."
                ) from None
    if same_machine:
        surroundings.folder, surroundings.import_path = os.getcwd(), list(sys.path)
    return pickle.dumps(surroundings) + pickler.buffer.getvalue()


class _Closing:
    """The last of a parcel's pickles. Those between it and the first are modules."""

    def __init__(self, modules: dict, classes: dict, values: dict) -> None:
        self.modules, self.classes, self.values = modules, dict(classes), values


def _work_around(pickler: _Pickler, path: list[culprit.Step]) -> bool:
    """Change the plan so that the next attempt avoids the end of `path`, if that is safe."""
    steps = [step for step in path if user_code.is_users(sys.modules.get(step.module or ""))]
    if isinstance(pickler.latest, _NEVER_REMADE):
        names = {(str(step.module), step.name) for step in steps[::-1] if step.name}
        fresh = sorted(names - pickler.left_out)[:1]
        pickler.left_out.update(fresh)
        return bool(fresh)
    if steps and steps[-1].module not in pickler.remade:
        pickler.remade.add(str(steps[-1].module))
        return True
    return False


def _add_imports(pickler: _Pickler, modules: dict[str, ModuleType]) -> dict[str, Source]:
    """Follow the imports that run inside functions, and theirs in turn."""
    sources: dict[str, Source] = {}
    for name in pickler.remade:
        pickler.imports |= {name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)}
    seen: set[str] = set()
    while fresh := sorted(pickler.imports - seen):
        seen.update(fresh)
        for name in fresh:
            module = sys.modules.get(name)
            if module and user_code.is_users(module) and not _needs_source(name, pickler.remade):
                modules[name] = module
                pickler.write(module)
            elif source := _source_of(name):
                sources[name] = source
                package = name if source.is_package else name.rpartition(".")[0]
                try:
                    code = compile(source.text, source.path or name, "exec")
                except SyntaxError:
                    continue  # The import raises this, if it is ever reached.
                pickler.imports |= user_code.imported_by(code, package)
    return sources


def _needs_source(name: str, remade: set[str]) -> bool:
    return any(f"{other}.".startswith(f"{name}.") for other in remade)


def _source_of(name: str) -> Source | None:
    spec = user_code.find(name)
    if spec is None:
        return None
    is_package = spec.submodule_search_locations is not None
    if not spec.has_location:
        return Source(b"", is_package, None)
    path = str(spec.origin)
    return Source(Path(path).read_bytes(), is_package, path) if path.endswith(".py") else None


def _plain_values(names: set[str]) -> dict[str, dict[str, Any]]:
    """Settings that the user may have changed since these modules were imported."""
    import numpy as np

    values: dict[str, dict[str, Any]] = {name: {} for name in sorted(names)}
    for name, found in values.items():
        for key, value in vars(sys.modules[name]).items():
            if isinstance(value, (*_PLAIN, np.ndarray, np.generic)) and not key.startswith("__"):
                try:
                    pickle.dumps(value)
                except Exception:
                    continue
                found[key] = value
    return values


class Received:
    """On a worker: the output of `dump`, unpickled when first needed."""

    def __init__(self, data: bytes) -> None:
        self._stream = io.BytesIO(data)
        self._surroundings: Surroundings = pickle.load(self._stream)
        self._start = self._stream.tell()
        self._value: Any = None

    def open(self) -> Any:
        self._surroundings.enter()
        if not self._stream.closed:
            try:
                self._value = self._load()
            except ImportError as error:
                raise WorkerError(
                    f"A worker could not load the model's code: {error}. Installed packages are "
                    "not sent to workers, so install it on every node."
                ) from error
            self._stream.close()
        return self._value

    def _load(self) -> Any:
        self._stream.seek(self._start)
        unpickler = pickle.Unpickler(self._stream)
        value = unpickler.load()
        while not isinstance(closing := unpickler.load(), _Closing):
            pass
        self._surroundings.modules.update(closing.modules)
        self._surroundings.enter()
        for token, kind in closing.classes.items():
            _token_of[kind], _class_of[token] = token, kind
        for name, values in closing.values.items():
            _fill(importlib.import_module(name), values)
        return value


def dump_result(value: Any) -> bytes:
    pickler = _ResultPickler(set(), set())
    try:
        pickler.dump(value)
    except Exception as error:
        found = culprit.describe(pickler.latest, culprit.path_to(pickler.latest, value))
        raise InputError(f"A worker cannot send back {found} ({error}).") from None
    return pickler.buffer.getvalue()


load_result = pickle.loads
