import numpy as np
import pytest
from scipy import stats

from rayabc.priors.prior import Prior
from rayabc.samplers.importance.clusters import find_clusters
from rayabc.samplers.importance.coverage import Draws, coverage
from rayabc.samplers.importance.mixture import Mixture, radial_shapes


def random_mixture(dims, rng):
    shares = rng.dirichlet(np.ones(13))
    roots = np.tril(rng.normal(0, 0.1, (3, dims, dims)), -1) + 0.8 * np.eye(dims)
    centres = rng.normal(0, 0.3, (3, dims))
    return Mixture(shares[0], shares[1:].reshape(3, 4), centres, roots, radial_shapes(dims))


@pytest.mark.parametrize("dims", [1, 2, 3, 6])
def test_draws_follow_the_density(dims):
    """Weighted by one over the density ratio, they must give back the prior's mass and moments."""
    rng, n = np.random.default_rng(dims), 100_000
    prior = Prior({f"x{i}": stats.norm() for i in range(dims)})
    mixture = random_mixture(dims, rng)
    position = mixture.draw(prior, rng, n)
    weight = 1 / mixture.ratio(position, prior.log_density(position))
    x = prior.decode(position)[:, -1]
    for values, expected in [(weight, 1), (weight * x, 0), (weight * x**2, 1)]:
        assert abs(values.mean() - expected) < 4 * values.std() / np.sqrt(n)


def test_coverage_adds_the_densities():
    rng = np.random.default_rng(0)
    first, second = random_mixture(2, rng), random_mixture(2, rng)
    at = rng.normal(size=(50, 2)), rng.normal(size=50)
    total = coverage(Draws({first: 10, second: 3, None: 7}), *at)
    np.testing.assert_allclose(total, 7 + 10 * first.ratio(*at) + 3 * second.ratio(*at))


def test_clusters_find_a_small_far_mode():
    rng = np.random.default_rng(0)
    position = np.vstack([rng.normal(0, 1, (490, 2)), rng.normal(12, 0.1, (10, 2))])
    centres = np.array([c.centre for c in find_clusters(position, np.full(500, 1 / 500))])
    assert np.linalg.norm(centres - 12, axis=1).min() < 0.2
