import os
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import rayabc
from rayabc import SyntheticLikelihood
from rayabc.samplers.synthetic_density import Moments, densities

pytestmark = pytest.mark.filterwarnings("error")


def noisy(mu, rng):
    return mu[:, None] + rng.standard_normal((len(mu), 1))


NORMAL = rayabc.Model({"mu": stats.norm(0, 1)}, noisy, vectorized=True)


def fit(model, observed, seed=1, pool=None, budget=None, **options):
    sampler = SyntheticLikelihood(**options)
    return rayabc.sample(model, observed, sampler, seed=seed, pool=pool, max_simulations=budget)


def assert_moments(posterior, mean, sd, slack=0.02):
    """Within four standard errors, and `slack` sds for estimating each Gaussian from repeats."""
    found = rayabc.summary(posterior)
    margin = 4 / np.sqrt(found["ess"]) + slack
    assert (np.abs(found["mean"] - mean) / sd < margin).all(), found
    assert (np.abs(found["sd"] / sd - 1) < margin / np.sqrt(2)).all(), found


def grid_moments(grid, log_density):
    weight = np.exp(log_density - log_density.max())
    mean = np.average(grid, weights=weight)
    return mean, np.sqrt(np.average((grid - mean) ** 2, weights=weight))


def correlated(k, rho):
    """A model of k summaries that share a mean, its data, and the posterior's mean and sd."""

    def simulator(mu, rng):
        common = mu[:, None] + np.sqrt(rho) * rng.standard_normal((len(mu), 1))
        return common + np.sqrt(1 - rho) * rng.standard_normal((len(mu), k))

    observed = simulator(np.array([1.5]), np.random.default_rng(0))[0]
    noise = rho + (1 - rho) / k
    model = rayabc.Model({"mu": stats.norm(0, 1)}, simulator, vectorized=True)
    return model, observed, observed.mean() / (1 + noise), np.sqrt(noise / (1 + noise))


def test_the_prior_counts():
    posterior = fit(NORMAL, [2.0], ess=4000)
    assert_moments(posterior, 1, np.sqrt(0.5))
    with pytest.raises(AssertionError):
        assert_moments(posterior, 2, 1)  # the likelihood alone
    assert posterior.stop_reason == "target"
    assert posterior.ess >= 4000
    assert np.isnan(posterior.tolerance)


def test_a_parameter_that_sets_only_the_spread():
    def simulator(variance, rng):
        return np.sqrt(variance)[:, None] * rng.standard_normal((len(variance), 3))

    model = rayabc.Model({"variance": stats.invgamma(6, scale=5)}, simulator, vectorized=True)
    exact = stats.invgamma(6 + 3 / 2, scale=5 + (4 + 1 + 0.25) / 2)
    assert_moments(fit(model, [2, -1, 0.5], ess=3000), exact.mean(), exact.std(), 0.05)


@pytest.mark.parametrize(
    ("k", "rho", "repeats"), [(30, 0.5, None), (15, 0.99, None), (20, 0.5, 18)]
)
def test_shrinkage_serves_many_correlated_summaries(k, rho, repeats):
    model, observed, mean, sd = correlated(k, rho)
    posterior = fit(model, observed, ess=500, repeats=repeats)
    assert posterior.shrinkage > 0.8
    assert_moments(posterior, mean, sd, 0.04)


def test_many_summaries_cost_far_more_without_shrinkage():
    model, observed, *_ = correlated(20, 0.5)
    with warnings.catch_warnings(action="ignore"):
        ess = [
            fit(model, observed, budget=40_000, ess=5000, repeats=30, shrinkage=s).ess.item()
            for s in ("auto", 0)
        ]
    assert ess[0] > 5 * ess[1]


def test_shrinkage_keeps_a_spread_that_varies_among_correlated_summaries():
    k, rho = 10, 0.6
    shape = rho + (1 - rho) * np.eye(k)

    def simulator(log_sd, rng):
        return np.exp(log_sd)[:, None] * rng.multivariate_normal(np.zeros(k), shape, len(log_sd))

    observed = simulator(np.array([0.5]), np.random.default_rng(3))[0]
    grid, square = np.linspace(-3, 3, 2001), observed @ np.linalg.solve(shape, observed)
    exact = grid_moments(grid, -(grid**2) / 2 - k * grid - square * np.exp(-2 * grid) / 2)
    model = rayabc.Model({"log_sd": stats.norm(0, 1)}, simulator, vectorized=True)
    assert_moments(fit(model, observed), *exact, 0.08)


@pytest.mark.parametrize("shrinkage", ["auto", 0.5])
@pytest.mark.parametrize("extra", [lambda y: 2 * y + 1, np.ones_like], ids=["copy", "constant"])
def test_a_summary_that_adds_nothing_changes_nothing(extra, shrinkage):
    def simulator(sd, rng):
        return sd[:, None] * rng.standard_normal((len(sd), 1))

    model = rayabc.Model(
        {"sd": stats.uniform(0.5, 4.5)},
        simulator,
        lambda y: np.hstack([y, extra(y)]),
        vectorized=True,
    )
    grid = np.linspace(0.5, 5, 2001)
    exact = grid_moments(grid, stats.norm.logpdf(1.5, 0, grid))
    assert_moments(fit(model, [1.5], ess=2000, shrinkage=shrinkage), *exact)


def test_failures_count_against_a_value():
    def simulator(x, rng):
        return np.where(rng.random(len(x)) < x, np.nan, rng.standard_normal(len(x)))[:, None]

    posterior = fit(rayabc.Model({"x": stats.uniform()}, simulator, vectorized=True), [0.3])
    assert_moments(posterior, stats.beta(1, 2).mean(), stats.beta(1, 2).std())
    assert posterior.n_failed > 0.2 * posterior.n_simulations


def test_two_modes_keep_their_shares():
    def simulator(x, rng):
        return rng.normal(x**2, 0.3)[:, None]

    model = rayabc.Model({"x": stats.norm(0.5, 2)}, simulator, vectorized=True)
    assert (fit(model, [4.0], ess=2000).draws > 0).mean() == pytest.approx(0.622, abs=0.04)


def test_an_integer_parameter_and_a_scalar_simulator():
    def simulator(n, rng):
        assert isinstance(n, int | np.integer)
        return rng.normal(n, 2)

    grid = np.arange(1, 31)
    posterior = fit(rayabc.Model({"n": stats.randint(1, 31)}, simulator), 2.5, ess=300, repeats=30)
    assert_moments(posterior, *grid_moments(grid, stats.norm.logpdf(2.5, grid, 2)))


def test_a_constraint_and_units_far_apart():
    def simulator(a, b, rng):
        assert (a * 1e7 < b / 1e9).all()
        return rng.standard_normal((len(a), 2)) * [1e-9, 1e12]

    prior = {"a": stats.uniform(0, 1e-7), "b": stats.uniform(0, 1e9)}
    model = rayabc.Model(
        prior, simulator, vectorized=True, constraint=lambda a, b: a * 1e7 < b / 1e9
    )
    units = np.array([1e-7, 1e9])
    assert_moments(fit(model, [0, 0]), units * [1 / 3, 2 / 3], units / np.sqrt(18))


@pytest.mark.parametrize(("k", "runs"), [(1, 250), (8, 150)])
def test_the_reported_ess_is_the_realised_one(k, runs):
    model, observed, mean, sd = correlated(k, 0.5)
    posteriors = [fit(model, observed, seed, ess=100) for seed in range(runs)]
    errors = [(p.weight.values @ p.particles.values[:, 0] - mean) ** 2 for p in posteriors]
    reported = 1 / np.mean([1 / p.ess.item() for p in posteriors])
    assert reported == pytest.approx(sd**2 / np.mean(errors), rel=0.2)


def test_the_ricker_model():
    model, observed = rayabc.models.load("ricker_chaotic")
    found, abc = rayabc.summary(fit(model, observed, ess=400)), rayabc.models.TIGHT
    for name, truth in {"log_r": 3.8, "sigma": 0.3}.items():
        assert found.lower[name] < truth < found.upper[name]
        assert abs(found["mean"][name] - abc.mean[name]) < 0.5 * abc.sd[name]
        assert 0.6 < found.sd[name] / abc.sd[name] < 1  # there is no tolerance to widen it


@pytest.mark.parametrize("vectorized", [True, False])
def test_the_pool_gives_the_same_numbers(pool, vectorized):
    def simulator(mu, rng):
        return np.asarray(mu)[..., None] + rng.standard_normal((*np.shape(mu), 8))

    model = rayabc.Model({"mu": stats.norm(0, 1)}, simulator, vectorized=vectorized)
    here, there = (fit(model, np.linspace(-1, 2, 8), pool=p, ess=60) for p in (None, pool))
    assert here.equals(there)
    assert here.n_simulations == there.n_simulations


def test_a_broken_run_resumes_to_the_same_numbers(tmp_path, monkeypatch):
    def simulator(mu, rng):
        made = int(os.environ["MADE"]) + len(mu)
        if made > int(os.environ["ALLOWED"]):
            raise RuntimeError("power cut")
        os.environ["MADE"] = str(made)
        return noisy(mu, rng)

    def run(allowed, **options):
        monkeypatch.setenv("MADE", "0")
        monkeypatch.setenv("ALLOWED", str(allowed))
        return rayabc.sample(model, [2.0], SyntheticLikelihood(), seed=1, **options)

    model, path = NORMAL.replace(simulator=simulator), tmp_path / "run.checkpoint"
    whole = run(10**9)
    assert int(os.environ["MADE"]) == whole.n_simulations
    with pytest.raises(rayabc.SimulationError, match="power cut"):
        run(whole.n_simulations * 2 // 3, checkpoint=path)
    assert run(whole.n_simulations * 2 // 3, checkpoint=path).equals(whole)
    assert run(0, checkpoint=path).equals(whole)


def test_a_larger_budget_carries_on(tmp_path):
    def run(budget):
        options = {"seed": 1, "max_simulations": budget, "checkpoint": tmp_path / "run.checkpoint"}
        return rayabc.sample(NORMAL, [2.0], SyntheticLikelihood(ess=1000), **options)

    with pytest.warns(rayabc.RayABCWarning, match="short of its target"):
        short = run(8000)
    assert short.n_simulations <= 8000
    assert_moments(short, 1, np.sqrt(0.5))
    longer = run(200_000)
    assert longer.stop_reason == "target"
    assert np.isin(short.particles, longer.particles).mean() > 0.95
    assert_moments(longer, 1, np.sqrt(0.5))


def test_data_that_the_model_cannot_give_are_warned_of():
    def simulator(mu, rng):
        return mu[:, None] + rng.standard_normal((len(mu), 2))

    with pytest.warns(rayabc.RayABCWarning) as caught:
        fit(NORMAL.replace(simulator=simulator), [-5, 5], ess=20, repeats=400, budget=100_000)
    assert any("cannot be trusted" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("draw", "fault"),
    [
        (lambda x, rng: rng.random(len(x)) < x / 1000, "often takes one value"),
        (lambda x, rng: rng.poisson(x), "is skewed"),
        (lambda x, rng: x + rng.standard_cauchy(len(x)), "has heavy tails"),
    ],
)
def test_a_summary_far_from_gaussian_is_named(draw, fault):
    def simulator(x, rng):
        return np.column_stack([rng.normal(x), draw(x, rng)])

    model = rayabc.Model({"x": stats.uniform(0.3, 0.5)}, simulator, vectorized=True)
    with pytest.warns(rayabc.RayABCWarning, match=f"1 of 2 .* far from Gaussian.*'s1' {fault}"):
        fit(model, [0, 0], ess=100)


@pytest.mark.parametrize(
    ("k", "options", "message"),
    [
        (201, {}, "at most 200 summaries"),
        (10, {"repeats": 8, "shrinkage": 0}, "repeats of at least 12"),
        (1, {"budget": 500}, "at least 2,000"),
        (1, {"shrinkage": 1.5}, "shrinkage must be at most 1"),
        (1, {"repeats": 2}, "repeats must be at least 5"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_simulation(k, options, message):
    model = rayabc.Model({"mu": stats.norm()}, lambda mu, rng: 1 / 0)
    with pytest.raises(rayabc.InputError, match=message):
        fit(model, np.zeros(k), **options)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 6), st.integers(0, 10**6), st.floats(-30, 30))
def test_without_shrinkage_the_density_is_scipys(k, seed, magnitude):
    rng = np.random.default_rng(seed)
    summaries = rng.normal(size=(4, 30, k)) @ (np.eye(k) + 0.2 * rng.random((k, k)))
    observed, unit = rng.normal(size=k), 10**magnitude
    moments = Moments.of(summaries * unit, observed * unit)
    found = densities(moments, observed * unit, 30, 0.0, rng.random(4)).log_likelihood
    expected = [
        stats.multivariate_normal.logpdf(observed, own.mean(axis=0), np.cov(own.T, bias=True))
        for own in summaries
    ]
    np.testing.assert_allclose(found + k * np.log(unit), expected, atol=1e-3)
