"""A Gaussian mixture for weighted standard scores."""

import numpy as np
from scipy.special import logsumexp, softmax

from rayabc.results.ess import kish
from rayabc.results.weighted import covariance_root
from rayabc.samplers.importance.clusters import Cluster, split, whole

_MOST_PARTS = 16
_STEPS = 8
_STRAYS = 0.003


def fit_mixture(scores: np.ndarray, weight: np.ndarray) -> list[Cluster]:
    """Parts that share out the weights, which must sum to 1."""
    waiting = [whole(scores, weight)]
    parts: list[Cluster] = []
    while waiting:
        part = waiting.pop(0)
        room = len(parts) + len(waiting) + 2 <= _MOST_PARTS
        if room and (halves := split(part, scores[part.rows])):
            waiting += halves
        else:
            parts.append(part)
    # Splitting fixes each border early. Expectation-maximisation lets them all settle.
    for _ in range(_STEPS if len(parts) > 1 else 0):
        logs = _log_parts(parts, scores)
        shares = softmax(logs, axis=0) * weight
        sizes = np.array([kish(share + 1e-100) for share in shares])
        sound = (sizes >= min(scores.shape[1] + 2, sizes.max())) & (shares.sum(axis=1) > 1e-9)
        parts = [_part(scores, share) for share in softmax(logs[sound], axis=0) * weight]
    return parts


def log_density(parts: list[Cluster], points: np.ndarray) -> np.ndarray:
    """Up to a constant that depends on the dimension alone."""
    return logsumexp([*_log_parts(parts, points), log_strays(points)], axis=0)


def log_strays(points: np.ndarray) -> np.ndarray:
    """A little heavy-tailed mass, so that one stray point does not decide a comparison."""
    return np.log(_STRAYS) - 1.5 * np.log1p(points**2 / 2).sum(axis=1)


def whitened(part: Cluster, points: np.ndarray) -> np.ndarray:
    return (points - part.centre) @ np.linalg.inv(part.root).T


def log_volume(part: Cluster) -> float:
    return float(np.log(np.diag(part.root)).sum())


def _log_parts(parts: list[Cluster], points: np.ndarray) -> np.ndarray:
    heights = np.array([np.log(part.weight.sum()) - log_volume(part) for part in parts])
    squares = np.array([(whitened(part, points) ** 2).sum(axis=1) for part in parts])
    return heights[:, None] - squares / 2


def _part(scores: np.ndarray, share: np.ndarray) -> Cluster:
    rows = np.flatnonzero(share > 1e-7 * share.max())
    own = share[rows] / share[rows].sum()
    return Cluster(own @ scores[rows], covariance_root(scores[rows], own), rows, share[rows], 0)
