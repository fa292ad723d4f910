import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import rayabc


@pytest.fixture(scope="module")
def posterior():
    """Beta(14, 8)."""
    model, observed = rayabc.models.load("germination")
    return rayabc.sample(model, observed, rayabc.Rejection(tolerance=0, n_draws=4000), seed=1)


def model_of(simulator, **options):
    return rayabc.Model({"p": stats.uniform()}, simulator, **options)


@pytest.mark.parametrize("vectorized", [False, True])
def test_the_data_follow_the_exact_predictive_distribution(posterior, vectorized):
    model = model_of(lambda p, rng: rng.binomial(20, p), vectorized=vectorized)
    data = rayabc.predict(model, posterior, 2000, seed=1).data.values
    exact, at_the_mean = stats.betabinom(20, 14, 8), stats.binom(20, 14 / 22)
    assert abs(data.mean() - exact.mean()) < 4 * exact.std() / np.sqrt(2000)
    assert abs(data.std() - exact.std()) < 4 * exact.std() / np.sqrt(4000)
    assert data.std() > 1.2 * at_the_mean.std()


@pytest.mark.parametrize(
    ("simulator", "vectorized", "name", "shape"),
    [
        (lambda p: np.full((3, 1), p), False, "data", (3, 1)),
        (lambda p: {"a": [p, p], "b": {"c": p}}, False, "b.c", ()),
        (lambda p: pd.DataFrame({"hare": [p, p], "lynx": 0}), False, "hare", (2,)),
        (lambda p: pd.Series([p, p]), False, "data", (2,)),
        (lambda p: xr.Dataset({"y": ("t", [p, p])}), False, "y", (2,)),
        (lambda p: (np.zeros(3), p), False, "data_1", ()),
        (lambda p: {"parameters": np.outer(p, [1, 1])}, True, "parameters_data", (2,)),
    ],
)
def test_outputs_keep_their_names_shapes_and_draws(posterior, simulator, vectorized, name, shape):
    result = rayabc.predict(model_of(simulator, vectorized=vectorized), posterior, 120, seed=1)
    assert result[name].shape == (120, *shape)
    assert (result[name] == result.parameters.sel(parameter="p")).all()


def test_shorter_outputs_are_padded(posterior):
    result = rayabc.predict(model_of(lambda p: np.ones(int(10 * p))), posterior, 30, seed=1)
    assert np.array_equal(result.data.count("data_dim_0"), (10 * result.parameters[:, 0]) // 1)


@pytest.mark.parametrize("vectorized", [False, True])
def test_failures_raise_or_are_nan(posterior, vectorized):
    def simulator(p):
        assert np.all(p < 0.7)
        return np.stack([p, p], axis=-1)

    model = model_of(simulator, vectorized=vectorized)
    with pytest.raises(rayabc.SimulationError, match=r"At p=0\.[789]"):
        rayabc.predict(model, posterior, 50, seed=1)
    result = rayabc.predict(model.replace(on_error="reject"), posterior, 50, seed=1)
    p = result.parameters.values[:, 0]
    np.testing.assert_array_equal(result.data[:, 1], np.where(p < 0.7, p, np.nan))
    assert result.n_failed == (p >= 0.7).sum()


def test_a_pool_gives_the_same_data(posterior, pool, tmp_path):
    model = model_of(lambda p, rng: {"y": rng.normal(p, 1, 3), "pid": os.getpid()})
    here, there = (rayabc.predict(model, posterior, 40, 1, where) for where in (None, pool))
    assert here.y.equals(there.y)
    assert os.getpid() not in there.pid
    rayabc.save(there, tmp_path / "predictive.nc")
    assert rayabc.load(tmp_path / "predictive.nc").identical(there)


def test_another_models_posterior_is_refused(posterior):
    with pytest.raises(rayabc.InputError, match=r"\['mu'\].*\['p'\]"):
        rayabc.predict(rayabc.models.load("heights")[0], posterior)
