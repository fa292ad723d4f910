"""What code does, in a form that comments, docstrings, layout and the process do not affect."""

import bisect
import ctypes
import dis
import hashlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from rayabc.storage import user_code

C_FUNCTION: Any = ctypes._CFuncPtr  # type: ignore[attr-defined]
_WITHOUT_EFFECT = ("NOP", "EXTENDED_ARG")
_CALLING_FLAGS = 0x0C  # Whether it takes *args and **kwargs.


class Reading(NamedTuple):
    digest: str
    globals: tuple[str, ...]
    names: frozenset[str]  # Every global and attribute that it mentions.


@lru_cache(maxsize=4096)
def read(code: CodeType) -> Reading:
    parts = list(user_code.nested(code))
    steps = [_steps(part) for part in parts]
    loaded = (
        value
        for operation, value in (step for part in steps for step in part)
        if operation in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    return Reading(
        hashlib.blake2b(repr(steps).encode()).hexdigest(),
        tuple(dict.fromkeys(loaded)),
        frozenset(name for part in parts for name in part.co_names),
    )


def _steps(code: CodeType) -> list[tuple[str, Any]]:
    listing = dis.Bytecode(code)
    kept = [step for step in listing if step.opname not in _WITHOUT_EFFECT]
    offsets = [step.offset for step in kept]

    def place(offset: int) -> int:
        return bisect.bisect_left(offsets, offset)

    def argument(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasconst:
            return _constant(code.co_consts[step.arg or 0])
        return place(step.argval) if step.opcode in dis.hasjrel else step.argval

    counts = code.co_argcount, code.co_kwonlyargcount, code.co_flags & _CALLING_FLAGS
    handlers = listing.exception_entries  # type: ignore[attr-defined]
    return [
        ("takes", (counts, code.co_varnames[: counts[0] + counts[1]])),
        ("catches", [(place(h.start), place(h.end), place(h.target)) for h in handlers]),
        *((step.opname, argument(step)) for step in kept),
    ]


def _constant(value: Any) -> Any:
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return None if isinstance(value, CodeType) else value


def imported_files(code: CodeType, package: str | None) -> dict[str, str]:
    """A digest of each module of the user's that `code` imports as it runs, and those import.

    They are read from disk, since whether they are loaded yet depends on where the code has run.
    """
    digests: dict[str, str] = {}
    waiting, seen = set(user_code.imported_by(code, package)), set[str]()
    while waiting:
        seen.add(name := waiting.pop())
        spec = user_code.find(name)
        if not (spec and spec.has_location and spec.origin):
            continue
        try:
            module = compile(Path(spec.origin).read_bytes(), name, "exec", optimize=2)
        except (OSError, SyntaxError, ValueError):
            continue  # The import raises this, if it is ever reached.
        digests[name] = read(module).digest
        waiting |= user_code.imported_by(module, spec.parent) - seen
    return dict(sorted(digests.items()))


def compiled_file(value: Any) -> str | None:
    """A digest of the user's own C library or extension module that `value` comes from."""
    if isinstance(value, C_FUNCTION):
        held: Iterable[Any] = (value._objects or {}).values()
        value = next((owner for owner in held if isinstance(owner, ctypes.CDLL)), None)
    if isinstance(value, ctypes.CDLL):
        path = str(value._name)
    else:
        path = getattr(user_code.home_of(value), "__file__", None) or ""
        if not user_code.is_extension(path):
            return None
    if not (user_code.is_users_path(path) and Path(path).is_file()):
        return None
    return hashlib.blake2b(Path(path).read_bytes()).hexdigest()
