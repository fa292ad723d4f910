"""Problems whose ABC posterior is known, at their own tolerance, by formula or quadrature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special, stats

import rayabc


@dataclass(frozen=True)
class Problem:
    """`rare` picks out draws in a small mode or a far tail, which holds `rare_mass`."""

    model: rayabc.Model
    observed: np.ndarray
    tolerance: float
    mean: np.ndarray
    sd: np.ndarray
    rare: Callable[[np.ndarray], np.ndarray] | None
    rare_mass: float


def _model(prior, simulator):
    return rayabc.Model(prior, simulator, vectorized=True, scale=None)


def _hit_probability(centre, noise, tolerance):
    """That a Gaussian around `centre`, on the last axis, lands within the tolerance of 0."""
    shift = np.minimum((centre**2).sum(axis=-1) / noise**2, 1e4)
    return special.chndtr((tolerance / noise) ** 2, centre.shape[-1], shift)


def _grid(*ranges, points=400):
    axes = [low + (high - low) * (np.arange(points) + 0.5) / points for low, high in ranges]
    cell = np.prod([(high - low) / points for low, high in ranges])
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(ranges)), cell


def _from_masses(model, observed, tolerance, points, mass, rare=None):
    mass = mass / mass.sum()
    mean = mass @ points
    sd = np.sqrt(mass @ (points - mean) ** 2)
    if rare is None:  # the top 2% of the first parameter, cut between grid points
        values = np.unique(points[:, 0])
        cut = np.quantile(points[:, 0], 0.98, weights=mass, method="inverted_cdf")
        rare = _above(cut + (values[1] - values[0]) / 2)
    return Problem(model, observed, tolerance, mean, sd, rare, mass @ rare(points))


def _above(cut):
    return lambda draws: draws[:, 0] > cut


def _noisy_function(prior, function, noise, tolerance, *ranges):
    """The data are `function` of the parameters plus Gaussian noise, and 0 is observed."""

    def simulator(rng, **parameters):
        centre = np.column_stack(function(**parameters))
        return rng.normal(centre, noise)

    points, _ = _grid(*ranges)
    centre = np.column_stack(function(*points.T))
    mass = _hit_probability(centre, noise, tolerance)
    for column, marginal in zip(points.T, prior.values(), strict=True):
        mass *= marginal.pdf(column)
    observed = np.zeros(centre.shape[1])
    return _from_masses(_model(prior, simulator), observed, tolerance, points, mass)


def _location(dims, half_width, tolerance, noise=0.5):
    """Under a wide flat prior, the posterior is the noise plus a uniform point of the ball."""
    prior = {f"x{i}": stats.uniform(1 - half_width, 2 * half_width) for i in range(dims)}

    def simulator(rng, **parameters):
        return rng.normal(np.column_stack(list(parameters.values())), noise)

    sd = np.sqrt(noise**2 + tolerance**2 / (dims + 2))
    ball = stats.beta((dims + 1) / 2, (dims + 1) / 2, -tolerance, 2 * tolerance)
    tail = stats.norm.sf(2 * sd, ball.ppf((np.arange(2000) + 0.5) / 2000), noise).mean()
    zeros = np.zeros(dims)
    return Problem(
        _model(prior, simulator), zeros, tolerance, zeros, zeros + sd, _above(2 * sd), tail
    )


def _two_modes(narrowing, visibility, tolerance=0.3):
    """A wide mode at (-2, -2), which shows only with probability `visibility`, and one at (3, 3)
    that is `narrowing` times narrower."""

    def offsets(points):
        narrow = points.sum(axis=1, keepdims=True) > 3
        return np.where(narrow, (points - 3) * narrowing, points + 2), narrow[:, 0]

    def simulator(a, b, rng):
        centre, narrow = offsets(np.column_stack([a, b]))
        hidden = ~narrow & (rng.random(len(a)) > visibility)
        return np.column_stack([rng.normal(centre, 0.5), hidden * rng.uniform(1, 3, len(a))])

    reach = 3 / narrowing
    grids = [_grid((-5, 1), (-5, 1)), _grid(*[(3 - reach, 3 + reach)] * 2)]
    points = np.concatenate([grid for grid, _ in grids])
    cells = np.concatenate([np.full(len(grid), cell) for grid, cell in grids])
    centre, narrow = offsets(points)
    mass = cells * _hit_probability(centre, 0.5, tolerance) * np.where(narrow, 1, visibility)
    narrow_is_rare = mass[narrow].sum() < mass[~narrow].sum()

    def rare(draws):
        return (draws.sum(axis=1) > 3) == narrow_is_rare

    model = _model(_FLAT_PAIR, simulator)
    return _from_masses(model, np.zeros(3), tolerance, points, mass, rare)


def _against_a_bound():
    model = _model({"p": stats.uniform(0, 1)}, lambda p, rng: rng.binomial(50, p))
    points, _ = _grid((0, 1), points=20_000)
    return _from_masses(model, np.zeros(1), 0.0, points, (1 - points[:, 0]) ** 50)


def _spike_on_a_hill(tolerance=0.025):
    """The mixture of Sisson et al. (2007), whose wide half is easily thinned."""

    def simulator(x, rng):
        return rng.normal(x, np.where(rng.random(len(x)) < 0.5, 1, 0.1))

    points, _ = _grid((-10, 10), points=20_000)
    mass = _hit_probability(points, 1, tolerance) + _hit_probability(points, 0.1, tolerance)
    model = _model({"x": stats.uniform(-10, 20)}, simulator)
    return _from_masses(model, np.zeros(1), tolerance, points, mass)


def _ricker():
    model, observed = rayabc.models.load("ricker_chaotic")
    known = rayabc.models.WORKING
    mean, sd = np.array([[*known.mean.values()], [*known.sd.values()]])
    return Problem(model, observed, known.tolerance, mean, sd, None, np.nan)


_NORMAL_PAIR = {"a": stats.norm(0, 1), "b": stats.norm(0, 1)}
_FLAT_PAIR = {"a": stats.uniform(-5, 10), "b": stats.uniform(-5, 10)}
_BUILDERS = {
    "ricker_chaotic": _ricker,
    "1 parameter": lambda: _location(1, 10, 0.1),
    "2 parameters": lambda: _location(2, 5, 0.25),
    "5 parameters": lambda: _location(5, 5, 0.9),
    "10 parameters": lambda: _location(10, 5, 1.6),
    "narrow ridge": lambda: _noisy_function(
        _NORMAL_PAIR, lambda a, b: [a + b - 1], 0.02, 0.005, (-3.5, 4.5), (-3.5, 4.51)
    ),
    "curved": lambda: _noisy_function(
        _NORMAL_PAIR, lambda a, b: [b + 1 - a**2], 0.05, 0.02, (-2.6, 2.6), (-1.4, 5)
    ),
    "ring": lambda: _noisy_function(
        _FLAT_PAIR, lambda a, b: [np.hypot(a, b) - 3], 0.05, 0.02, (-3.5, 3.5), (-3.5, 3.51)
    ),
    "spike on a hill": _spike_on_a_hill,
    "small narrow mode": lambda: _two_modes(7, 1),
    "small wide mode": lambda: _two_modes(2, 0.03),
    "against a bound": _against_a_bound,
    "prior far too wide": lambda: _location(2, 2000, 0.25),
    "prior fights the data": lambda: _noisy_function(
        {"a": stats.norm(0, 1)}, lambda a: [a - 4], 0.5, 0.1, (0, 8)
    ),
    "posterior near the prior": lambda: _noisy_function(
        _NORMAL_PAIR, lambda a, b: [a + b], 10, 5, (-6, 6), (-6, 6)
    ),
}
NAMES = list(_BUILDERS)


@cache
def problem(name: str) -> Problem:
    return _BUILDERS[name]()
