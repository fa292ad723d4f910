"""Distances that a run makes for itself, as it learns where the posterior lies."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.spatial import KDTree

from rayabc.adjustment.regression import Design
from rayabc.distances import Ruler, mad_scale
from rayabc.learning.projection import Projection, learning_targets, train
from rayabc.results.weighted import covariance_root
from rayabc.samplers.batch import Hits

_FOLDS = 2
_NEIGHBOURS = 5


class Metric(Protocol):
    """`observed` is the data in the metric's own summaries."""

    @property
    def name(self) -> str: ...
    @property
    def observed(self) -> np.ndarray: ...
    def offsets(self, hits: Hits) -> np.ndarray: ...
    def distance(self, hits: Hits) -> np.ndarray: ...
    def noise(self, summaries: np.ndarray, weight: np.ndarray) -> float:
        """What learning adds to the squared error of these particles' means, in variances."""
        ...


@dataclass(frozen=True, eq=False)
class Scaled:
    """The user's summaries, under the model's scale or a later one."""

    name: str
    ruler: Ruler

    @property
    def observed(self) -> np.ndarray:
        return self.ruler.observed / self.ruler.scale

    def offsets(self, hits: Hits) -> np.ndarray:
        return (hits.summaries - self.ruler.observed) / self.ruler.scale

    def distance(self, hits: Hits) -> np.ndarray:
        return self.ruler(hits.summaries)

    def noise(self, summaries: np.ndarray, weight: np.ndarray) -> float:
        return 0.0


def rescaled(ruler: Ruler, recent: np.ndarray) -> Scaled:
    """Each summary over its MAD in the latest simulations, near or not (Prangle 2017)."""
    scale = np.where(np.ptp(recent, axis=0) > 0, mad_scale(recent), ruler.scale)
    return Scaled("rescaled", Ruler(ruler.observed, scale, ruler.distance))


class Learned:
    """Predicted parameters, in units of the prediction's error.

    Each simulation is measured by a fit that never saw it. Otherwise the fit would pull its own
    rows towards their parameters, and the posterior would come out too narrow.
    """

    def __init__(self, name: str, training: Hits, observed: np.ndarray, seed: int) -> None:
        """`training` comes nearest first."""
        self.name = name
        targets = learning_targets(name, training.position)
        seen = np.vstack([training.summaries, observed])
        self._low, self._high = seen.min(axis=0), seen.max(axis=0)
        self._scale = mad_scale(seen)
        folds = training.serial % _FOLDS
        self._fits: list[Projection] = [
            train(name, training.summaries[folds != fold], targets[folds != fold], seed + fold)
            for fold in range(_FOLDS)
        ]
        self._training, self._data = training.summaries, observed
        self._anchors = np.vstack([fit(observed[None]) for fit in self._fits])
        self._axes = np.eye(targets.shape[1])
        self._axes = _informative_axes(self.offsets(training), targets)

    @property
    def observed(self) -> np.ndarray:
        return self._anchors.mean(axis=0) @ self._axes

    def offsets(self, hits: Hits) -> np.ndarray:
        result = np.empty((hits.n, self._anchors.shape[1]))
        for fold, fit in enumerate(self._fits):
            rows = hits.serial % _FOLDS == fold
            result[rows] = fit(hits.summaries[rows]) - self._anchors[fold]
        return result @ self._axes

    def distance(self, hits: Hits) -> np.ndarray:
        beyond = (hits.summaries - np.clip(hits.summaries, self._low, self._high)) / self._scale
        return np.linalg.norm(np.hstack([self.offsets(hits), beyond.clip(-1e100, 1e100)]), axis=1)

    def noise(self, summaries: np.ndarray, weight: np.ndarray) -> float:
        """The larger of what the fits' leverage foretells and what their disagreement shows."""
        n, foretold, gaps = len(self._training), 0.0, []
        for fit, anchor in zip(self._fits, self._anchors, strict=True):
            # Where the particles differ from the data, only the fit says that it is harmless.
            design = Design(fit.tamed(self._training), np.full(n, 1 / n), "ridge")
            gap = design(fit.tamed(self._data[None]))[0] - weight @ design(fit.tamed(summaries))
            foretold += (gap**2 / (design.variances + 1e-3)).sum() / n / _FOLDS
            gaps.append((weight @ fit(summaries) - anchor) @ self._axes)
        return max(foretold, float(np.var(gaps, axis=0, ddof=1).mean()) / _FOLDS)


def _informative_axes(predicted: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Directions that whiten the errors, less those along which nothing is predicted."""
    near = slice(max(len(targets) // 2, 2))
    errors = (targets - predicted)[near]
    spread = np.atleast_2d(np.cov(errors.T))
    white = np.linalg.inv(np.linalg.cholesky(spread + 1e-6 * np.eye(len(spread)))).T
    signal, axes = np.linalg.eigh(np.atleast_2d(np.cov((predicted @ white).T)))
    return white @ axes[:, signal >= min(0.03, signal.max())]


def entropies(position: np.ndarray, samples: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The entropy of each (rows, weights) sample, up to a shared constant, from the distances to
    nearest neighbours. The least marks the most informative summaries (Nunes and Balding 2010)."""
    result = []
    for rows, weight in samples:
        root = covariance_root(position[rows], weight)
        white = position[rows] @ np.linalg.inv(root).T
        gaps, neighbours = KDTree(white).query(white, _NEIGHBOURS + 1)
        log_volume = white.shape[1] * np.log(gaps[:, -1] + 1e-300) + np.log(np.diag(root)).sum()
        result.append(weight @ (log_volume - np.log(weight[neighbours[:, 1:]].sum(axis=1))))
    return np.array(result)
