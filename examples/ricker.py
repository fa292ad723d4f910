"""Yearly counts of one population, with unknown carrying capacity and overdispersion.

On your own file, with a row for each year:

rayabc fit examples/ricker.py --data counts.csv --column count --check
"""

import numpy as np
from scipy import stats

import rayabc


def summaries(counts):
    logs = np.log1p(counts)
    centred = logs - logs.mean(axis=1, keepdims=True)
    squares = (centred**2).sum(axis=1) + 1e-9
    return {
        "level": logs.mean(axis=1),
        "spread": np.log(squares) / 2,
        "lag_1": (centred[:, 1:] * centred[:, :-1]).sum(axis=1) / squares,
        "lag_2": (centred[:, 2:] * centred[:, :-2]).sum(axis=1) / squares,
        "skew": (centred**3).sum(axis=1) / squares**1.5,
    }


def model(observed):
    """The series starts at the first count and is as long as the data."""

    def simulator(growth, capacity, process_sd, count_cv, rng):
        population = np.full((len(observed), len(growth)), max(observed[0], 1.0))
        for year in range(1, len(observed)):
            last = population[year - 1]
            population[year] = last * np.exp(rng.normal(growth * (1 - last / capacity), process_sd))
        # A gamma factor with mean 1 makes the Poisson counts negative binomial.
        factor = rng.gamma(count_cv**-2, count_cv**2, population.shape)
        return rng.poisson(population * factor).T

    prior = {
        "growth": stats.uniform(0, 2.5),
        "capacity": stats.loguniform(20, 2000),
        "process_sd": stats.uniform(0, 0.6),
        "count_cv": stats.uniform(0.01, 0.5),
    }
    return rayabc.Model(prior, simulator, summaries, vectorized=True)
