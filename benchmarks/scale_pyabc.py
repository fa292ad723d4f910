"""The pyABC row of `benchmarks.scale`, run in pyABC's own environment on SMC's tolerances.

A round needs the simulations that began no later than its last accepted one.
"""

import json
import os
import sys
import tempfile
import time

os.environ |= {"ABC_LOG_LEVEL": "ERROR", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
import pyabc


def main(folder, tolerances, particles, workers, mean_seconds, log_sd):
    round_starts = []

    class Timed(pyabc.sampler.MulticoreEvalParallelSampler):
        def sample_until_n_accepted(self, *args, **kwargs):
            round_starts.append(time.monotonic())
            return super().sample_until_n_accepted(*args, **kwargs)

    def simulator(theta):
        seconds = mean_seconds * np.random.lognormal(-(log_sd**2) / 2, log_sd)
        with open(f"{folder}/log", "ab", buffering=0) as log:
            log.write(np.array([time.monotonic(), seconds, theta["a"]]).tobytes())
        time.sleep(seconds)
        return {name: np.random.normal(theta[name], 0.5) for name in "ab"}

    abc = pyabc.ABCSMC(
        simulator,
        pyabc.Distribution(**{name: pyabc.RV("uniform", -5, 10) for name in "ab"}),
        pyabc.PNormDistance(p=2),
        population_size=particles,
        eps=pyabc.ListEpsilon(tolerances),
        sampler=Timed(n_procs=workers),
    )
    abc.new(f"sqlite:///{folder}/history.db", {"a": 0.0, "b": 0.0})
    began = time.monotonic()
    history = abc.run(max_nr_populations=len(tolerances))
    wall = time.monotonic() - began
    started, seconds, a = np.fromfile(f"{folder}/log").reshape(-1, 3).T
    needed = 0.0
    for number, first in enumerate(round_starts[-len(tolerances) :]):
        accepted = history.get_distribution(t=number)[0]["a"]
        needed += seconds[
            (first <= started) & (started <= started[np.isin(a, accepted)].max())
        ].sum()
    print(json.dumps([needed, wall]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, *json.loads(sys.argv[1]))
