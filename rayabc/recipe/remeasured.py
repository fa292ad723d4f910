"""The simulations that a run keeps while its distance changes."""

from collections.abc import Sequence

import numpy as np

from rayabc.priors.prior import Prior
from rayabc.recipe.metrics import Metric
from rayabc.samplers.batch import Hits
from rayabc.samplers.importance.archive import Archive
from rayabc.samplers.importance.mixture import Mixture
from rayabc.samplers.run import Outcome

KEPT = 12_000
FEWEST_TO_LEARN = 100


class Remeasured(Archive):
    """An archive whose metric can change. What an earlier metric shut out stays out, for old and
    new simulations alike, so that all are kept by one rule and the weights hold."""

    def __init__(self, prior: Prior, pilot: Outcome, metric: Metric) -> None:
        super().__init__(prior, pilot)
        self.metric, self.recent = metric, self.hits.summaries
        self._gates: list[tuple[Metric, float]] = []
        self._seen: list[np.ndarray] = []

    def add(self, outcomes: Sequence[tuple[Mixture, Outcome]]) -> None:
        """Takes hits that have been through `admitted`."""
        recent, self._seen = np.concatenate([self.recent[:0], *self._seen]), []
        if len(recent) >= FEWEST_TO_LEARN:
            self.recent = recent[:: len(recent) // KEPT + 1]
        super().add([(m, o._replace(hits=self._measured(o.hits))) for m, o in outcomes])

    def measure_by(self, metric: Metric) -> None:
        self.metric, self.hits = metric, self.hits._replace(distance=metric.distance(self.hits))
        self.keep(np.argsort(self.hits.distance, kind="stable"))

    def shut_out(self, metric: Metric, radius: float) -> None:
        self._gates.append((metric, radius))
        self.keep(metric.distance(self.hits) <= radius)

    def admitted(self, hits: Hits, round_size: int) -> Hits:
        """Sifts a round as it comes in, since the whole of one may not fit in memory."""
        self._seen.append(hits.summaries[hits.serial % (round_size // KEPT + 1) == 0])
        for metric, radius in reversed(self._gates):
            hits = hits.take(metric.distance(hits) <= radius)
        return hits

    def _measured(self, hits: Hits) -> Hits:
        return hits._replace(distance=self.metric.distance(hits))
