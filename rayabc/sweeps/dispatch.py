"""The driver's side of a sweep: hand out cells, and finish the long calls that they hand back."""

import math
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future
from functools import partial

from rayabc.errors import RayABCError, StorageError, WorkerError
from rayabc.execution.executor import Done, Executor, Task
from rayabc.execution.interrupts import Interrupts
from rayabc.execution.pace import Pace
from rayabc.simulation import setting
from rayabc.sweeps.calls import Calls, Request
from rayabc.sweeps.diaries import Diaries
from rayabc.sweeps.mishaps import describe
from rayabc.sweeps.records import Record
from rayabc.sweeps.work import Job, Jobs, Outcome, Plan, Report, SweepStopped, advance

# The seconds of a cell's calls that a fault can cost.
PATIENCE = 2.0
# With fewer cells than workers, it pays to spread a call sooner.
PATIENCE_WITH_IDLE_WORKERS = 0.1


class Dispatch:
    """Runs cells, and gives each (arm, replicate, record) to `keep` as it finishes."""

    def __init__(
        self,
        plan: Plan,
        executor: Executor,
        diaries: Diaries,
        interrupts: Interrupts,
        keep: Callable[[int, int, Record], None],
    ) -> None:
        self._plan, self._executor, self._diaries = plan, executor, diaries
        self._interrupts, self._keep = interrupts, keep
        self._queue: deque[Job] = deque()
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._running: set[Future[Done]] = set()
        self._shares: set[_Share] = set()
        self._pace = Pace()
        self._left = 0
        self._wanted: dict[int, list[int]] = {}
        self._succeeded: Counter[int] = Counter()

    def run(self, wanted: dict[int, list[int]]) -> None:
        """`wanted` lists the arms to run in each replicate."""
        self._wanted, self._left = wanted, sum(map(len, wanted.values()))
        for replicate, arms in wanted.items():
            self._queue += self._plan.jobs(replicate, arms)
        try:
            with setting.enclosed():
                self._do_shared(sorted({arm for arms in wanted.values() for arm in arms}))
                self._run_on_pool() if self._executor.workers else self._run_here()
        except SweepStopped as stop:
            raise stop.cause from None
        finally:
            for share in self._shares:
                share.close()
            for future in self._running:
                self._executor.abandon(future)

    def _do_shared(self, arms: Iterable[int]) -> None:
        plan = self._plan
        for step in (step for step in plan.steps if step.scope == "once"):
            for arm in arms:
                if (address := plan.address(step, arm, None)) not in plan.once:
                    serve = partial(self._serve_here, address)
                    calls = Calls(self._diaries.answers(address), 0, serve)
                    with self._interrupts.welcome():
                        outcome = plan.perform(step, arm, None, {}, calls)
                    assert isinstance(outcome, Outcome)
                    plan.once[address] = outcome

    def _run_here(self) -> None:
        patience = PATIENCE if self._diaries.on_disk else math.inf
        while self._queue:
            job = self._with_answers(self._queue.popleft())
            with self._interrupts.welcome():
                report = advance(self._plan, job, patience, 0, self._serve_here)
            self._take(report)

    def _run_on_pool(self) -> None:
        while self._left:
            # One task for each worker waits its turn. A handed-over call stands for a task.
            while self._queue and len(self._running) + len(self._shares) < 2 * self._workers:
                self._submit()
            try:
                with self._interrupts.welcome():
                    event = self._events.get(timeout=0.2)
            except queue.Empty:
                continue
            except KeyboardInterrupt:
                while not self._events.empty():
                    self._events.get()()
                raise
            event()

    @property
    def _workers(self) -> int:
        return self._executor.workers

    def _submit(self) -> None:
        room, jobs = self._pace.units(self._left, self._workers), list[Job]()
        while self._queue and (room > 0 or not jobs):
            jobs.append(self._with_answers(self._queue.popleft()))
            room -= len(jobs[-1].arms)
        hurry = self._left < self._workers and not any(job.answers for job in jobs)
        work = Jobs(jobs, PATIENCE_WITH_IDLE_WORKERS if hurry else PATIENCE)
        task = Task(work, self._plan, 0, len(jobs), Pace.longest_call(self._workers))
        future = self._executor.submit(task)
        self._running.add(future)
        future.add_done_callback(lambda _: self._events.put(partial(self._receive, future, jobs)))

    def _with_answers(self, job: Job) -> Job:
        if self._diaries.empty:
            return job
        known = {a: self._diaries.answers(a) for _, _, a in self._plan.pieces(job)}
        return job._replace(answers={a: answers for a, answers in known.items() if answers})

    def _receive(self, future: Future[Done], jobs: list[Job]) -> None:
        self._running.remove(future)
        done = future.result()
        self._pace.record(max(sum(len(report.records) for report in done.value), 1), done.seconds)
        self._queue.extendleft(reversed(jobs[done.reached :]))
        for report in done.value:
            self._take(report)

    def _take(self, report: Report) -> None:
        plan, rest = self._plan, report.rest
        for arm, record in report.records:
            self._keep(arm, rest.replicate, record)
            self._left -= 1
            self._succeeded[rest.replicate] += not record.error
            if not self._diaries.empty:
                self._close_diaries(arm, rest.replicate, failed=bool(record.error))
        if not rest.arms:
            return
        jobs = plan.divide(rest)
        if report.waiting:
            self._begin(jobs.pop(0), *report.waiting)
        self._queue.extendleft(reversed(jobs))

    def _close_diaries(self, arm: int, replicate: int, *, failed: bool) -> None:
        """A cell's own, and with the last cell of a replicate those of the work that they share."""
        plan, arms = self._plan, self._wanted[replicate]
        self._diaries.close(plan.address(plan.steps[-1], arm, replicate), discard=not failed)
        if self._succeeded[replicate] == len(arms):
            for _, _, address in plan.pieces(Job(replicate, arms, {}, {})):
                self._diaries.close(address, discard=True)

    def _begin(self, job: Job, address: str, request: Request) -> None:
        """Finish a call on a thread of its own, so that several can feed the pool at once."""
        share = _Share(self._executor, self._shares)
        self._shares.add(share)
        self._diaries.begin(address, request)

        def serve() -> None:
            trouble = None
            try:
                with setting.enclosed():
                    self._finish(address, request, share)
            except BaseException as error:
                trouble = error
            self._events.put(partial(resume, trouble))

        def resume(trouble: BaseException | None) -> None:
            self._shares.remove(share)
            if isinstance(trouble, StorageError | WorkerError):
                raise trouble
            if trouble:
                self._diaries.refuse(address, request.number, _portable(trouble))
            self._queue.appendleft(job)

        threading.Thread(target=serve, name="rayabc-call", daemon=True).start()

    def _serve_here(self, address: str, request: Request) -> bytes:
        share = _Share(self._executor, set())
        try:
            self._diaries.begin(address, request)
            return self._finish(address, request, share)
        except (StorageError, WorkerError) as error:
            raise SweepStopped(error) from None

    def _finish(self, address: str, request: Request, share: "_Share") -> bytes:
        began = time.thread_time() - request.cpu_seconds
        answer = request.call.answer(
            share,
            self._diaries.journal(address, request),
            lambda: time.thread_time() - began + share.worker_cpu_seconds,
        )
        self._diaries.answer(address, request.number, answer)
        return answer


class _Share(Executor):
    """One call's part of the pool. Closing it ends the call."""

    def __init__(self, pool: Executor, sharers: set["_Share"]) -> None:
        self._pool, self._sharers = pool, sharers
        self._futures: set[Future[Done]] = set()
        self._closed = False
        self.worker_cpu_seconds = 0.0

    @property
    def workers(self) -> int:
        if self._closed:
            raise CancelledError
        return math.ceil(self._pool.workers / max(len(self._sharers), 1))

    def submit(self, task: Task) -> Future[Done]:
        remote = self.workers > 0
        future = self._pool.submit(task)
        if remote:
            self._futures.add(future)
            future.add_done_callback(self._count)
        return future

    def _count(self, future: Future[Done]) -> None:
        self._futures.discard(future)
        if not future.cancelled() and not future.exception():
            self.worker_cpu_seconds += future.result().cpu_seconds

    def abandon(self, future: Future[Done]) -> None:
        self._pool.abandon(future)

    def close(self) -> None:
        self._closed = True
        for future in self._futures.copy():
            self.abandon(future)


def _portable(error: BaseException) -> Exception:
    """The error, if it is sure to unpickle on the worker whose cell must raise it."""
    ours = type(error).__module__ in ("builtins", RayABCError.__module__)
    return error if ours and isinstance(error, Exception) else RayABCError(describe(error))
