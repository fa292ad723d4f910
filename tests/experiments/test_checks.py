"""Smaller runs of the studies of the checks, against independent figures."""

import numpy as np
from scipy import stats

import rayabc


def assert_mean(values, expected, slack=0.0):
    """Within four standard errors over the replicates, and `slack` for the figure's own error."""
    error = values.std("replicate", ddof=1) / values.sizes["replicate"] ** 0.5
    found = values.mean("replicate")
    assert (abs(found - expected) <= 4 * error + slack).all(), found.values


def assert_share(events, expected):
    low, high = stats.binom.interval(0.9999, events.sizes["replicate"], expected)
    found = events.sum("replicate").values
    assert ((low <= found) & (found <= high)).all(), found


def test_ceiling():
    results = rayabc.run("ceiling", seed=1, replicates=1).isel(arm=[0, 2], replicate=0)
    figures = {
        "measured": [9.9, 12],
        "closed_form": [9.23, 11.1],
        "oracle_rate": [0.052, 0.0118],
        "rejection_rate": [0.005289, 0.000962],
    }
    for name, expected in figures.items():
        assert (abs(results[name] - expected) < 4 * results[f"{name}_se"]).all(), name


def test_prior_width():
    results = rayabc.run("prior_width", seed=1, replicates=1, arms={"simulations": 100_000})
    narrow, wide = (results.isel(arm=arm, replicate=0) for arm in range(2))
    assert abs(narrow.accepted_per_1000 / wide.accepted_per_1000 / 3 - 1) < 4 * (4 / 529) ** 0.5
    error = np.hypot(wide.measured_se, 3 * narrow.measured_se)
    assert abs(wide.measured - 3 * narrow.measured) < 4 * error
    assert wide.share_outside < 0.02


def test_calibration():
    results = rayabc.run("calibration", seed=1, replicates=60)
    log_r, sigma = (results.sel(parameter=name) for name in ("log_r", "sigma"))
    assert_mean(
        log_r.sd, [0.145, 0.159, 0.189, 0.253, 0.577, 0.157, 0.16, 0.163, 0.196, 0.577], 0.004
    )
    assert_mean(
        sigma.sd, [0.171, 0.178, 0.191, 0.212, 0.231, 0.226, 0.228, 0.23, 0.23, 0.231], 0.002
    )
    assert_share(log_r.coverage[:5], [0.918, 0.923, 0.94, 0.952, 0.902])
    assert (log_r.p_flat[[0, 4]] > 0.001).all()


def test_overdispersion():
    results = rayabc.run("overdispersion", seed=1, replicates=30, arms={"fit": ["poisson"]})
    assert_mean(results.log_r_mean, [3.80, 3.76, 3.71, 3.66], 0.02)
    assert_mean(results.log_r_sd, [0.123, 0.131, 0.141, 0.157], 0.005)
    assert_mean(results.reached_tolerance, [0.221, 0.271, 0.385, 0.666], 0.01)
    assert_share(results.coverage, [0.92, 0.67, 0.50, 0.38])
    assert_share(results.acceptance_alarm, [0.03, 0.09, 0.23, 0.50])
    assert_share(results.alarm, [0.05, 0.2, 0.5, 0.8])
    assert results.alarm[1:].sum() > 1.4 * results.acceptance_alarm[1:].sum()


def test_the_negative_binomial_repairs_it():
    arms = {"fit": ["negative_binomial"], "size": [1]}
    results = rayabc.run("overdispersion", seed=1, replicates=25, arms=arms)
    assert results.coverage.mean() > 0.9 - 3 * (0.09 / 25) ** 0.5
    assert results.alarm.mean() < 0.05 + 3 * (0.0475 / 25) ** 0.5
