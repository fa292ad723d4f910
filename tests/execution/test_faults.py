"""Whatever goes wrong on the way, every sampler ends with the numbers of an undisturbed run."""

import itertools
import os
import signal
import threading
import time
import warnings
from functools import partial

import numpy as np
import pytest

import rayabc
from tests.execution import runs
from tests.execution.runs import assert_same, calls, late_call, signal_at, undisturbed
from tests.execution.support import expect, finish, is_alive, run, started, until, write_files

every_sampler = pytest.mark.parametrize("name", runs.SAMPLERS)

DRIVER = """
    import sys
    import rayabc
    from tests.execution import runs

    with rayabc.Pool(1) as pool:
        print("ready")
        sys.stdin.readline()
        posterior = runs.sample(sys.argv[1], sys.argv[2], pool=pool, checkpoint="run.checkpoint")
    print(posterior.stop_reason)
"""


def assert_resumes(name, folder, pool=None):
    before = calls(folder)
    resumed = runs.sample(name, folder, pool=pool, checkpoint=folder / "run.checkpoint")
    assert_same(resumed, undisturbed(name))
    return calls(folder) - before


@every_sampler
def test_a_worker_is_killed(name, pool, tmp_path):
    signal_at(tmp_path, late_call(name))
    found = runs.sample(name, tmp_path, pool=pool)
    assert calls(tmp_path) > found.n_simulations
    assert_same(found, undisturbed(name))


def test_the_driver_is_killed(tmp_path):
    """With every sampler under way at once, each held at a random moment of its own."""
    code = """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        import rayabc
        from tests.execution import runs

        with rayabc.Pool(2) as pool, ThreadPoolExecutor(len(runs.SAMPLERS)) as threads:
            for name in runs.SAMPLERS:
                folder = f"{sys.argv[1]}/{name}"
                checkpoint = f"{folder}/run.checkpoint"
                threads.submit(runs.sample, name, folder, pool=pool, checkpoint=checkpoint)
    """
    folders = {name: tmp_path / name for name in runs.SAMPLERS}
    for name, folder in folders.items():
        write_files(folder, {"calls": "", "slow": str(late_call(name))})
    with started(code, tmp_path, tmp_path) as driver:
        until(lambda: all(calls(folder) > late_call(name) for name, folder in folders.items()))
        family = driver.children(recursive=True)
        driver.kill()
        until(lambda: not any(map(is_alive, family)))
    for name, folder in folders.items():
        (folder / "slow").unlink()
        assert 0 < assert_resumes(name, folder) < undisturbed(name).n_simulations
        assert assert_resumes(name, folder) == 0


@every_sampler
def test_a_kill_costs_little_more_than_the_simulation_in_flight(name, tmp_path, monkeypatch):
    """Each simulation seems to take a second, so each must be in the checkpoint before the next."""

    class Killed(BaseException):
        pass

    def simulator(x, rng):
        if next(count) == last:
            raise Killed
        simulator.seconds += 1
        return [x + rng.normal(0, 0.3)]

    last, count, simulator.seconds = late_call(name), itertools.count(), 0
    monkeypatch.setattr(time, "monotonic", lambda: simulator.seconds)
    monkeypatch.setattr(os, "fsync", abs)
    model = rayabc.Model(runs.PRIOR, simulator)
    sample = partial(rayabc.sample, model, runs.OBSERVED, runs.SAMPLERS[name], seed=1)
    with pytest.raises(Killed):
        sample(checkpoint=tmp_path / "checkpoint")
    assert_same(sample(checkpoint=tmp_path / "checkpoint"), undisturbed(name))
    assert simulator.seconds - undisturbed(name).n_simulations <= 3


@every_sampler
def test_the_last_write_is_torn(name, pool, tmp_path):
    checkpoint = tmp_path / "run.checkpoint"
    runs.sample(name, tmp_path, pool=pool, checkpoint=checkpoint)
    whole = checkpoint.read_bytes()
    for cut in [len(whole) - 1, 10, *np.random.default_rng(1).integers(len(whole), size=3)]:
        checkpoint.write_bytes(whole[:cut])
        with warnings.catch_warnings(action="error"):
            assert_resumes(name, tmp_path, pool)


@pytest.fixture
def hears_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@every_sampler
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM], ids=lambda sent: sent.name)
def test_a_signal_keeps_the_work_and_says_how_to_go_on(
    name, sent, pool, tmp_path, capsys, hears_ctrl_c
):
    order = signal_at(tmp_path, late_call(name), os.getpid(), sent)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            stopped = runs.sample(name, tmp_path, pool=pool, checkpoint=tmp_path / "run.checkpoint")
        except SystemExit as ending:
            assert (sent, ending.code) == (signal.SIGTERM, 143)
            advice = capsys.readouterr().err
        except KeyboardInterrupt as ending:  # No posterior yet.
            advice = str(ending)
        else:
            assert (sent, stopped.stop_reason) == (signal.SIGINT, "interrupted")
            advice = " ".join(str(warning.message) for warning in caught)
        finally:
            order.unlink()
    assert "run.checkpoint: run it again" in advice
    assert_resumes(name, tmp_path, pool)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 0), (signal.SIGTERM, 143)])
def test_a_signal_to_the_whole_process_group(sent, status, tmp_path):
    """As from a terminal, `timeout` or a batch system. SIGTERM takes Ray down as well."""
    with started(DRIVER, tmp_path, "SMC", tmp_path) as driver:
        order = signal_at(tmp_path, late_call("SMC"), -driver.pid, sent)
        expect(driver, "ready")
        family = driver.children(recursive=True)
        _, err = finish(driver, status)
        order.unlink()
        until(lambda: not any(map(is_alive, family)))
    assert "run.checkpoint: run it again" in err
    assert "Traceback" not in err
    assert assert_resumes("SMC", tmp_path) < undisturbed("SMC").n_simulations


def test_the_disk_fills_up(tmp_path):
    code = """
        import resource, sys
        from pathlib import Path
        import rayabc
        from tests.execution import runs

        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        for name in runs.SAMPLERS:
            folder = Path(sys.argv[1], name)
            folder.mkdir()
            try:
                runs.sample(name, folder, checkpoint=folder / "run.checkpoint")
            except rayabc.StorageError as error:
                print(error)
    """
    out, _ = run(code, tmp_path, tmp_path, PYTHONDONTWRITEBYTECODE="1")
    for name, message in zip(runs.SAMPLERS, out.splitlines(), strict=True):
        assert f"Cannot write the checkpoint {tmp_path / name}" in message
        assert assert_resumes(name, tmp_path / name) < undisturbed(name).n_simulations


@every_sampler
def test_a_second_run_on_one_checkpoint_is_turned_away(name, pool, tmp_path):
    checkpoint, refusals = tmp_path / "run.checkpoint", []
    order = signal_at(tmp_path, late_call(name), os.getpid(), sent=0)

    def second_run():
        try:
            until(lambda: (tmp_path / "calls").exists() and calls(tmp_path) >= late_call(name))
            runs.sample(name, tmp_path, checkpoint=checkpoint)
        except rayabc.StorageError as error:
            refusals.append(str(error))
        finally:
            order.unlink()

    intruder = threading.Thread(target=second_run)
    intruder.start()
    assert_same(runs.sample(name, tmp_path, pool=pool, checkpoint=checkpoint), undisturbed(name))
    intruder.join()
    assert refusals == [f"Another run is using {checkpoint}."]
    assert_resumes(name, tmp_path)
