"""Priors of every kind, each with plain NumPy draws of the same law and data that move it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

N = 200_000
UNIT = stats.uniform(0, 1)


class Kind(NamedTuple):
    """The data are `signal(a, b)` plus normal noise of sd 0.5."""

    prior: dict
    draw: Callable
    signal: Callable
    observed: float
    constraint: Callable | None = None


def chained(first, second):
    return lambda r: (a := first(r), second(r, a))


def ordered(r):
    return np.sort(r.random((2, N)), axis=0)


def uniform(r):
    return r.random(N)


def signed_log(x):
    return np.sign(x) * np.log1p(np.abs(x))


KINDS = {
    "discrete": Kind(
        {"a": stats.poisson(3), "b": stats.geom(0.05)},
        lambda r: (r.poisson(3, N), r.geometric(0.05, N)),
        lambda a, b: a / 2 + np.log(b),
        2.5,
    ),
    "table and switch": Kind(
        {
            "a": stats.rv_discrete(values=([0.1, 2.5, 40], [0.6, 0.3, 0.1])),
            "b": stats.bernoulli(0.3),
        },
        lambda r: (r.choice([0.1, 2.5, 40], N, p=[0.6, 0.3, 0.1]), r.random(N) < 0.3),
        lambda a, b: np.log10(a) + b,
        1.2,
    ),
    "mixed": Kind(
        {"a": stats.randint(-3, 4), "b": stats.expon(scale=2)},
        lambda r: (r.integers(-3, 4, N), r.exponential(2, N)),
        lambda a, b: a + b,
        -1.5,
    ),
    "heavy tails": Kind(
        {"a": stats.cauchy(), "b": stats.halfcauchy()},
        lambda r: (r.standard_cauchy(N), np.abs(r.standard_cauchy(N))),
        lambda a, b: signed_log(a) + np.log(b) / 2,
        2.5,
    ),
    "heavy counts": Kind(
        {"a": stats.zipf(1.5), "b": stats.pareto(0.7)},
        lambda r: (r.zipf(1.5, N), 1 + r.pareto(0.7, N)),
        lambda a, b: (np.log(a) + np.log(b)) / 2,
        2.5,
    ),
    "log scales": Kind(
        {"a": stats.loguniform(1e-8, 1e3), "b": stats.lognorm(3)},
        lambda r: (10 ** r.uniform(-8, 3, N), r.lognormal(0, 3, N)),
        lambda a, b: np.log10(a * b) / 2,
        -3.5,
    ),
    "spikes at bounds": Kind(
        {"a": stats.beta(0.3, 0.3), "b": stats.gamma(0.1)},
        lambda r: (r.beta(0.3, 0.3, N), r.gamma(0.1, size=N)),
        lambda a, b: 2 * a + np.log10(b) / 10,
        1.8,
    ),
    "mass within rounding of a bound": Kind(
        {"a": stats.beta(0.02, 0.02), "b": stats.gamma(0.001, scale=1000)},
        lambda r: (
            np.minimum(r.beta(0.02, 0.02, N), 1 - 1e-9),
            np.maximum(r.gamma(0.001, 1000, N), 1e-200),
        ),
        lambda a, b: 1.0 * (a > 1 - 1e-8) + (b < 1e-100),
        1.6,
    ),
    "angle and histogram": Kind(
        {
            "a": stats.vonmises(0.5),
            "b": stats.rv_histogram(([3, 0, 1], [0, 1, 2, 3]), density=False),
        },
        lambda r: (r.vonmises(0, 0.5, N), r.random(N) + 2 * (r.random(N) < 0.25)),
        lambda a, b: a / 2 + b / 2,
        2.0,
    ),
    "dependent": Kind(
        {"a": UNIT, "b": lambda a: stats.uniform(0, a)},
        chained(uniform, lambda r, a: a * r.random(N)),
        lambda a, b: 4 * b - a,
        1.0,
    ),
    "dependent count": Kind(
        {"a": stats.randint(0, 12), "b": lambda a: stats.binom(a, 0.4)},
        chained(lambda r: r.integers(0, 12, N), lambda r, a: r.binomial(a, 0.4)),
        lambda a, b: b / 2,
        2.0,
    ),
    "dependent with a branch": Kind(
        {"a": UNIT, "b": lambda a: stats.norm(a, scale=0.5) if a < 0.7 else stats.expon(0, 2 * a)},
        chained(uniform, lambda r, a: np.where(a < 0.7, r.normal(a, 0.5), r.exponential(2 * a))),
        lambda a, b: b,
        1.5,
    ),
    "chosen by a switch": Kind(
        {"a": stats.bernoulli(0.2), "b": lambda a: [stats.Normal(), stats.Uniform(a=1, b=3)][a]},
        chained(
            lambda r: r.random(N) < 0.2,
            lambda r, a: np.where(a, r.uniform(1, 3, N), r.normal(size=N)),
        ),
        lambda a, b: b,
        1.2,
    ),
    "constrained": Kind(
        {"a": UNIT, "b": UNIT}, ordered, lambda a, b: 4 * a, 2.5, lambda a, b: a < b
    ),
    "constrained row by row": Kind(
        {"a": UNIT, "b": UNIT}, ordered, lambda a, b: 4 * a, 2.5, lambda a, b: 0 < a < b
    ),
    "multivariate normal": Kind(
        {("a", "b"): stats.multivariate_normal([0, 5], [[1, 2.7], [2.7, 9]])},
        lambda r: r.multivariate_normal([0, 5], [[1, 2.7], [2.7, 9]], N).T,
        lambda a, b: a,
        1.2,
    ),
    "multivariate t": Kind(
        {("a", "b"): stats.multivariate_t([0, 0], df=2)},
        lambda r: r.normal(size=(2, N)) / np.sqrt(r.chisquare(2, N) / 2),
        lambda a, b: signed_log(a),
        1.5,
    ),
    "shares": Kind(
        {("a", "b", "c"): stats.dirichlet([0.5, 2, 1])},
        lambda r: r.dirichlet([0.5, 2, 1], N).T,
        lambda a, b: 4 * a,
        2.0,
    ),
    "counts with a total": Kind(
        {("a", "b", "c"): stats.multinomial(10, [0.2, 0.5, 0.3])},
        lambda r: r.multinomial(10, [0.2, 0.5, 0.3], N).T,
        lambda a, b: a / 2,
        2.0,
    ),
    "newer objects": Kind(
        {"a": stats.truncate(stats.Normal(), lb=0), "b": stats.exp(stats.Normal(mu=1, sigma=2))},
        lambda r: (np.abs(r.normal(size=N)), r.lognormal(1, 2, N)),
        lambda a, b: a + np.log(b) / 2,
        3.0,
    ),
    "newer mixture and dependent": Kind(
        {
            "a": stats.Mixture([stats.Normal(mu=-2), stats.Normal(mu=2)], weights=[0.8, 0.2]),
            "b": lambda a: stats.Normal(mu=a, sigma=2),
        },
        chained(
            lambda r: r.normal(np.where(r.random(N) < 0.8, -2, 2)), lambda r, a: r.normal(a, 2)
        ),
        lambda a, b: b / 3,
        0.7,
    ),
}
