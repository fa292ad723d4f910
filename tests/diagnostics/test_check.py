import time
from functools import partial

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import rayabc
from tests.diagnostics.cases import DATA, Exact, mean_alone, normal, rejected, shifted

check = partial(rayabc.check, seed=1, replicates=60)


def test_a_loose_tolerance_is_caught_and_adjustment_mends_it():
    posterior = rejected(normal(), DATA, rate=0.2, n=3000)
    found = check(normal(), posterior)
    assert found.problem.sel(parameter="mu") == "tolerance too loose"
    assert "lower the tolerance" in found.verdict
    mended = check(normal(), rayabc.adjust(posterior, "loclinear", heteroscedastic=True))
    assert mended.n_problems == 0 and mended.procedure == "Rejection with adjustment"


def test_the_prior_handed_back_is_blamed_on_the_tolerance():
    found = check(normal(), rejected(normal(), DATA, rate=1, n=1000))
    assert found.problem.values.tolist() == ["tolerance too loose"] * 2


@pytest.mark.parametrize("kept", [20, 400])
def test_the_mean_alone_is_calibrated_and_learns_nothing_of_sigma(kept):
    model, observed = rayabc.models.load("ricker_short")
    model = model.replace(summaries=mean_alone)
    found = check(model, rejected(model, observed, rate=0.01, n=100 * kept))
    assert found.problem.values.tolist() == ["", "uninformed"]
    assert "calibrated, but so is the prior" in found.verdict and "Add a summary" in found.verdict


def test_badly_overdispersed_counts_are_caught():
    model, _ = rayabc.models.load("ricker_short")
    counts = rayabc.models.ricker(3.8, 0.3, np.random.default_rng(1), size=0.3)
    found = check(model, rejected(model, counts), replicates=20)
    assert (found.problem == "misfit").all() and found.off.any()


def test_a_wrong_sampler_is_caught():
    sampler = Exact(width=0.5, n=200)
    posterior = rayabc.sample(shifted(), [1.0], sampler, seed=1)
    assert check(shifted(), posterior, sampler=sampler).problem == "overconfident"
    assert "cannot store the sampler 'Exact'" in check(shifted(), posterior).verdict


def test_stuck_chains_are_caught():
    with pytest.warns(rayabc.RayABCWarning, match="not converged"):
        posterior = rayabc.sample(normal(), DATA, rayabc.MCMC(0.1, n_iterations=200), seed=1)
    assert (check(normal(), posterior, max_simulations=3000).problem == "too few draws").all()


def test_two_modes_as_wide_as_the_prior_are_not_called_uninformed():
    prior = {"x": stats.norm(0, 2)}
    model = rayabc.Model(prior, lambda x, rng: rng.normal(x**2, 0.3), vectorized=True)
    found = check(model, rejected(model, 4.0))
    assert found.posterior_width_ratio > 0.9 and found.n_problems == 0


@pytest.mark.parametrize(
    "sampler",
    [
        rayabc.Adaptive(0.1, ess=200),
        rayabc.SMC(0.1, 200),
        rayabc.MCMC(0.15, n_iterations=1000, chains=8),
        rayabc.SyntheticLikelihood(ess=100, repeats=20),
        rayabc.Auto(),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_any_samplers_sound_posterior_passes_from_disk(sampler, tmp_path):
    budget = 1000 if isinstance(sampler, rayabc.Auto) else None
    posterior = rayabc.sample(normal(), DATA, sampler, seed=1, max_simulations=budget)
    rayabc.save(posterior, tmp_path / "posterior.nc")
    stored = rayabc.load(tmp_path / "posterior.nc")
    found = check(normal(), stored, replicates=20, max_simulations=2_000_000)
    assert found.verdict.startswith("No problem found.\n"), found.verdict
    assert found.procedure == type(sampler).__name__


def awkward():
    def simulator(n, p, rng):
        if rng.random() < 0.1:
            raise ValueError("unlucky")
        y = rng.binomial(n, p, 20)
        return {"mean": y.mean(), "sd": y.std(), "most": y.max()}

    prior = {"n": stats.randint(1, 8), "p": stats.uniform()}
    return rayabc.Model(prior, simulator, constraint=lambda n, p: n * p < 5, on_error="reject")


@pytest.mark.parametrize(
    ("model", "data"), [(normal(), DATA), (awkward(), {"mean": 2.4, "sd": 0.7, "most": 3})]
)
def test_the_pool_gives_the_same_numbers_and_they_can_be_stored(model, data, pool, tmp_path):
    posterior = rejected(model, data, rate=0.04, n=1000)
    here, there = (check(model, posterior, max_simulations=30_000, pool=p) for p in (None, pool))
    xr.testing.assert_identical(here, there)
    assert here.left_out == ""
    rayabc.save(here, tmp_path / "check.nc")
    stored = rayabc.load(tmp_path / "check.nc")
    assert stored.identical(here) and str(stored) == str(here)


@pytest.mark.parametrize("budget", [1, 100, 2000, 60_000])
def test_the_budget_holds_and_the_bill_is_true(budget):
    calls = []

    def simulator(x, rng):
        calls.append(x)
        return rng.normal(x, [1, 2])

    model = rayabc.Model({"x": stats.norm(0, 5)}, simulator)
    posterior = rayabc.sample(model, [1, 2], rayabc.Rejection(0.5, n_draws=100), seed=1)
    calls.clear()
    found = check(model, posterior, max_simulations=budget)
    assert len(calls) == found.n_simulations <= budget
    assert ("calibration" in found.left_out) == ("rank" not in found) == (budget < 60_000)


def test_a_slow_simulators_cost_is_announced_and_the_clock_ends_the_check():
    posterior = rejected(shifted(), [1.0])

    def slow(x0, rng):
        time.sleep(0.02)
        return rng.normal(x0, 1)

    model = rayabc.Model({"x0": stats.norm()}, slow, scale=None)
    with pytest.warns(rayabc.RayABCWarning, match=r"simulations, about \d+ hours. It will stop"):
        found = rayabc.check(model, posterior, seed=1, max_time=3)
    assert found.n_simulations <= 150 and "Refitting 200 simulated" in found.verdict


def test_names_stay_text_in_a_notebook_and_a_terminal():
    name = "<b>x</b>\x1b[2J"
    model = rayabc.Model({name: stats.norm(0, 9)}, lambda rng, **x: rng.normal(x[name], 1))
    found = check(model, rejected(model, 1.0, n=3000), max_simulations=500)
    assert "&lt;b&gt;x" in found._repr_html_() and "<b>x" not in found._repr_html_()
    assert r"<b>x</b>\x1b[2J: sound" in str(found) and "\x1b" not in str(found)
    assert "Data variables" in str(found[["p_value"]])


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_simulator_that_seeds_itself_is_caught(vectorized):
    def simulator(x, rng):
        return np.random.default_rng(0).normal(x, 1)

    model = rayabc.Model({"x": stats.norm(0, 3)}, simulator, vectorized=vectorized)
    found = check(model, rejected(model, 1.0, n=3000), max_simulations=2000)
    assert found.problem == "no randomness" and "set no seed" in found.verdict


def test_a_rare_event_does_not_pass_for_no_randomness():
    model = rayabc.Model({"p": stats.beta(1, 200)}, lambda p, rng: rng.binomial(1, p), scale=[1])
    found = check(model, rejected(model, 0, rate=0.5, n=1000), max_simulations=2000)
    assert found.problem != "no randomness"


def test_the_verdict_owns_up_to_learned_summaries():
    model = normal(None)
    posterior = rayabc.sample(
        model, DATA, rayabc.Auto(distance="linear"), seed=1, max_simulations=2000
    )
    assert "condensed your 30 into" in check(model, posterior, max_simulations=100).verdict
    assert "condensed" not in check(model, rejected(model, DATA), max_simulations=100).verdict
