"""Sequential ABC by population Monte Carlo (Beaumont et al. 2009)."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rayabc import seeds, validation
from rayabc.errors import InputError
from rayabc.execution.scheduler import Stream
from rayabc.limits import MAX_PARTICLES
from rayabc.results.ess import weighted_ess
from rayabc.results.posterior import Sample
from rayabc.samplers.base import Sampler
from rayabc.samplers.batch import Batch, Hits
from rayabc.samplers.rejection import fill_from_prior, pilot_size
from rayabc.samplers.run import Run
from rayabc.samplers.smc_kernel import MOST_CENTRES, Kernel, log_density_on_pool
from rayabc.samplers.smc_lookahead import Lookahead


@dataclass(frozen=True)
class SMC(Sampler):
    """Moves `n_particles` down to `tolerance`, each round to the `alpha` quantile of the last
    round's distances. The first round is rejection at `initial_tolerance`, by default the same
    quantile of the pilot."""

    tolerance: float
    n_particles: int = 400
    alpha: float = 0.3
    initial_tolerance: float | None = None

    def __post_init__(self) -> None:
        self._store(
            tolerance=validation.number("tolerance", self.tolerance, least=0),
            n_particles=validation.count(
                "n_particles", self.n_particles, least=2, most=MAX_PARTICLES
            ),
            alpha=validation.number("alpha", self.alpha, above=0, below=1),
        )
        if (first := self.initial_tolerance) is not None:
            first = validation.number("initial_tolerance", first, least=self.tolerance)
            self._store(initial_tolerance=first)

    def draw(self, run: Run) -> Sample | None:
        if self.n_particles < run.prior.dims + 2:
            raise InputError(
                f"{self.n_particles} particles cannot show the spread of {run.prior.dims} "
                f"parameters. SMC needs at least {run.prior.dims + 2}; hundreds work well."
            )
        run.require_room("n_particles", self.n_particles)
        pilot = run.pilot(pilot_size(run, self.n_particles)).hits
        if not pilot.n:
            return None
        tolerance = self.initial_tolerance
        if tolerance is None:
            tolerance = self._next_tolerance(pilot.within(math.inf).distance, math.inf)
        ahead = Lookahead(
            run, partial(self._follow, run, 1, 0, tolerance, None), pilot.within(tolerance)
        )
        hits, rounds = fill_from_prior(run, pilot, tolerance, self.n_particles), []
        while True:
            ended, stream = ahead.settle(hits, run.n_simulations)
            rounds += [ended] if ended else []
            if stream is None:
                break
            batch = stream.work
            assert isinstance(batch, Batch)
            assert isinstance(batch.proposal, Kernel)
            start = len(rounds) + 1, run.n_simulations, batch.tolerance, batch.proposal
            ahead = Lookahead(run, partial(self._follow, run, *start))
            hits = run.collect(stream, self.n_particles)
        if not rounds:
            return None
        last = rounds[-1]
        return Sample(
            last.hits.parameters,
            last.hits.summaries,
            last.hits.distance,
            last.tolerance,
            last.weight,
            finished=last.tolerance <= self.tolerance and last.hits.n == self.n_particles,
            variables=_history(rounds),
        )

    def _next_tolerance(self, distance: np.ndarray, current: float) -> float:
        tolerance = float(np.quantile(distance, self.alpha))
        if tolerance >= current or tolerance >= distance.max():
            # Tied distances hold the quantile in place, so step below the tie.
            below = distance[distance < distance.max()]
            if below.size:
                tolerance = below.max()
            elif current < math.inf:
                tolerance = np.nextafter(distance.max(), 0)
        return max(float(tolerance), self.tolerance)

    def _follow(
        self,
        run: Run,
        number: int,
        before: int,
        tolerance: float,
        kernel: Kernel | None,
        hits: Hits,
        spent: int,
        label: str,
    ) -> tuple["_Round | None", Stream | None]:
        """Weigh the hits of the round that began after `before` simulations, and begin the next."""
        weight = self._weights(run, kernel, hits, f"round {number}, weights before {label}")
        if weight is None:
            return None, None
        ended = _Round(hits, weight, tolerance, spent - before)
        if tolerance <= self.tolerance or spent >= run.budget or run.scheduler.stopped:
            return ended, None
        rng = seeds.generator(run.seed, "centres", number)
        moves = Kernel.around(hits.position, weight, rng)
        return ended, run.begin(
            f"round {number}",
            moves,
            self._next_tolerance(hits.distance, tolerance),
            expected=self.n_particles / min(hits.n / ended.simulations, 1),
            size=run.budget - spent,
            basis=f" after {label}" + f", {MOST_CENTRES} centres" * (hits.n > MOST_CENTRES),
        )

    def _weights(self, run: Run, kernel: Kernel | None, hits: Hits, key: str) -> np.ndarray | None:
        """None if the run ended too soon for this round to count."""
        if kernel is None:
            return np.full(hits.n, 1 / hits.n) if hits.n else None
        if 2 * hits.n < self.n_particles:
            return None
        log_proposal = log_density_on_pool(run, kernel, hits.position, key)
        if len(log_proposal) < hits.n:
            return None
        log_weight = run.prior.log_density(hits.position) - log_proposal
        weight = np.exp(log_weight - log_weight.max())
        return weight / weight.sum()


@dataclass(frozen=True)
class _Round:
    hits: Hits
    weight: np.ndarray
    tolerance: float
    simulations: int


def _history(rounds: list[_Round]) -> dict[str, Any]:
    """The rounds, each with an even selection of its population for plotting."""
    shown = min(1000, *(r.hits.n for r in rounds))
    weights = np.array([r.weight[:shown] / r.weight[:shown].sum() for r in rounds])
    return {
        "round_tolerance": ("round", [r.tolerance for r in rounds]),
        "round_simulations": ("round", [r.simulations for r in rounds]),
        "round_ess": ("round", [weighted_ess(r.hits.parameters, r.weight).min() for r in rounds]),
        "round_particles": (
            ("round", "member", "parameter"),
            np.array([r.hits.parameters[:shown] for r in rounds]),
        ),
        "round_weight": (("round", "member"), weights),
    }
