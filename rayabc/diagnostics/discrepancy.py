"""How far the observed summaries lie from simulated ones, and how far simulated ones do."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from rayabc.distances import Ruler, mad_scale

_NEIGHBOUR_SHARE, _FEWEST_NEIGHBOURS = 0.05, 100
_FIT_EMPHASIS = 3
_MOST_CORRELATED = 1000
_RIDGE = 1e-8


class Test(NamedTuple):
    statistic: float
    null: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Test":
        """From the observed value, then the simulated ones. Rounding must not break ties."""
        values = np.round(values, 10)
        return cls(float(values[0]), values[1:])

    @property
    def p_value(self) -> float:
        return (1 + np.count_nonzero(self.null >= self.statistic)) / (len(self.null) + 1)


def in_mad_units(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    return np.clip((values - np.median(reference, axis=0)) / mad_scale(reference), -1e8, 1e8)


def local_test(
    observed: np.ndarray,
    position: np.ndarray,
    summaries: np.ndarray,
    weight: np.ndarray,
    n_null: int,
    rng: np.random.Generator,
) -> Test:
    """The Mahalanobis distance from the nearest simulations, under their own covariance.

    The null comes from simulations that point to the same parameters as the data do. That takes
    out the directions that fitting can absorb, which would otherwise be noise. `weight` turns
    the simulations' proposal into the prior.
    """
    values = in_mad_units(np.vstack([summaries, observed]), summaries)
    estimate = _estimates(np.clip(values, -6, 6), position)
    alike = np.argsort(((estimate[:-1] - estimate[-1]) ** 2).sum(axis=1))[: 2 * n_null]
    chosen = alike[np.argsort(rng.standard_exponential(len(alike)) / weight[alike])[:n_null]]
    rows = np.append(len(summaries), chosen)

    places = np.hstack([_FIT_EMPHASIS * estimate, values])
    # Single precision is quicker, and fine enough near an origin among the neighbours.
    places = (places - np.median(places[chosen], axis=0)).astype(np.float32)
    apart = -2 * places[rows] @ places[:-1].T
    apart += (places[:-1] ** 2).sum(axis=1)
    apart[np.arange(1, len(rows)), chosen] = np.inf
    size = max(int(_NEIGHBOUR_SHARE * len(summaries)), _FEWEST_NEIGHBOURS, 15 * len(observed))
    near = values.take(np.argpartition(apart, size, axis=1)[:, :size], axis=0)
    centre = np.full(size, 1 / size) @ near
    near -= centre[:, None]
    covariance = near.transpose(0, 2, 1) @ near / size
    diagonal = np.einsum("nii->ni", covariance)
    diagonal += _RIDGE * (1 + diagonal)
    offset = values[rows] - centre
    return Test.of(np.vecdot(offset, np.linalg.solve(covariance, offset[..., None])[..., 0]))


def _estimates(values: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Each row's linear estimate of the parameters, whitened. The last row has no `position`."""
    values = values - values[:-1].mean(axis=0)
    estimate = values @ np.linalg.lstsq(values[:-1], in_mad_units(position, position))[0]
    variances, axes = np.linalg.eigh(estimate[:-1].T @ estimate[:-1] / len(position))
    return estimate @ (axes / np.sqrt(np.maximum(variances, 1e-6)))


def pulls(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's offset from the mean in sds, and that offset times the inverse correlation."""
    offset = values - values.mean(axis=0)
    sd = offset.std(axis=0)
    offset /= np.where(sd > 0, sd, 1)
    n, k = offset.shape
    if k > _MOST_CORRELATED:
        return offset, offset
    doubt = min(_RIDGE + (k / n) ** 2, 1)
    correlation = (1 - doubt) * offset.T @ offset / n + doubt * np.eye(k)
    return offset, np.linalg.solve(correlation, offset.T).T


def predictive_test(observed: np.ndarray, predictive: np.ndarray) -> Test:
    """The Mahalanobis distance among simulations at posterior draws, the data counted as one."""
    values = in_mad_units(np.vstack([observed, predictive]), predictive)
    return Test.of(np.vecdot(*pulls(values)))


def acceptance_test(ruler: Ruler, predictive: np.ndarray, table: np.ndarray, kept: int) -> Test:
    """The distance of the last row that rejection would keep from `table`."""
    data = np.vstack([ruler.observed, predictive])
    if ruler.distance is None:
        values = KDTree(table / ruler.scale).query(data / ruler.scale, [kept])[0][:, 0]
    else:
        rulers = (Ruler(row, ruler.scale, ruler.distance) for row in data)
        values = np.array([np.partition(each(table), kept - 1)[kept - 1] for each in rulers])
    return Test(float(values[0]), values[1:])
