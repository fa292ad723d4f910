"""Choose the next proposal: the one that most lowers the error of the posterior means.

That error is a sum over particles of weight x squared offset / coverage, so the archive can
price any proposal without a simulation, and the best shares solve a convex problem.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rayabc.results.ess import kish, standardised
from rayabc.samplers.importance.archive import Archive
from rayabc.samplers.importance.clusters import Cluster, find_clusters, squared_radii
from rayabc.samplers.importance.mixture import Mixture, radial_shapes
from rayabc.samplers.importance.scouts import Scouts

# The particles know nothing of where no proposal has looked, so some shares are not for sale.
# The tails' share, and the steps towards the optimum, with few particles and with plenty.
_TAIL_FLOOR, _STEPS = (0.3, 0.15), (8, 24)
_PLENTY_PER_DIMENSION = 400
# The part of the error that stands for quantiles near the centre, against 1 for the means.
_CENTRE_MATTERS = 0.15
# What is added to a part's variance: this times its dimensions over its particles, up to a cap.
_DOUBT, _MOST_DOUBT = 12, 2
_FAR_TAIL = 3.0**2
# In standard deviations of the cluster.
_WORTH_A_SHIFT, _LONGEST_SHIFT = 0.6, 3.0
_WING_SHIFT, _WING_WIDTH = 1.3, 1.15


class Particles(NamedTuple):
    position: np.ndarray
    parameters: np.ndarray
    log_prior: np.ndarray
    coverage: np.ndarray
    weight: np.ndarray

    @classmethod
    def within(cls, archive: Archive, tolerance: float) -> "Particles":
        """Enough of the archive to design with, so that planning costs the same at any `ess`."""
        n = archive.count(tolerance)
        rows = slice(0, n, n // (2000 + 200 * archive.prior.dims) + 1)
        return cls.of(archive, rows, archive.coverage[rows].min() / archive.coverage[rows])

    @classmethod
    def of(cls, archive: Archive, rows: slice, weight: np.ndarray) -> "Particles":
        hits, log_prior, coverage = archive.hits.take(rows), archive.log_prior, archive.coverage
        return cls(
            hits.position, hits.parameters, log_prior[rows], coverage[rows], weight / weight.sum()
        )


class Outline(NamedTuple):
    """Gaussians, each with its claim on the draws that guard the tails. Coarse ones claim most."""

    centres: np.ndarray
    roots: np.ndarray
    claims: np.ndarray
    is_leaf: np.ndarray


def outline(particles: Particles) -> Outline:
    """The components to choose from."""
    components = []
    clusters = find_clusters(particles.position, particles.weight)
    for centre, root, rows, weight, depth, is_leaf in clusters:
        if depth:  # a few particles understate their spread, and a narrow proposal confirms it
            root = root * np.sqrt(1 + min(_DOUBT * (len(centre) + 1) / kish(weight), _MOST_DOUBT))
        components.append((centre, root, 0.5**depth, is_leaf))
        # Where the prior slopes, the heavy weights lie uphill of the posterior.
        log_prior, weight = particles.log_prior[rows], weight / weight.sum()
        uphill = (weight * (log_prior - weight @ log_prior)) @ (particles.position[rows] - centre)
        if (length := np.linalg.norm(np.linalg.solve(root, uphill))) > _WORTH_A_SHIFT:
            shifted = centre + uphill * min(1, _LONGEST_SHIFT / length)
            components.append((shifted, root, 0.5**depth, is_leaf))
    if len(clusters) == 1 and len(clusters[0].centre) > 1:
        components += _wings(particles, clusters[0])
    return Outline._make(map(np.array, zip(*components, strict=True)))


def _wings(particles: Particles, whole: Cluster) -> list[tuple[Any, ...]]:
    """A component on each side of the parameter that lags, as a skewed one does."""
    weight = particles.weight
    scores = standardised(particles.parameters, weight)
    lagging = scores[:, (weight**2 @ scores**2).argmax()]
    shift = _WING_SHIFT * (weight * lagging) @ (particles.position - whole.centre)
    return [(whole.centre + side * shift, _WING_WIDTH * whole.root, 0.0, False) for side in (1, -1)]


def allocate(
    particles: Particles,
    shape: Outline,
    scouts: Scouts,
    scout_share: float,
    prior_share: float,
    draws: float,
) -> tuple[Mixture, float]:
    """The best shares for the next `draws`, and the share of the ESS that each should add."""
    weight, coverage = particles.weight, particles.coverage
    squares = standardised(particles.parameters, weight) ** 2
    squares[:, ~squares.any(axis=0)] = 1
    errors = weight**2 @ squares
    urgency = (errors / errors.max()) ** 2  # the worst parameter ends the run
    centres, roots, claims, is_leaf = shape
    offsets = squares @ (urgency / urgency.sum())
    if is_leaf.sum() > 1:  # each mode has tails of its own, though they hardly move the means
        local = squared_radii(particles.position, centres[is_leaf], roots[is_leaf]).min(axis=0)
        offsets = np.maximum(offsets, np.minimum(local / centres.shape[1], _FAR_TAIL))
    stakes = weight * (_CENTRE_MATTERS + offsets)

    shapes = radial_shapes(centres.shape[1])
    evidence = kish(weight) / (_PLENTY_PER_DIMENSION * centres.shape[1] * is_leaf.sum())
    tail_floor, steps = (np.interp(evidence, (0, 1), ends) for ends in (_TAIL_FLOOR, _STEPS))
    guards = np.zeros((len(centres) + len(scouts.centres), len(shapes)))
    guards[: len(centres), -1] = tail_floor * claims / claims.sum()
    guards[len(centres) :, [0, -1]] = scout_share / 2
    centres, roots = np.vstack([centres, scouts.centres]), np.vstack([roots, scouts.roots])
    components = Mixture(0.0, guards, centres, roots, shapes)
    ratios = components.component_ratios(particles.position, particles.log_prior)
    ratios = np.vstack([ratios, np.ones(len(weight))])
    floor = np.append(guards, prior_share)
    assured, free = coverage / draws + floor @ ratios, 1 - floor.sum()
    shares = np.full(len(ratios), free / len(ratios))
    for _ in range(int(steps)):
        total = assured + shares @ ratios
        gain = ratios @ (stakes / total / total)
        shares *= gain / gain.max() + 1e-12
        shares *= free / shares.sum()
    shares += floor

    after = coverage + draws * (shares @ ratios)
    errors_after = (weight**2 * coverage / after) @ squares
    growth = errors.max() / errors_after.max() - 1
    mixture = replace(
        components,
        prior_share=float(shares[-1]),
        shares=shares[:-1].reshape(components.shares.shape),
    )
    return mixture, growth / draws
