"""Describe weighted particles by a few Gaussians: split one in two while that clearly helps."""

from typing import NamedTuple

import numpy as np

from rayabc.results.ess import kish, standardised
from rayabc.results.weighted import covariance_root, shrinkage

MAX_CLUSTERS = 31
_MAX_DIMS = 30
_STEPS = 7
_CAUTION = 2
_WORTHWHILE_GAIN = 0.08  # in log density per particle


class Cluster(NamedTuple):
    """`root` is the Cholesky factor of its covariance, and `weight` its part of each row's."""

    centre: np.ndarray
    root: np.ndarray
    rows: np.ndarray
    weight: np.ndarray
    depth: int
    is_leaf: bool = True


def find_clusters(position: np.ndarray, weight: np.ndarray) -> list[Cluster]:
    """The whole, then its halves, and so on down to parts that follow each mode and bend.

    The weights must sum to 1.
    """
    # Parts are fitted with extra weight on outlying particles, or none would reach a bend's tips.
    outlying = weight * (0.3 + (standardised(position, weight) ** 2).mean(axis=1))
    clusters = [whole(position, outlying / outlying.sum())]
    for i, cluster in enumerate(clusters):
        if len(clusters) < MAX_CLUSTERS and (
            halves := split(cluster, position[cluster.rows], _CAUTION)
        ):
            clusters[i] = cluster._replace(is_leaf=False)
            clusters += halves
    return [whole(position, weight)._replace(is_leaf=len(clusters) == 1), *clusters[1:]]


def squared_radii(position: np.ndarray, centres: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Squared Mahalanobis distances, as (cluster, row)."""
    return ((np.linalg.inv(roots) @ (position.T - centres[:, :, None])) ** 2).sum(axis=1)


def whole(position: np.ndarray, weight: np.ndarray) -> Cluster:
    rows = np.arange(len(position))
    return Cluster(weight @ position, covariance_root(position, weight), rows, weight, 0)


def split(cluster: Cluster, position: np.ndarray, caution: float = 1) -> list[Cluster] | None:
    """Two halves, if they fit clearly better. `caution` multiplies the evidence needed."""
    dims, size = position.shape[1], kish(cluster.weight)
    if size < 4 * (dims + 1) * (caution if cluster.depth else 1) or dims > _MAX_DIMS:
        return None
    weight = cluster.weight / cluster.weight.sum()
    white = (position - cluster.centre) @ np.linalg.inv(cluster.root).T
    fit = _fit_pairs(white, weight, _first_guesses(white, weight), caution)
    gains = (fit.log_density + (white**2).sum(axis=1) / 2) * weight
    gain = gains.sum(axis=1)
    if caution > 1:  # one heavy particle must not win a cluster of its own
        gain -= gains.max(axis=1)
    best = gain.argmax()
    free_numbers = (dims + 1) * (dims + 2) / 2
    if gain[best] < max(free_numbers / 2 * np.log(size) / size, caution * _WORTHWHILE_GAIN):
        return None
    halves = []
    for side in range(2):
        member = fit.membership[side, best] > 1e-3
        if not member.any():
            return None
        halves.append(
            Cluster(
                cluster.centre + cluster.root @ fit.centre[side, best],
                cluster.root @ np.linalg.cholesky(fit.covariance[side, best]),
                cluster.rows[member],
                (cluster.weight * fit.membership[side, best])[member],
                cluster.depth + 1,
            )
        )
    return halves


def _first_guesses(white: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Ways to cut, as (guess, row).

    Two equal modes lie along the axis of least kurtosis and unequal ones along that of most. A
    stray particle may be all there is yet of a mode, and a narrow mode may sit inside a wide one.
    """
    squares = (white**2).sum(axis=1)
    _, axes = np.linalg.eigh((white.T * (weight * squares)) @ white)
    farthest = white[squares.argmax()]
    return np.array(
        [
            white @ axes[:, 0] > 0,
            white @ axes[:, -1] > 0,
            white @ farthest > 0.6 * squares.max(),
            squares > 0.7 * white.shape[1],
        ],
        dtype=float,
    )


class _Pairs(NamedTuple):
    """Fits of two Gaussians, with leading axes (side, guess); `log_density` has (guess, row)."""

    centre: np.ndarray
    covariance: np.ndarray
    membership: np.ndarray
    log_density: np.ndarray


def _fit_pairs(
    white: np.ndarray, weight: np.ndarray, guesses: np.ndarray, caution: float
) -> _Pairs:
    """Expectation-maximisation from all the guesses at once."""
    n, dims = white.shape
    products = (white[:, :, None] * white[:, None, :]).reshape(n, -1)
    features = np.hstack([np.ones((n, 1)), white, products])
    weighted_features, squared_weight = features * weight[:, None], weight**2
    membership, floor = np.array([guesses, 1 - guesses]), 1e-13 * np.eye(dims)
    for _ in range(_STEPS):
        sums = membership @ weighted_features
        mass = sums[..., :1] + 1e-100
        centre = sums[..., 1 : dims + 1] / mass
        covariance = (sums[..., dims + 1 :] / mass).reshape(2, -1, dims, dims)
        covariance -= centre[..., :, None] * centre[..., None, :]
        # A side with few particles borrows the shape that the two have in common.
        pooled = (mass[..., None] * covariance).sum(axis=0)
        size = mass[..., 0] ** 2 / (membership @ squared_weight + 1e-200)
        covariance += (
            shrinkage(size / caution, dims)[..., None, None] * (pooled - covariance) + floor
        )
        precision = np.linalg.inv(covariance)
        linear = (precision @ centre[..., None])[..., 0]
        log_volume = np.linalg.slogdet(covariance)[1]
        constant = np.log(mass) - (log_volume + (linear * centre).sum(axis=-1))[..., None] / 2
        quadratic = precision.reshape(2, -1, dims * dims) / -2
        log_parts = np.concatenate([constant, linear, quadratic], axis=-1) @ features.T
        first = 0.5 + 0.5 * np.tanh((log_parts[0] - log_parts[1]) / 2)
        membership = np.array([first, 1 - first])
    return _Pairs(centre, covariance, membership, np.logaddexp(*log_parts))
