"""Rejection from several models at once, and the probabilities that its counts give."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rayabc import seeds
from rayabc.comparison.candidates import Candidates
from rayabc.comparison.confusion import trials
from rayabc.distances import Ruler
from rayabc.errors import NoPosteriorError
from rayabc.execution.progress import Progress
from rayabc.execution.scheduler import Scheduler
from rayabc.samplers.batch import Batch, Hits, block_size, grain, is_hit

if TYPE_CHECKING:
    import xarray as xr

# Enough for a standard error of 0.007 at worst.
_ENOUGH_ACCEPTED = 5000
# The pilots, which set the scale and serve the confusion matrix, hold no more than this together.
PILOT_ROWS, _PILOT_NUMBERS = 20_000, 2_000_000


@dataclass(frozen=True, eq=False)
class _OfModel:
    """One candidate's batch. Once there is a ruler, only distances come back."""

    index: int
    batch: Batch

    def run(self, context: Candidates, start: int, stop: int, deadline: float) -> tuple[int, Any]:
        reached, record = self.batch.run(context.models[self.index], start, stop, deadline)
        hits = Hits(*record["hits"])
        kept = hits.distance if self.batch.ruler else hits.summaries
        return reached, [kept, len(record["failed"]), record["nearest"]]


class Tally:
    """How many of each model's simulations lie within `bound`, in memory that stays small.

    With `keep`, the bound falls to the distance of that many nearest simulations, ties included.
    """

    def __init__(self, n_models: int, bound: float, keep: int | None) -> None:
        self.bound, self.keep = bound, keep
        self.distances, self.counts = np.empty(0), np.empty((0, n_models), int)

    def add(self, index: int, distances: np.ndarray) -> None:
        distances = distances[is_hit(distances, self.bound)]
        if not len(distances):
            return
        if self.keep is None:
            distances = np.zeros(len(distances))
        known = len(self.distances)
        levels, place = np.unique(np.append(self.distances, distances), return_inverse=True)
        counts = np.zeros((len(levels), self.counts.shape[1]), int)
        counts[place[:known]] = self.counts
        counts[:, index] += np.bincount(place[known:], minlength=len(levels))
        last = int(np.searchsorted(counts.sum(axis=1).cumsum(), self.keep or math.inf))
        if last < len(levels):
            self.bound = float(levels[last])
        self.distances, self.counts = levels[: last + 1], counts[: last + 1]

    @property
    def accepted(self) -> np.ndarray:
        return self.counts.sum(axis=0)


class Contest:
    """Rejection from every model's prior, `each` simulations apiece."""

    def __init__(
        self,
        candidates: Candidates,
        tolerance: float | None,
        allowance: int,
        seed: int,
        scheduler: Scheduler,
        bar: Progress,
    ) -> None:
        self.candidates, self.seed, self.scheduler, self.bar = candidates, seed, scheduler, bar
        n = len(candidates.models)
        self.each, self.failed, self.nearest = 0, np.zeros(n, int), np.full(n, np.inf)
        if tolerance is None:
            keep = min(max(n * allowance // 200, 50), _ENOUGH_ACCEPTED, allowance // 5)
            self.tally = Tally(n, math.inf, keep)
        else:
            self.tally = Tally(n, tolerance, None)
        rows = min(PILOT_ROWS, _PILOT_NUMBERS // candidates.observed.layout.size)
        self._run_pilots(min(max(rows // n, 100), allowance))
        while size := self._next_size(allowance):
            for index, distances in self._simulate(size, self.ruler):
                self.tally.add(index, distances)

    def _run_pilots(self, size: int) -> None:
        parts: list[list[np.ndarray]] = [[] for _ in self.candidates.models]
        for index, summaries in self._simulate(size, None):
            parts[index].append(summaries)
        self.pilots = [np.concatenate(part) for part in parts]
        self.ruler = self.candidates.ruler(np.concatenate(self.pilots))
        for index, distances in enumerate(map(self.ruler, self.pilots)):
            self.tally.add(index, distances)
            self.nearest[index] = distances.min()

    def _next_size(self, allowance: int) -> int:
        if self.tally.keep:
            return min(3 * self.each, allowance - self.each)
        accepted = int(self.tally.accepted.sum())
        if accepted >= _ENOUGH_ACCEPTED:
            return 0
        total = min(math.ceil(1.03 * self.each * _ENOUGH_ACCEPTED / max(accepted, 1)), allowance)
        self.bar.expect(total * len(self.failed))
        return min(total - self.each, 3 * self.each)

    def _simulate(self, size: int, ruler: Ruler | None) -> Iterator[tuple[int, np.ndarray]]:
        """`size` more simulations of every model, as (model, what its work kept)."""
        streams, layout = [], self.candidates.observed.layout
        for index, model in enumerate(self.candidates.models):
            key, block = f"{self.candidates.names[index]} from {self.each}", block_size(model, size)
            batch = Batch(None, seeds.derive(self.seed, key), block, layout)
            if ruler:
                batch = replace(batch, ruler=ruler, tolerance=self.tally.bound)
            work = _OfModel(index, batch)
            streams.append(self.scheduler.open(key, work, size, grain=grain(model, block)))
        for index, stream in enumerate(streams):
            for start, stop, (kept, failed, nearest) in self.scheduler.read(stream):
                self.failed[index] += failed
                self.nearest[index] = min(self.nearest[index], nearest)
                self.bar.advance(stop - start)
                yield index, kept
        if self.scheduler.stopped:
            raise KeyboardInterrupt
        self.each += size

    def dataset(self, test_sets: int) -> "xr.Dataset":
        import xarray as xr

        names, prior, accepted = self.candidates.names, self.candidates.prior, self.tally.accepted
        total = self.each * len(names)
        if not accepted.any():
            raise NoPosteriorError(
                f"None of {total:,} simulations came within the tolerance. The smallest distance "
                f"seen was {self.nearest.min():.6g}. Raise the tolerance or max_simulations."
            )
        variables: dict[str, Any] = {
            "probability": ("model", prior * accepted / (prior @ accepted)),
            "probability_se": ("model", _standard_error(accepted, self.each, prior)),
            "prior_probability": ("model", prior),
            "accepted": ("model", accepted),
            "failed": ("model", self.failed),
            "smallest_distance": ("model", self.nearest),
            "observed": ("summary", self.ruler.observed.copy()),
            "scale": ("summary", self.ruler.scale.copy()),
        }
        labels = {"model": names, "summary": self.candidates.observed.layout.names}
        if test_sets:
            rate = accepted.sum() / total
            found = trials(self.pilots, self.ruler, prior, rate, test_sets)
            variables["confusion"] = (("true_model", "chosen_model"), found.confusion)
            variables["test_sets"] = ("true_model", found.tested)
            variables["fit_p_value"] = found.fit_p_value
            labels |= {"true_model": names, "chosen_model": names}
        tolerance = self.tally.distances[-1] if self.tally.keep else self.tally.bound
        attrs = {
            "kind": "comparison",
            "tolerance": float(tolerance),
            "n_simulations": total,
            "n_failed": int(self.failed.sum()),
        }
        return xr.Dataset(variables, labels, attrs)


def _standard_error(accepted: np.ndarray, each: int, prior: np.ndarray) -> np.ndarray:
    """By the delta method on binomial counts. Half a count is added, since 0 of n is no proof."""
    rate = (accepted + 0.5) / (each + 1)
    mass, variance = prior * rate, prior**2 * rate * (1 - rate) / each
    share = mass / mass.sum()
    others = variance.sum() - variance
    return np.sqrt((1 - share) ** 2 * variance + share**2 * others) / mass.sum()
