"""Every simulation that may still matter, weighted against all proposals so far."""

import math
from collections.abc import Sequence

import numpy as np

from rayabc.priors.prior import Prior
from rayabc.results.ess import MOST_ALLOWED, most_credible, weighted_ess
from rayabc.samplers.batch import Hits
from rayabc.samplers.importance.coverage import Draws, coverage, finite_log_prior
from rayabc.samplers.importance.mixture import Mixture
from rayabc.samplers.run import Outcome


class Archive:
    """Particles within `ceiling`, nearest first. `coverage` is one over the weight."""

    def __init__(self, prior: Prior, pilot: Outcome) -> None:
        self.prior, self.ceiling = prior, math.inf
        hits = pilot.hits.within(math.inf)
        self.hits = hits.take(np.argsort(hits.distance, kind="stable"))
        self.log_prior = finite_log_prior(prior, self.hits.position, self.hits.parameters)
        self.coverage = np.full(hits.n, float(pilot.attempts))
        self._draws = Draws({None: pilot.attempts})

    def add(self, outcomes: Sequence[tuple[Mixture, Outcome]]) -> None:
        fresh = Draws()
        for mixture, outcome in outcomes:
            fresh[mixture] += outcome.attempts
        self._draws.update(fresh)
        new = Hits.join([outcome.hits for _, outcome in outcomes]).within(self.ceiling)
        log_prior = finite_log_prior(self.prior, new.position, new.parameters)
        older = self.coverage + coverage(fresh, self.hits.position, self.log_prior)
        self.hits = Hits.join([self.hits, new])
        self.log_prior = np.concatenate([self.log_prior, log_prior])
        self.coverage = np.concatenate([older, coverage(self._draws, new.position, log_prior)])
        self.keep(np.argsort(self.hits.distance, kind="stable"))

    def narrow(self, tolerance: float) -> None:
        """Forget what lies beyond `tolerance`, for good."""
        self.ceiling = min(self.ceiling, tolerance)
        self.keep(slice(self.count(self.ceiling)))

    def count(self, tolerance: float) -> int:
        return int(np.searchsorted(self.hits.distance, tolerance, "right"))

    def weight(self, tolerance: float) -> np.ndarray:
        """The weights of the particles within `tolerance`, summing to 1."""
        weight = 1 / self.coverage[: self.count(tolerance)]
        return weight / weight.sum()

    def ess(self, tolerance: float) -> float:
        """That of the worst parameter."""
        if not (n := self.count(tolerance)):
            return 0.0
        return float(weighted_ess(self.hits.parameters[:n], self.weight(tolerance)).min())

    def tolerance_for_kish(self, size: float) -> float:
        """The smallest tolerance that holds a Kish ESS of `size`, or else the ceiling."""
        weight = self.coverage.min() / self.coverage
        return self._first(np.cumsum(weight) ** 2 >= size * np.cumsum(weight**2) + 1e-300)

    def tolerance_for_ess(self, ess: float) -> float:
        """The smallest tolerance at which every parameter has `ess`, or else the ceiling."""
        weight = (self.coverage.min() / self.coverage)[:, None]
        values = np.subtract(self.hits.parameters, self.hits.parameters[0], order="F")
        values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
        w0, w1, w2, v0, v1, v2 = (
            np.cumsum(w * values**power, axis=0) for w in (weight, weight**2) for power in range(3)
        )
        mean = w1 / w0
        variance, error = w2 / w0 - mean**2, (v2 - 2 * mean * v1 + mean**2 * v0) / w0**2
        kish = w0**2 / (v0 + 1e-300)
        with np.errstate(divide="ignore", invalid="ignore"):
            plain = np.where(w2 > 0, variance / np.maximum(error, 0), kish)
        plain = np.minimum(plain, most_credible(kish)).min(axis=1)
        # Those sums leave out the allowance for heavy weights, so the aim may have to rise.
        for aim in ess * np.linspace(1 - 1e-9, 1 + MOST_ALLOWED + 1e-6, 13):
            tolerance = self._first(plain >= aim)
            if aim > plain.max() or self.ess(tolerance) >= ess * (1 - 1e-7):
                break
        return tolerance

    def _first(self, enough: np.ndarray) -> float:
        distance = self.hits.distance
        enough[:-1] &= distance[:-1] < distance[1:]  # tied particles come and go together
        if enough.any():
            return float(distance[enough.argmax()])
        return self.ceiling if self.ceiling < math.inf else float(distance[-1])

    def keep(self, rows: np.ndarray | slice) -> None:
        self.hits, self.log_prior = self.hits.take(rows), self.log_prior[rows]
        self.coverage = self.coverage[rows]
