import contextlib
import signal

import numpy as np
import pytest
import xarray as xr

import rayabc
from rayabc.sweeps import dispatch, runner
from tests.sweeps.support import MODEL


def sweep_of(tally, shift=0, stop=None):
    @rayabc.experiment(arms={"a": [1, 2]}, replicates=2)
    def shifted(cell, a, unused=0):
        if stop and stop.exists() and cell.replicate:
            raise KeyboardInterrupt
        tally.note(a, cell.replicate)
        return {"x": cell.rng.random() + shift}

    return shifted


def test_more_arms_and_replicates_run_only_the_new_cells(anywhere, tally, out):
    sweep = sweep_of(tally)
    first = rayabc.run(sweep, out=out, pool=anywhere)
    tally.take()
    more = {"arms": {"a": [0.5, 2, 1]}, "replicates": 3}
    second = rayabc.run(sweep, out=out, pool=anywhere, **more)
    assert tally.take() == ["0.5 0", "0.5 1", "0.5 2", "1 2", "2 2"]
    xr.testing.assert_identical(second, rayabc.run(sweep, seed=first.seed, **more))
    xr.testing.assert_identical(second, xr.load_dataset(out))
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("finished", [True, False])
def test_a_later_release_goes_on_from_stored_cells(finished, tally, out, tmp_path, monkeypatch):
    stop = tmp_path / "stop"
    sweep = sweep_of(tally, 0, stop)
    stop.touch()
    with contextlib.suppress(KeyboardInterrupt):
        rayabc.run(sweep, seed=1, out=out, replicates=1 if finished else 2)
    stop.unlink()
    tally.take()
    monkeypatch.setattr(runner, "__version__", "99.0")
    with pytest.warns(rayabc.RayABCWarning, match="begun by another release"):
        results = rayabc.run(sweep, out=out)
    assert tally.take() == ["1 1", "2 1"]
    xr.testing.assert_equal(results, rayabc.run(sweep, seed=1))


def test_asking_for_less_loses_nothing(tally, out):
    sweep = sweep_of(tally)
    whole = rayabc.run(sweep, out=out)
    part = rayabc.run(sweep, out=out, arms={"a": [2, 3]}, replicates=1)
    assert part.a.values.tolist() == [2, 3] and part.x[0, 0] == whole.x[1, 0]
    assert rayabc.load(out).status.values.tolist() == [["ok"] * 2, ["ok"] * 2, ["ok", "missing"]]
    tally.take()
    xr.testing.assert_equal(rayabc.run(sweep, out=out), whole)
    assert tally.take() == []


@pytest.mark.parametrize(
    ("shift", "options", "named"),
    [
        (1, {}, "experiment.shift"),
        (0, {"seed": 2}, r"the seed \(it was 1\)"),
        (0, {"keep_draws": True}, "keep_draws"),
        (0, {"arms": {"unused": [1]}}, "swept keys"),
    ],
)
@pytest.mark.parametrize("finished", [True, False])
def test_a_change_is_refused_until_overwrite(shift, options, named, finished, tally, out, tmp_path):
    stop = tmp_path / "stop"
    if finished:
        rayabc.run(sweep_of(tally, 0, stop), seed=1, out=out)
    else:
        stop.touch()
        with pytest.raises(KeyboardInterrupt, match="2 of 4 cells done"):
            rayabc.run(sweep_of(tally, 0, stop), seed=1, out=out)
        stop.unlink()
    files = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    changed, options = sweep_of(tally, shift, stop), {"seed": 1} | options
    with pytest.raises(rayabc.CheckpointError, match=named):
        rayabc.run(changed, out=out, **options)
    assert files == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    rayabc.run(changed, out=out, overwrite=True, **options)
    xr.testing.assert_identical(rayabc.load(out), rayabc.run(changed, **options))


def test_a_changed_value_behind_an_old_label_is_refused(out):
    def total(cell, data):
        return {"x": data.sum()}

    rayabc.run(rayabc.experiment(total, arms={"data": {"mine": np.ones(2)}}), out=out)
    for data in (np.zeros(2), np.float64(1)):
        with pytest.raises(rayabc.CheckpointError, match="data=mine"):
            rayabc.run(rayabc.experiment(total, arms={"data": {"mine": data}}), out=out)


@pytest.mark.parametrize("values", [([1], ["1"]), (["mine"], {"mine": 3}), ({"mine": 3}, ["mine"])])
def test_another_kind_of_value_behind_an_old_label_is_refused(values, out):
    def doubled(cell, a):
        return {"x": str(a * 2)}

    rayabc.run(rayabc.experiment(doubled, arms={"a": values[0]}), out=out)
    with pytest.raises(rayabc.CheckpointError, match="a="):
        rayabc.run(rayabc.experiment(doubled, arms={"a": values[1]}), out=out)


def test_a_counter_or_a_new_docstring_is_no_change(out):
    calls = []

    def counted(cell):
        calls.append(cell.replicate)
        return {"x": 1}

    rayabc.run(rayabc.experiment(counted), out=out)
    counted.__doc__ = "Why?"
    assert rayabc.run(rayabc.experiment(counted), out=out, replicates=2).question == "Why?"
    assert calls == [0, 1]


def test_the_old_result_stands_until_an_overwrite_is_finished(tally, out, tmp_path):
    stop = tmp_path / "stop"
    old = rayabc.run(sweep_of(tally), seed=1, out=out)
    stop.touch()
    with pytest.raises(KeyboardInterrupt):
        rayabc.run(sweep_of(tally, 1, stop), seed=1, out=out, overwrite=True)
    xr.testing.assert_identical(rayabc.load(out), old)
    stop.unlink()
    tally.take()
    new = rayabc.run(sweep_of(tally, 1, stop), out=out, overwrite=True)
    assert tally.take() == ["1 1", "2 1"]
    np.testing.assert_allclose(new.x, old.x + 1)


def test_a_torn_last_write_costs_one_cell(tally, out, tmp_path):
    (stop := tmp_path / "stop").touch()
    sweep = sweep_of(tally, 0, stop)
    with pytest.raises(KeyboardInterrupt, match="run it again"):
        rayabc.run(sweep, seed=1, out=out)
    cells = tmp_path / "sweep.nc.resume" / "cells"
    cells.write_bytes(cells.read_bytes()[:-3])
    stop.unlink()
    tally.take()
    resumed = rayabc.run(sweep, out=out)
    assert tally.take() == ["1 1", "2 0", "2 1"]
    xr.testing.assert_identical(resumed, rayabc.run(sweep, seed=1))


@pytest.mark.parametrize("spoil", ["text", "other dataset", "selection"])
def test_a_file_that_is_not_this_sweep_is_kept(spoil, tally, out):
    if spoil == "text":
        out.write_text("my thesis")
    else:
        results = rayabc.run(sweep_of(tally))
        rayabc.save(results.isel(arm=0) if spoil == "selection" else xr.Dataset({"y": 1}), out)
    before = out.read_bytes()
    with pytest.raises(rayabc.RayABCError, match="It is kept"):
        rayabc.run(sweep_of(tally), out=out)
    assert out.read_bytes() == before and list(out.parent.iterdir()) == [out]


def test_a_file_that_a_notebook_has_open_is_replaced_safely(tally, out):
    first = rayabc.run(sweep_of(tally), out=out)
    with xr.open_dataset(out) as held:
        assert rayabc.run(sweep_of(tally), out=out, replicates=3).sizes["replicate"] == 3
        np.testing.assert_array_equal(held.x, first.x)


def test_an_output_that_cannot_be_written_is_refused_before_any_cell(tally, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(rayabc.StorageError, match="Cannot write"):
        rayabc.run(sweep_of(tally), out=tmp_path / "file" / "sweep.nc")
    assert tally.take() == []


@pytest.mark.parametrize("in_simulator", [False, True])
def test_work_that_swallowed_ctrl_c_is_not_kept(in_simulator, out, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "PATIENCE", 0)  # so that the work inside a call is stored too
    stop = tmp_path / "stop"

    def spoilt(value):
        if stop.exists():
            stop.unlink()
            with contextlib.suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
            return value + 1
        return value

    @rayabc.experiment
    def careless(cell):
        if not in_simulator:
            return {"x": spoilt(0)}
        model = MODEL.replace(simulator=lambda mu, rng: spoilt(rng.normal(mu, 1)))
        return cell.sample(model, 0, rayabc.Rejection(rate=0.5, n_simulations=50))

    stop.touch()
    with pytest.raises(KeyboardInterrupt):
        rayabc.run(careless, seed=1, out=out)
    xr.testing.assert_equal(rayabc.run(careless, out=out), rayabc.run(careless, seed=1))
