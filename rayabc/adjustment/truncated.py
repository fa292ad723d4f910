"""A normal distribution cut to an interval, as a map to standard normal scores and back."""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import log_ndtr, ndtri_exp

from rayabc.results.ess import kish

_LOG_ROOT_TAU = np.log(2 * np.pi) / 2
_EDGE = 1e-9


class Truncated(NamedTuple):
    """`centre` and `width` are the mean and sd before the cut."""

    centre: Any
    width: Any
    lower: float
    upper: float

    def scores(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Normal scores, and the log of d score / d value."""
        low, high, mass = self._ends()
        x = np.clip((values - self.centre) / self.width, low + _EDGE, high - _EDGE)
        below, above = _log_mass(low, x) - mass, _log_mass(x, high) - mass
        scores = ndtri_exp(np.minimum(below, above)) * np.where(below < above, 1, -1)
        return scores, (scores**2 - x**2) / 2 - mass - np.log(self.width)

    def values(self, scores: np.ndarray) -> np.ndarray:
        low, high, mass = self._ends()
        below = np.logaddexp(log_ndtr(low), log_ndtr(scores) + mass)
        above = np.logaddexp(log_ndtr(-high), log_ndtr(-scores) + mass)
        x = ndtri_exp(np.minimum(below, above)) * np.where(below < above, 1, -1)
        return np.clip(self.centre + self.width * x, self.lower, self.upper)

    def _ends(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        low, high = (self.lower - self.centre) / self.width, (self.upper - self.centre) / self.width
        return low, high, _log_mass(low, high)


class Cut:
    """Turns a regression's mean and sd, which ignore the bounds, into a truncated normal.

    Near a bound the mean flattens and the sd shrinks. Four numbers, fitted by maximum likelihood,
    undo that: an intercept and a slope for the centre, and for the log width.
    """

    def __init__(
        self,
        values: np.ndarray,
        mean: np.ndarray,
        sd: np.ndarray,
        weight: np.ndarray,
        bounds: tuple[float, float],
    ) -> None:
        self._bounds, self._origin = bounds, weight @ mean
        self._unit = np.exp(weight @ np.log(sd))
        rows = np.flatnonzero(weight)
        rows = rows[:: len(rows) // 5000 + 1]
        values, mean, sd = values[rows], mean[rows], sd[rows]
        weight = weight[rows] / weight[rows].sum()
        shift, stretch = (mean - self._origin) / self._unit, np.log(sd / self._unit)
        start, doubt = np.array([0.0, 1, 0, 1]), np.array([0.01, 0.1, 0.1, 1]) / kish(weight)

        def cost(numbers: np.ndarray) -> tuple[float, np.ndarray]:
            self._numbers = numbers
            fitted = self(mean, sd)
            low, high, mass = fitted._ends()
            x = (values - fitted.centre) / fitted.width
            ends = np.clip([low, high], -1e6, 1e6)
            heights = np.exp(
                np.minimum(-(np.array([low, high]) ** 2) / 2 - _LOG_ROOT_TAU - mass, 30)
            )
            by_centre = weight * (heights[0] - heights[1] - x) * self._unit / fitted.width
            by_width = weight * (1 - x**2 + ends[0] * heights[0] - ends[1] * heights[1])
            slope = [by_centre.sum(), by_centre @ shift, by_width.sum(), by_width @ stretch]
            loss = weight @ (x**2 / 2 + mass + np.log(fitted.width / self._unit))
            return loss + doubt @ (numbers - start) ** 2 / 2, slope + doubt * (numbers - start)

        limits = [(-40, 40), (0, 25), (-1, 1.7), (0, 1.5)]
        options = {"maxiter": 40, "ftol": 1e-6}
        self._numbers = optimize.minimize(cost, start, jac=True, bounds=limits, options=options).x

    def __call__(self, mean: Any, sd: Any) -> Truncated:
        intercept, slope, log_width, power = self._numbers
        centre = self._origin + self._unit * intercept + slope * (mean - self._origin)
        width = self._unit * np.exp(log_width) * (sd / self._unit) ** power
        return Truncated(centre, width, *self._bounds)


def _log_mass(low: Any, high: Any) -> np.ndarray:
    """The standard normal's mass between two points, exact far into either tail."""
    flip = low > 0
    top = log_ndtr(np.where(flip, -low, high))
    gap = log_ndtr(np.where(flip, -high, low)) - top
    return top + np.log(-np.expm1(np.minimum(gap, -1e-300)))
