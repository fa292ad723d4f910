"""What a check may spend, what it has spent, and the dataset that it hands back."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import xarray as xr

from rayabc import seeds, validation
from rayabc.errors import InputError
from rayabc.execution.executor import Work, executor_for
from rayabc.execution.progress import Progress
from rayabc.execution.scheduler import Scheduler
from rayabc.limits import MAX_BUDGET
from rayabc.model import Model, require_model
from rayabc.results.posterior import provenance
from rayabc.storage.readable import Readable

Variables = dict[str, Any]


class TooLittle(InputError):
    """A check has too little to go on: its budget is too small, or too much failed."""


@dataclass(frozen=True)
class _Timed:
    work: Work

    def run(self, context: Any, start: int, stop: int, deadline: float) -> tuple[int, Any]:
        began = time.monotonic()
        reached, value = self.work.run(context, start, stop, deadline)
        return reached, (value, time.monotonic() - began)


class Account:
    """The seed, pool and budget of one call, and its bill.

    Attributes:
        watch: Called after each piece of work.
    """

    def __init__(
        self,
        kind: str,
        model: Model,
        seed: Any,
        pool: Any,
        max_simulations: int | None,
        max_time: float | None,
        progress: bool | None,
    ) -> None:
        require_model(model)
        self.kind, self.seed, self.executor = kind, seeds.resolve(seed), executor_for(pool)
        self.model = copy.copy(model)  # a pool sends an object once, and globals can change
        budget = MAX_BUDGET if max_simulations is None else max_simulations
        self.budget = validation.count("max_simulations", budget, most=MAX_BUDGET)
        seconds = math.inf if max_time is None else validation.number("max_time", max_time, above=0)
        self.began = time.monotonic()
        self.deadline, self.out_of_time = self.began + seconds, False
        self.n_simulations = self.n_failed = 0
        self.watch: Callable[[], None] = lambda: None
        self._progress = progress
        self._pieces: list[tuple[float, int]] = []

    def __enter__(self) -> Self:
        self.bar = Progress(self.kind, 0, self._progress).__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.bar.__exit__(*error)

    @property
    def remaining(self) -> int:
        return self.budget - self.n_simulations

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def workers(self) -> int:
        return max(self.executor.workers, 1)

    def seconds_each(self) -> float:
        """One simulation's time on one worker so far, or 0 if that is not known yet."""
        # A worker's first piece also pays for imports and compilation.
        pieces = sorted(self._pieces, key=lambda piece: piece[0] / piece[1])
        pieces = pieces[: max(len(pieces) - self.workers, 0)]
        return sum(seconds for seconds, _ in pieces) / max(sum(n for _, n in pieces), 1)

    def bill(self, simulations: int, failed: int) -> None:
        self.n_simulations += simulations
        self.n_failed += failed
        self.bar.advance(simulations)

    def do(
        self, work: Work, size: int, *, grain: int = 1, time_share: float = 1, timed: bool = False
    ) -> Iterator[tuple[int, Any]]:
        """Each piece's size and result, in order, until `time_share` of the time left is gone.

        `timed` says that the units are single simulations, which count towards `seconds_each`.
        """
        seconds = max(time_share * self.seconds_left, 0)
        with Scheduler(self.executor, self.model, max_time=seconds) as scheduler:
            stream = scheduler.open(self.kind, _Timed(work), size if seconds else 0, grain=grain)
            for start, stop, (value, took) in scheduler.read(stream):
                self._pieces += [(took, stop - start)] * timed
                yield stop - start, value
                self.watch()
            if scheduler.stopped == "interrupted":
                raise KeyboardInterrupt
            self.out_of_time |= stream.position < size

    def result(
        self, variables: Variables, verdict: Sequence[str], attrs: Mapping[str, Any]
    ) -> xr.Dataset:
        facts = {
            "kind": self.kind,
            "verdict": "\n".join(verdict),
            "n_simulations": self.n_simulations,
            "n_failed": self.n_failed,
            "seed": str(self.seed),
            "cut_by_the_clock": int(self.out_of_time),
        }
        return Readable.of(xr.Dataset(variables, attrs={**facts, **attrs, **provenance()}))


def listed(names: Sequence[str], most: int = 8) -> str:
    """Names as a phrase: "a, b and c"."""
    names = [*names[:most], f"{len(names) - most} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
