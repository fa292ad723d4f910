"""Pickling that carries the user's code along.

The user's functions, classes and modules travel by value, as they are now on the driver. So no
file of theirs is run again, and a worker needs no copy of it. Source text is sent only for a
module that the driver has not imported, or that holds something which must be made afresh.
"""

import importlib
import io
import os
import pickle
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from rayabc.errors import InputError, WorkerError
from rayabc.execution import culprit
from rayabc.execution.by_value import CodePickler, ResultPickler, adopt_classes, fill
from rayabc.execution.shipped import Source, Surroundings
from rayabc.storage import user_code

# Running a module again would give each worker its own lock, or truncate the user's file.
_NEVER_REMADE = (io.IOBase, type(threading.Lock()), type(threading.RLock()))
_PLAIN = (bool, int, float, complex, str, bytes, tuple, list, dict, set, type(None))


def dump(value: Any, *, same_machine: bool) -> bytes:
    """`value` with the code it needs, for `Received`."""
    remade: set[str] = set()
    left_out: dict[tuple[str, str], InputError] = {}
    while True:
        pickler, modules = CodePickler(remade, left_out), dict[str, ModuleType]()
        try:
            pickler.write(value)
            surroundings = Surroundings(_add_imports(pickler, modules))
            pickler.write(_Closing(modules, pickler.classes, _plain_values(remade)))
            break
        except Exception as error:
            path = culprit.path_to(pickler.latest, (value, *modules.values()), left_out)
            refusal = InputError(
                f"Workers cannot be sent {culprit.describe(pickler.latest, path)} ({error}). "
                "Create it inside the function that uses it, or run without a pool."
            )
            steps = [s for s in path if user_code.is_users(sys.modules.get(s.module or ""))]
            attributes = [(str(step.module), step.name) for step in steps if step.name]
            if isinstance(pickler.latest, _NEVER_REMADE) and attributes:
                left_out[attributes[-1]] = refusal
            elif (
                isinstance(pickler.latest, _NEVER_REMADE) or not steps or steps[-1].module in remade
            ):
                raise refusal from None
            else:
                remade.add(str(steps[-1].module))
    for (_, name), refusal in left_out.items():
        if name in pickler.names_used:
            raise refusal
    if same_machine:
        surroundings.folder, surroundings.import_path = os.getcwd(), list(sys.path)
    return pickle.dumps(surroundings) + pickler.buffer.getvalue()


class _Closing:
    """The last of a parcel's pickles. Those between it and the first are modules."""

    def __init__(self, modules: dict, classes: dict, values: dict) -> None:
        self.modules, self.classes, self.values = modules, dict(classes), values


def _add_imports(pickler: CodePickler, modules: dict[str, ModuleType]) -> dict[str, Source]:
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
        adopt_classes(closing.classes)
        for name, values in closing.values.items():
            fill(importlib.import_module(name), values)
        return value


def dump_result(value: Any) -> bytes:
    pickler = ResultPickler(set(), set())
    try:
        pickler.dump(value)
    except Exception as error:
        found = culprit.describe(pickler.latest, culprit.path_to(pickler.latest, value))
        raise InputError(f"A worker cannot send back {found} ({error}).") from None
    return pickler.buffer.getvalue()


load_result = pickle.loads
