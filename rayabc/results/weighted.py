"""Statistics of weighted particles. Weights sum to 1."""

import numpy as np
from numpy.typing import ArrayLike

from rayabc.results.ess import kish


def mean_and_sd(values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = weight @ values
    return mean, np.sqrt(weight @ (values - mean) ** 2)


def quantiles(values: np.ndarray, weight: np.ndarray, levels: ArrayLike) -> np.ndarray:
    """An array of (level, column)."""
    levels = np.asarray(levels, dtype=float)
    return np.quantile(values, levels, axis=0, weights=weight, method="inverted_cdf")


def covariance_root(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The Cholesky factor of the covariance, kept full rank however few the particles."""
    offsets = values - weight @ values
    covariance = (offsets.T * weight) @ offsets
    floor = np.maximum((1e-13 * np.abs(values).max(axis=0)) ** 2, 1e-290)
    variance = np.maximum(np.diag(covariance), floor)
    doubt = max(float(shrinkage(kish(weight), values.shape[1])), 1e-12)
    return np.linalg.cholesky((1 - doubt) * covariance + doubt * np.diag(variance))


def shrinkage(size: ArrayLike, dims: int) -> np.ndarray:
    """How far to distrust a covariance from `size` particles.

    It fades fast, because even a little shrinkage would swamp a narrow ridge.
    """
    return np.exp(-np.maximum(np.asarray(size) - 1, 0) / (dims + 1))


def resample(weight: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """`n` indices in random order, by systematic resampling, which adds the least noise."""
    edges = np.cumsum(weight)
    points = (rng.random() + np.arange(n)) * (edges[-1] / n)
    return rng.permutation(np.minimum(np.searchsorted(edges, points, "right"), len(weight) - 1))
