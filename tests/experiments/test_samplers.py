"""Smaller runs of the studies of samplers, against figures from independent implementations."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import rayabc
from rayabc.experiments import by_parameter, efficiency
from rayabc.models import WORKING

pytestmark = pytest.mark.filterwarnings("ignore:.*have not converged")


def assert_near(values, expected, rounding=0.0):
    """Within the 99.8% interval of the mean, beyond the expected figure's own error."""
    n = values.sizes["replicate"]
    margin = stats.t.ppf(0.999, n - 1) * values.std("replicate", ddof=1) / n**0.5
    gap = abs(values.mean("replicate") - expected) - rounding * abs(expected)
    assert (gap <= margin).all(), values.mean("replicate")


def by_arm(*values):
    return xr.DataArray(list(values), dims="arm")


def assert_reference_posterior(results):
    assert (results.status == "ok").all() and (results.reached_tolerance == WORKING.tolerance).all()
    assert_near(results.post_mean, by_parameter(WORKING.mean))
    assert_near(results.post_sd, by_parameter(WORKING.sd), 0.02)


def test_scoreboard():
    results = rayabc.run("scoreboard", seed=1, replicates=6)
    assert results.sampler.values.tolist() == ["rejection", "mcmc", "smc", "adaptive"]
    assert_reference_posterior(results)
    assert_near((1000 * results.kish / results.n_simulations)[[0, 2]], by_arm(5.3, 10.8), 0.02)
    assert results.reported_per_1000[3] > 1.5 * results.reported_per_1000[:3].max()
    assert results.oracle_rate == pytest.approx(52, abs=4 * (52 / 40) ** 0.5)
    assert (results.cpu_seconds > 0).all() and (results.realised_per_cpu_second > 0).all()


def test_alpha():
    results = rayabc.run("alpha", seed=1, replicates=6)
    assert_reference_posterior(results)
    assert_near(results.rounds, by_arm(4, 6, 10), 0.02)
    assert_near(results.n_simulations, by_arm(32_800, 44_200, 64_000), 0.02)
    assert_near(1000 * results.kish / results.n_simulations, by_arm(10.8, 7.8, 5.4), 0.02)
    assert (results.round_tolerance.count("round") == results.rounds).all()


def test_step_size():
    results = rayabc.run("step_size", seed=1, replicates=8, arms={"iterations": 10_000})
    assert_near(results.acceptance_rate, by_arm(0.05, 0.032, 0.019, 0.0112, 0.005, 0.004), 0.05)
    # A chain's bill includes the few hundred simulations that find its first hit.
    assert_near(results.simulations_per_iteration[:5], by_arm(0.99, 0.95, 0.85, 0.71, 0.51), 0.06)
    assert_near(results.post_mean - results.reference_mean, 0)
    assert results.realised_per_1000[2] > 3 * results.realised_per_1000[0]


@pytest.mark.parametrize("replicates", [10, 400])
def test_the_realised_ess_of_independent_draws_is_their_number(replicates):
    ess = xr.DataArray([50, 500], dims="parameter")
    noise = np.random.default_rng(1).standard_normal((500, replicates, 2))
    means = 7 + 3 * xr.DataArray(noise, dims=("arm", "replicate", "parameter")) / ess**0.5
    results = xr.Dataset({"post_mean": means, "ess": ess + 0 * means})
    worth = efficiency(results.assign(n_simulations=2000 + 0 * means[..., 0]), 7, 3)
    realised, error = worth["realised_per_1000"], worth["realised_per_1000_se"]
    assert realised.median() == pytest.approx(25, rel=0.5 / replicates**0.5)
    assert (abs(realised - 25) < 2 * error).mean() > 0.92
    assert (worth["reported_per_1000"] == 25).all()
