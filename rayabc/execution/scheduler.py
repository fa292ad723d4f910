"""Cut work into tasks, keep the workers busy, and hand results back in order.

How work is cut follows the clock. What comes back, read in order, does not.
"""

import heapq
import math
import queue
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

from rayabc.execution.executor import Done, Executor, Task, Work, executor_for
from rayabc.execution.interrupts import Interrupts
from rayabc.execution.pace import Pace
from rayabc.execution.progress import Progress
from rayabc.simulation import setting
from rayabc.storage.journal import Journal


class Piece(NamedTuple):
    start: int
    stop: int
    value: Any


@dataclass(eq=False)
class Stream:
    """One work's units, on their way through the executor.

    Attributes:
        grain: Tasks end on multiples of this.
        horizon: Where the reader expects to stop. Tasks shrink towards it.
        stride: The reader may stop at any multiple of this, so in process no task crosses one.
        counted: Whether its units go into the scheduler's counts of unread and retried work.
        on_a_guess: It may be closed unread, so its tasks are short until it is read.
    """

    key: str
    work: Work
    size: int
    grain: int
    horizon: int
    stride: int | None
    counted: bool
    on_a_guess: bool
    position: int = 0
    waiting: list[tuple[int, int]] = field(default_factory=list)
    running: dict[Future[Done], Task] = field(default_factory=dict)
    finished: dict[int, Piece] = field(default_factory=dict)


class Scheduler:
    """Serves the streams of one job, oldest first.

    When the clock or an interrupt ends the job, `stopped` says which and every stream runs dry.
    """

    def __init__(
        self,
        executor: Executor,
        context: Any,
        journal: Journal | None = None,
        max_time: float | None = None,
    ) -> None:
        self.executor, self.context, self.journal = executor, context, journal or Journal()
        self._workers = executor.workers
        self._in_process = self._workers == 0
        self.interrupts = Interrupts()
        self.stopped: str | None = None
        self.units_unread = 0
        self.units_retried = 0
        self.worker_cpu_seconds = 0.0
        self._deadline = time.monotonic() + (math.inf if max_time is None else max_time)
        self._streams: list[Stream] = []
        self._completions: queue.SimpleQueue[tuple[Stream, Future[Done]]] = queue.SimpleQueue()
        self._paces: dict[type, Pace] = defaultdict(Pace)
        self._in_flight = 0
        self._guessing = False

    def __enter__(self) -> Self:
        self.interrupts.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for stream in list(self._streams):
                self.close(stream)
        finally:
            self.interrupts.__exit__()

    def open(
        self,
        key: str,
        work: Work,
        size: int,
        *,
        grain: int = 1,
        horizon: int | None = None,
        stride: int | None = None,
        counted: bool = True,
    ) -> Stream:
        """Start on units 0 to `size`, less those that the journal has under `key`."""
        horizon = size if horizon is None else horizon
        stream = Stream(key, work, size, grain, horizon, stride, counted, self._guessing)
        reached = 0
        for piece in sorted(map(Piece._make, self.journal.recall(key)), key=lambda p: p.start):
            if reached <= piece.start and piece.stop <= size:
                stream.finished[piece.start] = piece
                if reached < piece.start:
                    stream.waiting.append((reached, piece.start))
                reached = piece.stop
        if reached < size:
            stream.waiting.append((reached, size))
        self._streams.append(stream)
        if not self._in_process and not self.stopped:
            self._fill_workers()
        return stream

    def read(self, stream: Stream, meanwhile: Callable[[], None] | None = None) -> Iterator[Piece]:
        """The stream's pieces in order. It is closed once they are all read.

        `meanwhile` is called before each wait for workers, and may open streams on a guess.
        """
        stream.on_a_guess = False
        while stream.position < stream.size:
            if piece := stream.finished.pop(stream.position, None):
                stream.position = piece.stop
                if isinstance(piece.value, BaseException):
                    raise piece.value
                yield piece
            elif self.stopped:
                break
            else:
                if meanwhile and not self._in_process:
                    self._guessing = True
                    meanwhile()
                    self._guessing = False
                if stream.position not in stream.finished:
                    self._advance(stream)
        self.close(stream)

    def close(self, stream: Stream) -> None:
        if stream in self._streams:
            self._streams.remove(stream)
            self.shorten(stream, 0)

    def shorten(self, stream: Stream, end: int) -> None:
        """Give up the units from `end`, which the reader will not reach."""
        stream.waiting[:] = sorted((a, min(b, end)) for a, b in stream.waiting if a < end)
        dropped = [stream.finished.pop(start) for start in list(stream.finished) if start >= end]
        unread = sum(piece.stop - piece.start for piece in dropped)
        for future, task in reversed(list(stream.running.items())):
            if task.start >= end:
                del stream.running[future]
                self._in_flight -= 1
                self.executor.abandon(future)
                unread += (task.stop - task.start) * (not future.cancelled())
        self.units_unread += unread * stream.counted

    def _advance(self, wanted: Stream) -> None:
        """Wait for one task to finish, or for a reason to stop."""
        if (left := self._deadline - time.monotonic()) <= 0:
            self.stopped = "max_time"
            return
        if not self._in_process:
            self._fill_workers()
        try:
            with self.interrupts.welcome():
                if self._in_process:
                    self._submit(wanted)
                # A timeout lets the pool grow, and a signal through on every platform.
                completion = self._completions.get(timeout=min(left, 0.2))
        except queue.Empty:
            return
        except KeyboardInterrupt:
            if setting.current().enclosed:
                raise
            self.stopped = "interrupted"
        else:
            self._receive(*completion)
        while not self._completions.empty():
            self._receive(*self._completions.get())

    def _fill_workers(self) -> None:
        # A second task for each worker waits in the pool's queue while the driver thinks.
        self._workers = self.executor.workers
        most = 2 * self._workers
        for stream in self._streams:
            if self._in_flight >= most:
                break
            # While one slow task holds up the reader, the rest must not spend the whole budget.
            far = stream.horizon + max(stream.horizon, most * stream.grain)
            while stream.waiting and self._in_flight < most:
                if stream.running and stream.waiting[0][0] > far:
                    break
                self._submit(stream)

    def _submit(self, stream: Stream) -> None:
        start, end = heapq.heappop(stream.waiting)
        workers, pace = self._workers, self._paces[type(stream.work)]
        left = 0 if stream.on_a_guess else stream.horizon - start
        grains = max(pace.units(left, workers) // stream.grain, 1)
        stop = min(end, (start // stream.grain + grains) * stream.grain)
        if stream.stride and self._in_process:
            stop = min(stop, (start // stream.stride + 1) * stream.stride)
        if stop < end:
            heapq.heappush(stream.waiting, (stop, end))
        seconds = min(pace.patience(stop - start, workers), self._deadline - time.monotonic())
        task = Task(stream.work, self.context, start, stop, seconds)
        future = self.executor.submit(task)
        stream.running[future] = task
        self._in_flight += 1
        future.add_done_callback(lambda done: self._completions.put((stream, done)))

    def _receive(self, stream: Stream, future: Future[Done]) -> None:
        if (task := stream.running.pop(future, None)) is None:
            return
        self._in_flight -= 1
        if error := future.exception():
            # It is raised in its turn, as in process, and not at all if the reader stops first.
            stream.finished[task.start] = Piece(task.start, task.stop, error)
            stream.waiting[:] = sorted(span for span in stream.waiting if span[0] < task.start)
            return
        done = future.result()
        piece = Piece(task.start, done.reached, done.value)
        self.journal.add(stream.key, list(piece))
        stream.finished[task.start] = piece
        if done.reached < task.stop:
            heapq.heappush(stream.waiting, (done.reached, task.stop))
        self._paces[type(task.work)].record(done.reached - task.start, done.seconds, self._workers)
        self.units_retried += done.retries * (done.reached - task.start) * stream.counted
        if not self._in_process:
            self.worker_cpu_seconds += done.cpu_seconds


@dataclass(frozen=True)
class Each:
    """Work whose unit is one call of `function(context, index)`."""

    function: Callable[[Any, int], Any]

    def run(self, context: Any, start: int, stop: int, deadline: float) -> tuple[int, list[Any]]:
        values = []
        for index in range(start, stop):
            values.append(self.function(context, index))
            if time.monotonic() > deadline:
                break
        return start + len(values), values


def _unboxed(function: Callable[[Any, int], Any], box: list[Any], index: int) -> Any:
    return function(box[0], index)


def map_indices(
    function: Callable[[Any, int], Any],
    context: Any,
    n: int,
    pool: Any,
    progress: Progress | None = None,
) -> Iterator[Any]:
    """`function(context, index)` for each index below `n`, in order, computed on the pool."""
    # In a new box, since a pool sends an object only once, and this one may have changed since.
    with Scheduler(executor_for(pool), [context]) as scheduler:
        for piece in scheduler.read(scheduler.open("each", Each(partial(_unboxed, function)), n)):
            if progress:
                progress.advance(piece.stop - piece.start)
            yield from piece.value
        if scheduler.stopped:
            raise KeyboardInterrupt
