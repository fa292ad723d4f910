"""The share of 32 workers' time that goes to needed work, with simulators that sleep unevenly.

A sequential round needs the simulations up to its last accepted one. Adaptive needs all that it
makes in one process, where nothing is started ahead. The share is their sleep over workers times
wall time, once the workers have started.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
from scipy import stats

import rayabc
from benchmarks.peer_envs import python_for

MEAN_SECONDS = 0.05
LOG_SD = 1.0  # One simulation in fifty takes five times the mean or more.
PARTICLES = 400
SEEDS = (1, 2)
SAMPLERS = {"SMC": rayabc.SMC(0.7, PARTICLES), "Adaptive": rayabc.Adaptive(0.7, ess=500)}


def sample(sampler, seed, wait, pool=None):
    def simulator(a, b, rng):
        wait(a, MEAN_SECONDS * rng.lognormal(-(LOG_SD**2) / 2, LOG_SD))
        return rng.normal([a, b], 0.5)

    model = rayabc.Model(dict.fromkeys("ab", stats.uniform(-5, 10)), simulator, scale=None)
    return rayabc.sample(model, [0, 0], sampler, seed=seed, pool=pool, progress=False)


def needed_seconds(posterior, log):
    a, seconds = np.transpose(log)
    if posterior.sampler != "SMC":
        return seconds.sum()
    accepted = np.isin(a, posterior.round_particles.sel(parameter="a"))
    ends = posterior.round_simulations.values.cumsum()
    rounds = zip(np.split(seconds, ends[:-1]), np.split(accepted, ends[:-1]), strict=True)
    return sum(slept[: np.flatnonzero(hits)[-1] + 1].sum() for slept, hits in rounds)


def measure(sampler, seed, pool):
    """Needed seconds, wall seconds, and the tolerances of the rounds."""
    log = []
    alone = sample(sampler, seed, lambda *entry: log.append(entry))
    began = time.monotonic()
    found = sample(sampler, seed, lambda _, seconds: time.sleep(seconds), pool)
    wall = time.monotonic() - began
    if not found.equals(alone):
        raise SystemExit(f"{found.sampler} gave other numbers on the pool.")
    return needed_seconds(alone, log), wall, alone.round_tolerance.values.tolist()


def measure_pyabc(tolerances, workers):
    settings = [tolerances, PARTICLES, workers, MEAN_SECONDS, LOG_SD]
    command = [python_for("pyabc"), "-P", Path(__file__).with_name("scale_pyabc.py")]
    out = subprocess.check_output([*command, json.dumps(settings)], text=True)
    return json.loads(out.splitlines()[-1])


def show(name, runs, workers):
    needed, wall = np.sum([run[:2] for run in runs], axis=0)
    print(f"{name:28}{needed:10.0f}{wall:10.1f}{needed / (workers * wall):8.0%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=32)
    workers, runs = parser.parse_args().workers, {}
    print(
        f"{f'{workers} workers, {len(SEEDS)} runs each':28}{'needed s':>10}{'wall s':>10}   share"
    )
    with rayabc.Pool(workers) as pool:
        pool.wait()
        for name, sampler in SAMPLERS.items():
            runs[name] = [measure(sampler, seed, pool) for seed in SEEDS]
            show(name, runs[name], workers)
    peer = [measure_pyabc(tolerances, workers) for *_, tolerances in runs["SMC"]]
    show("pyABC, multicore sampler", peer, workers)


if __name__ == "__main__":
    main()
