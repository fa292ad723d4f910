"""Smaller runs of the studies of rejection, against closed forms and independent figures."""

import numpy as np
from scipy import stats

import rayabc


def assert_rate(found, expected, simulations, rounding=0.0):
    expected = np.array(expected)
    assert (abs(found - expected) < 4 * np.sqrt(expected / simulations) + rounding * expected).all()


def test_exact_match():
    results = rayabc.run("exact_match", seed=1, replicates=1).squeeze(["replicate", "parameter"])
    assert_rate(results.acceptance_rate, [1 / 21, 1 / 201], 400_000)
    assert (
        abs(results.post_mean - [0.63636, 131 / 202]) < 4 * results.exact_sd / results.ess**0.5
    ).all()
    assert (abs(results.post_sd / [0.1003, 0.03351] - 1) < 4 / (2 * results.ess) ** 0.5).all()
    assert (results.ks_p_value > 0.001).all()
    # The same test tells the draws from the Beta that leaves out the prior's counts.
    assert stats.kstest(results.draws[0].dropna("draw"), stats.beta(13, 7).cdf).pvalue < 1e-6


def test_tolerance():
    results = rayabc.run("tolerance", seed=1, replicates=1, arms={"simulations": 500_000}).squeeze()
    sd = [0.2003, 0.2020, 0.2081, 0.2309, 0.3510, 0.6099, 1.1639]
    np.testing.assert_allclose(results.predicted_sd, sd, atol=1e-4)
    assert (abs(results.post_sd / sd - 1) < 4 / (2 * results.ess) ** 0.5 + 0.005).all()
    assert abs(results.post_mean[0] - 2.0833) < 4 * 0.2 / results.ess[0] ** 0.5
    rates = [0.00156, 0.0039, 0.0078, 0.0156, 0.039, 0.078, 0.155]
    assert_rate(results.acceptance_rate, rates, 500_000, 0.005)


def test_rejection():
    results = rayabc.run("rejection", seed=1, replicates=1).squeeze()
    assert results.sizes["draw"] == 500
    # A distance in three dimensions has a third of the relative error of the count within it.
    assert abs(results.reached_tolerance / 0.152 - 1) < 4 / 3 / 500**0.5
    error = results.post_sd / 500**0.5
    assert (abs(results.post_mean - [1.554, 0.347]) < 4 * error).all()
    # A normal sample's 2.5% quantile has 2.7 times the error of its mean.
    for found, expected in ((results.post_lower, [1.38, 0.24]), (results.post_upper, [1.73, 0.47])):
        assert (abs(found - expected) < 4 * 2.7 * error + 0.005).all()
