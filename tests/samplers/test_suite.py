"""The default sampler on problems of many shapes. `benchmarks.suite` runs them at length."""

import numpy as np
import pytest
from scipy import stats

import rayabc
from benchmarks import problems
from benchmarks.realised import estimate, honesty, realised_ess, stacked
from rayabc.results import ess

RUNS = 6


def runs_of(sampler, problem, n):
    posteriors = (
        rayabc.sample(problem.model, problem.observed, sampler, seed=seed) for seed in range(n)
    )
    return stacked(estimate(posterior, problem.rare) for posterior in posteriors)


def cost(runs):
    return (runs.simulations / runs.ess.min(axis=1)).mean()


@pytest.mark.parametrize("name", problems.NAMES)
def test_adaptive_is_right_and_cheaper_than_smc(name):
    problem = problems.problem(name)
    runs = runs_of(rayabc.Adaptive(problem.tolerance), problem, RUNS)
    total = runs.ess.sum(axis=0)
    assert runs.ess.min() >= 1000 - 1e-3
    assert (abs(runs.mean.mean(axis=0) - problem.mean) < 4 * problem.sd / np.sqrt(total)).all()
    # An sd is less certain under a kurtosis of up to 50, as with a small mode far away.
    margin = 4 * np.sqrt((50 if "mode" in name else 6) / 4 / total)
    assert (abs(runs.sd.mean(axis=0) / problem.sd - 1) < margin).all()
    if problem.rare:
        assert runs.rare_mass.min() > 0
        error = np.sqrt(problem.rare_mass / total.min())
        assert abs(runs.rare_mass.mean() - problem.rare_mass) < 4 * error
    # SMC loses that mode, or the tail that faces the prior, and with it the right to its ess.
    if name not in ("small narrow mode", "prior fights the data"):
        assert cost(runs) < cost(runs_of(rayabc.SMC(problem.tolerance), problem, 2))


def test_adaptive_costs_little_more_than_rejection_where_nothing_can_be_won():
    problem = problems.problem("posterior near the prior")
    adaptive, rejection = (
        runs_of(sampler(problem.tolerance), problem, RUNS).simulations.mean()
        for sampler in (rayabc.Adaptive, rayabc.Rejection)
    )
    assert adaptive < 1.2 * rejection


@pytest.mark.parametrize(
    "sampler",
    [
        rayabc.Adaptive(0.1, ess=300),
        rayabc.Rejection(0.1, n_draws=50),
        rayabc.SMC(0.1),
        rayabc.MCMC(0.1, n_iterations=6000),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
@pytest.mark.filterwarnings("ignore:The chains have not converged")
def test_reported_ess_is_the_realised_one(sampler):
    problem, n = problems.problem("1 parameter"), 150
    ratio = honesty(runs_of(sampler, problem, n), problem.mean, problem.sd)
    low, high = stats.chi2(n).interval(0.999)
    assert low / n < ratio.item() < high / n


def test_ess_is_honest_when_the_prior_fights_the_data(monkeypatch):
    """A few heavy particles make most of the error, and a run that misses them stops too soon."""
    problem, n = problems.problem("prior fights the data"), 200

    def measured(kind):
        runs, truth = runs_of(kind(problem.tolerance), problem, n), (problem.mean, problem.sd)
        return honesty(runs, *truth).item(), runs.simulations.mean() / realised_ess(runs, *truth)

    limit, (ratio, realised_cost) = stats.chi2(n).ppf(0.999) / n, measured(rayabc.Adaptive)
    assert ratio < limit and realised_cost < measured(rayabc.SMC)[1]
    monkeypatch.setattr(ess, "_CAUTION", 0)
    assert measured(rayabc.Adaptive)[0] > limit
