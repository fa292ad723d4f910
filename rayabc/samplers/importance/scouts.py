"""Keep watch on places that came near the data but lie apart from the posterior found so far.

A small mode shows first as a lone near miss, and a falling tolerance would forget it before any
proposal looked again. Such places are found by nearest-better clustering (Preuss 2010): the best
particle of a basin lies unusually far from any better one.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import chdtri

from rayabc.samplers.importance.archive import Archive
from rayabc.samplers.importance.clusters import squared_radii

_MAX_SCOUTS = 3
_MAX_CANDIDATES = 300
_MAX_NEIGHBOURS = 3000


class Scouts(NamedTuple):
    """Gaussians to explore, each with the smallest distance seen there."""

    centres: np.ndarray
    roots: np.ndarray
    distance: np.ndarray

    @classmethod
    def none(cls, dims: int) -> "Scouts":
        return cls(np.empty((0, dims)), np.empty((0, dims, dims)), np.empty(0))


def post_scouts(
    archive: Archive, centres: np.ndarray, roots: np.ndarray, earlier: Scouts
) -> Scouts:
    """The most promising places that the clusters at `centres` do not reach, earlier ones too."""
    edge = chdtri(centres.shape[1], 2e-3)
    posts = _basins(archive, centres, roots, edge)
    unreached = squared_radii(earlier.centres, centres, roots).min(axis=0) > edge
    posts += [
        post for post, keep in zip(zip(*earlier, strict=True), unreached, strict=True) if keep
    ]
    chosen: list[tuple[np.ndarray, np.ndarray, float]] = []
    for post in sorted(posts, key=lambda post: post[2]):
        if all(squared_radii(post[0][None], c[None], r[None]) > edge for c, r, _ in chosen):
            chosen.append(post)
    if not chosen:
        return Scouts.none(centres.shape[1])
    return Scouts._make(map(np.array, zip(*chosen[:_MAX_SCOUTS], strict=True)))


def _basins(
    archive: Archive, centres: np.ndarray, roots: np.ndarray, edge: float
) -> list[tuple[np.ndarray, np.ndarray, float]]:
    position, dims = archive.hits.position[:_MAX_NEIGHBOURS], centres.shape[1]
    radii = squared_radii(position, centres, roots)
    outside = np.flatnonzero(radii.min(axis=0) > edge)[:_MAX_CANDIDATES]
    found = []
    for cluster in np.unique(radii[:, outside].argmin(axis=0)):
        rows = outside[radii[:, outside].argmin(axis=0) == cluster]
        white = position[: rows[-1] + 1] @ np.linalg.inv(roots[cluster]).T
        squares = cdist(white[rows], white, "sqeuclidean")
        # The archive is sorted, so the better particles are the earlier ones.
        gaps = np.where(np.arange(len(white)) < rows[:, None], squares, np.inf).min(axis=1)
        gaps = np.minimum(gaps, radii[cluster, rows])
        for i in np.flatnonzero((gaps > 0.3 * radii[cluster, rows]) & (gaps > 0.6 * edge)):
            members = rows[squares[i, rows] < gaps[i] / 4]
            # One over the density of all draws is the volume that a particle stands for.
            volumes = -archive.log_prior[members] - np.log(archive.coverage[members])
            log_volume = np.logaddexp.reduce(volumes) - np.log(np.diag(roots[cluster])).sum()
            size = np.exp(min(log_volume / dims - np.log(2 * np.pi) / 2, np.log(gaps[i] / 4) / 2))
            found.append((position[rows[i]], size * roots[cluster], archive.hits.distance[rows[i]]))
    return found
