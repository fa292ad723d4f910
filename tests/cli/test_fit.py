import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import rayabc
from rayabc.cli.app import app

MODEL = """
import rayabc
from scipy import stats

def simulator(mu, rng):
    return rng.normal(mu[:, None], 1, (len(mu), 4))

def summaries(y):
    return y.mean(axis=1)

model = rayabc.Model({"mu": stats.uniform(0, 10)}, simulator, summaries, vectorized=True)
"""
COMMAND = ["fit", "model.py", "--data", "data.csv"]
QUICK = ["--column", "mass", "--max-simulations", "3e3", "--workers", "0"]
SAVED = Path("results/posterior.nc")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("model.py").write_text(MODEL)
    Path("data.csv").write_text("mass,length\n3.5,1\n4.5,2\n4,1\n4,2\n")


def fit(*options, usual=QUICK):
    before = set(sys.modules)
    result = CliRunner().invoke(app, [*COMMAND, *usual, *options], catch_exceptions=False)
    for name in set(sys.modules) - before:
        if name.rstrip("_") == "model":
            del sys.modules[name]
    return result


def edit(old, new):
    Path("model.py").write_text(MODEL.replace(old, new))


def test_it_prints_and_saves_the_posterior():
    result = fit("--seed", "1")
    assert result.exit_code == 0
    assert "mu" in result.stdout and "3,000 simulations, seed 1" in result.stdout
    assert "Read 4 rows of mass" in result.stderr
    draws = rayabc.load(SAVED).draws
    assert float(draws.mean()) == pytest.approx(4, abs=0.15)
    assert float(draws.std()) == pytest.approx(0.5, abs=0.1)


def test_an_untidy_long_table_gives_the_same_posterior():
    fit("--seed", "1", "--tolerance", "0.1", "--out", "clean")
    rows = "north;3,5\nsouth;9\nnorth;4,5\n\nnorth;4\nnorth;4\n"
    Path("data.csv").write_text(f"\ufeffVole survey\nSite; MASS \n{rows}", encoding="utf-8")
    assert fit("--seed", "1", "--tolerance", "0.1", "--where", "site=north").exit_code == 0
    assert rayabc.load(SAVED).equals(rayabc.load("clean/posterior.nc"))
    assert rayabc.load(SAVED).tolerance == 0.1


@pytest.mark.parametrize(
    "simulator",
    [
        "lambda mu, rng: {'length': rng.normal(1.5, 1, 4), 'mass': rng.normal(mu, 1, 4)}",
        "lambda mu, rng: rng.normal([mu, 1.5], 1, (len(observed), 2))",
    ],
)
def test_several_columns_and_a_model_built_from_the_data(simulator):
    build = f"rayabc.Model({{'mu': stats.uniform(0, 10)}}, {simulator})"
    Path("model.py").write_text(f"{MODEL}\ndef model(observed):\n    return {build}\n")
    assert fit("--column", "length").exit_code == 0
    assert float(rayabc.load(SAVED).draws.mean()) == pytest.approx(4, abs=0.4)


def test_the_same_command_keeps_its_result_and_a_larger_budget_adds_to_it():
    fit()
    first = rayabc.load(SAVED)
    fit()
    assert rayabc.load(SAVED).equals(first)
    fit("--max-simulations", "5000")
    assert (rayabc.load(SAVED).n_simulations, rayabc.load(SAVED).seed) == (5000, first.seed)


def test_another_fit_replaces_a_result_only_when_asked_and_finished():
    fit("--seed", "1")
    first = SAVED.read_bytes()
    refused = fit("--seed", "2")
    assert refused.exit_code == 1
    assert "seed" in refused.stderr and "--overwrite" in refused.stderr
    edit("return rng", "return 1 / 0 + rng")
    assert "Changed: simulator" in fit().stderr
    assert "ZeroDivisionError" in fit("--overwrite").stderr
    edit("", "")
    assert "may hold another fit" in fit().stderr
    assert SAVED.read_bytes() == first
    assert fit("--seed", "2", "--overwrite").exit_code == 0
    assert rayabc.load(SAVED).seed == "2"


def test_a_mended_model_runs_without_ceremony():
    edit("return rng", "return 1 / 0 + rng")
    failed = fit()
    assert failed.exit_code == 1
    assert 'model.py", line 6' in failed.stderr and "rayabc/" not in failed.stderr
    edit("", "")
    assert fit().exit_code == 0


def test_the_checks_are_printed_saved_and_never_left_stale():
    result = fit("--check-simulations", "4000", "--seed", "1")
    assert result.exit_code == 0
    assert rayabc.load("results/check.nc").n_simulations <= 4000
    assert rayabc.load("results/check.nc").verdict.splitlines()[0] in result.stdout
    again = fit("--check")
    assert again.stdout == result.stdout and "Checking" not in again.stderr
    fit("--max-simulations", "4000")
    assert not Path("results/check.nc").exists()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (MODEL, ["--column", "weight"], "no column 'weight'"),
        (MODEL, ["--where", "length"], "--where takes NAME=VALUE"),
        (MODEL, ["--where", "length=1"], "shape"),
        (MODEL, ["--data", "other.csv"], "Cannot read other.csv"),
        (MODEL, ["--tolerance", "-1"], "tolerance must be at least 0"),
        (MODEL, ["--max-simulations", "2.5"], "whole number"),
        (MODEL, ["--max-time", "0"], "max_time must be above 0"),
        (MODEL, ["--check-time", "-1"], "--check-time must be above 0"),
        (MODEL, ["--out", "data.csv"], "Cannot write"),
        ("x = 1", [], "defines no `model`"),
        ("model = 1", [], "but gave int"),
        ("def model(a, b): pass", [], "must take one argument"),
        ("def model(observed): return observed[99]", [], "model.py, line 1"),
        ("model = (", [], "Cannot load model.py"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_a_mistake_gets_a_short_message(source, options, message):
    Path("model.py").write_text(source.replace("simulator, summaries,", "simulator,"))
    result = fit(*options)
    assert result.exit_code == 1
    assert message in result.stderr and "Traceback" not in result.stderr
    assert not list(Path().glob("results/*"))


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGKILL, "0"), (signal.SIGINT, "1")])
def test_a_stopped_fit_continues_to_the_same_numbers(number, workers):
    """The simulator logs its batches, and dawdles from the fourth on until it is let go."""
    dawdle = """
    import os, time
    with open(LOG, "a") as log:
        log.write("x")
    if os.path.getsize(LOG) > 3 and not os.path.exists(LOG + ".go"):
        time.sleep(0.5)
    return rng"""
    log = Path("log").resolve()
    source = MODEL.replace("\n    return rng", dawdle).replace("True)", "True, batch_size=100)")
    Path("model.py").write_text(f"LOG = {str(log)!r}\n{source}")
    options = [*QUICK, "--seed", "1", "--workers", workers]
    command = [sys.executable, "-m", "rayabc.cli", *COMMAND, *options]
    with subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size > 9):
            time.sleep(0.05)
        os.killpg(process.pid, number)
    assert process.returncode in (128 + number, -number)
    Path("log.go").touch()
    log.write_text("")
    assert fit("--seed", "1").exit_code == 0
    continued = log.stat().st_size
    log.write_text("")
    fit("--seed", "1", "--out", "unbroken")
    assert continued < log.stat().st_size
    np.testing.assert_array_equal(
        rayabc.load(SAVED).draws, rayabc.load("unbroken/posterior.nc").draws
    )


def test_an_interrupted_fit_leaves_a_finished_one_alone(monkeypatch):
    fit("--seed", "1")
    first, partial = SAVED.read_bytes(), rayabc.load(SAVED).isel(draw=slice(9))
    partial.attrs["stop_reason"] = "interrupted"
    monkeypatch.setattr(rayabc, "fit", lambda *_, **__: partial)
    assert fit("--max-simulations", "9000").exit_code == 130
    assert SAVED.read_bytes() == first
