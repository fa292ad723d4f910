"""What surrounds the code that runs now: a worker, a task, a suspicion of crashes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Setting(NamedTuple):
    on_worker: bool = False
    isolated: bool = False
    enclosed: bool = False


_setting = ContextVar("setting", default=Setting())  # noqa: B039 (a tuple cannot be changed)


def current() -> Setting:
    return _setting.get()


@contextmanager
def _changed(**changes: Any) -> Iterator[None]:
    token = _setting.set(current()._replace(**changes))
    try:
        yield
    finally:
        _setting.reset(token)


def on_worker(*, isolated: bool) -> AbstractContextManager[None]:
    """Inside a pool's worker. `isolated` moves simulator calls to a child process."""
    return _changed(on_worker=True, isolated=isolated)


def enclosed() -> AbstractContextManager[None]:
    """Inside a larger job, which owns the progress bar and the answer to Ctrl-C."""
    return _changed(enclosed=True)
