"""How the parameters depend on the summaries, and so where each particle belongs at the data."""

from typing import NamedTuple

import numpy as np

from rayabc.adjustment.regression import Design, Regression
from rayabc.adjustment.space import Space
from rayabc.adjustment.truncated import Cut
from rayabc.results.ess import kish, standardised, weighted_ess

_FAR = 4.0
# Beyond this, an automatic choice would take minutes, and regressions have too little to go on.
MOST_SUMMARIES = 400


class Cloud(NamedTuple):
    """Weighted particles. `offsets` are their summaries less the observed ones."""

    parameters: np.ndarray
    offsets: np.ndarray
    distance: np.ndarray
    weight: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Cloud":
        return Cloud._make(column[rows] for column in self)

    def within(self, tolerance: float) -> "Cloud":
        return self.take(self.distance <= tolerance)


class Plan(NamedTuple):
    """One way to adjust the particles within a tolerance."""

    method: str
    heteroscedastic: bool
    tolerance: float

    def weight(self, cloud: Cloud) -> np.ndarray:
        """The sampler's weights, times Epanechnikov's if there is a regression."""
        if self.method == "none" or not self.tolerance:
            return cloud.weight * (cloud.distance <= self.tolerance)
        return cloud.weight * np.maximum(1 - (cloud.distance / self.tolerance) ** 2, 0)


class Conditional:
    """Each position's mean and sd, given the summaries. Near a bound, a truncated normal.

    A particle's score says where it lies in its own conditional distribution. Adjusting gives it
    the same score under the observed summaries, which far from the bounds is a shift and a stretch.
    """

    def __init__(self, plan: Plan, cloud: Cloud, position: np.ndarray, space: Space) -> None:
        weight = plan.weight(cloud)
        self.weight = weight = weight / weight.sum()
        self._movable, self._origin = space.movable, np.zeros((1, cloud.offsets.shape[1]))
        self._still = weight @ position
        design = Design(cloud.offsets, weight, plan.method)
        self.mean = Regression(design, position)
        # A flexible fit hugs its own rows, whose residuals would make the posterior too narrow.
        honest = plan.method in ("ridge", "nonlinear")
        residuals = self.mean.held_out_residuals if honest else self.mean.residuals
        residuals = np.where(self._movable, residuals, position - self._still)
        self._bias = cloud.weight @ residuals / cloud.weight.sum()
        residuals = residuals - self._bias
        floor = 1e-12 * np.abs(position).max(axis=0) + 1e-150
        self._spread, relative = None, np.ones(residuals.shape)
        if plan.heteroscedastic:
            self._spread = Regression(design, np.log(np.maximum(residuals**2, floor**2)))
            relative = self._relative_sd(cloud.offsets)
        self._unit = np.maximum(np.sqrt(weight @ (residuals / relative) ** 2), floor)
        mean, sd = position - residuals, relative * self._unit

        self._cuts: dict[int, Cut] = {}
        means = np.vstack([mean, self._moments(self._origin)[0]])
        room = np.minimum(means - space.lower, space.upper - means) / np.vstack([sd, self._unit])
        near = (weight @ (room[:-1] < _FAR) > 0.02) | (room[-1] < _FAR)
        for i in np.flatnonzero(near & (self._unit > 1e3 * floor)).tolist():
            bounds = space.lower[i], space.upper[i]
            self._cuts[i] = Cut(position[:, i], mean[:, i], sd[:, i], weight, bounds)
        self.own_scores = self._scores(position, mean, sd)[0]

    def scores(self, position: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores of other particles, and each row's log of d scores / d position."""
        return self._scores(position, *self._moments(offsets))

    def at_observed(self, scores: np.ndarray) -> np.ndarray:
        mean, sd = self._moments(self._origin)
        position = mean + sd * scores
        for i, cut in self._cuts.items():
            position[:, i] = cut(mean[0, i], sd[0, i]).values(scores[:, i])
        return position

    def _scores(
        self, position: np.ndarray, mean: np.ndarray, sd: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        scores, log_slope = (position - mean) / sd, -np.log(sd)
        for i, cut in self._cuts.items():
            scores[:, i], log_slope[:, i] = cut(mean[:, i], sd[:, i]).scores(position[:, i])
        return scores, log_slope.sum(axis=1)

    def _moments(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = np.where(self._movable, self.mean(offsets), self._still) + self._bias
        return mean, self._unit * self._relative_sd(offsets)

    def _relative_sd(self, offsets: np.ndarray) -> np.ndarray:
        if self._spread is None:
            return np.ones((len(offsets), len(self._movable)))
        log_ratio = (self._spread(offsets) - self._spread(self._origin)) / 2
        return np.exp(np.clip(log_ratio, -20, 20) * self._movable)


class Adjusted(NamedTuple):
    """`lost` is the share of the weight that left the prior's support, and now counts for 0."""

    parameters: np.ndarray
    weight: np.ndarray
    ess: np.ndarray
    lost: float


def carry_out(plan: Plan, cloud: Cloud, space: Space) -> Adjusted:
    """Move every particle to the observed summaries."""
    fit = Conditional(plan, cloud, space.encode(cloud.parameters), space)
    moved = space.decode(fit.at_observed(fit.own_scores))
    inside = space.allows(moved)
    parameters, weight = np.where(inside[:, None], moved, cloud.parameters), fit.weight * inside
    if not weight.any():
        return Adjusted(parameters, weight, np.zeros(moved.shape[1]), 1.0)
    lost, weight = 1 - weight.sum(), weight / weight.sum()
    # The mean of the moved particles is the regression's prediction, and as uncertain.
    influence = fit.mean.influence(np.zeros(cloud.offsets.shape[1])) / (1 - fit.mean.leverage)
    error = (influence**2 * standardised(fit.own_scores, fit.weight) ** 2).sum(axis=0)
    by_position = (1 - lost) / np.where(error > 0, error, 1 / kish(weight))
    ess = np.full(moved.shape[1], by_position.min())
    ess[space.columns] = np.where(space.movable, by_position, np.inf)
    return Adjusted(parameters, weight, np.minimum(ess, weighted_ess(parameters, weight)), lost)


def out_of_reach(offsets: np.ndarray) -> bool:
    """Whether the observed summaries lie outside these, so that a regression must extrapolate."""
    offsets = offsets[:: len(offsets) // 5000 + 1]
    # Heavy tails would hide the gap. This keeps the origin, and the side that each row is on.
    typical = np.median(np.abs(offsets), axis=0)
    offsets = np.arcsinh(offsets / np.where(typical > 0, 3 * typical, 1))
    centre, sd = offsets.mean(axis=0), offsets.std(axis=0)
    varies = sd > 1e-9
    if (np.abs(centre[~varies]) > 1e-6).any():
        return True
    rows = np.vstack([offsets - centre, -centre])[:, varies] / sd[varies]
    n, k = len(offsets), rows.shape[1]
    covariance = rows[:-1].T @ rows[:-1] / n + (1e-4 + (k / n) ** 2) * np.eye(k)
    squares = (rows @ np.linalg.inv(covariance) * rows).sum(axis=1)
    own = squares[:-1] / np.maximum(1 - squares[:-1] / n, 1e-3)  # as if each were left out
    return bool(squares[-1] > 1.2 * np.quantile(own, 0.995) + 1)
