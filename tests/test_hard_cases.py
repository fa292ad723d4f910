"""Priors, summaries and distances of the kinds that make ABC libraries hang, crash or mislead."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import rayabc
from tests.sampler_kinds import SAMPLERS, errors_off

UNIT = stats.uniform(0, 1)
MARGIN = 4
pytestmark = pytest.mark.filterwarnings("ignore:The chains have not converged")


def fit_with(sampler, vectorized, prior, simulator, observed, tolerance, pool=None, **options):
    settings = SAMPLERS[sampler](tolerance, options.pop("size", 1))
    model = rayabc.Model(prior, simulator, vectorized=vectorized, **{"scale": None} | options)
    return rayabc.sample(model, observed, settings, seed=1, pool=pool)


@pytest.fixture(
    params=[(name, vectorized) for name in SAMPLERS for vectorized in (False, True)],
    ids=lambda pair: f"{pair[0]}-{'vectorised' if pair[1] else 'scalar'}",
)
def fit(request):
    return partial(fit_with, *request.param)


def assert_moments(posterior, name, mean, sd, of=lambda x: x):
    assert errors_off(posterior, name, mean, sd, of) < MARGIN
    # The sd of a squared deviation is under 3 variances for every law here.
    assert errors_off(posterior, name, sd**2, 3 * sd**2, lambda x: (of(x) - mean) ** 2) < MARGIN


def noisy(x, rng):
    return rng.normal(x, 0.1)


def half_fails(x, rng):
    return np.where(x > 0.5, np.nan, noisy(x, rng))


def coins(n, rng):
    assert type(n) is int or n.dtype == np.int64
    return rng.binomial(n, 0.5)


def in_order(a, b, rng):
    assert np.all(a < b)
    return rng.random(np.shape(a))


def test_an_integer_parameter(fit):
    posterior = fit({"n": stats.randint(1, 31)}, coins, 7, 0)
    assert_moments(posterior, "n", 14.971, 3.937)
    assert not (posterior.draws % 1).any()


def test_the_prior_matters(fit):
    prior = {"rate": stats.gamma(20, scale=0.1)}
    posterior = fit(prior, lambda rate, rng: rng.poisson(5 * rate), 25, 0, size=0.2)
    assert_moments(posterior, "rate", 3, 0.4472)


def test_eight_orders_of_magnitude_cost_no_more_than_their_logarithm(fit):
    direct = fit(
        {"k": stats.loguniform(1e-6, 100)}, lambda k, rng: rng.normal(np.log10(k), 0.3), -3, 0.1
    )
    logged = fit({"k": stats.uniform(-6, 8)}, lambda k, rng: rng.normal(k, 0.3), -3, 0.1)
    assert_moments(direct, "k", -3, 0.3055, np.log10)
    assert direct.n_simulations < 1.25 * logged.n_simulations


def test_units_far_apart(fit):
    def fitted(small, large):
        def simulator(a, b, rng):
            return {"a": rng.normal(a / small, 0.05), "b": rng.normal(b / large, 0.05)}

        prior = {"a": stats.uniform(0, small), "b": stats.uniform(0, large)}
        return fit(prior, simulator, {"a": 0.5, "b": 0.3}, 0.1)

    posterior, sd = fitted(1e-7, 1e9), np.sqrt(0.05**2 + 0.1**2 / 4)
    assert_moments(posterior, "a", 0.5e-7, sd * 1e-7)
    assert_moments(posterior, "b", 0.3e9, sd * 1e9)
    assert posterior.n_simulations == pytest.approx(fitted(1, 1).n_simulations, rel=0.2)


def test_a_constraint(fit):
    posterior = fit({"a": UNIT, "b": UNIT}, in_order, 0.5, 0.1, constraint=lambda a, b: a < b)
    assert_moments(posterior, "a", 1 / 3, 18**-0.5)
    assert_moments(posterior, "b", 2 / 3, 18**-0.5)


def test_a_dependent_prior(fit):
    prior = {"b": UNIT, "a": lambda b: stats.uniform(0, b)}
    posterior = fit(prior, in_order, 0.5, 0.1)
    assert_moments(posterior, "b", 1 / 2, 12**-0.5)
    assert_moments(posterior, "a", 1 / 4, np.sqrt(7 / 144))


def test_mass_on_a_bound(fit):
    posterior = fit({"p": UNIT}, lambda p, rng: rng.binomial(50, p), 0, 0)
    assert_moments(posterior, "p", 0.01923, 0.01887)
    assert posterior.draws.min() >= 0


def test_two_modes(fit):
    posterior = fit({"x": stats.norm(0.5, 2)}, lambda x, rng: rng.normal(x**2, 0.3), 4, 0.1)
    assert errors_off(posterior, "x", 0.622, 0.485, lambda x: x > 0) < MARGIN


def test_the_order_of_names_makes_no_difference(fit):
    prior = {"a": UNIT, "b": stats.norm()}
    one = fit(prior, lambda a, b, rng: rng.normal(a - 2 * b), 0, 1)
    other = fit(prior, lambda rng, b, a: rng.normal(a - 2 * b), 0, 1)
    np.testing.assert_array_equal(one.particles, other.particles)


@pytest.mark.parametrize("vectorized", [False, True])
def test_too_few_particles(vectorized):
    def simulator(rng, **x):
        return {name: rng.normal(value, 0.3) for name, value in x.items()}

    prior = {f"x{i}": UNIT for i in range(8)}
    model = rayabc.Model(prior, simulator, vectorized=vectorized, scale=None)
    observed = dict.fromkeys(prior, 0.5)
    for sampler in (rayabc.SMC(0.6, n_particles=10), rayabc.Adaptive(0.6, ess=10)):
        posterior = rayabc.sample(model, observed, sampler, seed=1)
        assert np.isfinite(posterior.weight).all()
        assert 1 <= posterior.ess.min() <= posterior.sizes["particle"]
    with pytest.raises(rayabc.InputError, match="at least 10"):
        rayabc.sample(model, observed, rayabc.SMC(0.6, n_particles=8))


def test_failed_simulations(fit):
    posterior = fit({"x": UNIT}, half_fails, 0.45, 0.02)
    assert_moments(posterior, "x", 0.3986, 0.0701)
    assert 0 < posterior.n_failed < posterior.n_simulations
    assert np.isfinite(posterior.get("round_tolerance", posterior.tolerance)).all()


@pytest.mark.parametrize("scale", [None, "mad"])
def test_all_fail(fit, scale):
    made = []

    def simulator(x, rng):
        made.append(np.size(x))
        return x * np.nan

    with pytest.raises(rayabc.NoPosteriorError, match=r"All of the first .* failed"):
        fit({"x": UNIT}, simulator, 0.5, 0.1, scale=scale)
    assert sum(made) <= 2000


def test_nan_in_the_observed_summaries(fit):
    with pytest.raises(rayabc.InputError, match="summary 'late' is nan"):
        fit({"x": UNIT}, lambda x: {"early": x, "late": x}, {"early": 1, "late": np.nan}, 0.1)


def test_a_summary_that_is_usually_zero(fit):
    posterior = fit({"rate": UNIT}, lambda rate, rng: rng.poisson(rate), 3, 0, scale="mad")
    assert_moments(posterior, "rate", 0.771, 0.177)
    assert 0.5 < posterior.scale.item() < 1


@pytest.mark.parametrize("scale", [None, "mad"])
def test_a_constant_summary(fit, scale):
    def padded(x, rng):
        return {"y": noisy(x, rng), "size": 0 * x + 0.3}

    plain = fit({"x": UNIT}, noisy, 0.5, 0.2, scale=scale)
    posterior = fit({"x": UNIT}, padded, {"y": 0.5, "size": 0.3}, 0.2, scale=scale)
    sd = float(plain.draws.std())
    assert_moments(posterior, "x", 0.5, sd)
    assert posterior.scale[0] == plain.scale[0]
    with pytest.raises(rayabc.InputError, match=r"'size' is 0\.3 in all"):
        fit({"x": UNIT}, padded, {"y": 0.5, "size": 0.4}, 0.2, scale=scale)


def test_tied_distances(fit):
    """Nine in ten miss by exactly 1 wherever x is, so no quantile ever moves."""

    def simulator(x, rng):
        return rng.binomial(1, 1 - 0.1 * x) + 2 * (x < 0.5)

    posterior = fit({"x": UNIT}, simulator, 0, 0)
    assert (posterior.tolerance, posterior.stop_reason) == (0, "target")
    assert_moments(posterior, "x", 7 / 9, np.sqrt(5 / 8 - 49 / 81))


@pytest.mark.parametrize(
    ("distance", "message"),
    [
        (lambda s, o: (s - o)[:, 0], "cannot be negative"),
        (lambda s, o: s[:, 0] * np.nan, "negative or NaN"),
        (lambda s, o: np.abs(s - o).sum(), r"must return shape \(\d+,\)"),
    ],
)
def test_a_bad_distance(fit, distance, message):
    with pytest.raises(rayabc.InputError, match=message):
        fit({"x": UNIT}, noisy, 0.5, 0.1, distance=distance)


def test_a_distance_of_ones_own(fit):
    def first_only(simulated, observed):
        return np.abs(simulated[:, 0] - observed[0])

    def simulator(x, rng):
        return {"y": noisy(x, rng), "decoy": x}

    posterior = fit({"x": UNIT}, simulator, {"y": 0.5, "decoy": 1}, 0.1, distance=first_only)
    assert_moments(posterior, "x", 0.5, np.sqrt(0.01 + 0.01 / 3))


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("summaries", [None, lambda y: y.mean(axis=1)])
def test_a_batch_that_is_one_row_short(sampler, summaries):
    def simulator(x, rng):
        return np.column_stack([x, x])[1:]

    with pytest.raises(rayabc.InputError, match=r"shape \(\d+, 2\), where shape \(\d+, \.\.\.\)"):
        fit_with(sampler, True, {"x": UNIT}, simulator, [0, 0], 0.1, summaries=summaries)


@pytest.mark.parametrize("on_error", ["raise", "reject"])
def test_a_number_of_summaries_that_varies(fit, on_error):
    def simulator(x, rng):
        return rng.random((*np.shape(x), 2 + np.any(x > 0.9)))

    with pytest.raises(rayabc.InputError, match=r"shape \(3,\), where shape \(2,\)"):
        fit({"x": UNIT}, simulator, [0.5, 0.5], 0.1, on_error=on_error)


def test_summaries_without_noise(fit):
    posterior = fit({"x": UNIT}, lambda x: (x, 2 * x), (0.3, 0.6), 0.05)
    assert_moments(posterior, "x", 0.3, 0.05 / np.sqrt(15))


@pytest.mark.parametrize(
    ("sampler", "vectorized"), [*zip(SAMPLERS, [False, True] * 2, strict=True)]
)
def test_on_a_pool(sampler, vectorized, pool):
    fit = partial(fit_with, sampler, vectorized, pool=pool)
    assert_moments(fit({"n": stats.randint(1, 31)}, coins, 7, 0), "n", 14.971, 3.937)
    assert_moments(fit({"x": UNIT}, half_fails, 0.45, 0.02), "x", 0.3986, 0.0701)
    with pytest.raises(rayabc.InputError, match=r"shape \(1,\), where shape \(2,\)"):
        fit({"x": UNIT}, noisy, [0.5, 0.5], 0.1)
