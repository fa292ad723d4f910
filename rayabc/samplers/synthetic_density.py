"""Gaussian densities of the observed summaries, from repeated simulations at each point."""

from typing import NamedTuple

import numpy as np

from rayabc.results.ess import kish
from rayabc.results.weighted import quantiles

_NUMBERS_PER_PASS = 2**20
# Summaries with the same noise would make a matrix singular. The share of the typical variance
# that prevents it is the same at all points, so that it favours none of them.
_RIDGE, _ROUNDING = 1e-8, 1e-12
_FAR = 1e50


class Moments(NamedTuple):
    """A row for each point, over its simulations that did not fail.

    Attributes:
        offset: Their mean, less the observed summaries.
        covariance: Divided by their number, not one fewer. The noise in the mean makes up the rest.
        step: The smallest difference between two of a summary's values, or inf if it is constant.
        example: One of them.
        skewness, kurtosis: Of each summary. Both are near 0 for a Gaussian one.
    """

    successes: np.ndarray
    offset: np.ndarray
    covariance: np.ndarray
    step: np.ndarray
    example: np.ndarray
    skewness: np.ndarray
    kurtosis: np.ndarray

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
            standard = centred / np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))[:, None]
            cubes = standard * standard * standard
            shape = cubes.sum(axis=1) / count, (cubes * standard).sum(axis=1) / count - 3
        successes[~np.isfinite(covariance).all(axis=(1, 2))] = 0
        step = np.where(real, steps, np.inf).min(axis=1)
        skewness, kurtosis = np.where(np.isfinite(step) & np.isfinite(shape), shape, 0)
        return cls(successes, offset, covariance, step, example, skewness, kurtosis)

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

    The summaries are first decorrelated by their mean covariance under the weights `pooling`, and
    only the correlation that is left is shrunk. Shrinking their own correlations would count the
    same evidence several times over. A `shrinkage` of None is the share that noise explains.
    """
    n, k = moments.offset.shape
    result = Densities(np.full(n, -np.inf), np.zeros(n), np.zeros(n))
    rows = np.flatnonzero(moments.successes >= (k + 2 if shrinkage == 0 else 4))
    if not len(rows):
        return result
    passes = np.array_split(rows, len(rows) * k * k // _NUMBERS_PER_PASS + 1)
    floor = _least_variance(moments, observed)
    pooling = pooling + 1e-300
    pooling /= pooling[rows].sum()
    variances = np.diagonal(moments.covariance, axis1=1, axis2=2)[rows] + floor
    typical = np.sqrt(quantiles(variances, pooling[rows], [0.5])[0])
    offset = np.clip(moments.offset, -(_FAR**2) * typical, _FAR**2 * typical) / typical

    def relative(part: np.ndarray, least: np.ndarray) -> np.ndarray:
        sd, correlation = _split(moments.covariance[part], least)
        sd = np.minimum(sd, _FAR * typical) / typical
        return correlation * sd[:, :, None] * sd[:, None, :]

    some = passes[0][:200]
    kept = _independent(relative(some, 1e-30 * typical**2), offset[some])
    floor, k = floor + _RIDGE * typical**2, len(kept)
    pooled = np.sum([_total_shape(relative(part, floor), pooling[part]) for part in passes], 0)
    square = _whitening(pooled[np.ix_(kept, kept)], repeats * kish(pooling[rows]))
    whiten = square @ np.eye(len(typical))[kept]
    log_unit = np.log(typical[kept]).sum() - np.linalg.slogdet(square)[1]
    for part in passes:
        sd, correlation = _split(whiten @ relative(part, floor) @ whiten.T, 0)
        departure = correlation - np.eye(k)
        if shrinkage is None:
            noise = k * (k - 1) / (moments.successes[part] - 1)
            squares = (departure**2).sum(axis=(1, 2))
            result.shrinkage[part] = noise / np.maximum(squares, noise + 1e-300)
        else:
            result.shrinkage[part] = shrinkage
        root = np.linalg.cholesky(correlation - result.shrinkage[part, None, None] * departure)
        standard = (offset[part] @ whiten.T / sd)[:, :, None]
        result.misfit[part] = (np.linalg.solve(root, standard) ** 2).sum(axis=(1, 2))
        log_volume = log_unit + np.log(sd * np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        result.log_likelihood[part] = (
            np.log(moments.successes[part] / repeats)
            - log_volume
            - (result.misfit[part] + k * np.log(2 * np.pi)) / 2
        )
    return result


def _independent(covariance: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The summaries that are left without those that are weighted sums of the others."""
    from scipy import linalg

    about_observed = covariance + offset[:, :, None] * offset[:, None, :]
    _, (shape,) = _split(_total_shape(about_observed, np.ones(len(offset)))[None], 1e-300)
    triangle, order = linalg.qr(shape, mode="r", pivoting=True)
    return np.sort(order[np.abs(np.diag(triangle)) > 100 * _ROUNDING])


def _total_shape(covariance: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A weighted sum in which no matrix counts for more by being large."""
    return np.tensordot(weight / np.trace(covariance, axis1=1, axis2=2), covariance, 1)


def _whitening(covariance: np.ndarray, simulations: float) -> np.ndarray:
    """The matrix that decorrelates the summaries while mixing them least."""
    (sd,), (correlation,) = _split(covariance[None], 0)
    values, vectors = np.linalg.eigh(correlation)
    # A little of the identity keeps it full rank when few simulations hold the weight.
    doubt = np.exp(-simulations / len(sd))
    return (vectors / np.sqrt((1 - doubt) * values + doubt)) @ vectors.T / sd


def _least_variance(moments: Moments, observed: np.ndarray) -> np.ndarray:
    """A count stands for the interval around it, so a run of equal counts is no infinite spike."""
    step = moments.step.min(axis=0)
    return np.where(step < 1e150, step, 0) ** 2 / 12 + (1e-13 * observed) ** 2 + 1e-200


def _split(covariance: np.ndarray, floor: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Standard deviations and correlations."""
    sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2) + floor)
    correlation = covariance / sd[:, :, None] / sd[:, None, :]
    diagonal = np.arange(sd.shape[1])
    correlation[:, diagonal, diagonal] = 1 + _ROUNDING
    return sd, correlation
