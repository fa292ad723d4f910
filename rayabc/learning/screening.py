"""Find the summaries that say nothing, before a fit can find patterns in their noise."""

import numpy as np
from scipy.special import ndtr
from scipy.stats import false_discovery_control

from rayabc.results.ess import standardised

_FALSE_DISCOVERIES = 0.2
_MOST_PRODUCTS = 2e10


def relevant(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The columns related to a target: alone, given the others, or times another. All, if none is.

    Benjamini and Hochberg's rule lowers the bar where many summaries each say a little.
    """
    n, k = inputs.shape
    if n < 2 * k or n * k * k * targets.shape[1] > _MOST_PRODUCTS:
        return np.ones(k, dtype=bool)
    inputs, targets = (standardised(values, np.full(n, 1 / n)) for values in (inputs, targets))
    own_parts = inputs @ np.linalg.inv(inputs.T @ inputs + 1e-6 * n * np.eye(k))
    residuals = (targets - inputs @ (own_parts.T @ targets)) * np.sqrt(n / (n - k))
    products = [_scores(inputs * left[:, None], inputs, inputs) for left in residuals.T]
    tests = [
        _scores(inputs, targets, targets),
        _scores(own_parts, targets, residuals),
        np.hstack(products),
    ]
    chances = [2 * ndtr(-np.abs(scores).max(axis=1)) * scores.shape[1] for scores in tests]
    chance = np.fmin(len(tests) * np.min(chances, axis=0), 1)
    passing = np.atleast_1d(false_discovery_control(chance)) <= _FALSE_DISCOVERIES
    return passing | ~passing.any()


def _scores(left: np.ndarray, right: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """Each sum of products, in standard errors."""
    return left.T @ right / np.sqrt((left**2).T @ scatter**2 + 1e-300)
