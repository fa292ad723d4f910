"""ABC-MCMC (Marjoram et al. 2003)."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rayabc import seeds, validation
from rayabc.errors import InputError, NoPosteriorError
from rayabc.priors.prior import Prior
from rayabc.results.posterior import Sample
from rayabc.results.weighted import mean_and_sd, resample
from rayabc.samplers.adaptive import Adaptive
from rayabc.samplers.base import BUDGET_WITH_TOLERANCE, Sampler
from rayabc.samplers.batch import Hits, InTurn
from rayabc.samplers.mcmc_chains import Leg, first_state
from rayabc.samplers.mcmc_walks import Walk, sample_of_walks
from rayabc.samplers.run import Run

_PILOT_ESS = 60
_CHAINS_TOGETHER = 8


@dataclass(frozen=True)
class MCMC(Sampler):
    """Random walks of `n_iterations` each, with Gaussian steps of `step` posterior sds.

    A short adaptive pilot finds where to start and the sds, unless both `start` and `spread`
    are given, each by name or in the prior's order.
    """

    tolerance: float
    step: float = 1.7
    n_iterations: int = 30_000
    chains: int = 4
    start: Any = None
    spread: Any = None

    def __post_init__(self) -> None:
        self._store(
            tolerance=validation.number("tolerance", self.tolerance, least=0),
            step=validation.number("step", self.step, above=0, below=np.inf),
            n_iterations=validation.count("n_iterations", self.n_iterations),
            chains=validation.count("chains", self.chains, most=10_000),
        )

    def default_budget(self) -> int:
        return BUDGET_WITH_TOLERANCE + 4 * self.chains * self.n_iterations

    def draw(self, run: Run) -> Sample | None:
        prior = run.prior
        run.require_room("n_iterations", self.chains * self.n_iterations, 2 * len(prior.names))
        start, spread = _by_parameter(prior, "start", self.start), self._checked_spread(prior)
        origin = None if start is None else _position_inside(prior, start)
        if origin is None or spread is None:
            descent = Adaptive(self.tolerance, _PILOT_ESS).descend(run)
            if (pilot := descent.sample()) is None or not pilot.finished or not run.remaining:
                return pilot and replace(pilot, finished=False)
            weight = descent.archive.weight(self.tolerance)
            centre, sd = mean_and_sd(descent.archive.hits.position[: len(weight)], weight)
            rng = seeds.generator(run.seed, "starts")
            starts = descent.archive.hits.take(resample(weight, self.chains, rng))
        elif not run.has_scale:
            run.pilot()
        if origin is not None:
            centre, starts = origin, self._hits_at(run, origin)
            if starts.n < self.chains:
                return None
        if spread is not None:
            sd = prior.position_spread(centre, spread)
        return self._walk(run, starts, self.step * sd)

    def _checked_spread(self, prior: Prior) -> np.ndarray | None:
        spread = _by_parameter(prior, "spread", self.spread)
        if spread is not None and (spread <= 0).any():
            raise InputError(f"Each spread must be above 0, not {spread.tolist()}.")
        return spread

    def _hits_at(self, run: Run, origin: np.ndarray) -> Hits:
        """A chain may stand only where a simulation has come within the tolerance."""
        most = max(self.n_iterations, 1000) * self.chains
        hits = run.fill("start", InTurn(origin[None]), self.tolerance, self.chains, 1, most)
        if hits.n < self.chains and run.remaining:
            raise NoPosteriorError(
                f"Only {hits.n} of {most:,} simulations at start came within the tolerance "
                f"{self.tolerance:g}, so the chains would be stuck. The smallest distance seen "
                f"was {run.nearest:.6g}. Leave start out, and a pilot will find one."
            )
        return hits

    def _walk(self, run: Run, starts: Hits, step: np.ndarray) -> Sample | None:
        allowance = run.remaining // self.chains
        states = [first_state(number, position) for number, position in enumerate(starts.position)]
        moves = [[(np.array([-1]), *starts.take([i])[2:])] for i in range(self.chains)]
        seed, layout = seeds.derive(run.seed, "chains"), run.observed.layout
        course = Leg(
            [], seed, step, self.n_iterations, allowance, layout, run.ruler, self.tolerance
        )
        together = min(_CHAINS_TOGETHER, run.model.batch_size) if run.model.vectorized else 1
        run.progress.expect(run.n_simulations + self.chains * min(self.n_iterations, allowance))
        legs = {first: itertools.count() for first in range(0, self.chains, together)}

        def set_off(first: int) -> list[Any]:
            leg = replace(course, states=states[first : first + together])
            if run.scheduler.stopped or not any(map(leg.can_advance, leg.states)):
                return []
            key = f"chains from {first}, leg {next(legs[first])}"
            return [(first, run.scheduler.open(key, leg, 1, counted=False))]

        under_way = [leg for first in legs for leg in set_off(first)]
        while under_way:
            first, stream = under_way.pop(0)
            for piece in run.scheduler.read(stream):
                run.n_retried += piece.value["retries"]
                for state, columns in zip(piece.value["states"], piece.value["moves"], strict=True):
                    before, states[state["number"]] = states[state["number"]], state
                    run.n_unneeded += state["wasted"] - before["wasted"]
                    run.bill(*(state[name] - before[name] for name in ("simulations", "failed")))
                    moves[state["number"]] += [columns] if columns else []
            under_way += set_off(first)

        # In process the chains take turns, so a stop can find some not yet begun.
        lengths = {i: state["iteration"] for i, state in enumerate(states) if state["iteration"]}
        if not lengths:
            return None
        walks = [Walk._make(map(np.concatenate, zip(*moves[i], strict=True))) for i in lengths]
        rng = seeds.generator(run.seed, "order")
        sample = sample_of_walks(walks, min(lengths.values()), self.tolerance, rng)
        sample.finished = all(state["iteration"] == self.n_iterations for state in states)
        return sample


def _by_parameter(prior: Prior, setting: str, given: Any) -> np.ndarray | None:
    if given is None:
        return None
    if hasattr(given, "to_series"):
        given = given.to_series()
    if isinstance(given, Mapping) or hasattr(given, "to_dict"):
        if set(given.keys()) != set(prior.names):
            raise InputError(f"{setting} names {list(given.keys())}, not {list(prior.names)}.")
        given = [given[name] for name in prior.names]
    values = [validation.number(setting, value) for value in np.ravel(given).tolist()]
    if len(values) != len(prior.names) or not np.isfinite(values).all():
        raise InputError(f"{setting} needs a finite number for each of {list(prior.names)}.")
    return np.array(values)


def _position_inside(prior: Prior, start: np.ndarray) -> np.ndarray:
    position = prior.encode(start[None])
    same = np.allclose(
        prior.decode(position)[0], start, rtol=1e-9, atol=1e-12 * np.abs(start).max() + 1e-15
    )
    if not same or prior.log_density(position)[0] == -np.inf:
        raise InputError(f"start {start.tolist()} lies outside the prior.")
    return position[0]
