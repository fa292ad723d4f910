"""Turn Ctrl-C and SIGTERM into a stop at a safe moment."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from rayabc.simulation import setting

_listener: ContextVar["Interrupts | None"] = ContextVar("listener", default=None)


class Interrupts:
    """While active, a signal raises KeyboardInterrupt only inside `welcome`, or if repeated.

    It does nothing inside a larger job, off the main thread, or where the caller has set a
    handler of their own.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        self._welcome = False
        self._replaced: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread() and not setting.current().enclosed:
            for number in (signal.SIGINT, signal.SIGTERM):
                handler = signal.getsignal(number)
                rays = getattr(handler, "__module__", "").startswith("ray.")
                if handler in (signal.SIG_DFL, signal.default_int_handler) or rays:
                    self._replaced[number] = signal.signal(number, self._handle)
        self._outer = _listener.get()
        _listener.set(self if self._replaced else self._outer)
        return self

    def __exit__(self, *_: object) -> None:
        _listener.set(self._outer)
        for number, handler in self._replaced.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _frame: object) -> None:
        repeated, self.signal = self.signal is not None, number
        if self._welcome or repeated:
            raise KeyboardInterrupt

    @contextmanager
    def welcome(self) -> Iterator[None]:
        """It raises at the end too, so that nothing is kept of work that swallowed the signal."""
        self._welcome = True
        try:
            self._raise_if_signalled()
            yield
            self._raise_if_signalled()
        finally:
            self._welcome = False

    def _raise_if_signalled(self) -> None:
        listener = _listener.get() if setting.current().enclosed else None
        if (listener or self).signal is not None:
            raise KeyboardInterrupt
