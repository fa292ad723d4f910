"""Simulators that misbehave, on real workers."""

import ctypes
import os
import random
import threading
import time

import numpy as np
import pytest
from numpy.random import normal
from scipy import stats

import rayabc
from tests.execution.runs import OBSERVED, PRIOR, SAMPLERS, assert_same

CORNER = 2.6  # About one prior draw in two hundred lies beyond it.
NOISE = stats.norm(0, 0.1)

every_sampler = pytest.mark.parametrize("name", SAMPLERS)
both_forms = pytest.mark.parametrize("vectorized", [False, True], ids=["scalar", "vectorised"])


def model_that(act, vectorized, **options):
    def simulator(x, rng):
        y = x + rng.normal(0, 0.3, np.shape(x))
        act(x)
        return np.asarray(y)[..., None]

    return rayabc.Model(PRIOR, simulator, vectorized=vectorized, **options)


def at_the_corner(act):
    return lambda x: act() if np.max(x) > CORNER else None


def sample(model, name, pool=None, **options):
    return rayabc.sample(model, OBSERVED, SAMPLERS[name], seed=1, pool=pool, **options)


def behave(x):
    pass


def divide():
    return 1 / 0


@every_sampler
@both_forms
def test_slow_corners_do_not_change_the_posterior(name, vectorized, pool):
    dawdle = model_that(lambda x: time.sleep(0.002 * np.any(x > 1.8)), vectorized)
    assert_same(sample(dawdle, name, pool), sample(model_that(behave, vectorized), name))


@every_sampler
@both_forms
def test_global_random_state(name, vectorized, pool):
    def simulator(x):
        shape = np.shape(x)
        noise = np.random.normal(0, 0.2, shape) + normal(0, 0.1, shape) + NOISE.rvs(shape)
        return np.asarray(x + noise + random.gauss(0, 0.001))[..., None]

    model = rayabc.Model(PRIOR, simulator, vectorized=vectorized)
    before = np.random.get_state()[1].copy(), random.getstate()
    found = sample(model, name, pool)
    assert_same(found, sample(model, name))
    distinct, first = np.unique(found.particles.values[:, 0], return_index=True)
    assert len(np.unique((found.summaries.values[first, 0] - distinct).round(12))) == len(distinct)
    np.testing.assert_equal((np.random.get_state()[1], random.getstate()), before)


@every_sampler
def test_a_simulator_writes_to_its_arguments(name, pool):
    def double(x):
        x *= 2

    assert_same(
        sample(model_that(double, True), name, pool), sample(model_that(behave, True), name)
    )


@every_sampler
@both_forms
def test_a_simulator_raises(name, vectorized, pool):
    model, errors = model_that(at_the_corner(divide), vectorized), []
    for where in (pool, None):
        with pytest.raises(
            rayabc.SimulationError, match=r"(?s)At x=.*hard_cases.py.*in divide.*1 / 0"
        ) as caught:
            sample(model, name, where)
        errors.append(caught.value)
    assert (errors[0].parameters, errors[0].stream) == (errors[1].parameters, errors[1].stream)
    with pytest.raises(ZeroDivisionError):
        model.repeat(errors[0].parameters, errors[0].stream)
    lenient = model.replace(on_error="reject")
    found = sample(lenient, name, pool)
    assert found.n_failed > 0
    assert_same(found, sample(lenient, name))


@pytest.mark.parametrize(
    ("vectorized", "crash", "how"),
    [(False, lambda: ctypes.string_at(0), "SIGSEGV"), (True, lambda: os._exit(7), "exit code 7")],
)
def test_a_simulator_kills_its_process(vectorized, crash, how, pool):
    model = model_that(at_the_corner(crash), vectorized)
    for name in SAMPLERS:
        with pytest.raises(rayabc.SimulationError, match=f"killed its process.*{how}") as caught:
            sample(model, name, pool)
        assert caught.value.parameters["x"] > CORNER
    raising = model_that(at_the_corner(divide), vectorized, on_error="reject")
    assert_same(sample(model.replace(on_error="reject"), "SMC", pool), sample(raising, "SMC"))


@both_forms
def test_a_simulator_hangs(vectorized, pool):
    """Whatever `on_error` says. The limit is far above what a busy machine adds to a call."""
    hang = at_the_corner(lambda: time.sleep(600))
    model = model_that(hang, vectorized, timeout=2, on_error="reject")
    with pytest.raises(rayabc.SimulationError, match="timeout of 2 s") as caught:
        sample(model, "Adaptive", pool)
    assert caught.value.parameters["x"] > CORNER


@every_sampler
@both_forms
def test_a_timeout_that_is_never_reached_changes_nothing(name, vectorized, pool):
    model = model_that(behave, vectorized)
    assert_same(sample(model.replace(timeout=600), name, pool), sample(model, name))


def test_a_timeout_keeps_what_a_worker_has_compiled_and_shows_what_it_prints(pool, capsys):
    warm = set()

    def warm_up(x):
        if not warm:
            warm.add(True)
            print("compiling")

    sample(model_that(warm_up, True, timeout=600), "SMC", pool)
    assert capsys.readouterr().out.split() in (["compiling"], ["compiling"] * 2)


@every_sampler
def test_what_cannot_be_pickled_is_named_before_any_work(name, pool, tmp_path):
    guard = threading.Lock()
    model = model_that(lambda x: (guard, (tmp_path / "ran").touch()), False)
    with pytest.raises(rayabc.InputError, match=r"_thread\.lock.*variable 'guard'"):
        sample(model, name, pool)
    assert not (tmp_path / "ran").exists()


@both_forms
@pytest.mark.parametrize("sampler", [rayabc.SMC(0, 100), rayabc.Adaptive(0), rayabc.MCMC(0)])
def test_an_unreachable_tolerance_ends_within_the_budget(sampler, vectorized, pool):
    model = model_that(behave, vectorized)
    with pytest.warns(rayabc.RayABCWarning, match="has tolerance"):
        found = rayabc.sample(model, OBSERVED, sampler, seed=1, max_simulations=5000, pool=pool)
    assert found.tolerance > 0
    assert found.n_simulations <= 5000


@every_sampler
def test_a_checkpoint_refuses_an_edit_and_is_kept(name, pool, tmp_path):
    checkpoint = tmp_path / "run.checkpoint"
    sample(model_that(behave, True), name, pool, checkpoint=checkpoint)
    kept = checkpoint.read_bytes()
    with pytest.raises(rayabc.CheckpointError, match=r"Changed:.*simulator"):
        sample(model_that(at_the_corner(divide), True), name, pool, checkpoint=checkpoint)
    assert checkpoint.read_bytes() == kept


def test_a_change_between_runs_reaches_the_workers(pool):
    """As in a notebook, where one model object outlives edits to what it refers to."""
    shift = 0.0
    model = rayabc.Model(PRIOR, lambda x, rng: [x + rng.normal(shift, 0.3)])
    first = sample(model, "Adaptive", pool)
    shift = 1.0
    second = sample(model, "Adaptive", pool)
    assert_same(second, sample(model, "Adaptive"))
    assert first.draws.mean() > 0 > second.draws.mean()
