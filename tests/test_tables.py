import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import rayabc
from tests.sampler_kinds import errors_off

PRIOR = {"mu": stats.norm(0, 1), "n": stats.randint(1, 4)}
OBSERVED = {"y": 1.0, "z": 2}


def simulator(mu, n, rng):
    return {"y": rng.normal(mu, 1), "z": n}


MODEL = rayabc.Model(PRIOR, simulator, vectorized=True)


@pytest.fixture(scope="module")
def table():
    return rayabc.simulate(MODEL, 60_000, seed=1)


def frames(table):
    return table.parameters.to_pandas(), table.summaries.to_pandas()


def test_one_stored_table_fits_many_data_sets(table, tmp_path):
    rayabc.save(table, tmp_path / "table.nc")
    stored = rayabc.load(tmp_path / "table.nc")
    for y, z in [(-1.5, 1), (0, 2), (2, 3)]:
        posterior = rayabc.nearest(stored, {"y": y, "z": z}, rate=0.005)
        assert posterior.sizes["particle"] == 300
        assert errors_off(posterior, "mu", y / 2, 0.5**0.5) < 4
        assert (posterior.draws.sel(parameter="n") == z).all()
        assert posterior.tolerance == posterior.distance.max()
    assert rayabc.summary(posterior).width_ratio["mu"] == pytest.approx(0.5**0.5, abs=0.12)


def test_nearest_keeps_what_a_plain_sort_would(table):
    offsets = (table.summaries.values - [1, 2]) / table.scale.values
    distance = np.linalg.norm(offsets, axis=1)
    posterior = rayabc.nearest(table, OBSERVED, rate=0.00101)
    rows = np.sort(np.argsort(distance)[:61])
    np.testing.assert_array_equal(posterior.particles, table.parameters[rows])
    within = rayabc.nearest(table, OBSERVED, tolerance=0.1)
    assert within.sizes["particle"] == (distance <= 0.1).sum()
    np.testing.assert_allclose(
        table.scale, stats.median_abs_deviation(table.summaries, scale="normal"), rtol=1e-5
    )


@pytest.mark.parametrize(
    "observed",
    [
        [1, 2],
        {"z": 2, "y": 1},
        pd.Series({"z": 2, "y": 1}),
        pd.DataFrame({"z": [2], "y": [1]}),
        xr.DataArray([2, 1], {"summary": ["z", "y"]}),
        MODEL.observe({"z": 2, "y": 1}),
    ],
)
def test_observed_summaries_by_name_or_in_order(table, observed):
    assert rayabc.nearest(table, observed, rate=0.01).observed.values.tolist() == [1, 2]


def test_a_table_made_elsewhere(table):
    parameters, summaries = frames(table)
    elsewhere = rayabc.table(parameters, summaries[["z", "y"]].sample(frac=1, random_state=1))
    one, other = (rayabc.nearest(t, OBSERVED, rate=0.01) for t in (table, elsewhere))
    np.testing.assert_array_equal(one.particles, other.particles)
    assert elsewhere.discrete.values.tolist() == [False, True]


def test_failed_rows_stay_on_the_bill():
    def fragile(mu, n, rng):
        if mu < 1:
            raise ValueError
        return [mu, n]

    table = rayabc.simulate(rayabc.Model(PRIOR, fragile, on_error="reject"), 500, seed=1)
    failed = int((table.parameters[:, 0] < 1).sum())
    assert (table.sizes["simulation"], table.n_failed) == (500, failed)
    posterior = rayabc.nearest(table, [1, 2], rate=1)
    assert (posterior.n_failed, posterior.sizes["particle"]) == (failed, 500 - failed)
    with pytest.raises(rayabc.NoPosteriorError, match="All 50 simulations failed"):
        rayabc.simulate(rayabc.Model(PRIOR, lambda mu, n: np.nan), 50)


def test_all_failures_are_found_after_a_short_pilot():
    calls = []
    model = rayabc.Model(PRIOR, lambda mu, n: calls.append(mu) or np.nan)
    with pytest.raises(rayabc.NoPosteriorError, match="failed"):
        rayabc.simulate(model, 1_000_000)
    assert len(calls) < 100_000


@pytest.mark.parametrize("vectorized", [False, True])
def test_the_seed_alone_decides_a_table(vectorized, pool, tmp_path):
    model = MODEL.replace(vectorized=vectorized)
    here = rayabc.simulate(model, 2500, seed=3, checkpoint=tmp_path / "journal")
    xr.testing.assert_equal(here, rayabc.simulate(model, 2500, seed=3, pool=pool))
    xr.testing.assert_equal(here, rayabc.simulate(model, 2500, checkpoint=tmp_path / "journal"))
    assert not here.equals(rayabc.simulate(model, 2500, seed=4))


def test_a_models_own_distance_is_not_forgotten():
    model = MODEL.replace(distance=lambda simulated, observed: np.abs(simulated - observed)[:, 0])
    table = rayabc.simulate(model, 2000, seed=1)
    with pytest.raises(rayabc.InputError, match="its own distance"):
        rayabc.nearest(table, OBSERVED, rate=0.05)
    posterior = rayabc.nearest(table, OBSERVED, rate=0.05, distance=model.distance)
    assert len(np.unique(posterior.draws.sel(parameter="n"))) == 3


@pytest.mark.parametrize(
    ("observed", "options", "message"),
    [
        ({"y": 1}, {"rate": 0.1}, r"lack \['z'\]"),
        ({**OBSERVED, "w": 1}, {"rate": 0.1}, r"no summary \['w'\]"),
        ([1, 2, 3], {"rate": 0.1}, "3 observed summaries"),
        ([np.nan, 2], {"rate": 0.1}, "'y' is nan"),
        (OBSERVED, {}, "either rate or tolerance"),
        (OBSERVED, {"rate": 5}, "at most 1"),
        (OBSERVED, {"tolerance": 0}, "smallest distance"),
    ],
)
def test_a_bad_request_is_explained(table, observed, options, message):
    with pytest.raises(rayabc.RayABCError, match=message):
        rayabc.nearest(table, observed, **options)


@pytest.mark.parametrize(
    ("parameters", "summaries", "message"),
    [
        ({"a": [1, 2]}, {"s": [1, 2, 3]}, r"shape \(2, 1\) and summaries \(3, 1\)"),
        ({"a": [1, np.nan]}, {"s": [1, 2]}, "'a' is nan in row 1"),
        ({"a": [1, 2]}, {"s": ["1", "x"]}, "'s' of summaries"),
        ({"a": [1, 2]}, pd.DataFrame(np.eye(2), columns=["s", "s"]), "share a name"),
        (pd.Series([1, 2, 3], [0, 0, 1]), pd.Series([1, 2, 3], [0, 1, 0]), "cannot pair"),
        ("parameters.csv", "summaries.csv", "DataFrame"),
    ],
)
def test_a_bad_table_is_explained(parameters, summaries, message):
    with pytest.raises(rayabc.InputError, match=message):
        rayabc.table(parameters, summaries)


def test_a_constant_summary_that_differs_is_named():
    table = rayabc.table({"a": np.arange(50.0)}, {"s": np.arange(50.0), "size": 30})
    assert rayabc.nearest(table, [7, 30], rate=0.02).draws.item() == 7
    with pytest.raises(rayabc.InputError, match="'size' is 30"):
        rayabc.nearest(table, [7, 31], rate=0.02)


def test_a_table_too_large_to_hold_is_refused_early():
    with pytest.raises(rayabc.InputError, match="at most"):
        rayabc.simulate(MODEL, 10**12)
    wide = rayabc.Model(PRIOR, lambda mu, n: np.zeros(50_000))
    with pytest.raises(rayabc.InputError, match="pass the limit"):
        rayabc.simulate(wide, 10**6)
