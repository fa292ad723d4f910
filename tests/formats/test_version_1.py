"""Files that users stored with format_version 1 must open, whole, for ever."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import rayabc
from rayabc.simulation.caller import Caller

STORED = Path(__file__).parent / "v1"


@pytest.mark.parametrize("name", ["posterior.nc", "sweep.nc"])
def test_loading_loses_nothing(name):
    assert rayabc.load(STORED / name).identical(xr.load_dataset(STORED / name))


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
