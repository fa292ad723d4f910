"""The share of 32 workers' time that goes to needed work, with simulators that sleep unevenly.

Needed work is the sleep that the same job asks for when it runs in one process, where nothing is
started ahead. The share is that, over workers times wall time, once the workers have started.
"""

import argparse
import json
import math
import subprocess
import time
from pathlib import Path

from scipy import stats

import rayabc
from benchmarks.peer_envs import python_for

MEAN_SECONDS = 0.05
LOG_SD = 1.0  # One simulation in fifty takes five times the mean or more.
PARTICLES = 400
SAMPLERS = {"SMC": rayabc.SMC(0.7, PARTICLES), "Adaptive": rayabc.Adaptive(0.7, ess=500)}


def pause(rng):
    return MEAN_SECONDS * rng.lognormal(-(LOG_SD**2) / 2, LOG_SD)


def model(sleep):
    def simulator(a, b, rng):
        sleep(pause(rng))
        return rng.normal([a, b], 0.5)

    return rayabc.Model(dict.fromkeys("ab", stats.uniform(-5, 10)), simulator, scale=None)


def sampling(sampler):
    return lambda sleep, **options: rayabc.sample(model(sleep), [0, 0], sampler, **options)


def heavy_sweep(sleep, **options):
    def heavy(cell, alpha):
        """Three long sequential runs."""
        return cell.sample(model(sleep), [0, 0], rayabc.SMC(1.5, 300, alpha=alpha))

    return rayabc.run(
        rayabc.experiment(arms={"alpha": [0.2, 0.3, 0.4]})(heavy), replicates=1, **options
    )


def light_sweep(sleep, **options):
    def light(cell, arm):
        """Ten thousand cells of one simulation each."""
        sleep(seconds := pause(cell.rng))
        return {"seconds": seconds}

    return rayabc.run(rayabc.experiment(arms={"arm": [1, 2]})(light), replicates=5000, **options)


def show(name, needed, seconds, workers):
    print(f"{name:28}{needed:10.0f}{seconds:10.1f}{needed / (workers * seconds):8.0%}", flush=True)


def measure(name, job, pool):
    asked = []
    alone = job(asked.append, seed=1, progress=False)
    began = time.monotonic()
    result = job(time.sleep, seed=1, progress=False, pool=pool)
    show(name, math.fsum(asked), time.monotonic() - began, pool.workers)
    if not result.equals(alone):
        raise SystemExit(f"{name} gave other numbers on the pool.")
    return result


def measure_pyabc(tolerances, workers):
    settings = [tolerances, PARTICLES, workers, MEAN_SECONDS, LOG_SD]
    command = [python_for("pyabc"), "-P", Path(__file__).with_name("scale_pyabc.py")]
    out = subprocess.check_output([*command, json.dumps(settings)], text=True)
    show("pyABC, multicore sampler", *json.loads(out.splitlines()[-1]), workers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=32)
    workers = parser.parse_args().workers
    print(f"{workers} workers{'needed s':>28}{'wall s':>10}{'share':>8}")
    with rayabc.Pool(workers) as pool:
        pool.wait()
        found = {name: measure(name, sampling(s), pool) for name, s in SAMPLERS.items()}
        measure("Sweep of 3 heavy cells", heavy_sweep, pool)
        measure("Sweep of 10,000 light cells", light_sweep, pool)
    measure_pyabc(found["SMC"].round_tolerance.values.tolist(), workers)


if __name__ == "__main__":
    main()
