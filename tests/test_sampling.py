"""What `sample` promises, whichever the sampler."""

import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import rayabc
from rayabc.samplers import smc_kernel
from rayabc.samplers.importance.archive import Archive

OBSERVED = [1.0, 0.5]
SAMPLERS = [
    rayabc.Adaptive(0.2, ess=300),
    rayabc.Rejection(0.2, n_draws=200),
    rayabc.Rejection(rate=0.01, n_simulations=12_345),
    rayabc.SMC(0.2, n_particles=200),
    rayabc.MCMC(0.2, n_iterations=3000),
]
each_sampler = pytest.mark.parametrize("sampler", SAMPLERS, ids=lambda s: type(s).__name__)
each_kind = pytest.mark.parametrize("vectorized", [False, True])
pytestmark = pytest.mark.filterwarnings("ignore:The chains have not converged")


def model_of(vectorized=True, calls=None, **options):
    def simulator(a, b, rng):
        if calls is not None:
            calls.append(np.size(a))
        return {"x": rng.normal(a, 0.3), "y": rng.normal(b, 0.3)}

    prior = {"a": stats.norm(0, 1), "b": stats.uniform(0, 2)}
    return rayabc.Model(prior, simulator, vectorized=vectorized, **options)


def sample(model, sampler=None, **options):
    return rayabc.sample(model, dict(zip("xy", OBSERVED, strict=True)), sampler, **options)


@each_sampler
@each_kind
def test_the_posterior_is_laid_out_as_documented_and_the_bill_is_true(sampler, vectorized):
    calls = []
    posterior = sample(model_of(vectorized, calls), sampler, seed=1)
    assert posterior.draws.dims == ("draw", "parameter")
    assert posterior.parameter.values.tolist() == ["a", "b"]
    assert posterior.observed.to_series().to_dict() == {"x": 1.0, "y": 0.5}
    assert posterior.weight.sum() == pytest.approx(1)
    offsets = (posterior.summaries - posterior.observed) / posterior.scale
    np.testing.assert_allclose(np.sqrt((offsets**2).sum("summary")), posterior.distance)
    assert posterior.distance.max() <= posterior.tolerance
    assert (posterior.seed, posterior.stop_reason, posterior.format_version) == ("1", "target", 1)
    assert posterior.n_simulations + posterior.n_unneeded == sum(calls)
    if "round" in posterior.dims:
        assert posterior.round_simulations.sum() == posterior.n_simulations
        assert posterior.round_tolerance[-1] == posterior.tolerance == 0.2


@each_sampler
@each_kind
def test_one_seed_gives_the_same_numbers_here_and_on_the_pool(sampler, vectorized, pool):
    model = model_of(vectorized)
    here, there = (sample(model, sampler, seed=2, pool=where) for where in (None, pool))
    xr.testing.assert_equal(here, there)
    assert here.n_simulations == there.n_simulations
    assert not here.draws.equals(sample(model, sampler, seed=3).draws)


@each_sampler
def test_any_slice_of_the_draws_is_a_fair_sample(sampler):
    draws = sample(model_of(), sampler, seed=4).draws.values[:, 0]
    assert abs(stats.spearmanr(np.arange(len(draws)), draws)[0]) < 4 / np.sqrt(len(draws))


def test_a_drawn_seed_is_recorded_and_repeats_the_run():
    first = sample(model_of(), SAMPLERS[0])
    xr.testing.assert_equal(first, sample(model_of(), SAMPLERS[0], seed=int(first.seed)))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from([None, *SAMPLERS]), st.integers(1, 4000), st.integers(0, 2**70))
def test_no_budget_is_overspent_and_what_comes_back_is_valid(sampler, budget, seed):
    calls = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            posterior = sample(model_of(calls=calls), sampler, seed=seed, max_simulations=budget)
        except rayabc.NoPosteriorError as error:
            assert "smallest distance" in str(error)
        else:
            assert np.isfinite(posterior.draws).all()
            assert np.isfinite(posterior.ess).all()
            assert posterior.distance.max() <= posterior.tolerance
            assert caught or sampler is None or posterior.stop_reason == "target"
    assert sum(calls) <= budget
    assert {warning.category for warning in caught} <= {rayabc.RayABCWarning}


@pytest.mark.parametrize("kind", [rayabc.Adaptive, rayabc.SMC, rayabc.MCMC])
def test_a_run_short_of_its_target_says_which_tolerance_it_reached(kind):
    with pytest.warns(rayabc.RayABCWarning, match="short of its target"):
        posterior = sample(model_of(), kind(0), seed=5, max_simulations=30_000)
    assert posterior.stop_reason == "max_simulations"
    assert 0 < posterior.tolerance < 0.5


def test_the_clock_ends_a_run():
    with pytest.warns(rayabc.RayABCWarning, match="ran out of time"):
        posterior = sample(model_of(), rayabc.Adaptive(0), max_time=0.5, max_simulations=10**12)
    assert posterior.stop_reason == "max_time"


def test_without_a_tolerance_more_budget_buys_a_smaller_one():
    runs = [sample(model_of(), seed=6, max_simulations=n) for n in (2000, 30_000, None)]
    assert [run.n_simulations for run in runs] == [2000, 30_000, 100_000]
    assert [run.ess.min().item() for run in runs] == pytest.approx([100, 1000, 1000], rel=0.05)
    assert runs[0].tolerance > runs[1].tolerance > runs[2].tolerance


def test_rejection_by_rate_keeps_the_nearest():
    model, n = model_of(), 25_000
    everything = sample(model, rayabc.Rejection(rate=1, n_simulations=n), seed=7)
    kept = sample(model, rayabc.Rejection(rate=0.00101, n_simulations=n), seed=7)
    assert np.sort(kept.distance).tolist() == np.sort(everything.distance)[:26].tolist()


def test_a_stuck_chain_does_not_pass_for_a_posterior():
    with pytest.warns(rayabc.RayABCWarning, match="not converged"):
        posterior = sample(model_of(), rayabc.MCMC(0.2, step=0.01, n_iterations=3000), seed=8)
    assert posterior.ess.max() < 20


def test_chains_advance_together_and_look_ahead():
    calls = []
    chains = rayabc.MCMC(0.1, n_iterations=20_000, start=OBSERVED, spread=[0.3, 0.3])
    posterior = sample(model_of(calls=calls, scale=None), chains, seed=9)
    assert posterior.trace.shape == (4, 20_000, 2)
    assert len(calls) < 20_000 / 10
    assert 0 < posterior.n_unneeded < 0.4 * posterior.n_simulations


@pytest.mark.parametrize(
    "sampler_for",
    [lambda n: rayabc.Rejection(rate=200 / n, n_simulations=n), lambda n: rayabc.Adaptive()],
    ids=["Rejection", "Adaptive"],
)
def test_memory_follows_the_draws_kept(sampler_for):
    def peak(n):
        tracemalloc.start()
        sample(model_of(), sampler_for(n), seed=1, max_simulations=n)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(2_000_000) < 2 * peak(200_000) + 1e6


@pytest.mark.parametrize("sampler", [rayabc.Adaptive(), rayabc.Auto(distance="rescaled")])
def test_the_archive_stays_small_when_far_particles_add_little(sampler, monkeypatch):
    held, right = [], Archive.add

    def add(self, outcomes):
        held.append(self.hits.n)
        right(self, outcomes)

    monkeypatch.setattr(Archive, "add", add)
    model = rayabc.Model(
        {name: stats.uniform(-1000, 2000) for name in "abcd"},
        lambda rng, **means: rng.normal(np.column_stack([*means.values()])),
        vectorized=True,
    )
    posterior = rayabc.sample(model, np.zeros(4), sampler, seed=1, max_simulations=500_000)
    assert max(held) < 30_000 and posterior.ess.min() > 900


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rayabc.Adaptive(-1), "tolerance must be at least 0"),
        (lambda: rayabc.Adaptive(np.nan), "tolerance must be a number"),
        (lambda: rayabc.Adaptive(ess=0), "ess must be at least"),
        (lambda: rayabc.Rejection(), "takes tolerance"),
        (lambda: rayabc.Rejection(rate=2, n_simulations=10), "rate must be at most 1"),
        (lambda: rayabc.SMC(0.1, alpha=1), "alpha must be below 1"),
        (lambda: rayabc.SMC(0.1, n_particles=10**9), "n_particles must be at most"),
        (lambda: rayabc.MCMC(0.1, step=0), "step must be above 0"),
        (lambda: sample(model_of(), rayabc.MCMC(0.1, start=[0, 5])), "outside the prior"),
        (lambda: sample(model_of(), rayabc.MCMC(0.1, n_iterations=10**10)), "The limit is"),
        (lambda: sample(model_of(), "smc"), "must be a sampler"),
        (lambda: sample(model_of(), rayabc.SMC), "must be a sampler"),
        (lambda: sample(model_of(), seed=-1), "seed must be"),
        (lambda: sample(model_of(), max_simulations=0), "max_simulations must be at least 1"),
        (lambda: sample(model_of(), pool=2), "pool"),
        (lambda: sample(print), "must be a rayabc.Model"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(rayabc.InputError, match=message):
        call()


def test_a_run_in_process_never_imports_ray():
    code = (
        "import sys, rayabc\n"
        "assert not {'ray', 'xarray', 'scipy', 'numba'} & set(sys.modules)\n"
        "rayabc.sample(*rayabc.models.load('germination'), rayabc.Adaptive(0))\n"
        "assert 'ray' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("prior", [stats.expon(), stats.lognorm(1), stats.gamma(0.5)])
@pytest.mark.parametrize("sampler", [rayabc.Adaptive(0.01), rayabc.SMC(0.01)])
def test_the_simulator_never_sees_a_value_that_the_prior_all_but_rules_out(prior, sampler):
    def simulator(rate, rng):
        assert prior.sf(rate.max()) > 1e-15
        return rng.normal(rate, 3)

    model = rayabc.Model({"rate": prior}, simulator, vectorized=True)
    assert rayabc.sample(model, 1.0, sampler, seed=1).stop_reason == "target"


def test_a_posterior_may_still_lie_far_out_in_the_prior():
    model = rayabc.Model({"x": stats.norm()}, lambda x, rng: rng.normal(x, 0.02), vectorized=True)
    posterior = rayabc.sample(model, 9.0, rayabc.Adaptive(0.005, ess=300), seed=1)
    assert posterior.draws.mean() == pytest.approx(9 / (1 + 0.02**2), abs=4 * 0.02 / 300**0.5)


@each_kind
@pytest.mark.parametrize(
    ("observed", "shape"),
    [(np.ones(2000), "(2000,)"), (np.ones((20, 2)), "(20, 2)"), ([1.0] * 19, "(19,)")],
)
def test_data_of_another_size_than_the_simulators_are_noticed(vectorized, observed, shape):
    def simulator(mu, rng):
        return rng.normal(np.expand_dims(mu, -1), 1, (*np.shape(mu), 20))

    def mean(y):
        return np.reshape(y, (len(y), -1) if vectorized else -1).mean(axis=-1)

    model = rayabc.Model({"mu": stats.norm()}, simulator, mean, vectorized=vectorized)
    sampler = rayabc.Rejection(rate=0.1, n_simulations=200)
    with pytest.warns(rayabc.RayABCWarning, match=r"shape \(20,\), but") as heard:
        rayabc.sample(model, observed, sampler, seed=1)
    assert shape in str(heard[0].message)
    with warnings.catch_warnings(action="error"):
        rayabc.sample(model, np.ones((20, 1)), sampler, seed=1)


def test_data_whose_size_varies_may_have_any_size():
    model = rayabc.Model(
        {"rate": stats.gamma(9)}, lambda rate, rng: np.ones(rng.poisson(rate)), len
    )
    with warnings.catch_warnings(action="error"):
        assert rayabc.sample(model, np.ones(7), rayabc.Rejection(0, 20), seed=1).sizes["draw"] == 20


@each_kind
def test_an_error_names_the_function_that_raised_it(vectorized):
    def message(simulator):
        model = rayabc.Model({"x": stats.norm()}, simulator, lambda y: y.T.T, vectorized=vectorized)
        with pytest.raises(rayabc.SimulationError) as caught:
            rayabc.sample(model, np.array(1.0), seed=1)
        return str(caught.value)

    assert "the simulator raised AttributeError" in message(lambda x: x.nothing)
    assert "the simulator ran, but its summaries raised AttributeError" in message(lambda x: None)


def test_saving_never_replaces_another_kind_of_file(tmp_path):
    posterior = sample(model_of(), SAMPLERS[2], seed=1)
    (data := tmp_path / "data.csv").write_text("count\n3\n")
    with pytest.raises(rayabc.InputError, match="to_csv"):
        rayabc.save(posterior, data)
    assert data.read_text() == "count\n3\n"
    for _ in range(2):
        rayabc.save(posterior, tmp_path / "posterior.cdf")
    with pytest.raises(rayabc.StorageError, match="is a folder"):
        rayabc.load(tmp_path)


def test_large_populations_are_weighed_in_linear_time(monkeypatch):
    pairs, right = [], smc_kernel.cdist

    def counted(one, other, metric):
        pairs.append(len(one) * len(other))
        return right(one, other, metric)

    monkeypatch.setattr(smc_kernel, "cdist", counted)
    posterior = sample(model_of(), rayabc.SMC(0.3, 10_000), seed=1)
    assert 0 < sum(pairs) <= (posterior.sizes["round"] - 1) * 10_000 * smc_kernel.MOST_CENTRES
