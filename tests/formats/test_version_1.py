"""Files that users stored with format_version 1 must open, whole, for ever."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import rayabc
from rayabc.report.digest import digest
from rayabc.simulation.caller import Caller

STORED = Path(__file__).parent / "v1"
MODEL, OBSERVED = rayabc.models.load("heights")
_sample = partial(rayabc.sample, MODEL, OBSERVED)
CHECKPOINTS = {
    "rejection": partial(_sample, rayabc.Rejection(0.05, n_draws=60)),
    "smc": partial(_sample, rayabc.SMC(0.05, n_particles=50)),
    "mcmc": partial(_sample, rayabc.MCMC(0.05, n_iterations=400)),
    "synthetic": partial(_sample, rayabc.SyntheticLikelihood(ess=30, repeats=5)),
    "fit": partial(rayabc.fit, MODEL, OBSERVED, tolerance=0.05, max_simulations=1500),
    "table": partial(rayabc.simulate, MODEL, 100),
    "compare": partial(
        rayabc.compare,
        {"wide": MODEL, "narrow": MODEL.replace(prior={"mu": stats.norm(0, 2)})},
        OBSERVED,
        max_simulations=600,
    ),
}


@pytest.mark.parametrize("name", sorted(file.name for file in STORED.glob("*.nc")))
def test_loading_loses_nothing(name):
    assert rayabc.load(STORED / name).identical(xr.load_dataset(STORED / name))
    assert digest(rayabc.load(STORED / name)).tables


def test_the_posterior_is_usable():
    posterior = rayabc.load(STORED / "posterior.nc")
    assert (posterior.n_simulations, posterior.sizes["particle"]) == (4637, 135)
    row = rayabc.summary(posterior).loc["mu"]
    np.testing.assert_allclose(row[["mean", "sd", "ess"]], [2.087658, 0.1936218, 123.9354], 1e-6)
    assert rayabc.adjust(posterior, "loclinear").draws.mean() == pytest.approx(2.09, abs=0.03)


def test_the_sweep_is_usable():
    sweep = rayabc.load(STORED / "sweep.nc")
    means = sweep.swap_dims(arm="alpha").post_mean.sel(alpha=0.5, parameter="mu")
    np.testing.assert_allclose(means, [2.131230, 2.144169], 1e-6)
    assert (sweep.status == "ok").all()


def test_the_checkpoint_gives_its_posterior_with_no_new_simulation(tmp_path, monkeypatch):
    monkeypatch.delattr(Caller, "simulate")
    checkpoint = shutil.copy(STORED / "run.checkpoint", tmp_path)
    sampler = rayabc.Adaptive(0.05, ess=100)
    resumed = rayabc.sample(*rayabc.models.load("heights"), sampler, checkpoint=checkpoint)
    names = ["particles", "weight", "summaries", "ess"]
    xr.testing.assert_allclose(resumed[names], rayabc.load(STORED / "posterior.nc")[names])


@pytest.mark.filterwarnings("ignore::rayabc.RayABCWarning")  # These runs are short.
@pytest.mark.parametrize("name", CHECKPOINTS)
def test_every_kind_of_checkpoint_gives_its_result(name, tmp_path, monkeypatch):
    monkeypatch.delattr(Caller, "simulate")
    resumed = CHECKPOINTS[name](checkpoint=shutil.copy(STORED / f"{name}.checkpoint", tmp_path))
    stored = rayabc.load(STORED / f"{name}.nc")
    kept = [
        "unadjusted_particles" if "unadjusted_particles" in stored else "particles",
        "summaries",
    ]
    names = [each for each in (*kept, "parameters", "probability") if each in stored]
    xr.testing.assert_allclose(resumed[names], stored[names])
    assert resumed.n_simulations == stored.n_simulations
