"""The samplers' own costs: per plain simulation, on two workers, in chains, and as runs grow.

python -m benchmarks.samplers [overhead|workers|chains|growth ...]
"""

import sys
import time
import tracemalloc
import warnings

import numpy as np
from scipy import stats

import rayabc

RICKER = rayabc.models.load("ricker_chaotic")
TOLERANCE = rayabc.models.WORKING.tolerance


def quickest(run, repeats=3, clock=time.process_time):
    """The least time of several calls, and what the last returned."""
    seconds = []
    for _ in range(repeats):
        began = clock()
        result = run()
        seconds.append(clock() - began)
    return min(seconds), result


def _plain(a, b, rng):
    return [a + rng.random(), b + rng.random()]


def overhead():
    print("Microseconds added to each call of a plain Python simulator")
    rng, n = np.random.default_rng(0), 100_000
    bare, _ = quickest(lambda: [_plain(a=0.1, b=0.2, rng=rng) and None for _ in range(n)])
    model = rayabc.Model({"a": stats.norm(0, 2), "b": stats.gamma(2)}, _plain)
    for kind in (rayabc.Rejection, rayabc.SMC, rayabc.Adaptive, rayabc.MCMC):
        seconds, result = quickest(lambda k=kind: rayabc.sample(model, [1, 2], k(0.06), seed=1))
        print(f"  {kind.__name__:10} {1e6 * (seconds / result.n_simulations - bare / n):.1f}")


def workers():
    print("ricker_chaotic: seconds on one worker, on two, and their ratio, start-up aside")
    samplers = [
        rayabc.Rejection(TOLERANCE, n_draws=8000),
        rayabc.SMC(TOLERANCE, n_particles=10_000),
        rayabc.Adaptive(TOLERANCE, ess=25_000),
    ]
    seconds = np.empty((len(samplers), 2))
    for column in range(2):
        with rayabc.Pool(workers=column + 1) as pool:
            pool.wait()
            rayabc.sample(*RICKER, samplers[0], seed=0, pool=pool)
            for row, sampler in enumerate(samplers):
                seconds[row, column], _ = quickest(
                    lambda s=sampler: rayabc.sample(*RICKER, s, seed=1, pool=pool),
                    clock=time.perf_counter,
                )
    for sampler, (one, two) in zip(samplers, seconds, strict=True):
        print(f"  {type(sampler).__name__:10} {one:.2f} {two:.2f} {one / two:.2f}")


def chains():
    print("ricker_chaotic: microseconds per needed MCMC simulation, and the share wasted")
    known, (model, observed) = rayabc.models.WORKING, RICKER
    for n_chains, rows in [(1, 1), (1, None), (4, None)]:
        sampler = rayabc.MCMC(TOLERANCE, chains=n_chains, start=known.mean, spread=known.sd)
        batched = model.replace(batch_size=rows)
        seconds, result = quickest(
            lambda m=batched, s=sampler: rayabc.sample(m, observed, s, seed=1), 2
        )
        label = f"{n_chains} chain(s), " + ("a step a call" if rows else "looking ahead")
        waste = result.n_unneeded / (result.n_unneeded + result.n_simulations)
        print(f"  {label:28} {1e6 * seconds / result.n_simulations:6.1f} {waste:4.0%}")


def growth():
    print("ricker_chaotic: CPU seconds and peak MB, at one size and at ten times that")
    cases = {
        "Adaptive, ess 10,000": lambda k: rayabc.Adaptive(TOLERANCE, ess=10_000 * k),
        "SMC, 2,000 particles": lambda k: rayabc.SMC(TOLERANCE, n_particles=2000 * k),
        "Rejection, 500 of 300,000": lambda k: rayabc.Rejection(
            rate=1 / (600 * k), n_simulations=300_000 * k
        ),
    }
    for label, sampler_for in cases.items():
        costs = []
        for sampler in map(sampler_for, (1, 10)):
            seconds, _ = quickest(lambda s=sampler: rayabc.sample(*RICKER, s, seed=1), 1)
            tracemalloc.start()
            rayabc.sample(*RICKER, sampler, seed=1)
            costs.append((seconds, tracemalloc.get_traced_memory()[1] / 1e6))
            tracemalloc.stop()
        (t1, m1), (t10, m10) = costs
        print(
            f"  {label:26} time {t1:.1f}, {t10:.1f} (x{t10 / t1:.1f}); "
            f"memory {m1:.1f}, {m10:.1f} (x{m10 / m1:.1f})"
        )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The chains have not converged")
    rayabc.sample(*RICKER, seed=0)  # imports and compilation
    parts = {part.__name__: part for part in (overhead, workers, chains, growth)}
    for name in sys.argv[1:] or parts:
        parts[name]()
