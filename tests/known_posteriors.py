"""Small problems whose exact posterior is known. None of them has a tolerance in its answer."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import rayabc


class Problem(NamedTuple):
    """`mean` and `sd` are those of `view(parameters)`."""

    model: rayabc.Model
    observed: Any
    mean: Any
    sd: Any
    view: Any = np.asarray


def model(prior, simulator, **options):
    return rayabc.Model(prior, simulator, vectorized=True, **options)


def moments(values, density):
    weight = density.ravel() / density.sum()
    values = np.reshape(values, (-1, len(weight)))
    mean = values @ weight
    return mean, np.sqrt((values - mean[:, None]) ** 2 @ weight)


def noisy(rng, sd, *means):
    return rng.normal(np.column_stack(means), sd)


UNIT = stats.uniform(0, 1)
GRID = (np.arange(400) + 0.5) / 400
A, B = np.meshgrid(GRID, GRID)
NEAR_THE_DIAGONAL = stats.norm.pdf(0.5, A, 0.1) * stats.norm.pdf(0.5, B, 0.1)


def integer():
    made = model({"n": stats.randint(1, 31)}, lambda n, rng: rng.binomial(n, 0.5))
    return Problem(made, 7, 14.971, 3.937)


def integer_and_continuous():
    prior = {"n": stats.randint(1, 41), "mu": stats.norm(0, 3)}
    made = model(prior, lambda n, mu, rng: noisy(rng, [1.5, 1], n, mu))
    return Problem(made, [20.3, 1.0], [20.3, 0.9], [1.5, 0.9**0.5])


def label():
    prior = {"kind": stats.bernoulli(0.5), "mu": stats.norm(0, 1)}
    made = model(prior, lambda kind, mu, rng: noisy(rng, 1, mu + 2 * kind))
    kind, mu = np.meshgrid([0, 1], 12 * GRID - 6)
    density = stats.norm.pdf(mu) * stats.norm.pdf(1.8, mu + 2 * kind)
    return Problem(made, 1.8, *moments([kind, mu], density))


def prior_matters():
    made = model({"rate": stats.gamma(20, scale=0.1)}, lambda rate, rng: rng.poisson(5 * rate))
    return Problem(made, 25, 3, 0.4472)


def data_in_the_tail():
    made = model({"rate": stats.gamma(20, scale=0.1)}, lambda rate, rng: rng.gamma(25, 1 / rate))
    return Problem(made, 5, 3, 0.4472)


def eight_orders():
    made = model({"k": stats.loguniform(1e-6, 100)}, lambda k, rng: noisy(rng, 0.3, np.log10(k)))
    return Problem(made, -3, -3, 0.3, np.log10)


def units_far_apart():
    prior = {"a": stats.uniform(0, 1e-7), "b": stats.uniform(0, 1e9)}
    made = model(prior, lambda a, b, rng: noisy(rng, [5e-9, 5e7], a, b))
    return Problem(made, [4e-8, 6e8], [4e-8, 6e8], [5e-9, 5e7])


def silent_constraint():
    made = model(
        {"a": UNIT, "b": UNIT},
        lambda a, b, rng: noisy(rng, 1, 0 * a),
        constraint=lambda a, b: a < b,
    )
    return Problem(made, 0.3, [1 / 3, 2 / 3], 18**-0.5)


def binding_constraint():
    made = model(
        {"a": UNIT, "b": UNIT},
        lambda a, b, rng: noisy(rng, 0.1, a, b),
        constraint=lambda a, b: a < b,
    )
    inside = (A < B) + 0.5 * (A == B)
    return Problem(made, [0.5, 0.5], *moments([A, B], NEAR_THE_DIAGONAL * inside))


def dependent():
    prior = {"a": UNIT, "b": lambda a: stats.uniform(0, a)}
    made = model(prior, lambda a, b, rng: noisy(rng, 0.1, a, b))
    inside = (B < A) + 0.5 * (A == B)
    return Problem(made, [0.5, 0.5], *moments([A, B], NEAR_THE_DIAGONAL * inside / A))


def simplex():
    def simulator(a, b, c, rng):
        return rng.multinomial(200, np.column_stack([a, b, c]))

    exact = stats.dirichlet([21, 61, 121])
    made = model({("a", "b", "c"): stats.dirichlet([1, 1, 1])}, simulator)
    return Problem(made, [20, 60, 120], exact.mean(), exact.var() ** 0.5)


def mass_on_a_bound():
    return Problem(model({"p": UNIT}, lambda p, rng: rng.binomial(50, p)), 0, 0.01923, 0.01887)


def data_beyond_a_bound():
    made = model({"x": UNIT}, lambda x, rng: noisy(rng, 0.1, x))
    return Problem(made, -0.05, *moments(GRID, stats.norm.pdf(-0.05, GRID, 0.1)))


def two_modes():
    made = model({"x": stats.norm(0.5, 2)}, lambda x, rng: noisy(rng, 0.3, x**2))
    return Problem(made, 4, 0.622, (0.622 * 0.378) ** 0.5, lambda x: 1.0 * (x > 0))


def failures():
    made = model({"x": UNIT}, lambda x, rng: noisy(rng, 0.1, np.where(x > 0.5, np.nan, x)))
    return Problem(made, 0.45, *moments(GRID, stats.norm.pdf(0.45, GRID, 0.1) * (GRID < 0.5)))


def usually_zero():
    return Problem(model({"rate": UNIT}, lambda rate, rng: rng.poisson(rate)), 3, 0.771, 0.177)


def constant_summary():
    made = model({"x": stats.norm(0, 1)}, lambda x, rng: noisy(rng, [1, 0], x, 0 * x + 5))
    return Problem(made, [1, 5], 0.5, 0.5**0.5)


def heavy_tailed_prior():
    made = model({"x": stats.cauchy(0, 1)}, lambda x, rng: noisy(rng, 1, x))
    x = 30 * GRID - 10
    return Problem(made, 4, *moments(x, stats.cauchy.pdf(x) * stats.norm.pdf(4, x)))


def noise_summaries(noise=20):
    """One summary in 21 says anything."""
    made = model({"x": stats.norm(0, 3)}, lambda x, rng: noisy(rng, 1, x, *[0 * x] * noise))
    return Problem(made, np.r_[2, np.random.default_rng(0).normal(size=noise)], 1.8, 0.9**0.5)


def six_means():
    names, observed = list("abcdef"), np.linspace(-2, 2, 6)
    made = model(
        dict.fromkeys(names, stats.norm(0, 2)), lambda rng, **mu: noisy(rng, 1, *map(mu.get, names))
    )
    return Problem(made, observed, 0.8 * observed, 0.8**0.5)


def mean_and_spread():
    """Raw data, where the second parameter shows only in the scatter."""
    prior = {"mu": stats.uniform(-3, 6), "sd": stats.uniform(0.2, 2.8)}
    made = model(prior, lambda mu, sd, rng: rng.normal(mu, sd, (8, len(mu))).T)
    data, mu, sd = np.random.default_rng(3).normal(1, 0.7, 8), 6 * A - 3, 0.2 + 2.8 * B
    density = stats.norm.pdf(data[:, None, None], mu, sd).prod(axis=0)
    return Problem(made, data, *moments([mu, sd], density))


PROBLEMS = [
    integer,
    integer_and_continuous,
    label,
    prior_matters,
    data_in_the_tail,
    eight_orders,
    units_far_apart,
    silent_constraint,
    binding_constraint,
    dependent,
    simplex,
    mass_on_a_bound,
    data_beyond_a_bound,
    two_modes,
    failures,
    usually_zero,
    constant_summary,
    heavy_tailed_prior,
    noise_summaries,
    six_means,
]


def weighted_moments(posterior, view=np.asarray):
    return moments(view(posterior["particles"].values).T, posterior["weight"].values)
