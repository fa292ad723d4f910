import itertools
import random
import warnings

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import rayabc
from tests.sweeps.support import MODEL


@rayabc.experiment(arms={"a": [1, 2, 3], "b": ["x", "y"]}, replicates=3)
def draws(cell, a, b):
    """What is drawn?

    Three numbers.
    """
    return {"own": cell.rng.random(), "paired": cell.replicate_rng.random(), "twice": 2 * a}


def test_a_grid_is_labelled():
    results = rayabc.run(draws, seed=1)
    assert results.own.dims == ("arm", "replicate")
    assert results.arm.values.tolist()[:3] == ["a=1, b=x", "a=1, b=y", "a=2, b=x"]
    assert results.b.values.tolist() == ["x", "y"] * 3
    assert (results.twice == 2 * results.a).all()
    assert (results.status == "ok").all() and (results.error == "").all()
    assert (results.question, results.notes, results.seed) == (
        "What is drawn?",
        "Three numbers.",
        "1",
    )


def test_a_posterior_becomes_statistics():
    @rayabc.experiment(arms={"tolerance": [0.1, 2]}, replicates=2, keep_draws=True)
    def widths(cell, tolerance):
        return cell.sample(MODEL, 1.0, rayabc.Rejection(tolerance, 1000)), {"extra": 1}

    results = rayabc.run(widths, seed=1)
    for name in ("post_mean", "post_sd", "post_lower", "post_upper", "ess"):
        assert results[name].dims == ("arm", "replicate", "parameter")
    assert (results.reached_tolerance == results.tolerance).all()
    assert (results.n_simulations > 1000).all() and (results.extra == 1).all()
    np.testing.assert_allclose(results.post_mean, results.draws.mean("draw"))
    np.testing.assert_allclose(results.post_mean[0], 0.8, atol=4 * (0.8 / 1000) ** 0.5)


def test_cells_are_independent_and_replicates_are_paired():
    results = rayabc.run(draws, seed=1, replicates=100)
    assert stats.kstest(results.own.values.ravel(), "uniform").pvalue > 0.001
    assert np.abs(np.corrcoef(results.own) - np.eye(6)).max() < 0.4
    assert (results.paired == results.paired[0]).all()
    assert len(np.unique(results.paired)) == 100
    assert not np.isin(rayabc.run(draws, seed=2).own, results.own).any()


def test_a_drawn_seed_repeats_the_sweep():
    first = rayabc.run(draws)
    xr.testing.assert_identical(first, rayabc.run(draws, seed=first.seed))
    assert rayabc.run(draws).seed != first.seed


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(
    a=st.lists(st.sampled_from([1, 2.0, np.int8(3)]), min_size=1, unique=True),
    b=st.lists(st.sampled_from("xy"), min_size=1, unique=True),
    replicates=st.integers(1, 3),
    swapped=st.booleans(),
)
def test_a_cell_depends_only_on_seed_values_and_replicate(a, b, replicates, swapped):
    whole = rayabc.run(draws, seed=5).set_index(arm=["a", "b"]).own
    arms = [{"b": b, "a": a} if swapped else {"a": a, "b": b}]
    part = rayabc.run(draws, seed=5, arms=arms, replicates=replicates).set_index(arm=["a", "b"]).own
    for arm in itertools.product(a, b):
        np.testing.assert_array_equal(part.sel(arm=arm), whole.sel(arm=arm)[:replicates])


def test_global_and_captured_generators_follow_the_cell(pool):
    captured = np.random.default_rng()

    @rayabc.experiment(replicates=6)
    def careless(cell):
        return {"x": [np.random.random(), random.random(), captured.random()]}

    before = np.random.get_state()[1].copy(), random.getstate()
    here = rayabc.run(careless, seed=1)
    assert (np.random.get_state()[1] == before[0]).all() and random.getstate() == before[1]
    assert len(np.unique(here.x)) == 18
    xr.testing.assert_equal(here, rayabc.run(careless, seed=1, pool=pool))


def test_a_failed_cell_is_reported_and_only_it_is_retried(anywhere, tally, out, tmp_path):
    mended = tmp_path / "mended"

    @rayabc.experiment(arms={"a": [1, 2]}, replicates=2)
    def fragile(cell, a):
        tally.note(a, cell.replicate)
        if (a, cell.replicate) == (2, 0) and not mended.exists():
            raise ZeroDivisionError("no luck")
        return {"x": cell.rng.random(2), "word": "fine"}

    with pytest.warns(rayabc.RayABCWarning, match="1 of 4 cells of fragile failed"):
        first = rayabc.run(fragile, seed=1, out=out, pool=anywhere)
    assert first.status.values.tolist() == [["ok", "ok"], ["failed", "ok"]]
    assert "ZeroDivisionError: no luck (test_runner.py, line" in first.error[1, 0].item()
    assert first.x[1, 0].isnull().all() and first.x[0].notnull().all()
    xr.testing.assert_identical(first, rayabc.load(out))
    tally.take()
    mended.touch()
    second = rayabc.run(fragile, out=out, pool=anywhere)
    assert tally.take() == ["2 0"]
    xr.testing.assert_equal(second, rayabc.run(fragile, seed=1))


def test_a_sweep_whose_cells_all_fail_still_returns(out):
    def hopeless(cell):
        raise SystemExit(3)

    with pytest.warns(rayabc.RayABCWarning, match="2 of 2 cells"):
        results = rayabc.run(rayabc.experiment(hopeless, replicates=2), out=out)
    assert (results.status == "failed").all()
    # With nothing to lose, mended code needs no overwrite.
    assert (rayabc.run(draws, out=out).status == "ok").all()


def test_warnings_are_stored_and_given_once(anywhere):
    @rayabc.experiment(replicates=5)
    def uneasy(cell):
        if cell.replicate:
            warnings.warn("look out", stacklevel=1)
        return {"x": 1}

    with pytest.warns(rayabc.RayABCWarning, match="4 of 5 cells of uneasy warned") as heard:
        results = rayabc.run(uneasy, pool=anywhere)
    assert len(heard) == 1
    assert results.warning.values.tolist() == [["", *["look out"] * 4]]


def test_warnings_as_errors_change_no_cell(out):
    @rayabc.experiment
    def uneasy(cell):
        return cell.sample(MODEL, 1.0, rayabc.Rejection(0.1, 1000), max_simulations=500)

    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(rayabc.RayABCWarning, match="warned"),
    ):
        rayabc.run(uneasy, seed=1, out=out)
    assert rayabc.load(out).status.item() == "ok"


def test_a_faulty_derive_costs_no_cell(tally, out):
    def cell(cell):
        tally.note("ran")
        return {"x": cell.replicate}

    with pytest.raises(rayabc.InputError, match="derive of cell failed: AttributeError"):
        rayabc.run(rayabc.experiment(cell, replicates=3, derive=lambda r: {"t": r.y}), out=out)
    tally.take()
    mended = rayabc.experiment(cell, replicates=3, derive=lambda r: {"t": r.x.sum("replicate")})
    assert rayabc.run(mended, out=out).t.item() == 3 and tally.take() == []
    assert rayabc.run(mended, out=out, replicates=4).t.item() == 6
    assert rayabc.run(mended, out=out, replicates=2).t.item() == 1
    assert rayabc.load(out).t.item() == 6


def test_an_interrupt_without_a_file_returns_the_finished_cells():
    @rayabc.experiment(replicates=4)
    def stopped(cell):
        if cell.replicate == 2:
            raise KeyboardInterrupt
        return {"x": 1}

    with pytest.warns(rayabc.RayABCWarning, match="2 of 4 cells are missing"):
        assert rayabc.run(stopped).status.values.tolist() == [["ok", "ok", "missing", "missing"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicates": 0}, "replicates must be at least 1"),
        ({"replicates": 10**9}, "limit is 1,000,000"),
        ({"arms": {"a": range(10**12)}}, "limit is 1,000,000"),
        ({"arms": {"a": range(10**4), "b": range(10**4)}}, "limit is 1,000,000"),
        ({"arms": {"c": [1]}}, "takes no argument 'c'"),
        ({"arms": {"a": []}}, "no values"),
        ({"arms": [1, 2]}, "arms must map"),
        ({"seed": -1}, "seed must"),
        ({"pool": 4}, "pool must"),
        ({"out": 4}, "out must"),
        ({"out": "."}, "is a folder"),
        ({"overwrite": "no"}, "overwrite must"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rayabc.InputError, match=message):
        rayabc.run(draws, **options)


@pytest.mark.parametrize(("given", "message"), [(len, "@rayabc.experiment"), ("alfa", "'alpha'")])
def test_only_an_experiment_runs(given, message):
    with pytest.raises(rayabc.InputError, match=message):
        rayabc.run(given)
