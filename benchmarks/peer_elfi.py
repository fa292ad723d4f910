"""ELFI's sequential ABC on the plain NumPy Ricker model. Runs in ELFI's own environment."""

import elfi
import numpy as np

from benchmarks import plain_ricker
from benchmarks.peer_runs import Meter, serve


def run(seed, observed, scale, thresholds, particles, batch_size):
    meter = Meter()

    def simulator(log_r, sigma, batch_size=1, random_state=None):
        meter.count(batch_size)
        # ELFI hands over a legacy RandomState, whose draws are slower than a Generator's.
        rng = np.random.default_rng(random_state.randint(2**32))
        return plain_ricker.simulate(log_r, sigma, rng)

    model = elfi.ElfiModel()
    log_r = elfi.Prior("uniform", 3, 2, model=model, name="log_r")
    sigma = elfi.Prior("uniform", 0, 0.8, model=model, name="sigma")
    counts = elfi.Simulator(simulator, log_r, sigma, observed=np.array([observed]), name="counts")
    summaries = elfi.Summary(lambda y: plain_ricker.summarize(y) / scale, counts, name="summaries")
    distance = elfi.Distance("euclidean", summaries, name="distance")
    with meter:
        result = elfi.SMC(distance, batch_size=batch_size, seed=seed).sample(
            particles, thresholds=thresholds, bar=False
        )
    draws = np.column_stack([result.samples["log_r"], result.samples["sigma"]])
    return meter.report(draws, result.weights)


if __name__ == "__main__":
    serve(run)
