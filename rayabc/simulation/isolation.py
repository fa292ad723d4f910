"""Run a function in a child process, so that a crash or a hang becomes an ordinary error."""

import contextlib
import ctypes
import faulthandler
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from multiprocessing.connection import Connection
from typing import Any, ClassVar

import psutil

ATTEMPTS = 3
_PR_SET_PDEATHSIG = 1
_unchanging: ContextVar[Any] = ContextVar("unchanging", default=None)


class CallFailed(Exception):
    """A call gave no result. The message completes the sentence "The simulator ..."."""


class TimedOut(CallFailed):
    pass


@contextlib.contextmanager
def unchanging(owner: Any) -> Iterator[None]:
    """Inside a task whose context is `owner`, which stays as it is from one task to the next."""
    token = _unchanging.set(owner)
    try:
        yield
    finally:
        _unchanging.reset(token)


class Isolated:
    """`function`, served by a forked child that is replaced whenever it dies."""

    _kept: ClassVar["Isolated | None"] = None

    def __init__(self, function: Callable[..., Any], owner: Any = None) -> None:
        self._function, self._owner = function, owner
        self._child: psutil.Process | None = None
        self.retries = 0

    @classmethod
    def borrow(cls, owner: Any, function: Callable[..., Any]) -> "Isolated":
        """The child that last served `owner`, with what it has compiled, or a new one."""
        kept, cls._kept = cls._kept, None
        if kept and kept._owner is owner is _unchanging.get():
            kept._function, kept.retries = function, 0
            return kept
        if kept:
            kept.close()
        return cls(function, owner)

    def give_back(self) -> None:
        if self._owner is _unchanging.get() and Isolated._kept is None:
            Isolated._kept = self
        else:
            self.close()

    def call(self, *arguments: Any, timeout: float | None) -> Any:
        # A death is retried because it may not be the function's doing: memory can run out.
        for attempt in range(ATTEMPTS):
            self.retries += attempt > 0
            if self._child is None:
                self._fork()
            try:
                self._pipe.send(arguments)
                if not self._pipe.poll(timeout):
                    self.close()
                    raise TimedOut(f"ran over its timeout of {timeout:g} s")
                value, error, printed = self._pipe.recv()
            except (EOFError, OSError):
                status = self.close()
                continue
            for text, stream in zip(printed, (sys.stdout, sys.stderr), strict=True):
                stream.write(text)
            if error is not None:
                raise error
            return value
        how = f"signal {signal.Signals(-status).name}" if status < 0 else f"exit code {status}"
        raise CallFailed(f"killed its process {ATTEMPTS} times running ({how})")

    def close(self) -> int:
        """End the child and whatever it started. Returns its exit status."""
        child, self._child = self._child, None
        if child is None:
            return 0
        with contextlib.suppress(psutil.Error):
            for process in [*child.children(recursive=True), child]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        self._pipe.close()
        return int(child.wait() or 0)

    def _fork(self) -> None:
        self._pipe, far_end = multiprocessing.Pipe()
        if pid := os.fork():
            far_end.close()
            self._child = psutil.Process(pid)
            return
        try:
            self._pipe.close()
            self._serve(far_end)
        finally:
            os._exit(1)

    def _serve(self, pipe: Connection) -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # The worker's crash handlers would fill the user's terminal with native stack traces.
        faulthandler.disable()
        for number in (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE):
            ctypes.CDLL(None).signal(number, None)
        _take_printed()
        while True:
            arguments = pipe.recv()
            try:
                pipe.send((self._function(*arguments), None, _take_printed()))
            except Exception as error:
                pipe.send((None, error, _take_printed()))


def _take_printed() -> list[str]:
    """What a worker's streams have kept for the driver, which only the parent can pass on."""
    return [getattr(stream, "take", str)() for stream in (sys.stdout, sys.stderr)]
