import json
import subprocess
import sys

import pytest
import xarray as xr
from typer.testing import CliRunner

import rayabc
from rayabc.cli.app import app
from tests.execution.support import write_files

STUDY = '''
    import os

    import rayabc

    @rayabc.experiment(arms={"a": [1, 2], "box": [(3, 5)]}, replicates=2)
    def first(cell, a, box, word="x", flag=False, extra=None):
        """What is [bold]a[/bold]?

        A note.
        """
        if os.path.exists("broken") and a == 2:
            raise ValueError("[/red] is broken")
        return {"x": cell.rng.random(), "got": repr((a, box, word, flag, extra))}

    @rayabc.experiment(arms={"name": ["[red]hot[/red]", "\\x1b[2J", "a/b", "x" * 300]})
    def second(cell, name):
        return {"length": len(name)}
'''


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A user's folder, in which Ray must not start."""
    files = {
        "study.py": STUDY,
        "empty.py": "",
        "syntax.py": "def f(:",
        "raises.py": "import no_such_module",
        "declared.py": "import rayabc\nrayabc.experiment(lambda cell, a: {})",
    }
    write_files(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(rayabc.Pool, "_launch", lambda _: pytest.fail("Ray was started"))
    return tmp_path


def command(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_run_stores_and_prints_what_the_library_returns():
    ran = command("run study.py:first --workers 0 --seed 3 --replicates 4 --out new/folder")
    stored = xr.load_dataset("new/folder/first.nc")
    xr.testing.assert_identical(stored, rayabc.run("study.py:first", seed=3, replicates=4))
    assert "What is [bold]a[/bold]?" in ran.stdout and "A note." in ran.stdout
    assert f"{stored.x[0].mean().item():.4g}" in ran.stdout
    assert "8 of 8 cells" in ran.stderr and "cells to run" not in ran.stdout
    assert command("show new/folder/first.nc").stdout == ran.stdout


def test_a_finished_sweep_is_printed_without_ray():
    first = command("run study.py --workers 0")
    again = command("run study.py study.py:first")
    assert again.stdout == first.stdout and again.stderr.count(": 0 of 4 cells") == 2


def test_labels_stay_text():
    for line in ("run study.py:second --workers 0", "list study.py"):
        printed = command(line).stdout
        assert "[red]hot[/red]" in printed and "x" * 300 in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("settings", "got"),
    [
        ("a=1e3", [(1000, (3, 5), "x", False, None)]),
        ("a=0.5,-2", [(a, (3, 5), "x", False, None) for a in (0.5, -2)]),
        ("a=1 --set box=(3,5),(0,1)", [(1, box, "x", False, None) for box in [(3, 5), (0, 1)]]),
        ("a=1 --set word=007 --set flag=true --set extra=y", [(1, (3, 5), "007", True, "y")]),
    ],
)
def test_set_gives_values_of_the_right_kind(settings, got):
    command(f"run study.py:first --workers 0 --set {settings}")
    assert rayabc.load("results/first.nc").got[:, 0].values.tolist() == list(map(repr, got))


def test_a_failed_cell_fails_the_command_until_it_is_retried(folder):
    (folder / "broken").touch()
    failed = command("run study.py --workers 0", 1)
    assert "[/red] is broken (study.py, line" in failed.stderr
    assert (folder / "results" / "second.nc").exists()
    (folder / "broken").unlink()
    assert "first: 2 of 4 cells" in command("run study.py --workers 0").stderr


def test_an_edit_is_refused_until_overwrite(folder):
    command("run study.py:second --workers 0")
    write_files(folder, {"study.py": STUDY.replace("import os", "import os  # a comment\n")})
    assert "0 of 4 cells" in command("run study.py:second").stderr
    write_files(folder, {"study.py": STUDY.replace("len(name)", "-1")})
    assert "--overwrite" in command("run study.py:second", 1).stderr
    command("run study.py:second --workers 0 --overwrite")
    assert (rayabc.load("results/second.nc").length == -1).all()


def test_list_shows_arms_and_settings():
    listed = command("list scoreboard study.py:first").stdout
    assert "sampler = rejection, mcmc, smc, adaptive" in listed
    assert "a = 1, 2" in listed and "word = x (not swept)" in listed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run scorebord", "Try 'scoreboard'"),
        ("run study.py nothing", "no experiment 'nothing'"),
        ("run missing.py", "missing.py: No such file"),
        ("run study.py:third", "no experiment 'third'"),
        ("run empty.py", "has no experiment"),
        ("run syntax.py", "SyntaxError"),
        ("run raises.py", "raises.py, line 1"),
        ("run declared.py", "takes 'a'"),
        ("run study.py --replicates 0", "replicates must"),
        ("run study.py --replicates 100000000", "limit is 1,000,000"),
        ("run study.py --seed -1", "seed must"),
        ("run study.py --workers -1", "workers must"),
        ("run study.py --workers 0 --address auto", "cannot have an address"),
        ("run study.py --out study.py", "Cannot write"),
        ("run study.py --set a", "KEY=VALUE"),
        ("run study.py --set a=1,,2", "KEY=VALUE"),
        ("run study.py --set a=1,1", "both called"),
        ("run study.py --set a=one", "cannot be 'one'"),
        ("run study.py --set b=1", "None of these"),
        ("run study.py:first --set b=1", "takes no argument 'b'"),
        ("run scoreboard --set sampler=gibbs", "rejection, mcmc"),
        ("run scoreboard --set sampler=3", "rejection, mcmc"),
        ("run alpha --set alpha=0.5,1.5", "alpha must be below 1"),
        ("run step_size --set step=-1", "step must be above 0"),
        ("run tolerance --set tolerance=-1", "tolerance must be at least 0"),
        ("run rejection --set rate=2", "rate must be at most 1"),
        ("run exact_match --set trials=5", "successes must be at most 5"),
        ("list nothing", "no experiment 'nothing'"),
        ("show missing.nc", "no file"),
        ("show study.py", "as netCDF"),
    ],
)
def test_a_mistake_gets_a_short_message_before_ray_starts(line, message, folder):
    result = command(line, 1)
    assert message in result.stderr and len(result.stderr) < 400 and not result.stdout
    assert not list(folder.glob("results/*"))


def test_help_imports_nothing_heavy():
    code = (
        "import atexit, json, sys\n"
        "atexit.register(lambda: print(json.dumps(list(sys.modules)), file=sys.stderr))\n"
        "from rayabc.cli import main\n"
        "main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, check=True)
    assert b"scoreboard" in done.stdout
    assert not {"numpy", "pandas", "ray", "scipy", "xarray"} & set(json.loads(done.stderr))
