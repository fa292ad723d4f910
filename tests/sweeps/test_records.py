import numpy as np
import pandas as pd
import pytest
import xarray as xr

import rayabc
from tests.sweeps.support import cell_of


def test_every_kind_of_value_is_stored():
    cell = cell_of(
        lambda cell: {
            "flag": np.True_,
            "nothing": None,
            "text": "yes",
            "plain": [[1, 2]],
            "pair": ("time", [1, 2, 3]),
            "labelled": xr.DataArray([4, 5], {"site": ["n", "s"]}),
            "series": pd.Series({"n": 6, "s": 7}).rename_axis("site"),
            "masked": np.ma.array([1, 2], mask=[0, 1]),
        }
    )
    assert (cell.flag, cell.text) == (1, "yes") and cell.nothing.isnull()
    assert cell.plain.shape == (1, 2) and cell.pair.dims == ("time",)
    assert (cell.labelled.sel(site="s"), cell.series.sel(site="s")) == (5, 7)
    np.testing.assert_array_equal(cell.masked, [1, np.nan])


def test_unequal_cells_are_aligned_by_label_and_padded(out):
    @rayabc.experiment(arms={"sites": ["ab", "cba"]})
    def ragged(cell, sites):
        codes = xr.DataArray([ord(site) for site in sites], {"site": list(sites)})
        return {"code": codes, "steps": ("step", range(len(sites))), sites: "only here"}

    rayabc.run(ragged, out=out, arms={"sites": ["ab"]})
    results = rayabc.run(ragged, out=out).isel(replicate=0)
    assert results.site.values.tolist() == ["a", "b", "c"]
    np.testing.assert_array_equal(results.code, [[97, 98, np.nan], [97, 98, 99]])
    np.testing.assert_array_equal(results.steps, [[0, 1, np.nan], [0, 1, 2]])
    assert results.cba.values.tolist() == ["", "only here"]


def test_a_result_whose_name_is_taken_is_renamed():
    cell = cell_of(lambda cell, ess: {"ess": ess + 1, "error": 3}, arms={"ess": [1]})
    assert (cell.ess, cell.ess_result, cell.error, cell.error_result) == (1, 2, "", 3)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "must return a posterior, a mapping"),
        (1.5, "must return a posterior, a mapping"),
        ({"a/b": 1}, "cannot be a name in netCDF"),
        ({3: 1}, "cannot be a name in netCDF"),
        ({"error": 1, "error_result": 2}, "is taken"),
        ({"x": 1j}, "real numbers or text"),
        ({"x": {"y": 1}}, "real numbers or text"),
        ({"x": [[1], [1, 2]]}, "real numbers or text"),
        ({"x": 10**400}, "too large"),
        ({"x": ("t", [1]), "y": ("t", [1, 2])}, "differ along 't'"),
        ({"x": ("arm", [1])}, "is taken"),
        ({"x": xr.DataArray([1, 2], {"t": [0, 0]})}, "distinct"),
    ],
)
def test_what_cannot_be_stored_fails_its_cell(returned, message):
    with pytest.warns(rayabc.RayABCWarning, match=message):
        assert cell_of(lambda cell: returned).status == "failed"


@pytest.mark.parametrize(
    "returned",
    [
        {"x": []},
        {"x": ("t", np.empty(0)), "y": 1},
        {"x": np.array(["a", "bc"])},
        {"x": xr.DataArray([1, 2], {"t": pd.date_range("2020", periods=2)})},
        {"x": xr.DataArray([1, 2], {"t": ["a\0b", "\udcff"]})},
        {"x": pd.DataFrame({"a": [1, 2], "b": [3, 4]})},
        {"é": 1, "with space": 2, "1st": 3, "x" * 64: 4},
        {"x": 9.969209968386869e36, "y": -np.inf},
    ],
)
def test_odd_results_survive_storage_and_more_replicates(returned, out):
    sweep = rayabc.experiment(lambda cell: returned)
    rayabc.run(sweep, seed=1, out=out)
    results = rayabc.run(sweep, out=out, replicates=2)
    assert (results.status == "ok").all()
    xr.testing.assert_equal(results, rayabc.run(sweep, seed=1, replicates=2))
    xr.testing.assert_equal(results, rayabc.load(out))


def test_a_cell_of_another_shape_fails_alone():
    sweep = rayabc.experiment(lambda cell: {"x": [1] if cell.replicate else 1}, replicates=2)
    with pytest.warns(rayabc.RayABCWarning, match="in other cells"):
        assert rayabc.run(sweep).status.values.tolist() == [["ok", "failed"]]


def test_too_many_numbers_are_refused_at_the_first_cell(tally):
    def greedy(cell):
        tally.note("ran")
        return {"x": np.zeros(10**6)}

    with pytest.raises(rayabc.InputError, match="return less from each cell"):
        rayabc.run(rayabc.experiment(greedy, replicates=10**4))
    assert tally.take() == ["ran"]
