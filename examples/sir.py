"""A stochastic SIR epidemic in a closed group, from the number who are ill on each day.

On your own file, with a row for each day:

rayabc fit examples/sir.py --data outbreak.csv --column in_bed --check
"""

import numpy as np
from scipy import stats

import rayabc

POPULATION = 763
DAYS = 14
STEPS_PER_DAY = 6


def simulator(r0, days_ill, first_cases, rng):
    susceptible, ill = POPULATION - first_cases, first_cases
    rate = 1 / (days_ill * STEPS_PER_DAY)
    daily = []
    for _ in range(DAYS):
        for _ in range(STEPS_PER_DAY):
            infected = rng.binomial(susceptible, -np.expm1(-r0 * rate * ill / POPULATION))
            recovered = rng.binomial(ill, rate)
            susceptible, ill = susceptible - infected, ill + infected - recovered
        daily.append(ill)
    return np.column_stack(daily)


def summaries(ill):
    days = np.arange(DAYS)
    total = ill.sum(axis=1) + 1
    centre = ill @ days / total
    return {
        "peak": ill.max(axis=1),
        "total": total,
        "centre": centre,
        "duration": np.sqrt((ill * (days - centre[:, None]) ** 2).sum(axis=1) / total),
        "start": np.log1p(ill[:, :3].sum(axis=1)),
        "end": np.log1p(ill[:, -2:].sum(axis=1)),
    }


model = rayabc.Model(
    prior={
        "r0": stats.uniform(1, 7),
        "days_ill": stats.uniform(0.5, 5.5),
        "first_cases": stats.randint(1, 6),
    },
    simulator=simulator,
    summaries=summaries,
    vectorized=True,
)
