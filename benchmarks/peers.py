"""ELFI and pyABC beside rayabc on `ricker_chaotic`, at the working tolerance, on one core.

python -m benchmarks.peers [RUNS]   Runs take turns, so that all see the same machine.
python -m benchmarks.peers tune     The search that chose each peer's settings.
"""

import itertools
import json
import os
import subprocess
import sys
from functools import cache, partial

import numpy as np
import pandas as pd

import rayabc
from benchmarks import peer_envs, plain_ricker, problems
from benchmarks.peer_runs import Meter
from benchmarks.realised import Estimate, realised_ess, stacked

RICKER = problems.problem("ricker_chaotic")
SCALE = RICKER.model.scale
ELFI = {"thresholds": [0.8], "particles": 3000, "batch_size": 2000}
PYABC = {"thresholds": [0.7], "particles": 400, "kernel_scaling": 8}
# A run with a scalar simulator takes this many times longer, so there are fewer of them.
SCALAR_EVERY = 60


@cache
def _server(peer):
    command = [peer_envs.python_for(peer), "-W", "ignore", "-m", f"benchmarks.peer_{peer}"]
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    folder = peer_envs.FOLDER.parent
    return subprocess.Popen(command, text=True, cwd=folder, env=os.environ | one_thread, **pipes)


def peer_run(peer, seed, thresholds, **settings):
    server = _server(peer)
    settings |= {
        "seed": seed,
        "observed": RICKER.observed.tolist(),
        "scale": SCALE.tolist(),
        "thresholds": [*thresholds, RICKER.tolerance],
    }
    print(json.dumps(settings), file=server.stdin, flush=True)
    return Estimate(*json.loads(server.stdout.readline()))


def our_run(simulator, summaries, vectorized, seed):
    meter = Meter()

    def counted(log_r, sigma, rng):
        meter.count(len(log_r) if vectorized else 1)
        return simulator(log_r, sigma, rng)

    model = rayabc.Model(RICKER.model.prior, counted, summaries, vectorized=vectorized, scale=SCALE)
    with meter:
        result = rayabc.sample(model, RICKER.observed, rayabc.Adaptive(RICKER.tolerance), seed=seed)
    return Estimate(*meter.report(result.particles.values, result.weight.values))


VECTORISED = {
    "rayabc, NumPy": partial(our_run, plain_ricker.simulate, plain_ricker.summarize, True),
    "ELFI, NumPy": partial(peer_run, "elfi", **ELFI),
    "rayabc, fastest": partial(our_run, RICKER.model.simulator, RICKER.model.summaries, True),
}
SCALAR = {
    "rayabc, scalar": partial(
        our_run, plain_ricker.simulate_one, plain_ricker.summarize_one, False
    ),
    "pyABC, scalar": partial(peer_run, "pyabc", simulator="plain", **PYABC),
    "pyABC, fastest": partial(peer_run, "pyabc", simulator="compiled", **PYABC),
}
MATCHES = [
    ("rayabc, NumPy", "ELFI, NumPy"),
    ("rayabc, scalar", "pyABC, scalar"),
    ("rayabc, fastest", "pyABC, fastest"),
]


def figures(runs):
    runs = stacked(runs)
    simulations, seconds = runs.simulations.mean(), runs.cpu_seconds.mean()
    realised = realised_ess(runs, RICKER.mean, RICKER.sd).min()
    from_weights = 1 / (1 / runs.ess).mean(axis=0).max()
    return {
        "runs": len(runs.ess),
        "µs a simulation": 1e6 * seconds / simulations,
        "realised/1000": 1000 * realised / simulations,
        "by weights/1000": 1000 * from_weights / simulations,
        "realised/s": realised / seconds,
        "by weights/s": from_weights / seconds,
        "worst sd error %": 100 * np.abs(runs.sd.mean(axis=0) / RICKER.sd - 1).max(),
    }


def compare(n):
    for run in VECTORISED.values():
        run(n)  # imports and compilation
    runs = {name: [] for name in VECTORISED | SCALAR}
    for seed in range(n):
        for name, run in (VECTORISED | (SCALAR if seed % SCALAR_EVERY == 0 else {})).items():
            runs[name].append(run(seed))
    table = pd.DataFrame({name: figures(each) for name, each in runs.items()}).T
    print(table.round(1).to_string(), "\nA realised ESS has a relative error of sqrt(2 / runs).")
    for ours, theirs in MATCHES:
        ratio = table.loc[ours] / table.loc[theirs]
        print(
            f"{ours} over {theirs}, ESS per CPU second: {ratio['by weights/s']:.2f} by weights, "
            f"{ratio['realised/s']:.2f} realised"
        )


def tune():
    schedules = [[0.55], [0.7], [0.8], [1.0], [0.9, 0.5]]
    searches = [
        ("elfi", 8, ELFI, {"thresholds": [[], *schedules]}),
        ("elfi", 8, ELFI, {"particles": [400, 1000, 3000], "batch_size": [1000, 2000, 5000]}),
        ("pyabc", 2, PYABC | {"simulator": "compiled"}, {"thresholds": schedules}),
        ("pyabc", 2, PYABC | {"simulator": "compiled"}, {"kernel_scaling": [1, 4, 8, 16]}),
    ]
    for peer, n, best, grid in searches:
        for values in itertools.product(*grid.values()):
            change = dict(zip(grid, values, strict=True))
            found = figures([peer_run(peer, seed, **best | change) for seed in range(n)])
            print(peer, change, {k: round(v, 1) for k, v in found.items() if "weights" in k})


if __name__ == "__main__":
    argument = [*sys.argv[1:], "120"][0]
    tune() if argument == "tune" else compare(int(argument))
