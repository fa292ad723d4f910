"""A pool's actors: starting, replacing and releasing them."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray

from rayabc.errors import WorkerError
from rayabc.execution import local_ray
from rayabc.execution.actor import Worker
from rayabc.execution.needs import Needs
from rayabc.execution.parcels import Recent
from rayabc.version import __version__

IDLE_SECONDS = 30.0  # A cluster gets a worker back after this long without work.
SHORT_HANDED_SECONDS = 2.0  # Work waits this long before the autoscaler is asked for more.
SURVEY_SECONDS = 2.0
FAILED_STARTS = 5  # In a row, for each worker.
PRELOADED = ("scipy.stats", "rayabc.model")


@dataclass(eq=False)
class Member:
    handle: Any
    holds: Recent = field(default_factory=Recent)
    started: bool = False
    idle_since: float = 0.0


class Crew:
    """Used by the dispatcher's thread alone, apart from reading `size` and `ready`."""

    def __init__(self, workers: int | None, needs: Needs, greet: Callable[[Member], None]) -> None:
        self.needs = needs
        self.local = local_ray.is_local()
        self._limit = needs.local_size(workers, ray.cluster_resources()) if self.local else workers
        self._greet = greet
        options: Any = needs.actor_options(local=self.local) | {"enable_task_events": False}
        self._actor: Any = ray.remote(max_restarts=0, **options)(Worker)
        self.members: set[Member] = set()
        self.idle: dict[Member, None] = {}  # Longest idle first.
        self.ready = 0
        self._failed_starts = 0
        self._room, self._surveyed = 0, -math.inf
        self._wanted_at = self._content_at = time.monotonic()
        self._survey()

    @property
    def size(self) -> int:
        """Workers that are there, or that there is room for without a new node."""
        return max(self.ready, min(self._room, self._limit or self._room), 1)

    def _survey(self) -> None:
        if self.local:
            self._room = self._limit or 1
        elif time.monotonic() > self._surveyed + SURVEY_SECONDS:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            self._room, self._surveyed = sum(map(self.needs.fit, nodes)), time.monotonic()

    def adjust(self, *, wanted: bool) -> None:
        """Grow while more workers are `wanted`, and shrink when they have not been for a while.

        An actor that has no room waits, and waiting actors make the autoscaler add nodes.
        """
        now = time.monotonic()
        if self.local and local_ray.has_died():
            raise WorkerError("The local Ray has died. Was it killed, or did memory run out?")
        self._survey()
        if wanted:
            self._wanted_at = now
        else:
            self._content_at = now
        if wanted or self.local:
            short = now > self._content_at + SHORT_HANDED_SECONDS
            target = self._limit or max(self.size, 2 * self.ready if short else 0)
            for _ in range(target - len(self.members)):
                self._hire()
        elif now > self._wanted_at + IDLE_SECONDS:
            for member in list(self.members):
                unused = member in self.idle and now > member.idle_since + IDLE_SECONDS
                if unused or not member.started:
                    self.dismiss(member)

    def _hire(self) -> None:
        preload = [module for module in PRELOADED if module in sys.modules]
        member = Member(self._actor.remote(self.needs.threads, preload))
        self.members.add(member)
        self._greet(member)

    def greeted(self, member: Member, answer: Any) -> None:
        """`answer` is the actor's version of rayabc, or why it gave none."""
        if isinstance(answer, BaseException):
            self._failed_starts += not member.started and not is_node_loss(answer)
            self.dismiss(member)
            if not self.ready and self._failed_starts >= FAILED_STARTS + self.size:
                raise WorkerError(
                    "Workers keep failing as they start. Every node needs rayabc and the same "
                    f"Python and Ray as the driver. Ray says: {answer}"
                )
        elif answer != __version__:
            raise WorkerError(f"A worker has rayabc {answer}, but the driver has {__version__}.")
        else:
            self._failed_starts = 0
            self.ready += not member.started
            member.started = True
            self.rest(member)

    def rest(self, member: Member) -> None:
        member.idle_since = time.monotonic()
        self.idle[member] = None

    def roll_call(self) -> None:
        """Trust no idle actor until it answers again: whatever killed one may have killed more."""
        while self.idle:
            self._greet(self.idle.popitem()[0])

    def dismiss(self, member: Member) -> None:
        self.members.remove(member)
        self.idle.pop(member, None)
        self.ready -= member.started
        if ray.is_initialized() and not local_ray.has_died():
            ray.kill(member.handle)


def is_node_loss(error: BaseException) -> bool:
    """Whether an actor went down with its machine, through no fault of its task."""
    return bool(getattr(error, "preempted", False)) or "node has died" in str(error)
