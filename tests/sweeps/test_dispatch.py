import functools
import os
import threading

import numpy as np
import pytest
import xarray as xr

import rayabc
from rayabc.sweeps import dispatch
from tests.sweeps.support import MODEL, noisy

SAMPLERS = {
    "rejection": rayabc.Rejection(0.2, 100),
    "mcmc": rayabc.MCMC(0.5, n_iterations=3000, chains=2),
    "smc": rayabc.SMC(0.2, 100),
    "adaptive": rayabc.Adaptive(0.2, 100),
}


@pytest.fixture
def impatient(monkeypatch):
    """Every call in a cell counts as long, so the driver spreads it over the pool."""
    monkeypatch.setattr(dispatch, "PATIENCE", 0)
    monkeypatch.setattr(dispatch, "PATIENCE_WITH_IDLE_WORKERS", 0)


@rayabc.experiment(arms={"sampler": SAMPLERS}, replicates=2)
def race(cell, sampler):
    observed = cell.rng.normal()
    table = cell.simulate(MODEL, 300)
    posterior = cell.sample(MODEL, observed, sampler)
    fresh = cell.call(rayabc.predict, MODEL, posterior, 200)
    return posterior, {"x": [table.summaries.mean(), fresh.data.mean(), cell.rng.random()]}


@pytest.mark.filterwarnings("ignore::rayabc.RayABCWarning")
@pytest.mark.parametrize("patience", [0, 0.003, 100])
def test_the_numbers_do_not_depend_on_where_the_work_is_done(patience, anywhere, out, monkeypatch):
    expected = rayabc.run(race, seed=1)
    assert (expected.status == "ok").all()
    monkeypatch.setattr(dispatch, "PATIENCE", patience)
    monkeypatch.setattr(dispatch, "PATIENCE_WITH_IDLE_WORKERS", patience)
    xr.testing.assert_identical(rayabc.run(race, seed=1, pool=anywhere, out=out), expected)
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("wrap", [lambda function: function, functools.cache])
def test_one_long_cell_uses_every_worker(wrap, pool, impatient, tally):
    pause = wrap(lambda: 0.02)

    def meeting(mu, rng):
        tally.note(os.getpid())
        threading.Event().wait(pause())
        return noisy(mu, rng)

    model = MODEL.replace(simulator=meeting)
    sweep = rayabc.experiment(lambda cell: {"n": cell.simulate(model, 5000).n_simulations})
    assert rayabc.run(sweep, pool=pool.wait()).n == 5000
    notes = tally.take()
    assert len(notes) == 50 and len(set(notes) - {str(os.getpid())}) == 2


def test_shared_work_is_done_once(anywhere, tally):
    def data(cell):
        tally.note("data")
        return cell.rng.random()

    def table(cell, data, size):
        tally.note("table", size, cell.replicate)
        return data + cell.rng.random(size)

    @rayabc.experiment(
        arms={"size": [1, 2], "power": [1, 2, 3]}, replicates=2, once=[data], per_replicate=[table]
    )
    def sharing(cell, table, power):
        return {"first": table[0], "powered": table[0] ** power}

    results = rayabc.run(sharing, seed=1, pool=anywhere)
    assert tally.take() == ["data", "table 1 0", "table 1 1", "table 2 0", "table 2 1"]
    assert len(np.unique(results["first"])) == 4
    alone = rayabc.run(sharing, seed=1, arms={"size": [2], "power": [3]})
    xr.testing.assert_equal(alone, results.isel(arm=[-1]))


def test_long_shared_calls_give_the_same_numbers(pool, impatient, out):
    def prior_table(cell):
        return cell.simulate(MODEL, 500)

    def table(cell):
        return cell.simulate(MODEL, 1000)

    @rayabc.experiment(
        arms={"rate": [0.1, 0.5]}, replicates=2, once=[prior_table], per_replicate=[table]
    )
    def nearest(cell, rate, prior_table, table):
        return rayabc.nearest(table, [prior_table.summaries.mean().item()], rate=rate)

    expected = rayabc.run(nearest, seed=1)
    assert (expected.status == "ok").all()
    xr.testing.assert_identical(rayabc.run(nearest, seed=1, pool=pool, out=out), expected)


def test_a_replicates_stored_work_goes_with_its_last_cell(impatient, out):
    def table(cell):
        return cell.simulate(MODEL, 200)

    @rayabc.experiment(arms={"a": [1, 2]}, replicates=3, per_replicate=[table])
    def looking(cell, a, table):
        return {"files": len(list(out.parent.rglob("*.cell")))}

    assert (rayabc.run(looking, out=out).files == 1).all()


def test_no_cell_can_change_what_the_next_is_given(anywhere):
    def shared(cell):
        return {"list": [0], "array": np.zeros(1)}

    @rayabc.experiment(arms={"target": ["list", "array", "none"]}, per_replicate=[shared])
    def meddling(cell, shared, target):
        shared.get(target, [0])[0] += 1
        return {"total": shared["list"][0] + shared["array"][0]}

    with pytest.warns(rayabc.RayABCWarning, match="read-only"):
        np.testing.assert_array_equal(
            rayabc.run(meddling, pool=anywhere).total, [[1], [np.nan], [0]]
        )


def test_failed_shared_work_fails_only_the_cells_that_need_it(anywhere):
    def inverse(cell):
        return 1 / cell.replicate

    sweep = rayabc.experiment(
        lambda cell, inverse, a: {"x": inverse}, arms={"a": [1, 2]}, per_replicate=[inverse]
    )
    with pytest.warns(rayabc.RayABCWarning, match="ZeroDivisionError.*in inverse"):
        results = rayabc.run(sweep, replicates=2, pool=anywhere)
    assert results.status.values.tolist() == [["failed", "ok"]] * 2


def test_an_error_in_a_spread_call_reaches_its_cell(anywhere, impatient, out):
    @rayabc.experiment(arms={"careful": [True, False]})
    def failing(cell, careful):
        try:
            return cell.sample(MODEL.replace(simulator=lambda mu: 1 // 0), 0.0)
        except rayabc.SimulationError:
            if careful:
                return {"caught": 1}
            raise

    with pytest.warns(rayabc.RayABCWarning, match="(?s)1 of 2 cells.*ZeroDivisionError"):
        assert rayabc.run(failing, pool=anywhere, out=out).caught[0] == 1


def test_a_cell_that_kills_its_worker_fails_alone(pool):
    @rayabc.experiment(replicates=20)
    def lethal(cell):
        if cell.replicate == 7:
            os._exit(9)
        return {"x": cell.rng.random()}

    with rayabc.Pool(workers=1) as single, pytest.warns(rayabc.RayABCWarning, match="1 of 20"):
        results = rayabc.run(lethal, seed=1, pool=single)
    assert results.status[0, 7] == "failed"
    np.testing.assert_array_equal(results.x[0, :7], rayabc.run(lethal, seed=1, replicates=7).x[0])


def test_what_cannot_be_sent_is_named(pool):
    lock = threading.Lock()
    with pytest.raises(rayabc.InputError, match="'lock'"):
        rayabc.run(rayabc.experiment(lambda cell: {"x": lock.locked()}), pool=pool)


def test_a_model_that_cannot_leave_its_worker_is_sampled_there(pool, impatient):
    @rayabc.experiment
    def rooted(cell):
        lock = threading.Lock()
        model = MODEL.replace(simulator=lambda mu, rng: noisy(mu, rng) + lock.locked())
        return cell.sample(model, 0.0, SAMPLERS["rejection"])

    xr.testing.assert_equal(rayabc.run(rooted, seed=1, pool=pool), rayabc.run(rooted, seed=1))


def test_a_hanging_simulator_with_a_timeout_fails_its_cell(pool):
    @rayabc.experiment(arms={"seconds": [0, 1000]})
    def waiting(cell, seconds):
        def slow(mu, rng):
            threading.Event().wait(seconds)
            return noisy(mu, rng)

        model = MODEL.replace(simulator=slow, vectorized=False, timeout=1 if seconds else 100)
        return {"n": cell.simulate(model, 4).n_simulations}

    with pytest.warns(rayabc.RayABCWarning, match="1 of 2 cells"):
        results = rayabc.run(waiting, pool=pool)
    assert results.n[0] == 4 and "timeout" in results.error[1].item()
