import pickle
import threading

import cloudpickle
import numpy as np
import pytest
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete

import rayabc
from rayabc.limits import MAX_PARAMETERS
from rayabc.priors.classic import quick_freezing, quick_log_density, quick_sampler
from rayabc.priors.prior import Prior
from tests.priors.kinds import KINDS, UNIT

SLOW = {"studentized_range", "levy_stable", "kstwo", "ksone", "vonmises"}
FAMILIES = [(n, s) for n, s in [*distcont, *distdiscrete] if isinstance(n, str) and n not in SLOW]


@pytest.mark.filterwarnings("ignore")
def test_the_quick_density_is_scipys_for_every_family():
    x = np.r_[np.linspace(-4.03, 9.03, 23), np.arange(-2, 12), 1.3, 1.7, 2.9]
    for name, shapes in FAMILIES:
        family = getattr(stats, name)
        discrete = isinstance(family, stats.rv_discrete)
        with quick_freezing():
            frozen = family(*shapes, loc=1) if discrete else family(*shapes, loc=1.1, scale=2)
        expected = (family.logpmf if discrete else family.logpdf)(x, *shapes, **frozen.kwds)
        np.testing.assert_allclose(quick_log_density(frozen)(x), expected, 1e-9, err_msg=name)


@pytest.mark.filterwarnings("ignore")
def test_the_quick_draws_are_scipys_for_every_family():
    compared = 0
    for name, shapes in FAMILIES:
        with quick_freezing():
            frozen = getattr(stats, name)(*shapes, loc=3)
        if draw := quick_sampler(frozen):
            expected = frozen.rvs(3, random_state=np.random.default_rng(0))
            np.testing.assert_array_equal(draw(np.random.default_rng(0), 3), expected, name)
            compared += 1
    assert compared > 100
    for left_to_scipy in (stats.norm(0, -1), stats.gamma(-1), stats.norm([0, 1])):
        assert quick_sampler(left_to_scipy) is None


def test_the_quick_density_takes_a_parameter_for_each_row():
    x, shape = np.array([0.5, 2, -1, 3]), np.array([1, 2, 3, -1.0])
    frozen = stats.gamma(shape, scale=np.array([1, 2, 3, 4]))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(quick_log_density(frozen)(x), frozen.logpdf(x))


def test_scipy_is_left_as_it_was_by_threads_and_errors():
    prior = Prior(KINDS["dependent with a branch"].prior)
    threads = [
        threading.Thread(target=prior.sample, args=(np.random.default_rng(i), 5000))
        for i in range(3)
    ]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    with pytest.raises(rayabc.InputError):
        Prior({"a": UNIT, "b": lambda a: 1 / 0})
    assert stats.norm(0, 1).dist is not stats.norm


@pytest.mark.parametrize("name", KINDS)
def test_the_density_of_positions_integrates_to_one(name):
    """By importance sampling, with SciPy's density of a wide t as the only other ingredient."""
    kind, rng = KINDS[name], np.random.default_rng(1)
    prior = Prior(kind.prior, kind.constraint)
    position, parameters, _ = prior.draw_inside(rng, 2000)
    np.testing.assert_allclose(prior.decode(prior.encode(parameters)), parameters, 1e-6, 1e-12)
    wide = stats.multivariate_t(position.mean(axis=0), np.cov(position.T), df=2)
    trial = wide.rvs(30_000, random_state=rng)
    ratio = np.exp(prior.log_density(trial) - wide.logpdf(trial))
    error = ratio.std() / np.sqrt(len(ratio))
    assert error < 0.02
    assert abs(ratio.mean() - (0.5 if kind.constraint else 1)) < 4.5 * error


@pytest.mark.parametrize("name", KINDS)
def test_a_prior_survives_the_way_to_a_worker(name):
    prior = Prior(KINDS[name].prior, KINDS[name].constraint)
    sent = pickle.loads(cloudpickle.dumps(prior))
    here, there = (p.draw_inside(np.random.default_rng(1), 50)[0] for p in (prior, sent))
    np.testing.assert_array_equal(here, there)
    np.testing.assert_array_equal(prior.log_density(here), sent.log_density(here))


def test_a_function_that_misreads_arrays_is_called_row_by_row():
    prior = Prior({"a": UNIT, "b": lambda a: stats.norm(np.max(a), 1e-3)})
    a, b = prior.sample(np.random.default_rng(1), 100).T
    np.testing.assert_allclose(a, b, atol=0.01)


def test_a_multivariate_prior_may_depend_on_earlier_names():
    prior = Prior({"n": stats.randint(1, 4), ("a", "b"): lambda n: stats.dirichlet([n, 1])})
    n, a, b = prior.sample(np.random.default_rng(1), 4000).T
    np.testing.assert_allclose(a + b, 1)
    assert a[n == 3].mean() == pytest.approx(0.75, abs=0.025)


def test_a_dependent_prior_sees_only_values_that_its_parents_can_take():
    def given(a):
        assert np.all((a >= 0) & (a <= 1))
        return stats.norm(a)

    density = Prior({"a": UNIT, "b": given}).log_density(np.array([[-1, 0], [0.5, 0.5], [2, 0]]))
    np.testing.assert_allclose(density, [-np.inf, stats.norm.logpdf(0), -np.inf])


def test_a_bound_that_the_survey_missed_is_no_silent_cut():
    prior = Prior({"a": UNIT, "b": lambda a: stats.expon(np.where(a < 2e-5, -50, 0))})
    with pytest.raises(rayabc.InputError, match="very rare values"):
        prior.sample(np.random.default_rng(1), 500_000)


def test_bounds_are_not_taken_for_the_whole_story_when_the_prior_has_gaps():
    kind = KINDS["angle and histogram"].prior
    angle = Prior({"a": kind["a"]})
    assert (angle.lower[0], angle.upper[0], angle.is_independent) == (-np.pi, np.pi, True)
    assert not Prior(kind).is_independent
    for name in ("spikes at bounds", "heavy tails", "log scales", "newer objects", "discrete"):
        assert Prior(KINDS[name].prior).is_independent


def test_spreads_are_exact_where_they_can_be():
    sd, quantiles = Prior({"c": stats.cauchy(), **KINDS["dependent"].prior}).spread
    assert not np.isfinite(sd[0])
    assert sd[1] == pytest.approx(12**-0.5)
    assert sd[2] == pytest.approx(np.sqrt(7 / 144), rel=0.03)
    assert quantiles[1, 100] == pytest.approx(0.5025)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({}, "must map"),
        ([UNIT], "must map"),
        ({"a": 3.0}, "'a' must be a SciPy distribution"),
        ({"a": (0, 1)}, "'a' must be a SciPy distribution"),
        ({"a": stats.norm}, "with its parameters given"),
        ({"a": stats.Normal}, "with its parameters given"),
        ({"a": stats.gaussian_kde([1, 2, 4])}, "must be a SciPy distribution"),
        ({"a": stats.norm(0, -1)}, "prior of 'a'"),
        ({"a": stats.Normal(sigma=-1)}, "prior of 'a'"),
        ({"a": stats.uniform(1, 0)}, "no spread"),
        ({"a": stats.norm([0, 1])}, "array parameters"),
        ({"a": stats.poisson(2, loc=0.5)}, "prior of 'a'"),
        ({"rng": UNIT}, "other than 'rng'"),
        ({1: UNIT}, "must be text"),
        ({"a": UNIT, ("a", "b"): stats.dirichlet([1, 1])}, "'a' twice"),
        ({("a", "b"): UNIT}, "univariate"),
        ({"a": stats.dirichlet([1, 1])}, "multivariate"),
        ({("a", "b"): stats.dirichlet([1, 1, 1])}, "draws 3 numbers"),
        ({("a", "b"): stats.multivariate_normal(cov=np.ones((2, 2)), allow_singular=True)}, "sing"),
        ({("a", "b"): stats.vonmises_fisher([0, 1], 2)}, "singular"),
        ({"b": lambda a: stats.norm(a), "a": UNIT}, "'b' needs 'a'"),
        ({"a": UNIT, "b": lambda a: a}, "'b' must be a SciPy distribution"),
        ({"a": stats.norm(), "b": lambda a: stats.uniform(0, a)}, "prior of 'b'"),
        ({"a": stats.randint(0, 3), "b": lambda a: stats.uniform(0, a)}, "no density"),
        ({"a": UNIT, "b": lambda a: UNIT if a > 0.5 else stats.poisson(1)}, "discrete for some"),
        ({f"x{i}": UNIT for i in range(MAX_PARAMETERS + 1)}, "limit is 200"),
    ],
)
def test_a_bad_prior_is_explained(entries, message):
    with pytest.raises(rayabc.InputError, match=message):
        Prior(entries)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (lambda a, z: a < z, "needs 'z'"),
        (lambda a: None, "True or False, not None"),
        (lambda a, b: b - a, "True or False"),
        (lambda a: 1 / 0, "ZeroDivisionError"),
        (lambda a: a > 2, "Only 0 of"),
    ],
)
def test_a_bad_constraint_is_explained(constraint, message):
    with pytest.raises(rayabc.InputError, match=message):
        Prior({"a": UNIT, "b": UNIT}, constraint).sample(np.random.default_rng(1), 10)
