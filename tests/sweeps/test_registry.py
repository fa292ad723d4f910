import math

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import rayabc
from rayabc.sweeps.table import sweep_table


def one(cell, a):
    return {"x": cell.rng.random()}


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (one, {}, "takes 'a', which is neither"),
        (one, {"arms": {"a": [1], "b": [1]}}, "takes no argument 'b'"),
        (one, {"arms": {"a": [1, 1.0]}}, "both called '1'"),
        (one, {"arms": {"a": [object()]}}, "no name to label"),
        (one, {"arms": [{"a": [1]}, {"b": [1]}]}, "same keys"),
        (one, {"arms": {"a": [1]}, "replicates": 1.5}, "whole number"),
        (one, {"arms": {"a": [1]}, "table": "x"}, "table must"),
        (one, {"arms": {"a": [1]}, "figures": ["x"]}, "figures must"),
        (one, {"arms": {"a": [1]}, "once": [3]}, "once needs a function"),
        (lambda a: {}, {"arms": {"a": [1]}}, "cell first"),
        (lambda: None, {}, "cell as its first"),
        (lambda cell, status: {}, {"arms": {"status": [1]}}, "cannot be the name"),
        ({"a": [1]}, {}, "by name"),
    ],
)
def test_a_bad_declaration_is_refused_at_once(function, options, message):
    with pytest.raises(rayabc.InputError, match=message):
        rayabc.experiment(function, **options)


def test_arms_with_one_label_are_refused():
    twins = {"a": ["x, b=1", "x"], "b": ["2", "1, b=2"]}
    with pytest.raises(rayabc.InputError, match="both called"):
        rayabc.run(rayabc.experiment(lambda cell, a, b: {}, arms=twins))


@pytest.mark.parametrize(
    "values",
    [
        [
            "a/b",
            "../up",
            "",
            " ",
            "[bold]x[/]",
            "é😀",
            "x" * 5000,
            "two\nlines",
            "nul\0in",
            "\udcff",
        ],
        [None, math.inf, -math.inf, math.nan, 1, "one", True],
        [math.nan, math.inf, 0.1, 1e-300, 2**53 + 1, 2**53],
        [(1, 2), (1, (2, 3)), [4], (), ("a", None)],
        [2**70, -1],
        [2**63, 1],
        [True, False],
        [np.mean, np.median, rayabc.SMC(0.1), rayabc.SMC(0.2), 1j],
    ],
)
def test_awkward_values_reach_the_cell_and_survive_storage(values, tally, out):
    @rayabc.experiment(arms={"a": values})
    def awkward(cell, a):
        tally.note("ran")
        return {"x": cell.rng.random(), "seen": ascii(a)}

    first = rayabc.run(awkward, seed=1, out=out, arms={"a": values[:1]})
    results = rayabc.run(awkward, out=out)
    assert results.seen.values.ravel().tolist() == list(map(ascii, values))
    assert len(set(results.arm.values)) == len(set(results.x.values.ravel())) == len(values)
    assert results.x[0] == first.x[0]
    xr.testing.assert_identical(results, rayabc.load(out))
    xr.testing.assert_identical(results, rayabc.run(awkward, out=out))
    assert len(tally.take()) == len(sweep_table(results)) == len(values)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text(max_size=5) | st.floats() | st.integers() | st.none(), min_size=2, max_size=4)
)
def test_any_arms_can_be_added_to_a_file_one_by_one(tmp_path_factory, values):
    out, sweep = (
        tmp_path_factory.mktemp("arms") / "sweep.nc",
        rayabc.experiment(one, arms={"a": 0.5}),
    )
    try:
        whole = rayabc.run(sweep, seed=1, arms={"a": values})
    except rayabc.InputError as error:
        assert "both called" in str(error)
        return
    for value in values:
        rayabc.run(sweep, seed=1, arms={"a": [value]}, out=out)
    xr.testing.assert_equal(rayabc.load(out), whole)


def test_values_can_be_named_and_chosen_by_name():
    @rayabc.experiment(arms={"weights": {"flat": np.ones(3), "rising": np.arange(3) * 2}})
    def named(cell, weights, offset=0):
        return {"total": weights.sum() + offset}

    assert rayabc.run(named).total.sel(arm="weights=rising").item() == 6
    results = rayabc.run(named, arms={"weights": "flat", "offset": [1, 2]})
    assert results.total.values.ravel().tolist() == [4, 5]
    with pytest.raises(rayabc.InputError, match="flat, rising"):
        rayabc.run(named, arms={"weights": ["flta"]})


def test_validate_refuses_an_arm_before_any_cell(tally):
    @rayabc.experiment(arms={"a": [1, 0], "b": [1, 2]}, validate=lambda a: 1 / a)
    def checked(cell, a, b):
        tally.note("ran")

    with pytest.raises(rayabc.InputError, match="checked cannot run with a=0: ZeroDivisionError"):
        rayabc.run(checked)
    assert tally.take() == []


def test_grids_are_joined_without_repeats():
    arms = [{"a": [1, 2], "b": ["x"]}, {"b": ["x", "y"], "a": [2]}]
    results = rayabc.run(rayabc.experiment(lambda cell, a, b: {}, arms=arms))
    assert results.arm.values.tolist() == ["a=1, b=x", "a=2, b=x", "a=2, b=y"]
