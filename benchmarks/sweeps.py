"""What a sweep costs beyond its cells, and how well it fills a pool.

python -m benchmarks.sweeps [library] [pool] [command] [filling]
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from scipy import stats

import rayabc

SHAPES = {"arms": lambda cells: (cells, 1), "replicates": lambda cells: (10, cells // 10)}
SIZES = 10_000, 100_000
SLEEPERS = 8
TRIVIAL = """
import rayabc

@rayabc.experiment(arms={{"a": range({arms})}}, replicates={replicates})
def trivial(cell, a):
    return {{"x": a + cell.rng.random()}}
"""


def seconds(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def trivial_file(folder, arms, replicates):
    file = Path(tempfile.mkdtemp(dir=folder)) / "trivial.py"
    file.write_text(TRIVIAL.format(arms=arms, replicates=replicates))
    return file


def in_library(file, pool=None):
    rayabc.run(str(file), seed=1, pool=pool, out=file.with_suffix(".nc"), progress=False)


def in_command(file):
    python("-m", "rayabc.cli", "run", file, "--out", file.parent)


def scaling(name, run, folder):
    """Returns the last file that it ran."""
    run(trivial_file(folder, 10, 100))
    for grown, shape in SHAPES.items():
        files = [trivial_file(folder, *shape(cells)) for cells in SIZES]
        small, large = (seconds(run, file) for file in files)
        print(
            f"{name:8} {SIZES[0] / small:7,.0f} and {SIZES[1] / large:7,.0f} cells a second; "
            f"10 times the {grown} take {large / small:.1f} times as long"
        )
    return files[-1]


def library(folder):
    file = scaling("library", in_library, folder)
    stored = file.with_suffix(".nc")
    print(
        f"{SIZES[1]:,} cells: {stored.stat().st_size / 1e6:.0f} MB, "
        f"load {seconds(rayabc.load, stored):.2f} s, "
        f"save {seconds(rayabc.save, rayabc.load(stored), stored):.2f} s, "
        f"a run with nothing left to do {seconds(in_library, file):.2f} s"
    )


def pool(folder):
    with rayabc.Pool() as workers:
        scaling("pool", partial(in_library, pool=workers.wait()), folder)


def command(folder):
    scaling("command", in_command, folder)
    helping, importing = (
        min(seconds(python, *arguments) for _ in range(3))
        for arguments in (("-m", "rayabc.cli", "--help"), ("-c", "import xarray"))
    )
    print(f"rayabc --help takes {helping:.2f} s, {helping / importing:.2f} of importing xarray")


MODEL = rayabc.Model({"mu": stats.norm()}, lambda mu: seconds(time.sleep, 0.02), scale=None)


@rayabc.experiment(replicates=3)
def heavy(cell, simulations=2000):
    return {"asleep": cell.simulate(MODEL, simulations).summaries.sum()}


@rayabc.experiment(replicates=10_000)
def light(cell):
    return {"asleep": seconds(time.sleep, 0.01)}


def filling(folder):
    with rayabc.Pool(SLEEPERS) as workers:
        # So that every worker has made its imports.
        rayabc.run(heavy, pool=workers.wait(), arms={"simulations": 50}, replicates=2 * SLEEPERS)
        for sweep in (heavy, light):
            began = time.perf_counter()
            results = rayabc.run(sweep, pool=workers, out=folder / sweep.name, progress=False)
            busy = results.asleep.sum().item() / SLEEPERS / (time.perf_counter() - began)
            print(
                f"{sweep.replicates:,} {sweep.name} cells keep {SLEEPERS} workers {busy:.0%} busy"
            )


def main(*names):
    parts = {part.__name__: part for part in (library, pool, command, filling)}
    print(f"Trivial sweeps of {SIZES[0]:,} and {SIZES[1]:,} cells are stored in a file.")
    print("The command's times include starting Python and Ray.")
    with tempfile.TemporaryDirectory() as folder:
        for name in names or parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
