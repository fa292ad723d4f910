"""Small models whose answers are known."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

import rayabc
from rayabc.results.posterior import Sample
from rayabc.samplers.base import Sampler

DATA = np.random.default_rng(7).normal(1, 1.5, 30)


def _values(mu, sd, rng):
    return mu[:, None] + sd[:, None] * rng.standard_normal((len(mu), 30))


def both(y):
    return {"mean": y.mean(-1), "log_sd": np.log(y.std(-1))}


def mean_alone(y):
    return {"mean": y.mean(-1)}


def normal(summaries=both, **options):
    prior = {"mu": stats.uniform(-3, 8), "sd": stats.uniform(0.5, 2)}
    return rayabc.Model(prior, _values, summaries, vectorized=True, **options)


def _shifted(rng, **means):
    return np.column_stack([rng.normal(mean, 1) for mean in means.values()])


def shifted(dims=1, prior=None, **options):
    """Each parameter is seen once with noise of sd 1. Its prior is N(0, 1) by default."""
    priors = {f"x{i}": prior or stats.norm() for i in range(dims)}
    return rayabc.Model(priors, _shifted, vectorized=True, scale=None, **options)


@dataclass(frozen=True)
class Exact(Sampler):
    """The posterior of `shifted`, N(y / 2, 1 / 2), with faults on demand."""

    width: float = 1
    shift: float = 0
    n: int = 40
    proposal_width: float = 1
    weighted: bool = True

    def default_budget(self):
        return 1

    def draw(self, run):
        run.bill(1)
        y = run.observed.values
        z = self.proposal_width * np.random.default_rng(run.seed).normal(size=(self.n, len(y)))
        weight = np.exp(self.weighted * (z**2).sum(1) / 2 * (self.proposal_width**-2 - 1))
        x = y / 2 + (self.shift + self.width * z) * 0.5**0.5
        return Sample(x, np.tile(y, (self.n, 1)), np.zeros(self.n), 0.0, weight)


def rejected(model, data, rate=0.01, n=20_000, seed=1):
    return rayabc.sample(model, data, rayabc.Rejection(rate=rate, n_simulations=n), seed=seed)
