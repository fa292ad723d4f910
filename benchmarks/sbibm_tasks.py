"""Five tasks of the sbibm benchmark (Lueckmann et al. 2021), written from their definitions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import rayabc

Simulator = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def two_moons(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    angle = rng.uniform(-np.pi / 2, np.pi / 2, len(theta))
    radius = rng.normal(0.1, 0.01, len(theta))
    along, across = theta.sum(axis=1) / np.sqrt(2), (theta[:, 1] - theta[:, 0]) / np.sqrt(2)
    return np.column_stack(
        [radius * np.cos(angle) + 0.25 - np.abs(along), radius * np.sin(angle) + across]
    )


def gaussian_mixture(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(theta, rng.choice([1.0, 0.1], (len(theta), 1)))


def gaussian_linear_uniform(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(theta, np.sqrt(0.1))


def sir(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.binomial(1000, infected_share(theta))


def infected_share(theta: np.ndarray, steps_per_day: int = 2) -> np.ndarray:
    """On every 17th day from one case in a million, by Runge-Kutta on the logs of S and I."""
    (beta, gamma), step = theta.T, 1 / steps_per_day

    def slope(logs: np.ndarray) -> np.ndarray:
        susceptible, infected = np.exp(logs)
        return np.array([-beta * infected, beta * susceptible - gamma])

    state = np.log([[1 - 1e-6], [1e-6]]) * np.ones(len(theta))
    seen = [state[1]]
    for _ in range(9):
        for _ in range(17 * steps_per_day):
            first = slope(state)
            second = slope(state + step / 2 * first)
            third = slope(state + step / 2 * second)
            state = state + step / 6 * (first + 2 * (second + third) + slope(state + step * third))
        seen.append(state[1])
    return np.exp(np.minimum(seen, 0)).T


def slcp(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sd, correlation = theta[:, 2:4] ** 2, np.tanh(theta[:, 4])
    covariance = sd[:, :, None] * sd[:, None, :]
    covariance[:, [0, 1], [1, 0]] *= correlation[:, None]
    roots = np.linalg.cholesky(covariance + 1e-6 * np.eye(2))
    points = theta[:, None, :2] + rng.standard_normal((len(theta), 4, 2)) @ roots.mT
    return points.reshape(-1, 8)


class Task(NamedTuple):
    simulator: Simulator
    priors: list[Any]


TASKS = {
    "two_moons": Task(two_moons, [stats.uniform(-1, 2)] * 2),
    "gaussian_mixture": Task(gaussian_mixture, [stats.uniform(-10, 20)] * 2),
    "gaussian_linear_uniform": Task(gaussian_linear_uniform, [stats.uniform(-1, 2)] * 10),
    "sir": Task(sir, [stats.lognorm(0.5, scale=0.4), stats.lognorm(0.2, scale=0.125)]),
    "slcp": Task(slcp, [stats.uniform(-3, 6)] * 5),
}


def counted_model(task: Task) -> tuple[rayabc.Model, list[int]]:
    """The task with every setting at its default, and the size of each call to its simulator."""
    prior = {f"theta_{i + 1}": marginal for i, marginal in enumerate(task.priors)}
    calls: list[int] = []

    def simulator(rng: np.random.Generator, **parameters: np.ndarray) -> np.ndarray:
        theta = np.column_stack([parameters[name] for name in prior])
        calls.append(len(theta))
        return task.simulator(theta, rng)

    return rayabc.Model(prior, simulator, vectorized=True), calls
