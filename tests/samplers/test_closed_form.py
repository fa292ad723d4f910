"""One test for every sampler, on posteriors known exactly, under priors that are not flat."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats

import rayabc
from rayabc.priors.prior import Prior

SAMPLERS = {
    "adaptive": partial(rayabc.Adaptive, ess=2000),
    "rejection": partial(rayabc.Rejection, n_draws=1500),
    "smc": partial(rayabc.SMC, n_particles=2500),
    "mcmc": partial(rayabc.MCMC, n_iterations=25_000),
}


def poisson_rate():
    model = rayabc.Model(
        {"rate": stats.gamma(20, scale=0.1)},
        lambda rate, rng: rng.poisson(5 * rate),
        vectorized=True,
        scale=None,
    )
    return model, 19, [stats.gamma(39, scale=1 / 15)]


def two_proportions():
    model = rayabc.Model(
        {"p": stats.beta(8, 3), "q": stats.beta(2, 9)},
        lambda p, q, rng: np.column_stack([rng.binomial(8, p), rng.binomial(5, q)]),
        vectorized=True,
        scale=None,
    )
    return model, [4, 2], [stats.beta(12, 7), stats.beta(4, 12)]


def scalar_waiting_time():
    model = rayabc.Model({"p": stats.beta(6, 2)}, lambda p, rng: rng.geometric(p), scale=None)
    return model, 3, [stats.beta(7, 4)]


def worst_error(problem, name):
    """In standard errors, over each parameter's mean and its mass below three quantiles."""
    model, observed, marginals = problem()
    posterior = rayabc.sample(model, observed, SAMPLERS[name](0), seed=1)
    assert posterior.attrs["stop_reason"] == "target"
    errors = []
    for draws, ess, exact in zip(posterior.draws.T.values, posterior.ess, marginals, strict=True):
        errors.append((draws.mean() - exact.mean()) / exact.std() * np.sqrt(ess))
        for level in (0.05, 0.5, 0.95):
            # The median is learnt from the centre, which a proposal made for means visits less.
            error = np.sqrt(level * (1 - level) / min(ess, 1 / (posterior.weight**2).sum()))
            errors.append((np.mean(draws < exact.ppf(level)) - level) / error)
    return np.abs(errors).max()


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("problem", [poisson_rate, two_proportions, scalar_waiting_time])
def test_sampler_finds_the_exact_posterior(problem, name):
    assert worst_error(problem, name) < 4


@pytest.mark.parametrize("name", ["adaptive", "smc", "mcmc"])
def test_a_sampler_that_leaves_out_the_prior_fails(name, monkeypatch):
    right = Prior.log_density

    def flat(self, *arguments):
        return np.where(np.isfinite(right(self, *arguments)), 0.0, -np.inf)

    monkeypatch.setattr(Prior, "log_density", flat)
    assert worst_error(poisson_rate, name) > 8


@pytest.mark.parametrize("name", ["adaptive", "smc"])
def test_a_sampler_that_leaves_out_the_weights_fails(name, monkeypatch):
    sampler = SAMPLERS[name].func
    right = sampler.draw
    monkeypatch.setattr(sampler, "draw", lambda *given: replace(right(*given), weight=None))
    assert worst_error(poisson_rate, name) > 8
