"""The narrow interface between what decides on work and what does it."""

import time
from abc import ABC, abstractmethod
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol

from rayabc.errors import InputError
from rayabc.simulation.isolation import unchanging
from rayabc.simulation.setting import enclosed


class Work(Protocol):
    """Numbered units whose results depend on their numbers, never on how they are cut up."""

    def run(self, context: Any, start: int, stop: int, deadline: float) -> tuple[int, Any]:
        """Do units from `start`, at least one, until `stop` or `time.monotonic() > deadline`.

        Returns the first unit not done, and the results.
        """
        ...


@dataclass(frozen=True)
class Task:
    """One call. Many tasks share a `work`, and many works a `context`, such as a model.

    Neither is changed once submitted, so a worker needs each only once.
    """

    work: Work
    context: Any
    start: int
    stop: int
    seconds: float


@dataclass(frozen=True)
class Done:
    reached: int
    value: Any
    seconds: float
    cpu_seconds: float
    retries: int = 0


def perform(task: Task) -> Done:
    began, cpu_began = time.monotonic(), time.process_time()
    with enclosed(), unchanging(task.context):
        reached, value = task.work.run(task.context, task.start, task.stop, began + task.seconds)
    return Done(reached, value, time.monotonic() - began, time.process_time() - cpu_began)


class Executor(ABC):
    """Runs tasks, first come first served."""

    @property
    @abstractmethod
    def workers(self) -> int:
        """Worker processes that can take a task now."""

    @abstractmethod
    def submit(self, task: Task) -> Future[Done]:
        """Queue a task. Its exception, if any, arrives as the type that the work raised."""

    @abstractmethod
    def abandon(self, future: Future[Done]) -> None:
        """Nobody wants this result: drop the task if it waits, and end it if it runs on."""


class InProcess(Executor):
    """Runs each task as it is submitted."""

    @property
    def workers(self) -> int:
        return 0

    def submit(self, task: Task) -> Future[Done]:
        future: Future[Done] = Future()
        future.set_result(perform(task))
        return future

    def abandon(self, future: Future[Done]) -> None:
        """Nothing is ever left running."""


def executor_for(pool: Any) -> Executor:
    """What a public function's `pool` argument stands for."""
    if pool is None:
        return InProcess()
    if not isinstance(pool, Executor):
        raise InputError(f"pool must be a rayabc.Pool or None, not {pool!r}.")
    return pool
