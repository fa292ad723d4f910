"""What calls, bytes and simulations cost the driver, and how many workers it could feed.

Every figure is CPU time of the driver process, over all its threads, with a checkpoint on.
"""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
from scipy import stats

import rayabc
from rayabc.execution.pace import Pace
from rayabc.execution.scheduler import Scheduler
from rayabc.storage.journal import FileJournal

SIMULATOR_SECONDS = {"10 us": 1e-5, "1 ms": 1e-3, "1 s": 1.0}
LARGE_POOL = 1000
SAMPLERS = {
    "Rejection": rayabc.Rejection(rate=0.001, n_simulations=5_000_000),
    "SMC": rayabc.SMC(0.05, n_particles=2000),
    "Adaptive": rayabc.Adaptive(0.05, ess=3000),
    "Adaptive, wide": rayabc.Adaptive(1.0, ess=100_000),
}


class CountingPool(rayabc.Pool):
    calls = 0

    def submit(self, task):
        self.calls += 1
        return super().submit(task)


@dataclass(frozen=True)
class Payload:
    size: int

    def run(self, context, start, stop, deadline):
        return start + 1, np.zeros(self.size, np.uint8)


def simulator(a, b, rng):
    return rng.normal(np.transpose([a, b]), 0.5)


def cost(pool, job):
    """Driver CPU seconds, the number of calls, and what `job(checkpoint)` returned."""
    with tempfile.TemporaryDirectory() as folder:
        calls, began = pool.calls, time.process_time()
        result = job(Path(folder, "checkpoint"))
        return time.process_time() - began, pool.calls - calls, result


def sampling(pool, sampler, *, vectorized):
    prior = dict.fromkeys("ab", stats.uniform(-5, 10))
    model = rayabc.Model(prior, simulator, vectorized=vectorized, scale=None)
    options = {"seed": 1, "pool": pool, "progress": False}
    return cost(
        pool, lambda path: rayabc.sample(model, [0, 0], sampler, checkpoint=path, **options)
    )


def seconds_per_call(pool):
    """A whole trip: scheduler, Ray, unpickling, checkpoint and the sampler's bookkeeping."""
    with mock.patch.object(Pace, "units", lambda *_: 1):
        seconds, calls, _ = sampling(
            pool, rayabc.Rejection(0.5, n_simulations=8000), vectorized=False
        )
    return seconds / calls


def seconds_per_answer(pool, size):
    def fetch(path):
        with FileJournal(path) as journal, Scheduler(pool, None, journal) as scheduler:
            for _ in scheduler.read(scheduler.open("payload", Payload(size), 300)):
                pass

    seconds, calls, _ = cost(pool, fetch)
    return seconds / calls


def main():
    with CountingPool(2) as pool:
        sampling(pool.wait(), rayabc.Adaptive(1.0), vectorized=True)  # Imports are not the subject.
        per_call = seconds_per_call(pool)
        per_byte = (seconds_per_answer(pool, 10**6) - seconds_per_answer(pool, 0)) / 10**6
        per_simulation = {}
        for name, sampler in SAMPLERS.items():
            seconds, calls, posterior = sampling(pool, sampler, vectorized=True)
            own = max(seconds - calls * per_call, 0), posterior.sizes["particle"]
            per_simulation[name] = np.divide(own, posterior.n_simulations)

    print(f"Measured: {per_call * 1e3:.2f} ms a call, and {per_byte * 1e9:.1f} ns a byte returned.")
    call_seconds = Pace.usual_call(LARGE_POOL)
    print(
        f"\nPROJECTION, not a measurement: workers that would use all of one driver core, with "
        f"calls of {call_seconds:g} s\n(the scheduler's choice for {LARGE_POOL:,} workers). It "
        f"leaves out the network, Ray's own limits and the ends of rounds.\n"
    )
    print(
        f"{'':15}{'kept':>7}{'driver us/simulation':>22}",
        *(f"{label:>9}" for label in SIMULATOR_SECONDS),
    )
    for name, (own, kept) in per_simulation.items():
        loads = (per_call / max(call_seconds, t) + own / t for t in SIMULATOR_SECONDS.values())
        print(f"{name:15}{kept:7.2%}{own * 1e6:22.3f}", *(f"{1 / load:9,.0f}" for load in loads))


if __name__ == "__main__":
    main()
