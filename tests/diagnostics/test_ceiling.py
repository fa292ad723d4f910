import numpy as np
import pytest
from scipy import stats

import rayabc
from rayabc.diagnostics.ceiling import advice
from tests.diagnostics.cases import DATA, normal, rejected, shifted


def assert_near(found, name, expected):
    assert abs(found[name] - expected) < 4 * found[f"{name}_se"], found[name]


def test_errors_match_the_scatter_under_a_gaussian_prior():
    model, y = shifted(prior=stats.norm(0, 20)), [10.0]
    rate = np.diff(stats.norm(0, 401**0.5).cdf([9.8, 10.2]))[0]
    fresh = stats.norm(10 * 400 / 401, (2 + 0.2**2 / 3 - 1 / 401) ** 0.5)
    ceiling, z = np.diff(fresh.cdf([9.8, 10.2]))[0] / rate, []
    for seed in range(30):
        posterior = rayabc.sample(model, y, rayabc.Rejection(0.2, n_draws=200), seed=seed)
        found = rayabc.ceiling(model, posterior, seed=seed)
        pairs = {"measured": ceiling, "closed_form": ceiling, "rejection_rate": rate}
        z.append([(found[name] - value) / found[f"{name}_se"] for name, value in pairs.items()])
    assert (abs(np.mean(z, axis=0)) < 4 / 30**0.5).all()
    assert (abs(np.std(z, axis=0) - 1) < 0.45).all()


def test_a_prior_that_hits_once_in_a_billion_costs_no_more():
    model = shifted(3, stats.uniform(-1000, 2000))
    posterior = rayabc.sample(model, [0.0] * 3, rayabc.Adaptive(1.0, ess=300), seed=1)
    found = rayabc.ceiling(model, posterior, seed=1)
    assert_near(found, "rejection_rate", 4 / 3 * np.pi / 2000**3)
    assert found.n_simulations < 100_000 and "Reconsider the prior" in found.verdict


def test_a_constraint_and_failures_count_in_the_rate():
    def simulator(a, b, rng):
        return np.nan if rng.random() < 0.5 else a + b

    prior = {"a": stats.randint(0, 10), "b": stats.randint(0, 10)}
    model = rayabc.Model(prior, simulator, constraint=lambda a, b: a < b, scale=None)
    posterior = rayabc.sample(model, 9, rayabc.Rejection(0, n_draws=200), seed=1)
    found = rayabc.ceiling(model, posterior, seed=1)
    assert_near(found, "oracle_rate", 0.5)
    assert_near(found, "rejection_rate", 0.5 * 5 / 45)
    assert abs(found.n_failed / found.n_simulations - 0.5) < 0.03


def test_adjustment_leaves_the_samplers_ceiling_alone():
    posterior = rejected(normal(), DATA, rate=0.05)
    adjusted = rayabc.adjust(posterior, "loclinear")
    assert rayabc.ceiling(normal(), adjusted, seed=1).equals(
        rayabc.ceiling(normal(), posterior, seed=1)
    )


@pytest.mark.parametrize(
    ("gain", "parameters", "words"),
    [(3, 2, "Use rejection"), (30, 2, "pays"), (5000, 2, "Reconsider"), (5000, 8, "pays")],
)
def test_advice_allows_for_the_number_of_parameters(gain, parameters, words):
    assert words in advice(gain, parameters)


def test_too_small_a_budget_is_refused():
    with pytest.raises(rayabc.InputError, match="larger budget"):
        rayabc.ceiling(normal(), rejected(normal(), DATA), seed=1, max_simulations=10)
