"""SMC's proposal, and its density at the particles that came from it."""

import math
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from rayabc.priors.prior import Prior
from rayabc.results.weighted import covariance_root, resample
from rayabc.samplers.run import Run

# Each particle is weighed against every centre, so without a cap the time would be quadratic.
# The noise is so wide that more centres would hardly change the proposal.
MOST_CENTRES = 2000
_PAIRS_PER_BLOCK = 2**17


@dataclass(frozen=True, eq=False)
class Kernel:
    """A particle, picked by weight, plus Gaussian noise."""

    centres: np.ndarray
    weight: np.ndarray
    root: np.ndarray

    @classmethod
    def around(cls, position: np.ndarray, weight: np.ndarray, rng: np.random.Generator) -> "Kernel":
        """With twice the population's covariance. A large one is resampled to fewer centres."""
        root = math.sqrt(2) * covariance_root(position, weight)
        if len(weight) <= MOST_CENTRES:
            return cls(position, weight, root)
        rows, counts = np.unique(resample(weight, MOST_CENTRES, rng), return_counts=True)
        return cls(position[rows], counts / MOST_CENTRES, root)

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.cumsum(self.weight)[:-1]

    @cached_property
    def _white_centres(self) -> np.ndarray:
        return self._whiten(self.centres)

    def _whiten(self, position: np.ndarray) -> np.ndarray:
        offsets = (position - self.centres[0]).T
        return np.ascontiguousarray(solve_triangular(self.root, offsets, lower=True).T)

    def draw(self, prior: Prior, rng: np.random.Generator, n: int) -> np.ndarray:
        parents = self.centres[np.searchsorted(self._edges, rng.random(n))]
        return parents + rng.standard_normal(parents.shape) @ self.root.T

    def log_density(self, position: np.ndarray) -> np.ndarray:
        """Up to a constant."""
        squares = cdist(self._whiten(position), self._white_centres, "sqeuclidean")
        least = squares.min(axis=1, keepdims=True)
        squares -= least
        squares *= -0.5
        density = np.einsum("ij,j->i", np.exp(squares, out=squares), self.weight)
        return np.log(density) - least[:, 0] / 2


@dataclass(frozen=True, eq=False)
class _Densities:
    """Blocks of `rows` positions against all the centres."""

    kernel: Kernel
    position: np.ndarray
    rows: int

    def run(self, _model: Any, start: int, stop: int, deadline: float) -> tuple[int, np.ndarray]:
        parts = []
        for block in range(start, stop):
            rows = slice(block * self.rows, (block + 1) * self.rows)
            parts.append(self.kernel.log_density(self.position[rows]))
            if time.monotonic() > deadline:
                break
        return start + len(parts), np.concatenate(parts)


def log_density_on_pool(run: Run, kernel: Kernel, position: np.ndarray, key: str) -> np.ndarray:
    work = _Densities(kernel, position, max(_PAIRS_PER_BLOCK // len(kernel.weight), 4))
    blocks = math.ceil(len(position) / work.rows)
    if blocks <= 4:  # quicker than a round trip
        return work.run(None, 0, blocks, math.inf)[1]
    stream = run.scheduler.open(key, work, blocks, counted=False)
    return np.concatenate([[], *(piece.value for piece in run.scheduler.read(stream))])
