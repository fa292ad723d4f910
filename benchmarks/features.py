"""Every feature at a size `k`, on the g-and-k distribution, to which nothing was tuned.

`benchmarks.speed` times these. The experiment at the end takes them to the command line.
"""

import os
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import stats

import rayabc

N_VALUES = 600  # about 10 microseconds a simulation
PRIOR = {
    "a": stats.uniform(0, 10),
    "b": stats.loguniform(0.1, 10),
    "g": stats.uniform(0, 4),
    "kurtosis": stats.expon(scale=0.5),
}
TOLERANCE = 0.06


def quantiles_of_draws(n_quantiles, a, b, g, kurtosis, rng):
    z = rng.standard_normal((len(a), max(N_VALUES, n_quantiles)))
    skewed = (1 + 0.8 * np.tanh(g[:, None] * z / 2)) * (1 + z**2) ** kurtosis[:, None] * z
    ranks = ((np.arange(n_quantiles) + 0.5) / n_quantiles * z.shape[1]).astype(int)
    return np.sort(a[:, None] + b[:, None] * skewed)[:, ranks]


def _timed(folder, n_quantiles, a, b, g, kurtosis, rng):
    """Each process adds its simulator's CPU time to one file."""
    began = time.thread_time()
    # In small pieces, or the time would depend on the batch's size and on the allocator's mood.
    pieces = np.array_split(np.array([a, b, g, kurtosis]), len(a) // 20 + 1, axis=1)
    values = np.vstack([quantiles_of_draws(n_quantiles, *piece, rng) for piece in pieces])
    log = os.open(f"{folder}/seconds", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(log, np.float64(time.thread_time() - began).tobytes())
    os.close(log)
    return values


@cache
def problem(folder, n_quantiles=7):
    truth = np.array([[3], [1], [2], [0.5]])
    observed = quantiles_of_draws(n_quantiles, *truth, np.random.default_rng(0))[0]
    simulator = partial(_timed, str(folder), n_quantiles)
    return rayabc.Model(PRIOR, simulator, vectorized=True), observed


def stored(folder, k):
    return rayabc.load(Path(folder) / f"posterior {k}.nc")


def prepare(folder):
    for k in (1, 10):
        rayabc.save(SAMPLERS["Adaptive"](folder, k, 0, None), Path(folder) / f"posterior {k}.nc")


def _sampling(sampler_for, budget=None):
    def feature(folder, k, seed, pool, n_quantiles=7):
        options = {"seed": seed, "pool": pool, "max_simulations": budget and budget * k}
        return rayabc.sample(*problem(folder, n_quantiles), sampler_for(k), **options)

    return feature


def _checking(function, budget):
    def feature(folder, k, seed, pool):
        given = problem(folder)[0], stored(folder, 1)
        return function(*given, seed=seed, pool=pool, max_simulations=budget * k)

    return feature


def calibration(folder, k, seed, pool):
    sampler = rayabc.Rejection(rate=0.02, n_simulations=2000)
    return rayabc.calibration(problem(folder)[0], sampler, replicates=40 * k, seed=seed, pool=pool)


def check(folder, k, seed, pool):
    budget = {"replicates": 20 * k, "max_simulations": 600_000 * k}
    return rayabc.check(problem(folder)[0], stored(folder, 1), seed=seed, pool=pool, **budget)


def table(folder, k, seed, pool):
    model, observed = problem(folder)
    simulations = rayabc.simulate(model, 100_000 * k, seed=seed, pool=pool)
    return rayabc.nearest(simulations, observed, rate=0.005)


def compare(folder, k, seed, pool):
    model, observed = problem(folder)
    models = {"skewed": model, "less": model.replace(prior=PRIOR | {"g": stats.uniform(0, 1)})}
    return rayabc.compare(models, observed, seed=seed, pool=pool, max_simulations=100_000 * k)


def adjust(folder, k, seed, pool):
    return rayabc.adjust(stored(folder, k))


def save_and_load(folder, k, seed, pool):
    rayabc.save(stored(folder, k), Path(folder) / "copy.nc")
    return rayabc.load(Path(folder) / "copy.nc")


SAMPLERS = {
    "Rejection": _sampling(lambda k: rayabc.Rejection(rate=0.005 / k, n_simulations=100_000 * k)),
    "SMC": _sampling(lambda k: rayabc.SMC(TOLERANCE, n_particles=400 * k)),
    "MCMC": _sampling(lambda k: rayabc.MCMC(TOLERANCE, n_iterations=30_000 * k)),
    "Adaptive": _sampling(lambda k: rayabc.Adaptive(TOLERANCE, ess=1000 * k)),
    "SyntheticLikelihood": _sampling(lambda k: rayabc.SyntheticLikelihood(ess=10**5), 100_000),
    "fit": _sampling(lambda k: rayabc.Auto(), 100_000),
}
FEATURES = SAMPLERS | {
    "simulate, nearest": table,
    "ceiling": _checking(rayabc.ceiling, 10_000),
    "goodness_of_fit": _checking(rayabc.goodness_of_fit, 10_000),
    "calibration": calibration,
    "check": check,
    "compare": compare,
    "adjust": adjust,
    "save, load": save_and_load,
}


@rayabc.experiment
def feature(cell, folder="", number=0, k=1):
    """One feature, from the command line."""
    cell.call([*FEATURES.values()][number], folder, k)
    return {"done": 1}
