"""Gaussian densities of the observed summaries, from repeated simulations at each point."""

from typing import NamedTuple

import numpy as np

_NUMBERS_PER_PASS = 2**20
# Keeps summaries that are functions of each other from making a matrix singular.
_RIDGE = 1e-9


class Moments(NamedTuple):
    """A row for each point, over its simulations that did not fail.

    Attributes:
        offset: Their mean, less the observed summaries.
        covariance: Divided by their number, not one fewer. The noise in the mean makes up the rest.
        step: The smallest difference between two of a summary's values, or inf if it is constant.
        example: One of them.
    """

    successes: np.ndarray
    offset: np.ndarray
    covariance: np.ndarray
    step: np.ndarray
    example: np.ndarray

    @classmethod
    def of(cls, summaries: np.ndarray, observed: np.ndarray) -> "Moments":
        """From an array of (point, repeat, summary)."""
        good = np.isfinite(summaries).all(axis=2)
        successes = good.sum(axis=1)
        example = summaries[np.arange(len(good)), good.argmax(axis=1)]
        filled = np.where(good[:, :, None], summaries, example[:, None])
        count = np.maximum(successes, 1)[:, None]
        with np.errstate(all="ignore"):
            centred = filled - example[:, None]
            shift = centred.sum(axis=1) / count
            centred = (centred - shift[:, None]) * good[:, :, None]
            covariance = centred.transpose(0, 2, 1) @ centred / count[:, :, None]
            steps = np.diff(np.sort(filled, axis=1), axis=1)
            real = steps > 1e-12 * np.abs(filled).max(axis=1, keepdims=True)
            offset = example - observed + shift
        successes[~np.isfinite(covariance).all(axis=(1, 2))] = 0
        return cls(successes, offset, covariance, np.where(real, steps, np.inf).min(1), example)

    @staticmethod
    def join(parts: list["Moments"]) -> "Moments":
        return Moments._make(map(np.concatenate, zip(*parts, strict=True)))


class Densities(NamedTuple):
    """A row for each point. `misfit` is the squared Mahalanobis distance of the observed data."""

    log_likelihood: np.ndarray
    misfit: np.ndarray
    shrinkage: np.ndarray


def densities(
    moments: Moments,
    observed: np.ndarray,
    repeats: int,
    shrinkage: float | None,
    pooling: np.ndarray,
) -> Densities:
    """The Gaussian density at each point, times the share of its simulations that succeeded.

    Correlations are shrunk towards their mean under the weights `pooling`. Shrinking towards zero,
    as is usual, would count the evidence of correlated summaries several times over. A
    `shrinkage` of None is the share of each point's departure from that mean that noise explains.
    """
    n, k = moments.offset.shape
    result = Densities(np.full(n, -np.inf), np.zeros(n), np.zeros(n))
    rows = np.flatnonzero(moments.successes >= (k + 2 if shrinkage == 0 else 4))
    passes = np.array_split(rows, len(rows) * k * k // _NUMBERS_PER_PASS + 1)
    floor, pooled = _least_variance(moments, observed), np.eye(k)
    if shrinkage != 0 and (total := pooling[rows].sum()) > 0:
        pooled = sum(
            np.tensordot(pooling[part] / total, _split(moments.covariance[part], floor)[1], 1)
            for part in passes
        )
        # A point's worth of the identity keeps it full rank when few points hold the weight.
        doubt = np.exp(-repeats * total**2 / (pooling[rows] ** 2).sum() / k)
        pooled = (1 - doubt) * pooled + doubt * np.eye(k)
    whiten = np.linalg.inv(np.linalg.cholesky(pooled))
    for part in passes:
        sd, correlation = _split(moments.covariance[part], floor)
        if shrinkage is None:
            departure = ((whiten @ (correlation - pooled) @ whiten.T) ** 2).sum(axis=(1, 2))
            noise = k * (k - 1) / (moments.successes[part] - 1)
            result.shrinkage[part] = noise / np.maximum(departure, noise + 1e-300)
        else:
            result.shrinkage[part] = shrinkage
        correlation += result.shrinkage[part, None, None] * (pooled - correlation)
        root = np.linalg.cholesky(correlation)
        standard = np.clip(moments.offset[part], -1e100 * sd, 1e100 * sd) / sd
        result.misfit[part] = (np.linalg.solve(root, standard[:, :, None]) ** 2).sum(axis=(1, 2))
        log_volume = np.log(sd * np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        result.log_likelihood[part] = (
            np.log(moments.successes[part] / repeats)
            - log_volume
            - (result.misfit[part] + k * np.log(2 * np.pi)) / 2
        )
    return result


def _least_variance(moments: Moments, observed: np.ndarray) -> np.ndarray:
    """A count stands for the interval around it, so a run of equal counts is no infinite spike."""
    step = moments.step.min(axis=0)
    return np.where(step < 1e150, step, 0) ** 2 / 12 + (1e-13 * observed) ** 2 + 1e-200


def _split(covariance: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standard deviations and correlations."""
    sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2) + floor)
    correlation = covariance / sd[:, :, None] / sd[:, None, :]
    diagonal = np.arange(len(floor))
    correlation[:, diagonal, diagonal] = 1 + _RIDGE
    return sd, correlation
