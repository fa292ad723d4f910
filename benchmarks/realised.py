"""What repeated runs of a sampler are really worth."""

from typing import Any, NamedTuple

import numpy as np

from rayabc.results.weighted import mean_and_sd


class Estimate(NamedTuple):
    """One run, or with a leading axis many."""

    mean: Any
    sd: Any
    ess: Any
    simulations: Any
    cpu_seconds: Any
    rare_mass: Any = np.nan


def estimate(posterior, rare=None) -> Estimate:
    particles, weight = posterior.particles.values, posterior.weight.values
    return Estimate(
        *mean_and_sd(particles, weight),
        posterior.ess.values,
        posterior.attrs["n_simulations"] + posterior.attrs["n_unneeded"],
        posterior.attrs["cpu_seconds"],
        weight @ rare(particles) if rare else np.nan,
    )


def stacked(runs) -> Estimate:
    return Estimate(*map(np.array, zip(*runs, strict=True)))


def realised_ess(runs: Estimate, mean, sd) -> np.ndarray:
    """By parameter: the posterior variance over the mean squared error of the estimated mean."""
    return np.square(sd) / ((runs.mean - mean) ** 2).mean(axis=0)


def honesty(runs: Estimate, mean, sd) -> np.ndarray:
    """By parameter: reported over realised ESS, which is the mean squared z-score."""
    return (runs.ess * ((runs.mean - mean) / sd) ** 2).mean(axis=0)
