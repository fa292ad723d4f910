import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks import plain_ricker
from rayabc import models
from rayabc.errors import InputError
from rayabc.models import kernels

COMPUTED_IN_R = json.loads(Path(__file__).with_name("summaries.json").read_text())
SUMMARIES = {
    "ricker_stable": models.stable_summaries,
    "ricker_chaotic": models.chaotic_summaries,
    "ricker_short": models.short_summaries,
}


def matrix(summaries):
    return np.stack(list(summaries.values()), axis=-1)


@pytest.mark.parametrize("case", COMPUTED_IN_R)
@pytest.mark.parametrize("name", SUMMARIES)
def test_summaries_match_r(name, case):
    series, expected = COMPUTED_IN_R[case]["series"], COMPUTED_IN_R[case][name]
    for data in (series, np.array([series, series], dtype=float)):
        assert np.abs(matrix(SUMMARIES[name](data)) - expected).max() < 1e-8


@pytest.mark.parametrize("case", COMPUTED_IN_R.values(), ids=COMPUTED_IN_R)
def test_the_plain_summaries_match_r(case):
    series = np.array(case["series"])
    for values in (plain_ricker.summarize(series[None])[0], plain_ricker.summarize_one(series)):
        assert np.abs(values - case["ricker_chaotic"]).max() < 1e-8


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from([0, 0, 1, 2, 7, 40, 300, 5000]), min_size=5, max_size=60))
def test_the_compiled_regression_is_least_squares(series):
    expected = plain_ricker.summarize_one(np.array(series))
    assert matrix(models.chaotic_summaries(series)) == pytest.approx(expected, abs=1e-7)


def test_a_constant_series_has_no_autocorrelation():
    assert models.short_summaries([6] * 50)["log_autocorrelation"] == 0


def p_value_of_counts(counts, distribution):
    tails = np.array([1e-4, 1e-3, 1e-2])
    levels = np.concatenate([tails, np.linspace(0.02, 0.98, 49), 1 - tails])
    edges = np.unique(distribution.ppf(levels))
    expected = np.diff(distribution.cdf(edges), prepend=0, append=1) * counts.size
    found = np.bincount(np.searchsorted(edges, counts.ravel()), minlength=len(expected))
    return stats.chisquare(found, expected).pvalue


@pytest.mark.parametrize("mean", [0.002, 0.3, 0.999, 1, 2.7, 38.5, 290.9, 1023.99, 1024, 1e5])
def test_poisson_draws_are_exact(mean):
    counts = kernels.poisson(np.full(500_000, float(mean)), np.random.default_rng(1))
    assert p_value_of_counts(counts, stats.poisson(mean)) > 1e-3
    assert p_value_of_counts(counts, stats.poisson(mean + 0.02 * mean**0.5)) < 1e-6


@pytest.mark.parametrize("mean", [-1, np.nan, np.inf])
def test_impossible_poisson_means_raise(mean):
    with pytest.raises(ValueError, match="Poisson mean"):
        kernels.poisson(np.array([mean], dtype=float), np.random.default_rng(1))


def test_each_row_has_its_own_size():
    # With log_r = 1 and no noise, N stays at 1 and every count has mean phi.
    counts = models.ricker(1, 0, np.random.default_rng(2), size=[np.inf, 3, 0.5], n_counts=50_000)
    laws = [stats.poisson(10), stats.nbinom(3, 3 / 13), stats.nbinom(0.5, 0.5 / 10.5)]
    for row, law in zip(counts, laws, strict=True):
        assert p_value_of_counts(row, law) > 1e-3


@pytest.mark.parametrize("wrong", [{"size": 0}, {"size": np.nan}, {"burn_in": -1}])
def test_impossible_settings_are_refused(wrong):
    with pytest.raises(InputError):
        models.ricker(3.8, 0.3, np.random.default_rng(1), **wrong)


@pytest.mark.parametrize(("log_r", "sigma"), [(3.1, 0.05), (3.8, 0.3), (5, 0.8)])
def test_the_tuned_simulator_agrees_with_the_plain_ones(log_r, sigma):
    rng, ones = np.random.default_rng(3), np.ones(10_000)

    def smallest_p_value(counts, **changes):
        tuned = models.ricker(log_r * ones, sigma, rng, burn_in=50, n_counts=100, **changes)
        ours = np.column_stack([plain_ricker.summarize(tuned), tuned[:, [0, -1]]])
        theirs = np.column_stack([plain_ricker.summarize(counts), counts[:, [0, -1]]])
        return stats.ks_2samp(ours, theirs, method="asymp").pvalue.min()

    vectorised = plain_ricker.simulate(log_r * ones, sigma * ones, rng)
    scalar = np.array([plain_ricker.simulate_one(log_r, sigma, rng) for _ in range(1000)])
    assert smallest_p_value(vectorised) > 1e-3
    assert smallest_p_value(scalar) > 1e-3
    assert smallest_p_value(vectorised, phi=10.2) < 1e-6


def test_all_randomness_comes_from_the_generator():
    first, again, other = (models.ricker(3.8, 0.3, np.random.default_rng(s)) for s in (1, 1, 2))
    assert first.shape == (50,)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
