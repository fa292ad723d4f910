"""Errors and warnings from users' code, as short text."""

import sysconfig
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from rayabc.errors import RayABCError, RayABCWarning
from rayabc.sweeps.arms import storable_text

_NOT_USERS = (f"{Path(__file__).parents[1]}/", f"{sysconfig.get_path('stdlib')}/", "<frozen")
_heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)


def users_frames(error: BaseException) -> list[str]:
    """The places in the user's own files that an error passed through, innermost first."""
    return [
        f"{Path(file).name}, line {line}, in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not (file := frame.f_code.co_filename).startswith(_NOT_USERS)
        and not {"site-packages", "dist-packages"} & set(Path(file).parts)
    ][::-1]


def describe(error: BaseException) -> str:
    """What went wrong and where, with none of this library's frames."""
    kind = "" if isinstance(error, RayABCError) else f"{type(error).__name__}: "
    places = users_frames(error)[:3]
    return f"{kind}{error}" + (f" ({'; from '.join(places)})" if places else "")


@contextmanager
def routing_warnings() -> Iterator[None]:
    """Let `collected_warnings` work, on any thread. Other warnings are shown as usual."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", append=True)
        # Workers lack the caller's filters. Those apply to the one warning that ends the sweep.
        warnings.simplefilter("always", RayABCWarning)
        usual = warnings.showwarning

        def show(message: Any, *details: Any, **more: Any) -> None:
            if (heard := _heard.get()) is None:
                usual(message, *details, **more)
            elif len(heard) < 10 and (text := storable_text(str(message))) not in heard:
                heard.append(text)

        warnings.showwarning = show
        yield


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    heard: list[str] = []
    token = _heard.set(heard)
    try:
        yield heard
    finally:
        _heard.reset(token)
