"""Rejection ABC."""

import math
from dataclasses import dataclass, replace

from rayabc import validation
from rayabc.errors import InputError
from rayabc.results.posterior import Sample
from rayabc.samplers.base import BUDGET_WITH_TOLERANCE, Sampler
from rayabc.samplers.batch import Batch, Hits
from rayabc.samplers.run import PILOT_SIZE, Run


@dataclass(frozen=True)
class Rejection(Sampler):
    """Prior draws that land near the data.

    Give `tolerance` with `n_draws` (1000 by default) or with `n_simulations`, or give `rate`
    and `n_simulations` to keep the nearest `ceil(rate * n_simulations)`.
    """

    tolerance: float | None = None
    n_draws: int | None = None
    rate: float | None = None
    n_simulations: int | None = None

    def __post_init__(self) -> None:
        by_rate = self.rate is not None
        if (
            by_rate == (self.tolerance is not None)
            or (by_rate and self.n_simulations is None)
            or (self.n_draws is not None and self.n_simulations is not None)
        ):
            raise InputError(
                "Rejection takes tolerance with n_draws or n_simulations, "
                "or rate with n_simulations."
            )
        if by_rate:
            self._store(rate=validation.number("rate", self.rate, above=0, most=1))
        else:
            self._store(tolerance=validation.number("tolerance", self.tolerance, least=0))
        if self.n_simulations is not None:
            self._store(n_simulations=validation.count("n_simulations", self.n_simulations))
        else:
            n_draws = 1000 if self.n_draws is None else self.n_draws
            self._store(n_draws=validation.count("n_draws", n_draws))

    def default_budget(self) -> int:
        return self.n_simulations or BUDGET_WITH_TOLERANCE

    def draw(self, run: Run) -> Sample | None:
        if self.tolerance is not None and self.n_draws:
            run.require_room("n_draws", min(self.n_draws, run.budget))
            pilot = run.pilot(pilot_size(run, self.n_draws))
            hits = fill_from_prior(run, pilot.hits, self.tolerance, self.n_draws)
            finished = hits.n == self.n_draws
        else:
            hits = self._spend(run)
            finished = run.n_simulations == self.n_simulations
        if not hits.n:
            return None
        tolerance = hits.distance.max() if self.tolerance is None else self.tolerance
        return Sample(hits.parameters, hits.summaries, hits.distance, tolerance, finished=finished)

    def _spend(self, run: Run) -> Hits:
        """Make `n_simulations`, holding little more than the draws that will be kept."""
        assert self.n_simulations
        keep = kept_count(self.rate or 1, self.n_simulations)
        run.require_room("rate", keep if self.rate else 1)
        run.budget = min(run.budget, self.n_simulations)
        tolerance = math.inf if self.tolerance is None else self.tolerance
        parts = [run.pilot().hits.within(tolerance)]
        stream = run.start("rest", None, run.remaining, tolerance)
        held = parts[0].n
        for piece in run.pieces(stream):
            parts.append(piece.hits)
            held += piece.hits.n
            if self.rate and held >= 2 * keep:
                parts, held = [Hits.join(parts).nearest(keep)], keep
                # Tasks that got the older bound return more rows, but never other draws.
                assert isinstance(stream.work, Batch)
                stream.work = replace(stream.work, tolerance=parts[0].distance.max())
        hits = Hits.join(parts)
        return hits.nearest(kept_count(self.rate, run.n_simulations)) if self.rate else hits


def kept_count(rate: float, n: int) -> int:
    """`ceil(rate * n)`, without the extra draw that rounding error in the product would add."""
    return max(math.ceil(rate * n * (1 - 1e-14)), 1)


def pilot_size(run: Run, wanted: int) -> int:
    """A full pilot if it has to set the scale; otherwise no more than is sure to be needed."""
    return min(max(wanted, 50), PILOT_SIZE) if run.has_scale else PILOT_SIZE


def fill_from_prior(run: Run, pilot: Hits, tolerance: float, wanted: int) -> Hits:
    """The first `wanted` prior draws within the tolerance, the pilot's first."""
    hits = pilot.within(tolerance)
    if hits.n >= wanted or not run.remaining:
        return hits.take(slice(wanted))
    rate = max(hits.n / pilot.n, 1e-9) if hits.n else 0.1 / PILOT_SIZE
    return Hits.join([hits, run.fill("prior", None, tolerance, wanted - hits.n, rate)])
