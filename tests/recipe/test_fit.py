import json
import os
import signal

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import rayabc
from benchmarks.sbibm_tasks import TASKS, counted_model
from tests import known_posteriors as problems
from tests.known_posteriors import UNIT, model, noisy, weighted_moments


def errors(posterior, problem):
    """Of the means, in the standard errors that the posterior claims."""
    mean, _ = weighted_moments(posterior, problem.view)
    return (mean - problem.mean) / problem.sd * np.sqrt(posterior.ess.values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", problems.PROBLEMS)
def test_closed_forms(make):
    problem = make()
    budget = 100_000 if make in (problems.prior_matters, problems.data_in_the_tail) else 12_000
    posterior = rayabc.fit(problem.model, problem.observed, seed=1, max_simulations=budget)
    assert posterior.n_simulations <= budget and posterior.ess.min() > 100
    assert np.abs(errors(posterior, problem)).max() < 4
    np.testing.assert_allclose(weighted_moments(posterior, problem.view)[1], problem.sd, rtol=0.15)
    draws, prior = posterior.draws.values, problem.model.prior
    np.testing.assert_allclose(problem.view(draws).std(axis=0), problem.sd, rtol=0.15)
    assert np.isfinite(prior.log_density(prior.encode(draws), draws)).all()
    assert (draws[:, prior.discrete] % 1 == 0).all()


def test_ess_is_not_overstated():
    problem = problems.units_far_apart()
    runs = [rayabc.fit(*problem[:2], seed=seed, max_simulations=1200) for seed in range(25)]
    squares = np.array([errors(posterior, problem) ** 2 for posterior in runs])
    assert squares.mean() < 1 + 3 * (2 / squares.size) ** 0.5
    widths = [weighted_moments(posterior)[1] / problem.sd for posterior in runs]
    assert np.mean(widths) == pytest.approx(1, abs=0.05)


def test_it_mends_what_sampling_alone_gets_wrong():
    problem = problems.six_means()
    plain = rayabc.sample(*problem[:2], seed=1, max_simulations=5000)
    fitted = rayabc.fit(*problem[:2], seed=1, max_simulations=5000)
    assert (weighted_moments(plain)[1] / problem.sd).mean() > 1.2
    assert (weighted_moments(fitted)[1] / problem.sd).mean() == pytest.approx(1, abs=0.05)
    assert json.loads(fitted.adjustment)["method"] != "none"


def test_data_in_the_tail_are_not_dragged_to_the_prior():
    problem = problems.data_in_the_tail()
    samplers = rayabc.Auto(), rayabc.Auto(adjust=False)
    runs = [rayabc.sample(*problem[:2], s, seed=2, max_simulations=30_000) for s in samplers]
    balanced, plain = (errors(posterior, problem)[0] for posterior in runs)
    assert abs(balanced) < 3 and plain < -4


def test_smoothed_draws_follow_both_moons_and_every_simulation_counts():
    made, calls = counted_model(TASKS["two_moons"])
    posterior = rayabc.fit(made, [0, 0], seed=1, max_simulations=10_000)
    assert sum(calls) == posterior.n_simulations == 10_000
    a, b = posterior.draws.values.T
    assert len(set(a)) >= 9900 and (a + b > 0).mean() == pytest.approx(0.5, abs=0.1)
    radius = np.hypot(np.abs(a + b) / 2**0.5 - 0.25, (b - a) / 2**0.5)
    assert radius.mean() == pytest.approx(0.1, abs=0.005) and radius.std() < 0.02


def test_rescaling_finds_a_summary_that_the_prior_hides():
    """Prangle's example: under a wide prior, the noise counts as much as the signal."""
    made = model({"x": stats.norm(0, 100)}, lambda x, rng: noisy(rng, [0.1, 1], x, 0 * x))
    samplers = [rayabc.Auto(distance=name, adjust=False) for name in ("model", "rescaled")]
    fixed, rescaled = (
        rayabc.sample(made, [0, 0], s, seed=1, max_simulations=30_000) for s in samplers
    )
    assert rescaled.draws.std() < 0.5 * fixed.draws.std()
    assert rescaled.attrs["distance"] == "rescaled"


@pytest.mark.parametrize("distance", ["linear", "nonlinear"])
def test_learned_summaries_are_stored_beside_the_users(distance, tmp_path):
    problem = problems.noise_summaries()
    sampler = rayabc.Auto(distance=distance, adjust=False)
    rayabc.save(
        rayabc.sample(*problem[:2], sampler, seed=1, max_simulations=4000), tmp_path / "p.nc"
    )
    posterior = rayabc.load(tmp_path / "p.nc")
    assert posterior.draws.std() == pytest.approx(problem.sd, rel=0.2)
    assert posterior.sizes["summary"] == 21 and posterior.sizes["learned"] <= 2
    assert posterior.learned_distance.max() <= posterior.learned_tolerance
    own = np.linalg.norm((posterior.summaries - posterior.observed) / posterior.scale, axis=1)
    np.testing.assert_allclose(posterior.distance, own)
    assert rayabc.adjust(posterior, "ridge").draws.std() == pytest.approx(problem.sd, rel=0.2)


def test_a_tolerance_is_on_the_models_own_distance():
    problem = problems.failures()
    posterior = rayabc.fit(problem.model.replace(scale=None), 0.45, tolerance=0.02, seed=1)
    assert (posterior.tolerance, posterior.stop_reason) == (0.02, "target") and posterior.n_failed
    assert np.abs(errors(posterior, problem)) < 4 and posterior.draws.max() < 0.501


def test_a_distance_of_the_users_is_not_overruled():
    made = model(
        {"x": UNIT},
        lambda x, rng: noisy(rng, [0.1, 0.01], x, x),
        distance=lambda simulated, observed: np.abs(simulated - observed)[:, 0],
    )
    posterior = rayabc.fit(made, [0.4, 0.6], seed=1, max_simulations=10_000)
    assert posterior.draws.mean() == pytest.approx(0.4, abs=0.02)


def test_a_model_that_cannot_make_the_data():
    made = model({"x": UNIT}, lambda x, rng: noisy(rng, 0.05, x, x))
    with pytest.warns(rayabc.RayABCWarning, match="unable to produce"):
        posterior = rayabc.fit(made, [0.1, 0.9], seed=1, max_simulations=3000)
    assert json.loads(posterior.adjustment)["method"] == "none"


@pytest.mark.filterwarnings("error")
def test_an_odd_value_of_a_useless_summary_does_no_harm():
    problem = problems.noise_summaries()
    observed = np.append(problem.observed[:-1], 7)
    posterior = rayabc.fit(problem.model, observed, seed=1, max_simulations=1400)
    assert posterior.draws.std() == pytest.approx(problem.sd, rel=0.3)


def test_summaries_without_noise():
    made = model({"x": UNIT}, lambda x, rng: np.column_stack([x, 2 * x]))
    posterior = rayabc.fit(made, [0.3, 0.6], seed=1, max_simulations=1400)
    np.testing.assert_allclose(posterior.draws, 0.3, atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_summaries_near_the_largest_float():
    made = model({"x": UNIT}, lambda x, rng: np.exp(noisy(rng, 5, 600 * x, 600 * x)))
    posterior = rayabc.fit(made, np.exp([30.0, 32.0]), seed=1, max_simulations=1400)
    assert posterior.draws.mean() == pytest.approx(31 / 600, abs=0.01)


def test_very_many_summaries_are_only_sampled():
    made = model({"x": stats.norm()}, lambda x, rng: rng.normal(x, 1, (500, len(x))).T)
    posterior = rayabc.fit(
        made, np.random.default_rng(0).normal(size=500), seed=1, max_simulations=1000
    )
    assert "more than 400" in posterior.adjustment


@pytest.mark.filterwarnings("ignore::rayabc.RayABCWarning")
@pytest.mark.parametrize("budget", [1, 3, 20, 150])
@pytest.mark.parametrize("make", [problems.simplex, problems.label])
def test_tiny_budgets(make, budget):
    posterior = rayabc.fit(*make()[:2], seed=1, max_simulations=budget)
    assert posterior.n_simulations == budget and np.isfinite(posterior.draws).all()
    assert (posterior.ess <= 1.1 * budget).all()


def two_means(hook=None):
    def simulator(a, b, rng):
        if hook:
            hook(len(a))
        return noisy(rng, 1, a, 30 * a + b)

    return model({"a": stats.norm(0, 3), "b": stats.norm(0, 3)}, simulator)


def test_a_pool_gives_the_same_numbers(pool):
    options = {"seed": 1, "max_simulations": 30_000}
    here = rayabc.fit(two_means(), [1, 31], **options)
    assert here.attrs["distance"] != "model"
    xr.testing.assert_equal(rayabc.fit(two_means(), [1, 31], pool=pool, **options), here)


def count_and_interrupt(n):
    """Through the environment, so that a checkpoint sees the same model throughout."""
    before = int(os.environ["SIMULATED"])
    os.environ["SIMULATED"] = str(before + n)
    if before < int(os.environ["INTERRUPT_AT"]) <= before + n:
        signal.raise_signal(signal.SIGINT)


def test_an_interrupted_run_continues_to_the_same_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMULATED", "0")
    monkeypatch.setenv("INTERRUPT_AT", "25000")
    made, options = two_means(count_and_interrupt), {"seed": 1, "checkpoint": tmp_path / "run"}
    with pytest.warns(rayabc.RayABCWarning, match="interrupted"):
        cut = rayabc.fit(made, [1, 31], max_simulations=40_000, **options)
    resumed = rayabc.fit(made, [1, 31], max_simulations=40_000, **options)
    assert int(os.environ["SIMULATED"]) < 50_000
    monkeypatch.setenv("SIMULATED", "40000")
    xr.testing.assert_equal(
        resumed, rayabc.fit(two_means(), [1, 31], seed=1, max_simulations=40_000)
    )
    longer = rayabc.fit(made, [1, 31], max_simulations=60_000, **options)
    assert int(os.environ["SIMULATED"]) == 60_000

    design = np.array([[1, 0], [30, 1]])
    covariance = np.linalg.inv(design.T @ design + np.eye(2) / 9)
    exact = problems.Problem(
        made, None, covariance @ design.T @ [1, 31], np.diag(covariance) ** 0.5
    )
    for posterior in cut, resumed, longer:
        assert np.abs(errors(posterior, exact)).max() < 4
        np.testing.assert_allclose(posterior.draws.std("draw"), exact.sd, rtol=0.12)


@pytest.mark.parametrize(
    "settings",
    [
        {"distance": "best"},
        {"adjust": "no"},
        {"tolerance": -1},
        {"tolerance": 1, "distance": "linear"},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(rayabc.InputError, match=next(iter(settings))):
        rayabc.Auto(**settings)
