"""Weights that centre the simulated summaries on the data.

Where the data are unusual under the prior, most near misses fall on one side of them, and drag
the posterior towards the prior. Any weight that depends on the summaries alone is a valid kernel,
so an exponential tilt can even them out without moving a particle.
"""

import numpy as np
from scipy import optimize
from scipy.special import logsumexp, softmax

from rayabc.adjustment.regression import Design
from rayabc.results.ess import kish

# The share of the particles' worth that a tilt must leave.
_LEAST_KEPT = 0.6


def tilt(offsets: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A factor for each row of `offsets`, fitted to the first rows, whose `weight` is given."""
    near = slice(len(weight))
    design = Design(offsets[near], weight, "ridge")
    if not design.variances.size:
        return np.ones(len(offsets))
    rows = (design(offsets) - design(0 * offsets[:1])) / np.sqrt(design.variances + 1e-3)
    logs, doubt = np.log(weight + 1e-300), 0.01 + rows.shape[1] / kish(weight)

    def cost(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        tilted = logs + rows[near] @ slopes
        gradient = softmax(tilted) @ rows[near] + doubt * slopes
        return logsumexp(tilted) + doubt * slopes @ slopes / 2, gradient

    start = np.zeros(rows.shape[1])
    exponent = rows @ optimize.minimize(cost, start, jac=True, method="L-BFGS-B").x
    while kish(softmax(logs + exponent[near])) < _LEAST_KEPT * kish(weight):
        exponent *= 0.8
    # Rows far from those it was fitted to must not take over.
    low, high = exponent[near].min(), exponent[near].max()
    return np.exp(np.clip(exponent - high, max(2 * (low - high), -100), min((high - low) / 2, 2)))
