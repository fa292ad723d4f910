"""A cell's calls of `sample` and its kin, which move to the driver when they turn out long.

A call starts where its cell runs. Once it has gone on too long it is handed over, with the work
done so far, to the driver, which keeps that work on disk and spreads the rest over the pool. A
cell on a worker is then run again from its top, and finds its calls answered.
"""

import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from rayabc.errors import InputError, RayABCWarning
from rayabc.execution.executor import Done, Executor, InProcess, Task
from rayabc.storage.journal import Journal, pack, unpack
from rayabc.sweeps.mishaps import collected_warnings

if TYPE_CHECKING:
    import xarray as xr

# By call number: a packed result, the error that it raised, or None if the driver has begun it.
Answers = dict[int, bytes | Exception | None]


class Call(NamedTuple):
    function: Callable[..., "xr.Dataset"]
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    resumable: bool

    def answer(self, pool: Executor, journal: Journal, cpu_seconds: Callable[[], float]) -> bytes:
        """The dataset and the warnings that came with it, as data."""
        checkpoint = {"checkpoint": journal} if self.resumable else {}
        with collected_warnings() as heard:
            result = self.function(*self.arguments, **self.options, pool=pool, **checkpoint)
        if not hasattr(result, "data_vars"):
            raise InputError(f"cell.call needs a Dataset back, not {type(result).__name__}.")
        variables = {
            name: (v.dims, v.values.astype(str) if v.dtype == object else v.values, v.attrs)
            for name, v in result.variables.items()
        }
        attrs = dict(result.attrs)
        if "cpu_seconds" in attrs:
            attrs["cpu_seconds"] = cpu_seconds()
        return pack([variables, list(result.coords), attrs, heard])


@dataclass
class Request:
    """A call for the driver to finish. `answers` are the cell's that the driver lacks."""

    number: int
    call: Call
    records: dict[str, list[bytes]]
    cpu_seconds: float
    answers: dict[int, bytes]


class Handover(BaseException):
    """Unwinds a call, and on a worker its cell. `except Exception` must not catch it."""


class Calls:
    """The calls of one attempt at one cell.

    Args:
        patience: Seconds of calls that may go unrecorded.
        serve: Finishes a request, if this is the driver. A worker leaves it in `request`.
    """

    def __init__(
        self, known: Answers, patience: float, serve: Callable[[Request], bytes] | None
    ) -> None:
        self.request: Request | None = None
        self._known, self._patience, self._serve = known, patience, serve
        self._fresh: dict[int, bytes] = {}
        self._count = 0
        self._began = time.monotonic()
        self._calling = 0.0

    def make(self, call: Call) -> "xr.Dataset":
        if self.request:
            raise Handover
        number, self._count = self._count, self._count + 1
        if number not in self._known:
            return _opened(self._try_here(number, call))
        if isinstance(answer := self._known[number], Exception):
            raise answer
        return _opened(answer or self._hand_over(number, call, {}, 0.0))

    def _try_here(self, number: int, call: Call) -> bytes:
        began, cpu_began = time.monotonic(), time.process_time()
        # A worker repeats the rest of the cell after a handover, so that must be worth it.
        rest = 0 if self._serve else began - self._began - self._calling
        deadline = began + max(self._patience, rest) - self._calling
        executor = _Impatient(deadline, None if self._serve else call)
        notes = _Notes() if deadline < math.inf else Journal()
        try:
            answer = call.answer(executor, notes, lambda: time.process_time() - cpu_began)
        except Handover:
            assert isinstance(notes, _Notes)
            return self._hand_over(number, call, notes.records, time.process_time() - cpu_began)
        self._calling += time.monotonic() - began
        if deadline < math.inf:
            self._fresh[number] = answer
        return answer

    def _hand_over(
        self, number: int, call: Call, records: dict[str, list[bytes]], cpu_seconds: float
    ) -> bytes:
        request = Request(number, call, dict(records), cpu_seconds, self._fresh)
        self._fresh, self._calling = {}, 0.0
        if self._serve:
            return self._serve(request)
        self.request = request
        raise Handover


class _Notes(Journal):
    def __init__(self) -> None:
        self.records: dict[str, list[bytes]] = defaultdict(list)

    def add(self, key: str, record: Any) -> None:
        self.records[key].append(pack(record))


class _Impatient(InProcess):
    """Runs tasks here until the deadline, or to the end if `cargo` cannot reach the driver."""

    def __init__(self, deadline: float, cargo: Any) -> None:
        self._deadline, self._cargo = deadline, cargo

    def submit(self, task: Task) -> Future[Done]:
        if time.monotonic() >= self._deadline:
            if can_travel(self._cargo):
                raise Handover
            self._deadline = math.inf
        return super().submit(task)


def can_travel(value: Any) -> bool:
    """Whether a worker can send `value` to the driver."""
    from rayabc.execution import pickling

    try:
        pickling.dump_result(value)
    except InputError:
        return False
    return True


def _opened(answer: bytes) -> "xr.Dataset":
    import xarray as xr

    variables, coordinates, attrs, heard = unpack(answer)
    for message in heard:
        warnings.warn(message, RayABCWarning, stacklevel=4)
    variables = {name: tuple(parts) for name, parts in variables.items()}
    coords = {name: variables.pop(name) for name in coordinates}
    return xr.Dataset(variables, coords, attrs)
