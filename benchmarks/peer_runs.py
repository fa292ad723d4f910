"""What every library's runs share in `benchmarks.peers`: one meter, and one way to report."""

import json
import sys
import time

import numpy as np


class Meter:
    """Counts simulations inside the simulator, and CPU time around the sampling call."""

    simulations = 0

    def count(self, n):
        self.simulations += int(n)

    def __enter__(self):
        self.simulations, self._began = 0, time.process_time()

    def __exit__(self, *_):
        self.cpu_seconds = time.process_time() - self._began

    def report(self, particles, weight):
        """The fields of `realised.Estimate`, with the ESS worked out from the weights."""
        weight = np.asarray(weight) / np.sum(weight)
        mean = weight @ particles
        squares = (particles - mean) ** 2
        variance = weight @ squares
        ess = variance / (weight**2 @ squares)
        return [
            *(x.tolist() for x in (mean, variance**0.5, ess)),
            self.simulations,
            self.cpu_seconds,
        ]


def serve(run):
    """Answer each line of settings on standard input with a line of results."""
    for line in sys.stdin:
        print(json.dumps(run(**json.loads(line))), flush=True)
