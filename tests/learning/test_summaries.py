import itertools

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from sklearn.neural_network import MLPRegressor

import rayabc
from rayabc.experiments.summaries import summaries
from rayabc.learning.screening import relevant
from tests import known_posteriors as problems
from tests.known_posteriors import UNIT, model, noisy


@pytest.fixture(scope="module")
def noise():
    problem = problems.noise_summaries()
    return problem, rayabc.simulate(problem.model, 3000, seed=1)


@pytest.mark.parametrize("method", ["linear", "nonlinear"])
def test_learning_removes_noise(noise, method):
    problem, table = noise
    learned = rayabc.learn_summaries(problem.model, table, method)
    draws = rayabc.sample(learned, problem.observed, seed=1, max_simulations=17_000).draws
    assert draws.mean() == pytest.approx(problem.mean, abs=0.25)
    assert draws.std() == pytest.approx(problem.sd, rel=0.1)
    plain = rayabc.sample(*problem[:2], seed=1, max_simulations=20_000).draws
    assert plain.std() > 1.7 * problem.sd


def test_only_a_network_learns_a_spread_from_raw_data():
    problem = problems.mean_and_spread()
    table, widths = rayabc.simulate(problem.model, 6000, seed=1), {}
    for method in "linear", "nonlinear":
        learned = rayabc.learn_summaries(problem.model, table, method)
        draws = rayabc.sample(learned, problem.observed, seed=1, max_simulations=20_000).draws
        widths[method] = draws.values[:, 1].std() / problem.sd[1]
    assert 0.8 < widths["nonlinear"] < 1.3 < widths["linear"]


def test_a_scalar_model_with_failures_on_a_pool_and_a_checkpoint(pool, tmp_path):
    def simulator(x, rng):
        if x > 0.9:
            return np.nan
        values = {"signal": rng.normal(x, 0.05), "noise": rng.normal() if x > 0.1 else np.inf}
        return values if rng.random() < 0.5 else dict(reversed(values.items()))

    made = rayabc.Model({"x": UNIT}, simulator)
    learned = rayabc.learn_summaries(made, rayabc.simulate(made, 500, seed=1), "linear")
    observed, options = {"noise": 0, "signal": 0.5}, {"seed": 1, "max_simulations": 3000}
    here = rayabc.sample(learned, observed, checkpoint=tmp_path / "run", **options)
    assert here.n_failed > 80 and here.draws.std() == pytest.approx(0.05, rel=0.2)
    xr.testing.assert_equal(rayabc.sample(learned, observed, pool=pool, **options), here)
    other = rayabc.learn_summaries(made, rayabc.simulate(made, 500, seed=2), "linear")
    with pytest.raises(rayabc.CheckpointError):
        rayabc.sample(other, observed, checkpoint=tmp_path / "run", **options)


def test_a_simplex():
    problem = problems.simplex()
    learned = rayabc.learn_summaries(
        problem.model, rayabc.simulate(problem.model, 500, seed=1), "linear"
    )
    posterior = rayabc.sample(learned, problem.observed, seed=1, max_simulations=10_000)
    np.testing.assert_allclose(posterior.draws.mean("draw"), problem.mean, atol=0.01)


def test_screening_keeps_controls_and_products():
    rng, kept = np.random.default_rng(1), []
    for _ in range(40):
        signal, control, left, right, *junk = rng.normal(size=(34, 1000))
        inputs = np.column_stack([signal + 3 * control, control, left, right, *junk])
        targets = rng.normal(np.column_stack([signal, left * right]))
        kept.append(relevant(inputs, targets))
    useful, useless = np.split(np.array(kept), [4], axis=1)
    assert useful.all() and useless.sum() / np.sum(kept) < 0.25


def test_informativeness_says_which_summary_informs_which_parameter():
    def simulator(a, b, rng):
        first = rng.normal(a, 1)
        return {
            "of a": first,
            "again": np.exp(10 * first),
            "of b squared": rng.normal(b**2, 0.1),
            "noise": rng.standard_cauchy(len(a)),
            "constant": 0 * a,
        }

    table = rayabc.simulate(model(dict.fromkeys("ab", stats.norm()), simulator), 5000, seed=1)
    alone, unique = rayabc.informativeness(table), rayabc.informativeness(table, unique=True)
    spearman = 6 / np.pi * np.arcsin(0.5**0.5 / 2)
    np.testing.assert_allclose(alone.loc[["of a", "again"], "a"], spearman**2, atol=0.035)
    assert alone.loc["of b squared", "b"] > 0.8 and (alone.values > 0.005).sum() == 3
    assert unique.loc["of b squared", "b"] > 0.8 and (unique.values > 0.005).sum() == 1


def test_informativeness_of_a_posterior_is_what_is_left_to_learn(noise):
    problem, table = noise
    assert rayabc.informativeness(rayabc.nearest(table, problem.observed, rate=0.1)).x["s0"] > 0.5
    fitted = rayabc.sample(
        *problem[:2], rayabc.Auto(distance="linear", adjust=False), seed=1, max_simulations=10_000
    )
    assert rayabc.informativeness(fitted).x.max() < 0.1


def test_bad_input(noise):
    problem, table = noise
    other = model({"y": UNIT}, lambda y, rng: noisy(rng, 1, y))
    for call, message in [
        (lambda: rayabc.learn_summaries(other, table), "The model has"),
        (lambda: rayabc.learn_summaries(problem.model, table, "deep"), "method must be"),
        (lambda: rayabc.learn_summaries(problem.model, 1000), "needs a table"),
        (lambda: rayabc.informativeness(table.isel(simulation=slice(9))), "needs 50"),
        (lambda: rayabc.learn_summaries(problem.model, table, "linear").observe([1, 2]), "from 21"),
    ]:
        with pytest.raises(rayabc.InputError, match=message):
            call()


def test_thirty_noise_summaries_cost_under_a_fifth_of_the_sd():
    sampler, budget = rayabc.Auto(), [30_000]
    arms = [
        {"noise": [0, 30], "method": {"fit": sampler}, "budget": budget},
        {"noise": [30], "method": {"as given": rayabc.Adaptive()}, "budget": budget},
    ]
    _, learned, plain = rayabc.run(summaries, seed=1, replicates=1, arms=arms).relative_sd.values
    assert np.abs(learned - 1).max() < 0.2 and plain.min() > 1.4


@pytest.mark.filterwarnings("ignore:Training interrupted")
def test_ctrl_c_is_not_swallowed_with_a_half_trained_network(noise, monkeypatch):
    steps, right = itertools.count(), MLPRegressor._backprop

    def interrupted(*arguments):
        if next(steps) == 500:
            raise KeyboardInterrupt
        return right(*arguments)

    monkeypatch.setattr(MLPRegressor, "_backprop", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rayabc.learn_summaries(noise[0].model, noise[1])
