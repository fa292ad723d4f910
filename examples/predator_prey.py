"""Lotka-Volterra cycles in yearly numbers of prey and predators, measured with error.

On your own file, with yearly rows of prey and predator numbers:

rayabc fit examples/predator_prey.py --data pelts.csv --column hare --column lynx --check
"""

import numpy as np
from scipy import stats

import rayabc

STEPS_PER_YEAR = 10


def summaries(numbers):
    logs = np.log(numbers)
    level, spread = logs.mean(axis=1), logs.std(axis=1)
    standard = (logs - level[:, None]) / spread[:, None]
    prey, predators = standard[..., 0], standard[..., 1]
    return {
        "prey_level": level[:, 0],
        "predator_level": level[:, 1],
        "prey_spread": np.log(spread[:, 0]),
        "predator_spread": np.log(spread[:, 1]),
        "lag_1": (standard[:, 1:] * standard[:, :-1]).mean(axis=(1, 2)),
        "lag_3": (standard[:, 3:] * standard[:, :-3]).mean(axis=(1, 2)),
        "prey_lead": (prey[:, :-1] * predators[:, 1:] - prey[:, 1:] * predators[:, :-1]).mean(1),
        "roughness": np.log(np.diff(logs, 3, axis=1).std(axis=(1, 2))),
    }


def model(observed):
    """`observed` has a row per year, and the columns prey and predators."""
    start = np.asarray(observed)[0, :, None]

    def simulator(prey_growth, predator_death, prey_balance, predator_balance, noise, rng):
        error = noise * rng.standard_normal((len(observed) + 1, 2, len(noise)))
        prey, predators = start * np.exp(error[0])
        path = []
        for _ in range(len(observed)):
            path.append((prey, predators))
            # Each species answers to the other's latest value, which keeps the cycles closed.
            for _ in range(STEPS_PER_YEAR):
                growth = prey_growth * (1 - predators / predator_balance)
                prey = prey * np.exp(growth / STEPS_PER_YEAR)
                growth = predator_death * (prey / prey_balance - 1)
                predators = predators * np.exp(growth / STEPS_PER_YEAR)
        return (np.array(path) * np.exp(error[1:])).transpose(2, 0, 1)

    prior = {
        "prey_growth": stats.loguniform(0.2, 2),
        "predator_death": stats.loguniform(0.2, 2),
        "prey_balance": stats.loguniform(10, 100),
        "predator_balance": stats.loguniform(10, 100),
        "noise": stats.loguniform(0.05, 0.8),
    }
    return rayabc.Model(prior, simulator, summaries, vectorized=True)
