"""The adaptive sampler's proposal: the prior, and several radial shapes around each cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.special import gammaln

from rayabc.priors.prior import Prior
from rayabc.samplers.importance.clusters import Cluster

_NUMBERS_PER_PASS = 2**15  # Few enough to stay in the processor's cache.
_MAX_LOG_RATIO = 300.0


@cache
def radial_shapes(dims: int) -> np.ndarray:
    """Rows of (scale, hollow, dof), for a density that goes as
    r^(2 hollow) (1 + r² / (scale dof))^-(dims / 2 + hollow + dof / 2).

    A mean is learnt from draws away from the centre, so there are hollow shapes beside the
    Student t. Widening costs more in many dimensions, and is gentler there. The last shape is the
    broad one that guards the tails.
    """
    widen, dof = 1 / np.sqrt(dims), 12 + 4 * dims
    return np.array(
        [
            (1 + 0.7 * widen, 0, dof),
            (1 + 0.4 * widen, 1, dof),
            (1 + 1.7 * widen, 1, dof),
            (1 + 4.0 * widen, 0, 3 + dims),
        ]
    )


@dataclass(frozen=True, eq=False)
class Mixture:
    """`shares` has a row for each cluster and a column for each of `shapes`."""

    prior_share: float
    shares: np.ndarray
    centres: np.ndarray
    roots: np.ndarray
    shapes: np.ndarray

    @classmethod
    def around(
        cls, clusters: Sequence[Cluster], shapes: np.ndarray, shares: np.ndarray, prior_share: float
    ) -> "Mixture":
        """`shares` must sum to 1, and divide what the prior leaves."""
        centres, roots = (
            np.array([c.centre for c in clusters]),
            np.array([c.root for c in clusters]),
        )
        return cls(prior_share, (1 - prior_share) * shares, centres, roots, shapes)

    def as_data(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def draw(self, prior: Prior, rng: np.random.Generator, n: int) -> np.ndarray:
        dims = self.centres.shape[1]
        counts = rng.multinomial(n, np.append(self.shares, self.prior_share))
        per_shape = counts[:-1].reshape(self.shares.shape)
        noise = rng.standard_normal((dims, n - counts[-1]))
        squares = np.einsum("dn,dn->n", noise, noise)
        scale, hollow, dof = np.repeat(np.tile(self.shapes.T, len(self.centres)), counts[:-1], 1)
        # Two more degrees of freedom in the radius make the hollow.
        radii = (squares + 2 * hollow * rng.standard_exponential(len(squares))) * scale * dof
        noise *= np.sqrt(radii / (squares * rng.chisquare(dof)))
        groups = np.split(noise, np.cumsum(per_shape.sum(axis=1))[:-1], axis=1)
        clusters = zip(self.centres[:, :, None], self.roots, groups, strict=True)
        parts = [centre + root @ group for centre, root, group in clusters]
        if counts[-1]:
            parts.append(prior.draw_unconstrained(rng, counts[-1]).T)
        return np.hstack(parts).T.take(rng.permutation(n), axis=0)

    def ratio(self, position: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
        """The density over the prior's."""
        step = max(_NUMBERS_PER_PASS // (self.shares.size + self.centres.size), 64)
        parts = [
            self.shares.ravel()
            @ self.component_ratios(position[i : i + step], log_prior[i : i + step])
            for i in range(0, len(position), step)
        ]
        return self.prior_share + np.concatenate([[], *parts])

    def component_ratios(self, position: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
        """Each component's density over the prior's, as (component, row)."""
        scale, hollow, dof = self.shapes.T[:, :, None]
        white = self._inverse_roots @ (np.ascontiguousarray(position.T) - self.centres[:, :, None])
        squares = np.einsum("kdn,kdn->kn", white, white)[:, None, :].clip(1e-300, 1e200)
        logs = squares * (1 / (scale * dof))
        logs += 1
        np.log(logs, out=logs)
        logs *= -(self.centres.shape[1] / 2 + hollow + dof / 2)
        logs += hollow * np.log(squares)
        logs += self._log_constants[:, :, None]
        logs -= log_prior
        logs.clip(-700, _MAX_LOG_RATIO, out=logs)
        return np.exp(logs, out=logs).reshape(self.shares.size, -1)

    @cached_property
    def _inverse_roots(self) -> np.ndarray:
        return np.linalg.inv(self.roots)

    @cached_property
    def _log_constants(self) -> np.ndarray:
        half, (scale, hollow, dof) = self.centres.shape[1] / 2, self.shapes.T
        radial = (
            gammaln(half + hollow + dof / 2)
            - gammaln(half + hollow)
            - gammaln(dof / 2)
            + gammaln(half)
            - half * np.log(np.pi)
            - (half + hollow) * np.log(scale * dof)
        )
        return radial - np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)[:, None]
