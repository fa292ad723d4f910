import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

from rayabc.results.ess import chain_ess, kish, weighted_ess
from rayabc.results.weighted import resample
from rayabc.samplers.batch import nearest_rows

quick = settings(max_examples=60, deadline=None, derandomize=True)
weights = st.lists(st.floats(1e-6, 1e6), min_size=2, max_size=40).map(np.array)


def test_weighted_ess_is_realised_where_kish_is_not():
    rng, runs = np.random.default_rng(1), 2000
    x = rng.normal(0, 0.87, (runs, 2000))
    weight = stats.norm.pdf(x) / stats.norm.pdf(x, scale=0.87)
    realised = 1 / np.mean(np.average(x, weights=weight, axis=1) ** 2)
    reported = np.mean([weighted_ess(v[:, None], w) for v, w in zip(x, weight, strict=True)])
    assert reported / realised == pytest.approx(1, abs=4 * np.sqrt(2 / runs))
    assert np.mean([kish(w) for w in weight]) > 1.3 * realised


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_chain_ess_of_an_autoregression(correlation):
    noise = np.random.default_rng(2).normal(size=(4, 50_000, 1))
    ess, r_hat = chain_ess(signal.lfilter([1], [1, -correlation], noise, axis=1))
    assert ess.item() == pytest.approx(200_000 * (1 - correlation) / (1 + correlation), rel=0.1)
    assert r_hat.item() < 1.01


def test_chains_that_never_meet_hold_next_to_nothing():
    trace = np.random.default_rng(3).normal([[[0]], [[10]]], 1, (2, 5000, 1))
    ess, r_hat = chain_ess(trace)
    assert ess.item() < 5
    assert r_hat.item() > 2


@quick
@given(weights, st.integers(-100, 100), st.integers(0, 99))
def test_ess_ignores_units(weight, power, seed):
    values = np.random.default_rng(seed).normal(size=(len(weight), 2))
    moved = weighted_ess((values + 3) * 10.0**power, weight * 7)
    np.testing.assert_allclose(moved, weighted_ess(values, weight), rtol=1e-5)


@quick
@given(weights)
def test_a_parameter_that_does_not_vary_gets_kish(weight):
    assert weighted_ess(np.full((len(weight), 1), 0.1), weight) == pytest.approx(kish(weight))


@quick
@given(weights, st.integers(1, 500), st.integers(0, 99))
def test_resampling_gives_each_particle_its_share_to_within_one(weight, n, seed):
    counts = np.bincount(resample(weight, n, np.random.default_rng(seed)), minlength=len(weight))
    assert abs(counts - n * weight / weight.sum()).max() < 1 + 1e-6


@quick
@given(st.lists(st.sampled_from([0, 1, 2, 2.5, np.inf]), min_size=1), st.integers(1, 12))
def test_nearest_rows_equal_a_stable_sort(distance, n):
    order = [i for i in np.argsort(distance, kind="stable") if distance[i] < np.inf]
    assert nearest_rows(np.array(distance, float), n).tolist() == sorted(order[:n])


@pytest.mark.parametrize("shape", [stats.norm(), stats.t(2), stats.bernoulli(0.01)])
def test_equal_weights_are_worth_their_number_whatever_the_tails(shape):
    values = shape.rvs((1000, 2), random_state=0)
    np.testing.assert_allclose(weighted_ess(values, np.ones(1000)), 1000)
