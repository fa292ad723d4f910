"""pyABC on the scalar Ricker model, in one process. Runs in pyABC's own environment."""

import os

os.environ["ABC_LOG_LEVEL"] = "ERROR"

import numpy as np
import pyabc

from benchmarks import plain_ricker
from benchmarks.peer_runs import Meter, serve
from rayabc.models import population


def plain(log_r, sigma, rng):
    return plain_ricker.summarize_one(plain_ricker.simulate_one(log_r, sigma, rng))


def compiled(log_r, sigma, rng):
    counts = population.ricker(log_r, sigma, rng, burn_in=50, n_counts=100)
    return np.array([*population.chaotic_summaries(counts).values()])


def run(seed, observed, scale, thresholds, particles, kernel_scaling, simulator):
    meter, rng, scale = Meter(), np.random.default_rng(seed), np.array(scale)
    summaries = {"plain": plain, "compiled": compiled}[simulator]
    summaries(4.0, 0.3, rng)
    np.random.seed(seed)

    def model(theta):
        meter.count(1)
        return {"s": summaries(theta["log_r"], theta["sigma"], rng) / scale}

    abc = pyabc.ABCSMC(
        model,
        pyabc.Distribution(log_r=pyabc.RV("uniform", 3, 2), sigma=pyabc.RV("uniform", 0, 0.8)),
        lambda x, y: float(np.linalg.norm(x["s"] - y["s"])),
        population_size=particles,
        transitions=pyabc.MultivariateNormalTransition(scaling=kernel_scaling),
        eps=pyabc.ListEpsilon(thresholds),
        sampler=pyabc.sampler.SingleCoreSampler(),
    )
    target = {"s": plain_ricker.summarize_one(observed) / scale}
    abc.new("sqlite://", target).stores_sum_stats = False
    with meter:
        history = abc.run(max_nr_populations=len(thresholds))
    draws, weight = history.get_distribution()
    return meter.report(draws[["log_r", "sigma"]].to_numpy(), weight)


if __name__ == "__main__":
    serve(run)
