"""Turn Ctrl-C and SIGTERM into a stop at a safe moment."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from rayabc.simulation import setting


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
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._replaced.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _frame: object) -> None:
        repeated, self.signal = self.signal is not None, number
        if self._welcome or repeated:
            raise KeyboardInterrupt

    @contextmanager
    def welcome(self) -> Iterator[None]:
        self._welcome = True
        try:
            if self.signal is not None:
                raise KeyboardInterrupt
            yield
        finally:
            self._welcome = False
