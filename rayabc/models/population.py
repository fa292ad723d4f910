"""The noisy Ricker map of Wood (2010) and three sets of summaries for its counts."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rayabc.errors import InputError

CHAOTIC_NAMES = ("mean", "zeros", "b1", "b2", "residual_sd")


def ricker(
    log_r: ArrayLike,
    sigma: ArrayLike,
    rng: np.random.Generator,
    *,
    size: ArrayLike = math.inf,
    phi: float = 10.0,
    n_counts: int = 50,
    burn_in: int = 0,
) -> np.ndarray:
    """Counts of shape (n, n_counts) for n parameter values, or (n_counts,) for plain numbers.

    From N = 1, each step multiplies N by exp(log_r - N + e), with e ~ Normal(0, sigma). After
    `burn_in` steps, each N gives a count with mean m = phi N and variance m + m² / size: negative
    binomial, or Poisson where `size` is infinite. The defaults are those of `ricker_short`.
    """
    from rayabc.models import kernels

    rows = np.broadcast(log_r, sigma, size)
    parameters = np.empty((3, *rows.shape))
    parameters[0], parameters[1], parameters[2] = log_r, sigma, size
    log_rs, sigmas, sizes = parameters.reshape(3, -1)
    if burn_in < 0 or n_counts < 1:
        raise InputError(f"Cannot discard {burn_in} steps and then make {n_counts} counts.")
    means = kernels.expected_counts(log_rs, sigmas, rng, float(phi), burn_in, n_counts)
    dispersed = sizes != math.inf
    if dispersed.any():
        if not sizes.min() > 0:
            raise InputError(f"size must be above 0, not {sizes.min()}.")
        shape = sizes[dispersed, None]
        means[dispersed] *= rng.standard_gamma(shape, (len(shape), n_counts)) / shape
    return kernels.poisson(means, rng).reshape(*rows.shape, n_counts)


def stable_summaries(counts: ArrayLike) -> dict[str, np.ndarray]:
    """The mean, coefficient of variation and lag-1 autocorrelation along the last axis."""
    counts = np.asarray(counts, dtype=float)
    mean = counts.mean(axis=-1)
    return {
        "mean": mean,
        "cv": counts.std(axis=-1, ddof=1) / np.maximum(mean, 1e-8),
        "autocorrelation": _autocorrelation(counts),
    }


def chaotic_summaries(counts: ArrayLike) -> dict[str, np.ndarray]:
    """The mean, the number of zeros, and a quadratic autoregression of counts ** 0.3.

    `b1`, `b2` and `residual_sd` are 0 for a series with too few distinct values to fit.
    """
    from rayabc.models import kernels

    counts = np.asarray(counts)
    series = np.ascontiguousarray(counts, np.int64 if counts.dtype.kind in "iu" else float)
    values = kernels.chaotic_summaries(series.reshape(-1, counts.shape[-1]))
    return dict(zip(CHAOTIC_NAMES, values.reshape(5, *counts.shape[:-1]), strict=True))


def short_summaries(counts: ArrayLike) -> dict[str, np.ndarray]:
    """The mean, the sd and lag-1 autocorrelation of log(1 + counts), and the share of zeros."""
    counts = np.asarray(counts, dtype=float)
    logs = np.log1p(counts)
    return {
        "mean": counts.mean(axis=-1),
        "log_sd": logs.std(axis=-1),
        "log_autocorrelation": _autocorrelation(logs),
        "zero_share": (counts == 0).mean(axis=-1),
    }


def _autocorrelation(series: np.ndarray) -> np.ndarray:
    # Shifting first makes a constant series exactly 0, whatever its mean rounds to.
    centred = series - series[..., :1]
    centred -= centred.mean(axis=-1, keepdims=True)
    squares = np.vecdot(centred, centred)
    return np.vecdot(centred[..., :-1], centred[..., 1:]) / np.where(squares == 0, 1, squares)
