"""Telling the user's own modules from installed ones, and finding those that code imports."""

import dis
import functools
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


@functools.cache
def is_users_path(path: str) -> bool:
    place = Path(path)
    installed = {"site-packages", "dist-packages"} & set(place.parts)
    return not (installed or place.is_relative_to(_STANDARD_LIBRARY))


def is_extension(path: str) -> bool:
    return path.endswith(tuple(EXTENSION_SUFFIXES))


def _is_users(name: str, file: str | None, folders: Any) -> bool:
    if name.partition(".")[0] in ("rayabc", "__main__"):
        return False
    place = file or next(iter(folders or ()), None)
    return isinstance(place, str) and is_users_path(place) and not is_extension(place)


def home_of(thing: Any) -> ModuleType | None:
    """The loaded module that a function, class or module belongs to."""
    if isinstance(thing, ModuleType):
        return thing
    name = getattr(thing, "__module__", None)
    return sys.modules.get(name) if isinstance(name, str) else None


def is_users(module: ModuleType | None) -> bool:
    """Whether `module` is a file of the user's, which workers cannot be expected to have."""
    if module is None or sys.modules.get(module.__name__) is not module:
        return False
    names = vars(module)
    return _is_users(module.__name__, names.get("__file__"), names.get("__path__"))


def is_installed(thing: Any) -> bool:
    """Whether a function, class or module travels as a mere name."""
    module = home_of(thing)
    if module is None or module.__name__ == "__main__" or is_users(module):
        return False
    if thing is module:
        return True
    found: Any = module
    for part in thing.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is thing


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@functools.lru_cache(maxsize=4096)
def imported_by(code: CodeType, package: str | None) -> frozenset[str]:
    """Every name that `code` may import as a module, with its parents."""
    names = set()
    for part in nested(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME" and (package or not level.argval):
                base = importlib.util.resolve_name("." * level.argval + step.argval, package)
                names |= {base, *(f"{base}.{member}" for member in members.argval or ())}
        if {"import_module", "__import__"} & set(part.co_names):
            texts = (constant for constant in part.co_consts if isinstance(constant, str))
            names |= {text for text in texts if all(map(str.isidentifier, text.split(".")))}
    return frozenset(
        name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)
    )


def find(name: str) -> ModuleSpec | None:
    """Where the user's module `name` is, without running it. None if it is not theirs."""
    if name in sys.modules:
        module = sys.modules[name]
        return module.__spec__ if is_users(module) else None
    parent, _, last = name.rpartition(".")
    if parent:
        package = find(parent)
        folders = list(package.submodule_search_locations or ()) if package else []
        spec = PathFinder.find_spec(last, folders) if folders else None
    else:
        spec = importlib.util.find_spec(name)
    if spec is None:
        return None
    file = spec.origin if spec.has_location else None
    if not file and spec.submodule_search_locations is not None and parent:
        # A namespace package works out its folders from its full name, which this one lacks.
        spec.submodule_search_locations = [str(Path(folder, last)) for folder in folders]
    return spec if _is_users(name, file, spec.submodule_search_locations) else None
