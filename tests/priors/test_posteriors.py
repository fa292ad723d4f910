"""Every kind of prior in every sampler, against plain draws weighted by the exact likelihood."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import rayabc
from rayabc.priors.charts import Axes
from tests.priors.kinds import KINDS
from tests.sampler_kinds import SAMPLERS, errors_off

TOLERANCE, NOISE, MARGIN = 0.3, 0.5, 4.5
pytestmark = pytest.mark.filterwarnings("ignore:The chains have not converged")


@cache
def model_of(name, vectorized):
    kind = KINDS[name]

    def simulator(a, b, rng, **_):
        return rng.normal(kind.signal(a, b), NOISE)

    return rayabc.Model(
        kind.prior, simulator, vectorized=vectorized, scale=None, constraint=kind.constraint
    )


@cache
def exact_shares(name):
    """(parameter, cut, probability of lying at or below it), near each quartile."""
    kind = KINDS[name]
    a, b = np.array(kind.draw(np.random.default_rng(0)), dtype=float)[:2]
    miss = kind.observed - kind.signal(a, b)
    weight = stats.norm.cdf((miss + TOLERANCE) / NOISE) - stats.norm.cdf((miss - TOLERANCE) / NOISE)
    shares = []
    for label, values in {"a": a, "b": b}.items():
        for cut in np.quantile(values, [0.25, 0.75], weights=weight, method="inverted_cdf"):
            if (share := np.average(values <= cut, weights=weight)) < 0.98:
                shares.append((label, cut, share))
    return shares


def worst_error(posterior, name):
    return max(
        errors_off(posterior, label, share, np.sqrt(share * (1 - share)), lambda x, c=cut: x <= c)
        for label, cut, share in exact_shares(name)
    )


def fitted(name, sampler, vectorized, **options):
    model, settings = model_of(name, vectorized), SAMPLERS[sampler](TOLERANCE)
    return rayabc.sample(model, KINDS[name].observed, settings, seed=1, **options)


@pytest.mark.parametrize("vectorized", [False, True], ids=["scalar", "vectorised"])
@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("name", KINDS)
def test_the_posterior_is_right(name, sampler, vectorized):
    posterior = fitted(name, sampler, vectorized)
    assert posterior.stop_reason == "target"
    assert posterior.ess.min() > 10
    assert worst_error(posterior, name) < MARGIN


def test_leaving_out_a_charts_slope_fails(monkeypatch):
    monkeypatch.setattr(Axes, "log_jacobian", lambda self, position: 0.0)
    assert worst_error(fitted("log scales", "SMC", True), "log scales") > MARGIN


@pytest.mark.parametrize(
    ("name", "sampler"),
    [
        ("dependent with a branch", "Adaptive"),
        ("newer mixture and dependent", "SMC"),
        ("table and switch", "MCMC"),
        ("shares", "Rejection"),
    ],
)
def test_a_pool_gives_the_same_particles(name, sampler, pool):
    here, there = fitted(name, sampler, False), fitted(name, sampler, False, pool=pool)
    np.testing.assert_array_equal(here.particles, there.particles)
