"""Find experiments: the built-in ones, and those in a user's file."""

import difflib
import importlib
import importlib.util
import os
import pkgutil
import sys
from collections.abc import Collection
from pathlib import Path
from types import ModuleType

from rayabc.errors import InputError
from rayabc.sweeps.mishaps import describe
from rayabc.sweeps.registry import Experiment

_BUILT_IN = "rayabc.experiments"
_sources: dict[Path, bytes] = {}


def built_in_names() -> list[str]:
    modules = pkgutil.iter_modules(importlib.import_module(_BUILT_IN).__path__)
    return sorted(module.name for module in modules if not module.name.startswith("_"))


def find(target: str) -> list[Experiment]:
    """The experiments that a built-in name, "all", "file.py" or "file.py:name" stands for."""
    if target == "all":
        return [found for name in built_in_names() for found in find(name)]
    path, _, name = (target, "", "") if target.endswith(".py") else target.rpartition(":")
    if not path.endswith(".py"):
        if target not in built_in_names():
            hint = _choices(target, built_in_names())
            raise InputError(f"There is no experiment {target!r}. {hint}, or give a FILE.py.")
        return [getattr(importlib.import_module(f"{_BUILT_IN}.{target}"), target)]
    values = vars(import_file(path)).values()
    found = list(dict.fromkeys(value for value in values if isinstance(value, Experiment)))
    if not found:
        raise InputError(f"{path} has no experiment. Put @rayabc.experiment(...) on a function.")
    if name and name not in (names := [experiment.name for experiment in found]):
        raise InputError(f"{path} has no experiment {name!r}. {_choices(name, names)}.")
    return [experiment for experiment in found if name in ("", experiment.name)]


def import_file(path: str | os.PathLike[str]) -> ModuleType:
    """Run a user's file as a module that can import its neighbours, and again once it is edited."""
    file = Path(path).expanduser().resolve()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    name = file.stem.replace(".", "_")
    while name in sys.modules or _belongs_to_another(name, file):
        if getattr(sys.modules.get(name), "__file__", None) == str(file):
            if _sources.get(file) == source:
                return sys.modules[name]
            break
        name += "_"
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None:
        raise InputError(f"{path} is not a Python file: its name must end in .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Cached bytecode would hide an edit of the same length made within a second.
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise InputError(f"Cannot load {path}. {describe(error)}") from error
    _sources[file] = source
    return module


def _belongs_to_another(name: str, file: Path) -> bool:
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.origin != str(file)


def _choices(wrong: str, names: Collection[str]) -> str:
    if close := difflib.get_close_matches(wrong, names, 1):
        return f"Try {close[0]!r}"
    return f"Choose from {', '.join(names)}"
