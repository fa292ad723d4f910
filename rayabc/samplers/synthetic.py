"""Synthetic likelihood (Wood 2010), by adaptive multiple importance sampling."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from rayabc import seeds, validation
from rayabc.errors import InputError, NoPosteriorError
from rayabc.limits import MAX_SYNTHETIC_SUMMARIES
from rayabc.results.ess import kish, weighted_ess
from rayabc.results.posterior import Sample
from rayabc.samplers.base import DEFAULT_ESS, Sampler
from rayabc.samplers.importance.clusters import find_clusters
from rayabc.samplers.importance.coverage import Draws, coverage, finite_log_prior
from rayabc.samplers.importance.mixture import Mixture, radial_shapes
from rayabc.samplers.run import PILOT_SIZE, Run
from rayabc.samplers.synthetic_cautions import cautions
from rayabc.samplers.synthetic_density import Moments, densities
from rayabc.samplers.synthetic_points import moments_at

_FEWEST_POINTS = 20
_GROWTH = 0.35
_PRIOR_SHARE = 0.04
_SHAPE_SHARES = np.array([0.5, 0.35, 0.0, 0.15])


@dataclass(frozen=True)
class SyntheticLikelihood(Sampler):
    """Takes the summaries to be Gaussian at each parameter value, so needs no tolerance, scale or
    distance. Stops once every parameter has `ess`.

    Args:
        ess: 1000 by default, or less if the budget is small.
        repeats: Simulations at each parameter value: 50, or five a summary if that is more.
        shrinkage: How far, from 0 to 1, each value's correlations move towards those that are
            typical of the posterior. "auto" estimates it, and uses none if `repeats` is ample.
    """

    ess: int | None = None
    repeats: int | None = None
    shrinkage: float | str = "auto"

    def __post_init__(self) -> None:
        if self.ess is not None:
            self._store(ess=validation.count("ess", self.ess, least=2, most=10**7))
        if self.repeats is not None:
            self._store(repeats=validation.count("repeats", self.repeats, least=5, most=10**6))
        if isinstance(self.shrinkage, str):
            validation.choice("shrinkage", self.shrinkage, ["auto"])
        else:
            self._store(shrinkage=validation.number("shrinkage", self.shrinkage, least=0, most=1))

    def draw(self, run: Run) -> Sample | None:
        k = run.observed.layout.size
        repeats = self.repeats or max(50, 5 * k)
        shrinkage = None if isinstance(self.shrinkage, str) else self.shrinkage
        if shrinkage is None and repeats >= k * (k + 1) + 2:
            shrinkage = 0.0
        _require_feasible(k, repeats, shrinkage, run.budget)
        ess = self.ess or max(min(DEFAULT_ESS, run.budget // (8 * repeats)), 10)
        run.require_room("ess", min(3 * ess, run.budget // repeats), k * (k + 3))
        run.pilot(min(PILOT_SIZE, run.budget // 10))  # for its checks, and the stored scale
        search = _Search(run, repeats, shrinkage, ess)
        search.run_rounds()
        return search.sample()


def _require_feasible(k: int, repeats: int, shrinkage: float | None, budget: int) -> None:
    if k > MAX_SYNTHETIC_SUMMARIES:
        raise InputError(
            f"SyntheticLikelihood takes at most {MAX_SYNTHETIC_SUMMARIES} summaries, not {k:,}. "
            "Give the Model fewer, or learn a few with rayabc.learn_summaries."
        )
    if shrinkage == 0 and repeats < k + 2:
        raise InputError(f"With no shrinkage, {k} summaries need repeats of at least {k + 2}.")
    if budget < (least := 2 * _FEWEST_POINTS * repeats):
        raise InputError(
            f"SyntheticLikelihood simulates {repeats} times at each parameter value, so "
            f"max_simulations must be at least {least:,}. Adaptive does more with a small budget."
        )


class _Search:
    """Every point so far, weighted against all the proposals. `coverage` is as in `Archive`."""

    def __init__(self, run: Run, repeats: int, shrinkage: float | None, target: int) -> None:
        self.run, self.repeats, self.shrinkage, self.target = run, repeats, shrinkage, target
        self.position = np.empty((0, run.prior.dims))
        self.parameters = np.empty((0, len(run.prior.names)))
        self.log_prior = self.coverage = self.weight = self.guide = np.empty(0)
        self.ess = np.zeros(len(run.prior.names))
        self._moments: list[Moments] = []
        self._draws = Draws()
        self._rounds: list[tuple[int, float]] = []
        affordable = run.budget // repeats
        self._least_round = max(min(200 + 50 * run.prior.dims, affordable // 6), _FEWEST_POINTS)

    def run_rounds(self) -> None:
        run = self.run
        while not run.scheduler.stopped:
            key = f"round {len(self._rounds)}"
            if (plan := run.plan(key, self._decide)) is None:
                break
            self._add_round(key, plan["size"], plan["mixture"] and Mixture(**plan["mixture"]))

    def _decide(self) -> dict[str, Any] | None:
        run, n, reached = self.run, len(self.position), self.ess.min()
        affordable = (run.budget - run.n_simulations) // self.repeats
        if not affordable or reached >= self.target:
            return None
        size, expected = max(int(_GROWTH * n), self._least_round), run.budget
        if reached > 20:
            needed = math.ceil(0.7 * n * (self.target / reached - 1))
            size = min(size, max(needed, n // 30, _FEWEST_POINTS))
            expected = min(run.n_simulations + needed * self.repeats, run.budget)
        run.progress.expect(expected, f"ess {reached:.0f} of {self.target}")
        mixture = self._proposal().as_data() if np.count_nonzero(self.guide) > 5 else None
        return {"size": min(size, affordable), "mixture": mixture}

    def _proposal(self) -> Mixture:
        rows = np.flatnonzero(self.guide > 1e-6 * self.guide.max())
        clusters = find_clusters(self.position[rows], self.guide[rows] / self.guide[rows].sum())
        masses = np.sqrt([cluster.weight.sum() for cluster in clusters])  # small modes get more
        shares = np.outer(masses / masses.sum(), _SHAPE_SHARES)
        return Mixture.around(clusters, radial_shapes(self.run.prior.dims), shares, _PRIOR_SHARE)

    def _add_round(self, key: str, size: int, mixture: Mixture | None) -> None:
        run, prior = self.run, self.run.prior
        run.require_room("ess", len(self.position) + size, run.observed.layout.size**2)
        draw = partial(mixture.draw, prior) if mixture else None
        rng = seeds.generator(run.seed, key, "points")
        position, parameters, attempts = prior.draw_inside(rng, size, draw)
        parts = list(moments_at(run, key, parameters, self.repeats))
        if not (n := sum(len(part.offset) for part in parts)):
            return
        self._moments = [Moments.join(self._moments + parts)]
        position, parameters, drawn = position[:n], parameters[:n], int(attempts[n - 1])
        log_prior = finite_log_prior(prior, position, parameters)
        self._draws[mixture] += drawn
        older = self.coverage + coverage(Draws({mixture: drawn}), self.position, self.log_prior)
        self.coverage = np.concatenate([older, coverage(self._draws, position, log_prior)])
        self.position = np.concatenate([self.position, position])
        self.parameters = np.concatenate([self.parameters, parameters])
        self.log_prior = np.concatenate([self.log_prior, log_prior])
        self.guide = (
            np.concatenate([self.guide, np.zeros(n)]) if mixture else np.ones(len(older) + n)
        )
        self._weigh()
        self._rounds.append((run.n_simulations, self.ess.min()))

    def _weigh(self) -> None:
        observed, hold = self.run.observed.values, self._least_round / 7
        # The pooled correlations and the weights depend on each other, so go round twice.
        for _ in range(1 if self.shrinkage == 0 else 2):
            pooling = np.sqrt(self.guide)
            self.fit = densities(self._moments[0], observed, self.repeats, self.shrinkage, pooling)
            if not np.isfinite(self.fit.log_likelihood).any():
                self.guide = self.weight = np.zeros(len(pooling))
                return
            self.guide = _capped_weights(self.fit.log_likelihood, self.coverage, hold)
        self.weight = _normalised(self.fit.log_likelihood, self.coverage)
        # All points share the noise in the pooled correlations, so the weights do not show it.
        shared = self.weight @ (self.fit.shrinkage**2 * self.fit.misfit)
        shared = min(shared, 2 * len(observed)) / (kish(pooling) * self.repeats)
        self.ess = 1 / (1 / weighted_ess(self.parameters, self.weight) + shared)

    def sample(self) -> Sample | None:
        run = self.run
        if not self.weight.any():
            if run.scheduler.stopped:
                return None
            raise NoPosteriorError(
                f"Too many simulations failed at each of {len(self.position):,} parameter values "
                "to estimate a covariance. Raise repeats, or use Adaptive."
            )
        rows = np.flatnonzero(self.weight > 1e-12 * self.weight.max())
        rows = seeds.generator(run.seed, "order").permutation(rows)
        summaries = self._moments[0].example[rows]
        names = run.observed.layout.names
        simulations, ess = zip(*self._rounds, strict=True)
        return Sample(
            self.parameters[rows],
            summaries,
            run.ruler(summaries),
            math.nan,
            self.weight[rows],
            ess=self.ess,
            finished=bool(self.ess.min() >= self.target),
            variables={
                "log_likelihood": ("particle", self.fit.log_likelihood[rows]),
                "round_simulations": ("round", np.diff(simulations, prepend=0)),
                "round_ess": ("round", np.array(ess)),
            },
            attrs={"repeats": self.repeats, "shrinkage": float(self.weight @ self.fit.shrinkage)},
            cautions=list(cautions(self._moments[0], self.fit, self.weight, names)),
        )


def _normalised(log_likelihood: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    return special.softmax(log_likelihood - log_likelihood.max() - np.log(coverage))


def _capped_weights(log_likelihood: np.ndarray, coverage: np.ndarray, hold: float) -> np.ndarray:
    """Weights with the likelihood cut off at the highest level that leaves a Kish ESS of `hold`.

    They lead the proposals from the prior to the posterior, a level at a time.
    """
    levels = np.sort(log_likelihood[np.isfinite(log_likelihood)])[::-1]
    ranks = np.unique(np.geomspace(1, len(levels), 80).astype(int)) - 1
    best = np.ones(1)
    for level in levels[ranks]:
        weight = _normalised(np.minimum(log_likelihood, level), coverage)
        if kish(weight) >= kish(best) - 1e-9:
            best = weight
        if kish(best) >= hold:
            break
    return best
