"""The four samplers at a small size, and how far a posterior lies from a known answer."""

import numpy as np

import rayabc

SAMPLERS = {
    "Adaptive": lambda tolerance, size=1: rayabc.Adaptive(tolerance, ess=int(500 * size)),
    "Rejection": lambda tolerance, size=1: rayabc.Rejection(tolerance, n_draws=int(250 * size)),
    "SMC": lambda tolerance, size=1: rayabc.SMC(tolerance, n_particles=int(400 * size)),
    "MCMC": lambda tolerance, size=1: rayabc.MCMC(tolerance, n_iterations=4000, chains=3),
}


def errors_off(posterior, name, mean, sd, of=lambda x: x):
    """How many standard errors the posterior mean of `of(parameter)` lies from `mean`."""
    values = of(posterior.particles.sel(parameter=name).values)
    weight = posterior.weight.values
    ess = min(float(posterior.ess.min()), 1 / (weight @ weight))
    return abs(weight @ values - mean) / (sd / np.sqrt(ess))
