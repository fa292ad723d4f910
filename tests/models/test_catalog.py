import json
import subprocess
import sys
from importlib import resources

import numpy as np
import pytest
from scipy import stats

import rayabc
from rayabc import models

STORED = json.loads(resources.files(models).joinpath("observed.json").read_text())


@pytest.mark.parametrize("name", models.NAMES)
def test_observed_summaries_match_r(name):
    model, observed = models.load(name)
    assert model.vectorized
    expected = STORED[name].get("summaries", [13])
    assert model.observe(observed).values == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("ricker_stable", STORED["ricker_stable"]["scale"]),
        ("ricker_chaotic", STORED["ricker_chaotic"]["scale"]),
        ("ricker_short", (8.51, 0.138, 0.147, 0.237)),
    ],
)
def test_the_prior_predictive_spread_matches_r(name, scale):
    table = rayabc.simulate(models.load(name)[0].replace(scale="mad"), 30_000, seed=1)
    # The MAD of a count of zeros moves in steps of about a tenth.
    assert table.scale.values == pytest.approx(scale, rel=0.13)


def test_the_chaotic_posterior_matches_the_reference():
    reference, (model, observed) = models.WORKING, models.load("ricker_chaotic")
    sampler = rayabc.Rejection(tolerance=reference.tolerance, n_draws=2000)
    posterior = rayabc.sample(model, observed, sampler, seed=1)
    error = 2000**-0.5
    assert 2000 / posterior.n_simulations == pytest.approx(reference.acceptance_rate, rel=4 * error)
    for name, row in rayabc.summary(posterior).iterrows():
        assert row["mean"] == pytest.approx(reference.mean[name], abs=4 * error * row["sd"])
        assert row["sd"] == pytest.approx(reference.sd[name], rel=4 * error)


def test_germination_with_other_trials_has_its_beta_posterior():
    sampler = rayabc.Rejection(tolerance=0, n_draws=500)
    posterior = rayabc.sample(*models.germination(200, 130), sampler, seed=1)
    assert stats.kstest(np.ravel(posterior.draws), stats.beta(131, 71).cdf).pvalue > 1e-3


def test_an_unknown_name_lists_the_models():
    with pytest.raises(rayabc.InputError, match="ricker_chaotic"):
        models.load("ricker")


def test_numba_is_imported_only_for_a_ricker_model():
    script = (
        "import sys, rayabc; rayabc.simulate(rayabc.models.load('heights')[0], 10);"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
