"""The adaptive sampler, with a distance that is made anew as the posterior narrows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from rayabc import seeds
from rayabc.adjustment.conditional import out_of_reach
from rayabc.adjustment.selection import error_cost
from rayabc.learning.projection import learning_targets
from rayabc.learning.screening import relevant
from rayabc.recipe.balance import tilt
from rayabc.recipe.metrics import Learned, Metric, Scaled, entropies, rescaled
from rayabc.recipe.remeasured import FEWEST_TO_LEARN, KEPT, Remeasured
from rayabc.results.posterior import Sample
from rayabc.samplers.batch import Hits, nearest_rows
from rayabc.samplers.importance.allocation import Particles
from rayabc.samplers.importance.descent import Descent
from rayabc.samplers.run import Outcome, Run

_FEWEST_FOR_NETWORK = 1500
_MOST_TO_LEARN = 8000
# Networks are slow, so one is trained only as the run passes each of these shares of its budget.
_NETWORKS_AT = (0.15, 0.6)
# How much less entropy a distance must leave, in nats, to replace the one before it in the list.
_MARGIN = 0.03


class LearningDescent(Descent):
    """`distance` names the metric to use, or is "auto" for whichever says most."""

    archive: Remeasured

    def __init__(self, run: Run, ess: int, distance: str, balanced: bool) -> None:
        super().__init__(run, None, ess)
        self.distance, self.own = distance, self.archive.metric
        self.balanced, self.unreachable, self._widest = balanced, False, math.inf
        self._reach, self._learnt_at, self._networks = math.inf, 0, 0

    def sample(self) -> Sample | None:
        """No round may follow, as this changes the archive's weights."""
        archive = self.archive
        if not (archive.hits.n and self.balanced) or self.unreachable:
            return super().sample()
        # What the tilt costs in ess is not won back by a wider tolerance, with its bias.
        self._widest = self.tolerance()
        finished = archive.ess(self._widest) >= self.ess * (1 - 1e-6)
        factor = tilt(archive.metric.offsets(archive.hits), archive.weight(self._widest))
        archive.coverage = archive.coverage / factor
        result = super().sample()
        return result and replace(result, finished=finished)

    def tolerance(self) -> float:
        return min(super().tolerance(), self._widest)

    def new_archive(self, pilot: Outcome) -> Remeasured:
        return Remeasured(self.run.prior, pilot, Scaled("model", self.run.ruler))

    def before_round(self) -> None:
        hurried = self.run.scheduler.stopped == "interrupted"
        if self.run.n_simulations > 1.3 * self._learnt_at and not hurried:
            self._learnt_at = self.run.n_simulations
            self.archive.measure_by(self._best_metric())
            self._forget_far_simulations()

    def to_outline(self, particles: Particles, working: float) -> Particles:
        """Proposals are shaped for the balanced posterior."""
        if not self.balanced or self.unreachable:
            return particles
        archive, n = self.archive, self.archive.count(working)
        rows = slice(0, n, n // len(particles.weight))
        hits, weight = archive.hits.take(rows), archive.weight(working)[rows]
        weight = weight * tilt(archive.metric.offsets(hits), weight / weight.sum())
        return Particles.of(archive, rows, weight)

    def worth_keeping(self, working: float) -> float:
        """Everything, since a later metric may bring a far simulation near."""
        return math.inf

    def reach(self) -> float:
        return self._reach

    def sift(self, hits: Hits, round_size: int) -> Hits:
        return self.archive.admitted(hits, round_size)

    def _forget_far_simulations(self) -> None:
        archive, ess = self.archive, self.ess
        ample = self.ample_tolerance(4 * ess, 20 * ess, self.working_tolerance())
        kept = max(KEPT, archive.count(ample))
        if archive.hits.n > kept:
            archive.shut_out(archive.metric, archive.hits.distance[kept] * (1 + 1e-9))

        def reach() -> float:
            return (
                float(self.own.distance(archive.hits).max()) if archive.hits.n > kept else math.inf
            )

        self._reach = min(self._reach, self.run.plan(f"reach at {self._learnt_at}", reach))
        if self._reach < math.inf:
            archive.shut_out(self.own, self._reach)

    def _best_metric(self) -> Metric:
        archive, hits = self.archive, self.archive.hits
        own = self.own.distance(hits)
        self.unreachable = self._beyond(hits, own) and self._beyond_where_it_matters(hits)
        if self.distance == "model" or hits.n < FEWEST_TO_LEARN:
            return self.own
        if self.distance != "auto":
            return self._made(self.distance) or archive.metric
        matches = np.count_nonzero(own == 0) / self.run.n_simulations * self.run.budget
        if self.unreachable or matches >= 2 * self.ess or hits.summaries.shape[1] == 1:
            return self.own
        made = [self.own, *map(self._made, ("rescaled", "linear", "local"))]
        if hits.summaries.shape[1] > hits.position.shape[1]:
            last = archive.metric if archive.metric.name == "nonlinear" else None
            made.append(self._made("nonlinear") or last)
        metrics = [metric for metric in made if metric]
        samples = []
        for metric in metrics:
            rows = nearest_rows(metric.distance(hits), min(max(hits.n // 12, 80), hits.n))
            weight = 1 / archive.coverage[rows]
            samples.append((rows, weight / weight.sum()))
        left = entropies(hits.position, samples)
        # A fit's error at the data can land on a narrower posterior, which is not a better one.
        for i, (metric, (rows, weight)) in enumerate(zip(metrics, samples, strict=True)):
            noise = metric.noise(hits.summaries[rows], weight)
            left[i] += error_cost(np.full(hits.position.shape[1], noise))
        left += _MARGIN * np.arange(len(metrics))
        return metrics[int(left.argmin())]

    def _beyond(self, hits: Hits, distance: np.ndarray, columns: Any = slice(None)) -> bool:
        nearest = hits.take(nearest_rows(distance, max(500, 10 * hits.summaries.shape[1])))
        return out_of_reach(self.own.offsets(nearest)[:, columns])

    def _beyond_where_it_matters(self, hits: Hits) -> bool:
        """An odd value of a summary that informs no parameter misleads no regression."""
        ranks = rankdata(hits.summaries, axis=0)
        used = relevant(ranks, learning_targets("nonlinear", hits.position))
        distance = np.abs(self.own.offsets(hits)[:, used]).max(axis=1)
        return bool(used.all()) or self._beyond(hits, distance, used)

    def _made(self, name: str) -> Metric | None:
        run, hits = self.run, self.archive.hits
        if name == "rescaled":
            return rescaled(run.ruler, self.archive.recent)
        if name == "nonlinear":
            passed = sum(run.n_simulations >= share * run.budget for share in _NETWORKS_AT)
            due = passed > self._networks
            if self.distance == "auto":
                due = due and hits.n >= _FEWEST_FOR_NETWORK
            if not due and (self.distance == "auto" or self.archive.metric.name == name):
                return None
            self._networks = passed
        training = hits.take(slice(min(max(int(0.7 * hits.n), 500), _MOST_TO_LEARN)))
        if name == "local":
            nearest = max(hits.n // 6, 150 + 20 * hits.summaries.shape[1])
            name, training = "linear", hits.take(slice(nearest))
        seed = seeds.derive(run.seed, "learning", run.n_simulations)
        return Learned(name, training, run.observed.values, seed)
