"""Finding the way from an object to the part of it that cannot be pickled."""

import functools
import gc
from collections import deque
from collections.abc import Container, Iterator
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from rayabc.storage import user_code

MOST_VISITED = 200_000


class Step(NamedTuple):
    words: str
    target: Any
    module: str | None = None  # Set when the target is a global variable of this module.
    name: str | None = None  # Set when it was reached through the module object.


def path_to(culprit: Any, root: Any, left_out: Container[tuple] = ()) -> list[Step]:
    """The shortest chain of references from `root`, or nothing if none is found."""
    seen = {id(root)}
    frontier: deque[tuple[Any, list[Step]]] = deque([(root, [])])
    while frontier and len(seen) < MOST_VISITED:
        holder, path = frontier.popleft()
        if holder is culprit:
            return path
        for step in _steps(holder):
            if (step.module, step.name) in left_out:
                continue
            if id(step.target) not in seen and not isinstance(step.target, int | float | str):
                seen.add(id(step.target))
                frontier.append((step.target, [*path, step]))
    return []


def describe(culprit: Any, path: list[Step]) -> str:
    kind = type(culprit)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    where = " > ".join(step.words for step in path if step.words)
    return f"a {name}" + (f", found at: {where}" if where else "")


def _steps(holder: Any) -> Iterator[Step]:
    if isinstance(holder, FunctionType | type | ModuleType) and user_code.is_installed(holder):
        return
    if isinstance(holder, FunctionType):
        yield from _function_steps(holder)
    elif isinstance(holder, ModuleType):
        for name, value in vars(holder).items():
            if not name.startswith("__"):
                yield Step(f"{holder.__name__}.{name}", value, holder.__name__, name)
    elif isinstance(holder, dict):
        yield from (Step(f"item {key!r}", value) for key, value in holder.items())
    elif isinstance(holder, MethodType | functools.partial | list | tuple | set):
        yield from (Step("", value) for value in gc.get_referents(holder))
    else:
        for name, value in getattr(holder, "__dict__", {}).items():
            yield Step(f"{getattr(holder, '__name__', type(holder).__name__)}.{name}", value)
        yield from (Step("", value) for value in gc.get_referents(holder))


def _function_steps(function: FunctionType) -> Iterator[Step]:
    code, title = function.__code__, f"{function.__name__}()"
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # An empty cell.
            yield Step(f"variable {name!r} of {title}", cell.cell_contents)
    for name in (name for part in user_code.nested(code) for name in part.co_names):
        if name in function.__globals__:
            value = function.__globals__[name]
            yield Step(f"global {name!r} of {title}", value, function.__globals__.get("__name__"))
    for value in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
        yield Step(f"a default argument of {title}", value)
    yield from (Step(f"{title}.{name}", value) for name, value in vars(function).items())
