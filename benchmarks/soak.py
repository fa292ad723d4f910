"""Kill workers, Ray and the driver at random moments, and check that no number changes.

`python -m benchmarks.soak [--kills 100] [--seed 0]` takes some minutes. It exits with an
error if any run differs from the same run made undisturbed in one process.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from scipy import stats

import rayabc

SAMPLERS = [
    rayabc.Rejection(tolerance=0.1, n_draws=300),
    rayabc.MCMC(0.15, n_iterations=1500),
    rayabc.SMC(0.03, n_particles=200),
    rayabc.Adaptive(0.03, ess=300),
    rayabc.SyntheticLikelihood(ess=150, repeats=20),
]
# How often each is chosen, and how its processes' names begin.
VICTIMS = {"worker": (15, "ray::Worker"), "raylet": (1, "raylet"), "driver": (4, None)}
SIMULATOR_SECONDS = 0.002
BUDGET = 20_000
PATIENCE_SECONDS = 300


def sample(number, tally=None, **options):
    def simulator(x, rng):
        if tally:
            with open(tally, "ab", buffering=0) as file:
                file.write(b".")
            time.sleep(SIMULATOR_SECONDS)
        return [x + rng.normal(0, 0.3)]

    model = rayabc.Model({"x": stats.norm(0, 1)}, simulator)
    sampler = SAMPLERS[number % len(SAMPLERS)]
    return rayabc.sample(
        model, [0.5], sampler, seed=number, max_simulations=BUDGET, progress=False, **options
    )


def drive(number, folder):
    with rayabc.Pool(2) as pool:
        posterior = sample(number, folder / "tally", pool=pool, checkpoint=folder / "checkpoint")
        rayabc.save(posterior, folder / "posterior.nc")


def wait_for_simulations(driver, tally):
    size, deadline = tally.stat().st_size, time.monotonic() + PATIENCE_SECONDS
    while driver.poll() is None and tally.stat().st_size == size:
        if time.monotonic() > deadline:
            driver.kill()
            sys.exit("The run has stalled.")
        time.sleep(0.01)


def strike(driver, chance):
    """Kill one process of the driver's family, and name its kind. None if there was none."""
    (kind,) = chance.choices(list(VICTIMS), [weight for weight, _ in VICTIMS.values()])
    name = VICTIMS[kind][1]
    with suppress(psutil.Error, IndexError):
        family = driver.children(recursive=True)
        chance.choice([p for p in family if p.name().startswith(name)] if name else [driver]).kill()
        return kind
    return None


def disturbed_run(number, folder, chance, kills, wanted):
    tally, log, checkpoint = folder / "tally", folder / "log", folder / "checkpoint"
    tally.touch()
    command = [sys.executable, "-m", "benchmarks.soak", "--drive", str(number), str(folder)]
    while not (folder / "posterior.nc").exists():
        with log.open("w") as output:
            driver = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        kind = None
        while driver.poll() is None and kind in (None, "worker"):
            wait_for_simulations(driver, tally)
            time.sleep(chance.uniform(0, 1.5))
            if (
                kills.total() < wanted
                and driver.poll() is None
                and (kind := strike(driver, chance))
            ):
                kills[kind] += 1
        if driver.wait(PATIENCE_SECONDS) and kind in (None, "worker"):
            sys.exit(f"The driver failed by itself:\n{log.read_text()}")
        if kind == "driver" and chance.random() < 0.5:  # As if it died in the middle of a write.
            os.truncate(checkpoint, checkpoint.stat().st_size - chance.randint(1, 20))
    return rayabc.load(folder / "posterior.nc"), tally.stat().st_size


def soak(wanted, seed):
    chance, kills, extra = random.Random(seed), Counter(), 0
    for number in itertools.count():
        with tempfile.TemporaryDirectory() as folder:
            found, made = disturbed_run(number, Path(folder), chance, kills, wanted)
        expected = sample(number)
        if not found.equals(expected) or found.n_simulations != expected.n_simulations:
            sys.exit(f"Run {number} ({found.sampler}) differs from the undisturbed run.")
        extra += made - found.n_simulations
        print(f"{found.sampler:20} identical; {kills.total()} kills so far", flush=True)
        if kills.total() >= wanted:
            break
    print(f"No number changed in {number + 1} runs. Killed: {dict(kills)}.")
    seconds = extra * SIMULATOR_SECONDS / max(wanted, 1)
    print(f"Simulator time repeated or not needed: {seconds:.2f} s a kill.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--drive", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.drive:
        drive(int(arguments.drive[0]), Path(arguments.drive[1]))
    else:
        soak(arguments.kills, arguments.seed)


if __name__ == "__main__":
    main()
