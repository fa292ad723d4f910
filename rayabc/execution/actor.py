"""What runs inside each of a pool's worker processes."""

import os
import sys
import traceback
from typing import Any, NamedTuple, TextIO

import threadpoolctl

from rayabc.errors import WorkerError
from rayabc.execution import local_ray, pickling, shipped
from rayabc.execution.executor import Task, perform
from rayabc.execution.preload import preload
from rayabc.execution.threads import thread_variables
from rayabc.simulation import setting
from rayabc.version import __version__

MOST_PRINTED = 100_000  # Characters passed to the driver for one task.


class Order(NamedTuple):
    """A task, with keys in place of its context and work."""

    context: bytes
    work: bytes
    start: int
    stop: int
    seconds: float
    isolated: bool
    forget: list[bytes]


class _Tap:
    """A text stream that also keeps what is written, for the driver to show."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._text = ""

    def write(self, text: str) -> int:
        if len(self._text) < MOST_PRINTED:
            self._text += text
        return self._stream.write(text)

    def take(self) -> str:
        text, self._text = self._text, ""
        return text if len(text) < MOST_PRINTED else f"{text[:MOST_PRINTED]}\n[output cut]\n"

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Worker:
    """Does one task at a time, and keeps the contexts and works that it has been sent."""

    def __init__(self, threads: int, modules: list[str]) -> None:
        os.environ.update(thread_variables(threads))
        threadpoolctl.threadpool_limits(threads)
        preload(modules)
        # Workers are killed, not asked to leave, so their files must go where Ray's own do.
        shipped.finder.scratch = local_ray.session_folder()
        self._parcels: dict[bytes, pickling.Received] = {}
        self._taps = _Tap(sys.stdout), _Tap(sys.stderr)
        sys.stdout, sys.stderr = self._taps

    def greet(self) -> str:
        return __version__

    def run(self, fields: tuple, context: bytes | None, work: bytes | None) -> tuple:
        """Returns the pickled `Done` or exception, and what went to stdout and stderr."""
        order = Order(*fields)
        for key in order.forget:
            del self._parcels[key]
        for key, data in ((order.context, context), (order.work, work)):
            if data is not None:
                self._parcels[key] = pickling.Received(data)
        try:
            outcome = pickling.dump_result(self._perform(order))
        except BaseException as error:
            outcome = _dump_error(error)
        return outcome, *(tap.take() for tap in self._taps)

    def _perform(self, order: Order) -> Any:
        with setting.on_worker(isolated=order.isolated):
            context = self._parcels[order.context].open()
            work = self._parcels[order.work].open()
            return perform(Task(work, context, order.start, order.stop, order.seconds))


def _rebuild(kind: type[BaseException], args: tuple, state: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error


class _Rebuilt:
    """Pickles as an exception that is made without calling its `__init__`."""

    def __init__(self, *parts: Any) -> None:
        self._parts = parts

    def __reduce__(self) -> tuple:
        return _rebuild, self._parts


def _dump_error(error: BaseException) -> bytes:
    """The most faithful form of `error` that survives pickling."""
    note = "On the worker:\n" + "".join(traceback.format_exception(error)).rstrip()
    error.add_note(note)
    kind, message, notes = type(error), str(error), {"__notes__": [note]}
    for form in (error, _Rebuilt(kind, error.args, vars(error)), _Rebuilt(kind, (message,), notes)):
        try:
            data = pickling.dump_result(form)
            if str(pickling.load_result(data)) == message:
                return data
        except Exception:
            continue
    return pickling.dump_result(_Rebuilt(WorkerError, (f"{kind.__name__}: {message}",), notes))
