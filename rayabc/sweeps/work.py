"""Running cells, on a worker or in this process."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rayabc import seeds
from rayabc.errors import InputError, StorageError, WorkerError
from rayabc.simulation import setting
from rayabc.simulation.isolation import CallFailed, Isolated
from rayabc.simulation.streams import Streams
from rayabc.storage.fingerprint import generators_in
from rayabc.sweeps.arms import Arm, label
from rayabc.sweeps.calls import Answers, Calls, Handover, Request, can_travel
from rayabc.sweeps.cell import Cell
from rayabc.sweeps.mishaps import collected_warnings, describe, routing_warnings
from rayabc.sweeps.records import Record, record_of
from rayabc.sweeps.registry import Step

Serve = Callable[[str, Request], bytes]


class Outcome(NamedTuple):
    """What one step gave, or why it gave nothing."""

    value: Any = None
    error: str = ""
    warning: str = ""


class Job(NamedTuple):
    """Cells of one replicate. `shared` and `answers` are by address, from earlier attempts."""

    replicate: int
    arms: list[int]
    shared: dict[str, Outcome]
    answers: dict[str, Answers]


class Report(NamedTuple):
    """What became of a job: its finished cells, and the rest, which may await a request."""

    records: list[tuple[int, Record]]
    rest: Job
    waiting: tuple[str, Request] | None = None


class SweepStopped(BaseException):
    """Carries the sweep's own trouble, such as a full disk, past a cell's `except`."""

    def __init__(self, cause: StorageError | WorkerError) -> None:
        self.cause = cause


@dataclass(eq=False)
class Plan:
    """All that a worker must know of a sweep. `once` holds the work that every cell shares."""

    steps: list[Step]
    arms: list[Arm]
    seed: int
    keep_draws: bool
    once: dict[str, Outcome] = field(default_factory=dict)
    _generators: dict[tuple[int, ...], list[Any]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_generators": {}}

    def address(self, step: Step, arm: int, replicate: int | None) -> str:
        """Names a step's random numbers and stored work, by nothing but what it depends on."""
        where = "" if step.scope == "once" else replicate
        return f"{step.name}[{label(self.arms[arm], step.keys)}]{where}"

    def pieces(self, job: Job) -> Iterator[tuple[Step, int, str]]:
        """The job's shared work that is not yet done, and then its cells."""
        for step in self.steps:
            for arm in job.arms if step.scope != "once" else ():
                if (address := self.address(step, arm, job.replicate)) not in job.shared:
                    yield step, arm, address

    def jobs(self, replicate: int, arms: list[int]) -> list[Job]:
        """One job for each set of arms that may share work."""
        shared = [set(step.keys) for step in self.steps if step.scope == "replicate"]
        if not shared:
            return [Job(replicate, [arm], {}, {}) for arm in arms]
        keys, groups = sorted(set.intersection(*shared)), defaultdict(list)
        for arm in arms:
            groups[label(self.arms[arm], keys)].append(arm)
        return [Job(replicate, group, {}, {}) for group in groups.values()]

    def divide(self, job: Job) -> list[Job]:
        """Once its shared work is done, a job for each cell, with only what that cell needs."""
        if next(self.pieces(job))[0].scope != "cell":
            return [job]
        steps = [step for step in self.steps if step.scope == "replicate"]
        needs = {arm: [self.address(s, arm, job.replicate) for s in steps] for arm in job.arms}
        return [
            Job(job.replicate, [arm], {address: job.shared[address] for address in addresses}, {})
            for arm, addresses in needs.items()
        ]

    def perform(
        self, step: Step, arm: int, replicate: int | None, shared: dict[str, Outcome], calls: Calls
    ) -> Outcome | Request:
        values = {key: self.arms[arm][key].value for key in step.keys}
        given = {key: values[key] for key in step.takes if key in values}
        inherited = []
        for earlier in (other for other in self.steps if other.name in step.takes):
            source = self.once if earlier.scope == "once" else shared
            outcome = source[self.address(earlier, arm, replicate)]
            if outcome.error:
                return Outcome(error=outcome.error)
            given[earlier.name] = outcome.value
            inherited += [outcome.warning] if outcome.warning else []
        seed = seeds.derive(self.seed, self.address(step, arm, replicate))
        cell = Cell(self.seed, seed, values, replicate, calls)
        with Streams(self._captured(step, arm)) as streams, collected_warnings() as heard:
            streams.move_to(seed)
            try:
                value = step.function(cell, **_protected(given))
                if step.scope == "cell":
                    value = record_of(value, step.keys, self.keep_draws)
            except (Exception, SystemExit, Handover) as error:
                return calls.request or Outcome(error=describe(error) or "It failed.")
        return calls.request or Outcome(value, "", "\n".join(inherited + heard))

    def _captured(self, step: Step, arm: int) -> list[Any]:
        """Generators that the step holds on to, such as one made at the top of its file."""
        options = (self.arms[arm][key] for key in step.keys)
        sources = [step.function, *(option.value for option in options if option.is_object)]
        if (key := tuple(map(id, sources))) not in self._generators:
            self._generators[key] = generators_in(sources)
        return self._generators[key]


def advance(
    plan: Plan, job: Job, patience: float, deadline: float, serve: Serve | None, perform: Any = None
) -> Report:
    """Work on a job until it is done, needs the driver, or passes the deadline."""
    job = job._replace(shared=dict(job.shared))
    records: list[tuple[int, Record]] = []
    waiting, portable = None, True
    for step, arm, address in plan.pieces(job):
        known = job.answers.get(address, {})
        calls = Calls(known, patience, partial(serve, address) if serve else None)
        outcome = (perform or plan.perform)(step, arm, job.replicate, job.shared, calls)
        if isinstance(outcome, Request):
            waiting = address, outcome
            break
        if step.scope == "cell":
            record = outcome.value or Record(error=outcome.error)
            records.append((arm, record._replace(warning=outcome.warning)))
        else:
            job.shared[address] = outcome
            if serve:  # in this process, only a finished cell is worth a pause
                continue
        if time.monotonic() > deadline and portable and len(records) < len(job.arms):
            if serve or can_travel(job.shared):
                break
            portable = False
    left = job.arms[len(records) :]
    keeps = left and (serve or can_travel(job.shared))
    return Report(records, Job(job.replicate, left, job.shared if keeps else {}, {}), waiting)


@dataclass(frozen=True, eq=False)
class Jobs:
    """Work for the pool, whose units are jobs."""

    jobs: list[Job]
    patience: float

    def run(self, plan: Plan, start: int, stop: int, deadline: float) -> tuple[int, list[Report]]:
        reports = []
        with routing_warnings(), ExitStack() as stack:
            # The pool asks for this after losing workers, as it does when a cell crashes them.
            perform = stack.enter_context(_Apart(plan)) if setting.current().isolated else None
            for job in self.jobs[start:stop]:
                reports.append(advance(plan, job, self.patience, deadline, None, perform))
                if time.monotonic() > deadline or reports[-1].waiting:
                    break
        return start + len(reports), reports


class _Apart(ExitStack):
    """`Plan.perform` in a child process, so that a crash fails one cell."""

    def __init__(self, plan: Plan) -> None:
        from rayabc.execution.pickling import dump_result, load_result

        def inside(step: int, packed: bytes) -> bytes:
            return dump_result(plan.perform(plan.steps[step], *load_result(packed)))

        super().__init__()
        self._plan, self._child = plan, Isolated(inside)
        self.callback(self._child.close)

    def __call__(self, step: Step, *arguments: Any) -> Outcome | Request:
        from rayabc.execution.pickling import dump_result, load_result

        try:
            packed = dump_result(arguments)
            return load_result(self._child.call(self._plan.steps.index(step), packed, timeout=None))
        except CallFailed as error:
            return Outcome(error=f"{step.function.__name__} {error}.")
        except InputError:  # shared work that cannot be pickled
            return self._plan.perform(step, *arguments)


def _protected(value: Any) -> Any:
    """A view or a copy, through which one cell cannot change what the next is given."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
        return value
    if type(value) is dict:
        return {key: _protected(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_protected, value))
    library = type(value).__module__.partition(".")[0]
    if library == "xarray" and hasattr(value, "data_vars"):
        arrays = value.variables
        return value.copy(data={name: _protected(arrays[name].values) for name in value.data_vars})
    if library == "xarray" and hasattr(value, "coords"):
        return value.copy(deep=False, data=_protected(value.values))
    if library == "pandas" or isinstance(value, np.random.Generator | set):
        return copy.deepcopy(value)
    return value
