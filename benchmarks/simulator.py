"""CPU time of the built-in `ricker_chaotic`, summaries included, against plain NumPy."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

import rayabc
from benchmarks import plain_ricker

BATCH_SIZES = (16, 100, 500, 1000, 4000)
ROWS_PER_TIMING = 8000
REPEATS = 9


def microseconds_per_row(versions, rows, rng):
    """The best of several timings of each version, taken in turns."""
    log_r, sigma = rng.uniform(3, 5, rows), rng.uniform(0, 0.8, rows)
    calls = ROWS_PER_TIMING // rows
    timings = np.empty((REPEATS, len(versions)))
    for repeat, index in np.ndindex(timings.shape):
        simulate, summarize = versions[index]
        began = time.process_time()
        for _ in range(calls):
            summarize(simulate(log_r, sigma, rng))
        timings[repeat, index] = time.process_time() - began
    return timings.min(axis=0) * 1e6 / (calls * rows)


def main():
    model, _ = rayabc.models.load("ricker_chaotic")
    versions = [(plain_ricker.simulate, plain_ricker.summarize), (model.simulator, model.summaries)]
    rng = np.random.default_rng(1)
    print("Microseconds per simulation at prior draws, on one core")
    print(f"{'rows per call':>13} {'plain':>7} {'built-in':>9} {'ratio':>6}")
    timings = {}
    with threadpool_limits(1):
        for rows in BATCH_SIZES:
            timings[rows] = microseconds_per_row(versions, rows, rng)
    for label, (plain, tuned) in {**timings, "best": np.min([*timings.values()], axis=0)}.items():
        print(f"{label:>13} {plain:7.2f} {tuned:9.2f} {plain / tuned:6.1f}")


if __name__ == "__main__":
    main()
