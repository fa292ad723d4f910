"""Every feature through the library, the pool and the command line, at two sizes.

python -m benchmarks.speed [library|pool|command|growth|sweeps ...] [FEATURE ...]

`floor` is the time spent in the simulator, shared among the workers. `x10` is the time at ten
times the size over that at the usual one.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import rayabc
from benchmarks import features, sweeps

WORKERS = 2
SEEDS = range(1, 4)  # A run of the usual size is short, and its length depends on the seed.
PARTS = ("library", "pool", "command", "growth", "sweeps")


def timed(folder, call):
    """Seconds on the clock, and in the simulator."""
    log = folder / "seconds"
    log.write_bytes(b"")
    began = time.perf_counter()
    call()
    return time.perf_counter() - began, np.fromfile(log).sum()


def print_row(name, folder, call_at, workers=1, seeds=(1,)):
    usual = [timed(folder, partial(call_at, 1, seed)) for seed in seeds]
    (t1, f1), (t10, f10) = np.mean(usual, axis=0), timed(folder, partial(call_at, 10, 1))
    cells = [
        f"{seconds:7.2f} {floor / workers:6.2f} "
        + (f"{seconds * workers / floor:6.2f}" if floor else " " * 6)
        for seconds, floor in ((t1, f1), (t10, f10))
    ]
    print(f"{name:20}", *cells, f"{t10 / t1:5.1f}", sep=" | ", flush=True)


def print_heading(title):
    print(f"\n{title:20}", *["seconds  floor  ratio"] * 2, "  x10", sep=" | ")


def in_python(folder, names, pool):
    print_heading("Pool of two" if pool else "Library")
    for name in names:
        feature = partial(features.FEATURES[name], folder, pool=pool)
        feature(1, 0)  # imports
        print_row(name, folder, feature, WORKERS if pool else 1, SEEDS)


def command(*arguments):
    line = [sys.executable, "-m", "rayabc.cli", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)


def commands(folder, names):
    print_heading("Command, two workers")

    def common(seed):
        return "--seed", seed, "--workers", WORKERS, "--out", tempfile.mkdtemp(dir=folder)

    def run(name, k, seed):
        settings = {"folder": folder, "number": list(features.FEATURES).index(name), "k": k}
        options = [f"--set={key}={value}" for key, value in settings.items()]
        command("run", features.__file__, *options, *common(seed))

    def fit(k, seed):
        data = ["--data", folder / "data.csv", "--column", "quantile"]
        command("fit", folder / "model.py", *data, "--max-simulations", 100_000 * k, *common(seed))

    def report(k, _seed):
        command("report", folder / f"posterior {k}.nc", "--out", folder / "report.html")

    np.savetxt(folder / "data.csv", features.problem(folder)[1], header="quantile", comments="")
    (folder / "model.py").write_text(
        f"from benchmarks import features\nmodel = features.problem({str(folder)!r})[0]"
    )
    for name in names:
        print_row(name, folder, fit if name == "fit" else partial(run, name), WORKERS)
    print_row("report", folder, report)


def growth(folder, names):
    print(
        "\nTime with 300 summaries over 30; peak MB with 300, at 100,000 and 1,000,000 simulations"
    )
    samplers = {
        "Rejection": lambda n: rayabc.Rejection(rate=500 / n, n_simulations=n),
        "SMC": lambda n: rayabc.SMC(0),
        "Adaptive": lambda n: rayabc.Adaptive(),
        "fit": lambda n: rayabc.Auto(),
    }

    def run(name, summaries, n):
        problem = features.problem(folder, summaries)
        rayabc.sample(*problem, samplers[name](n), seed=1, max_simulations=n)

    for name in (name for name in names if name in samplers):
        few, many = (timed(folder, partial(run, name, s, 100_000))[0] for s in (30, 300))
        peaks = []
        for n in (100_000, 1_000_000):
            tracemalloc.start()
            run(name, 300, n)
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:6.0f}")
            tracemalloc.stop()
        print(f"{name:20} | {many / few:5.1f} |", *peaks, flush=True)


def main(arguments):
    parts = [part for part in PARTS if part in arguments] or PARTS
    names = [name for name in features.FEATURES if name in arguments] or list(features.FEATURES)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every command would compile its imports
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
    warnings.simplefilter("ignore", rayabc.RayABCWarning)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        features.prepare(folder)
        floor = timed(folder, lambda: rayabc.simulate(features.problem(folder)[0], 100_000))[1]
        print(f"The simulator takes {10 * floor:.1f} microseconds a simulation.")
        if "library" in parts:
            in_python(folder, names, None)
        if "pool" in parts:
            with rayabc.Pool(WORKERS) as pool:
                pool.wait()
                in_python(folder, names, pool)
        if "command" in parts:
            commands(folder, names)
        if "growth" in parts:
            growth(folder, names)
    if "sweeps" in parts:
        sweeps.main()


if __name__ == "__main__":
    main(sys.argv[1:])
