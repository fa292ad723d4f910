"""The command as a process of its own: stopped, killed, out of disk space, or run twice."""

import os
import signal
import sys

import pytest
import xarray as xr

import rayabc
from tests.execution.support import finish, started, until, write_files
from tests.sweeps.support import Tally

STUDY = """
    import os
    import time

    from scipy import stats

    import rayabc

    def note(word):
        with open("notes", "a") as file:
            file.write(word + "\\n")

    def hold():
        if os.path.exists("hold"):
            open("held", "w").close()
        while os.path.exists("hold"):
            time.sleep(0.02)

    @rayabc.experiment(replicates=6)
    def short(cell):
        if cell.replicate == 3:
            hold()
        note(str(cell.replicate))
        return {"x": cell.rng.random(10_000)}

    def simulator(mu, rng):
        note("batch")
        if os.path.exists("hold"):
            time.sleep(0.05)
            if os.path.getsize("notes") > 80 * len("batch "):
                hold()
        return rng.normal(mu, 1)

    model = rayabc.Model({"mu": stats.norm()}, simulator, vectorized=True, batch_size=100)

    @rayabc.experiment
    def long(cell):
        return cell.sample(model, 1.0, rayabc.Rejection(0.1, n_simulations=10_000))
"""
COMMAND = """
    import os
    import resource

    from rayabc.cli import main

    if room := int(os.environ.get("ROOM", 0)):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    main()
"""


@pytest.fixture
def tally(tmp_path, monkeypatch):
    write_files(tmp_path, {"study.py": STUDY})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Tally(tmp_path / "notes")


def running(folder, name, workers=0, **variables):
    arguments = "run", f"study.py:{name}", "--seed", 1, "--workers", workers
    return started(COMMAND, folder, *arguments, **variables)


def until_held(process, folder):
    until(lambda: (folder / "held").exists() or process.poll() is not None)
    assert process.poll() is None, process.stderr.read()


def resumed(name, tally):
    """What a second run has to do. Its numbers must be those of an unbroken one."""
    tally.take()
    results = rayabc.run(f"study.py:{name}", out=f"results/{name}.nc")
    notes = tally.take()
    xr.testing.assert_identical(results, rayabc.run(f"study.py:{name}", seed=1))
    assert os.listdir("results") == [f"{name}.nc"]
    return notes


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_its_cells_and_bars_a_second_run_meanwhile(stop, tally, tmp_path):
    (tmp_path / "hold").touch()
    with running(tmp_path, "short") as process:
        until_held(process, tmp_path)
        with pytest.raises(rayabc.StorageError, match="Another run is writing"):
            rayabc.run("study.py:short", out="results/short.nc", overwrite=True)
        os.killpg(process.pid, stop)
        _, err = finish(process, -stop if stop == signal.SIGKILL else 128 + stop)
    assert "Traceback" not in err
    assert stop == signal.SIGKILL or ("3 of 6 cells done" in err and "run it again" in err)
    (tmp_path / "hold").unlink()
    assert resumed("short", tally) == ["3", "4", "5"]


@pytest.mark.parametrize(("stop", "workers"), [(signal.SIGKILL, 0), (signal.SIGINT, 2)])
def test_a_long_cell_goes_on_where_it_stopped(stop, workers, tally, tmp_path):
    (tmp_path / "hold").touch()
    with running(tmp_path, "long", workers) as process:
        until_held(process, tmp_path)
        os.killpg(process.pid, stop)
        _, err = finish(process, -stop if stop == signal.SIGKILL else 128 + stop)
    assert "Traceback" not in err
    (tmp_path / "hold").unlink()
    # 80 of 100 batches were done. Each worker can lose the task that it was in.
    assert len(resumed("long", tally)) <= 22 + 15 * workers


@pytest.mark.parametrize(("room", "left"), [(200_000, ["4", "5"]), (400_000, [])])
def test_a_full_disk_is_explained_and_damages_nothing(room, left, tally, tmp_path):
    """With more room, the new cells fit and the whole result does not."""
    rayabc.run("study.py:short", seed=1, out="results/short.nc", replicates=2)
    before = (tmp_path / "results" / "short.nc").read_bytes()
    with running(tmp_path, "short", ROOM=str(room)) as process:
        _, err = finish(process, 1)
    assert "Cannot write" in err and "Traceback" not in err
    assert (tmp_path / "results" / "short.nc").read_bytes() == before
    assert resumed("short", tally) == left
