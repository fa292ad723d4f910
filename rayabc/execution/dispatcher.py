"""The thread that hands a pool's tasks to its actors and collects their answers."""

import logging
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass, replace
from typing import Any

import ray

from rayabc.errors import RayABCError, WorkerError
from rayabc.execution import connection, pickling
from rayabc.execution.actor import Order
from rayabc.execution.crew import Crew, Member, is_node_loss
from rayabc.execution.executor import Done, Task
from rayabc.execution.needs import Needs, cores
from rayabc.execution.parcels import Parcel

TICK_SECONDS = 0.25
GRACE_SECONDS = 3.0  # For an abandoned task to end by itself.
PATIENCE_SECONDS = {"local": 60.0, "cluster": 10.0}  # Before saying that no worker is there.
LOSSES_BEFORE_ISOLATION = 2
MOST_LOSSES = 6
STORED_BYTES = 100_000  # Larger parcels go through the object store, once for each node.

log = logging.getLogger("rayabc")


@dataclass(eq=False)
class Job:
    task: Task
    context: Parcel
    work: Parcel
    future: Future[Done]
    owner: object  # Keeps the pool from being collected while it has work.
    retries: int = 0
    losses: int = 0


class Dispatcher(threading.Thread):
    """Owns all the state below. Other threads post calls to it, so nothing needs a lock."""

    crew: Crew

    def __init__(self, workers: int | None, address: str | None, needs: Needs) -> None:
        super().__init__(name="rayabc-pool", daemon=True)
        self._workers, self._address, self._needs = workers, address, needs
        self.opened: Future[None] = Future()
        self.failure: BaseException | None = None
        self.awaited_until = 0.0
        self._inbox: queue.SimpleQueue[tuple] = queue.SimpleQueue()
        self._door = threading.Lock()
        self._waiting: deque[Job] = deque()
        self._running: dict[Member, Job] = {}
        self._member_of: dict[Future[Done], Member] = {}
        self._abandoned: dict[Future[Done], float] = {}
        self._calls: set[Future[Any]] = set()
        self._isolated: set[bytes] = set()
        self._stopping = self._backlog_seen = False
        self._staffed_at = time.monotonic()
        self._said_waiting = False

    def submit(self, job: Job) -> None:
        with self._door:
            if self.failure:
                raise self.failure
            self._inbox.put((self._waiting.append, job))

    def abandon(self, future: Future[Done]) -> None:
        if not future.cancel() and not future.done():
            self._inbox.put((self._abandoned.setdefault, future, time.monotonic()))

    def stop(self) -> None:
        self._inbox.put((setattr, self, "_stopping", True))

    def run(self) -> None:
        try:
            with connection.connected(self._address, min(self._workers or cores(), cores())):
                self.crew = Crew(self._workers, self._needs, self._greet)
                try:
                    self.crew.adjust(wanted=True)
                    self.opened.set_result(None)
                    self._serve()
                    self._fail(WorkerError("The pool is closed."))
                except BaseException as error:
                    self._fail(error)
                self._leave()
        except BaseException as error:
            self._fail(error)

    def _serve(self) -> None:
        self._staffed_at = next_tick = time.monotonic()
        while not self._stopping:
            try:
                action, *arguments = self._inbox.get(timeout=TICK_SECONDS)
            except queue.Empty:
                pass
            else:
                action(*arguments)
                del action, arguments
            self._hand_out()
            if time.monotonic() >= next_tick:
                self._tick()
                next_tick = time.monotonic() + TICK_SECONDS

    def _call(self, member: Member, reference: Any, then: Callable[[Member, Any], None]) -> None:
        call = reference.future()
        self._calls.add(call)
        # Holding the reference keeps the answer alive until it has been read.
        call.add_done_callback(
            lambda _: self._inbox.put((self._receive, member, call, then, reference))
        )

    def _receive(self, member: Member, call: Future[Any], then: Callable, _: Any) -> None:
        self._calls.remove(call)
        if member in self.crew.members:
            then(member, call.exception() or call.result())

    def _greet(self, member: Member) -> None:
        self._call(member, member.handle.greet.remote(), self.crew.greeted)

    def _hand_out(self) -> None:
        while self._waiting and self.crew.idle:
            job = self._waiting.popleft()
            if job.future in self._abandoned:
                job.future.set_exception(CancelledError())
            elif job.retries or job.future.set_running_or_notify_cancel():
                self._send(job, self.crew.idle.popitem()[0])
        self._backlog_seen |= bool(self._waiting)

    def _send(self, job: Job, member: Member) -> None:
        self._running[member], self._member_of[job.future] = job, member
        parcels = [
            _payload(parcel) if member.holds.touch(parcel.key, len(parcel.data)) else None
            for parcel in (job.context, job.work)
        ]
        task, isolated = job.task, job.context.key in self._isolated
        keys = job.context.key, job.work.key
        order = Order(*keys, task.start, task.stop, task.seconds, isolated, member.holds.trim())
        self._call(member, member.handle.run.remote(tuple(order), *parcels), self._answered)

    def _take_job(self, member: Member) -> Job:
        job = self._running.pop(member)
        del self._member_of[job.future]
        return job

    def _answered(self, member: Member, answer: Any) -> None:
        job = self._take_job(member)
        if isinstance(answer, BaseException):
            self._lost(job, member, answer)
            return
        self.crew.rest(member)
        try:
            self._hand_out()
        finally:
            _deliver(job, *answer)

    def _lost(self, job: Job, member: Member, error: BaseException) -> None:
        job.retries += 1
        job.losses += not is_node_loss(error)
        if job.losses >= LOSSES_BEFORE_ISOLATION:
            self._isolated.add(job.context.key)
        if job.losses < MOST_LOSSES:
            self._waiting.appendleft(job)
        else:
            message = f"One task took down {job.losses} workers in a row. Ray says: {error}"
            job.future.set_exception(WorkerError(message))
        self.crew.dismiss(member)
        self.crew.roll_call()

    def _tick(self) -> None:
        now = time.monotonic()
        if not ray.is_initialized():
            raise WorkerError("Ray was shut down while the pool was open.")
        for future, since in list(self._abandoned.items()):
            if future.done():
                del self._abandoned[future]
            elif future in self._member_of and now > since + GRACE_SECONDS:
                member = self._member_of[future]
                self._take_job(member).future.set_exception(CancelledError())
                self.crew.dismiss(member)
        while self._waiting and self._waiting[0].future.cancelled():
            self._waiting.popleft().future.set_running_or_notify_cancel()
        wanted = self._backlog_seen or now < self.awaited_until
        self._backlog_seen = False
        self.crew.adjust(wanted=wanted)
        patience = PATIENCE_SECONDS["local" if self.crew.local else "cluster"]
        if self.crew.ready or not wanted:
            self._staffed_at, self._said_waiting = now, False
        elif now > self._staffed_at + patience and not self._said_waiting:
            self._said_waiting = True
            log.warning("No worker is running. Waiting for one with %s.", self._needs)

    def _fail(self, error: BaseException) -> None:
        """End every job, present and future, with `error`."""
        if not isinstance(error, RayABCError):
            cause, error = error, WorkerError(f"The pool stopped working: {error!r}")
            error.__cause__ = cause
        with self._door:
            self.failure = self.failure or error
        while not self._inbox.empty():
            self._waiting.extend(part for part in self._inbox.get() if isinstance(part, Job))
        for job in (*self._running.values(), *self._waiting):
            if job.future.running() or job.future.set_running_or_notify_cancel():
                job.future.set_exception(error)
        self._running.clear()
        self._waiting.clear()
        if not self.opened.done():
            self.opened.set_exception(error)

    def _leave(self) -> None:
        for member in list(self.crew.members):
            self.crew.dismiss(member)
        wait(self._calls, timeout=2)  # Ray must not call back into an interpreter that is ending.


def _payload(parcel: Parcel) -> Any:
    if len(parcel.data) < STORED_BYTES:
        return parcel.data
    if parcel.stored is None:
        parcel.stored = ray.put(parcel.data)
    return parcel.stored


def _deliver(job: Job, data: bytes, printed: str, complained: str) -> None:
    try:
        for text, stream in ((printed, sys.stdout), (complained, sys.stderr)):
            if text:
                print(text, end="", file=stream, flush=True)
        outcome = pickling.load_result(data)
    except Exception as error:
        outcome = error
    if isinstance(outcome, BaseException):
        job.future.set_exception(outcome)
    else:
        job.future.set_result(replace(outcome, retries=job.retries) if job.retries else outcome)
