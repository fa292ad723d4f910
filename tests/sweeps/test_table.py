import pytest
import xarray as xr

import rayabc
from rayabc.sweeps.table import as_text, number_text, sweep_table


def scored(cell, a):
    if (a, cell.replicate) == (0, 0):
        raise ValueError
    return {"x": a + cell.replicate, "y": xr.DataArray([a, 2 * a], {"parameter": ["p", "q"]})}


def test_rows_are_arms_by_parameter_and_values_are_means():
    sweep = rayabc.experiment(
        scored,
        arms={"a": [1, 2]},
        replicates=3,
        derive=lambda results: {"most": results.x.max()},
        table={"Y": "y", "X": "x", "Most": "most"},
    )
    table = sweep_table(rayabc.run(sweep))
    assert as_text(table).to_dict("list") == {
        "a": ["1", "", "2", ""],
        "parameter": ["p", "q", "p", "q"],
        "Y": ["1", "2", "2", "4"],
        "X": ["2", "", "3", ""],
    }
    assert table.attrs["notes"] == ["Most: 4"]


def test_failed_cells_are_left_out_and_counted():
    with pytest.warns(rayabc.RayABCWarning):
        results = rayabc.run(rayabc.experiment(scored, arms={"a": [0, 1]}, replicates=3))
    table = sweep_table(results)
    assert table.x.tolist() == [1.5, "", 2, ""] and table.finished.tolist() == [2, "", 3, ""]


def test_a_table_that_names_no_variable_warns():
    with pytest.warns(rayabc.RayABCWarning, match="names 'z'"):
        rayabc.run(rayabc.experiment(scored, arms={"a": [1]}, table=["x", "z"]))


def test_numbers_are_short():
    values = [1234567.8, 0.000123456, 1e300, float("inf"), float("nan"), True]
    assert list(map(number_text, values)) == [
        "1,234,568",
        "0.0001235",
        "1e+300",
        "inf",
        "-",
        "True",
    ]
