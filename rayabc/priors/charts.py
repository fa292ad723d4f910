"""Charts map parameter values to the continuous positions that samplers move in.

A Gaussian step suits few priors as they stand. On a chart it suits them all: scales become
logarithms, heavy tails are pulled in, and a whole number becomes the unit interval around it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from rayabc.priors.distributions import Distribution

_TINY = np.finfo(float).tiny


class Chart:
    """The identity. Arrays are (n, columns), and `slope` is d value / d position."""

    def encode(self, values: np.ndarray) -> np.ndarray:
        return values

    def decode(self, position: np.ndarray) -> np.ndarray:
        return position

    def log_slope(self, position: np.ndarray) -> np.ndarray | float:
        return 0.0

    def __repr__(self) -> str:
        return "Chart()"


@dataclass(frozen=True)
class Logarithm(Chart):
    lower: float

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values - self.lower, _TINY))

    def decode(self, position: np.ndarray) -> np.ndarray:
        return self.lower + np.exp(position)

    def log_slope(self, position: np.ndarray) -> np.ndarray:
        return position


@dataclass(frozen=True)
class Logit(Chart):
    lower: float
    upper: float

    def encode(self, values: np.ndarray) -> np.ndarray:
        share = (values - self.lower) / (self.upper - self.lower)
        return special.logit(np.clip(share, _TINY, np.nextafter(1, 0)))

    def decode(self, position: np.ndarray) -> np.ndarray:
        return self.lower + (self.upper - self.lower) * special.expit(position)

    def log_slope(self, position: np.ndarray) -> np.ndarray:
        log_width = np.log(self.upper - self.lower)
        return log_width + special.log_expit(position) + special.log_expit(-position)


@dataclass(frozen=True)
class Arcsinh(Chart):
    centre: float
    scale: float

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh((values - self.centre) / self.scale)

    def decode(self, position: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * np.sinh(position)

    def log_slope(self, position: np.ndarray) -> np.ndarray:
        return np.log(self.scale / 2) + np.logaddexp(position, -position)


@dataclass(frozen=True)
class Shelved(Chart):
    """For a prior with mass within rounding error of a bound, such as gamma(0.001).

    Beyond each of `edges` lies a level shelf, as far as `ends`, whose positions all mean the edge.
    """

    inner: Chart
    edges: tuple[float, float]
    ends: tuple[float, float]

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.clip(self.inner.encode(values), *self.edges)

    def scatter(self, position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        for edge, end in zip(self.edges, self.ends, strict=True):
            if (rows := position == edge).any():
                position[rows] += (end - edge) * rng.random(rows.sum())
        return position

    def decode(self, position: np.ndarray) -> np.ndarray:
        return self.inner.decode(np.clip(position, *self.edges))

    def log_slope(self, position: np.ndarray) -> np.ndarray:
        inside = (position >= self.ends[0]) & (position <= self.ends[1])
        return np.where(inside, self.inner.log_slope(np.clip(position, *self.edges)), -np.inf)


def shelved(chart: Chart, distribution: Distribution) -> Chart:
    """`chart`, with a shelf wide enough for the mass that floats cannot tell from a bound."""
    if not isinstance(chart, Logarithm | Logit):
        return chart
    edges, ends = [-np.inf, np.inf], [-np.inf, np.inf]
    bounds = (chart.lower, chart.upper) if isinstance(chart, Logit) else (chart.lower,)
    for side, (bound, outward) in enumerate(zip(bounds, (-1, 1), strict=False)):
        value = np.array([bound - outward * max(1e-12 * abs(bound), 1e-280)])
        below = distribution.source.cdf(value)[0]
        if (mass := 1 - below if side else below) > 1e-4:
            edge = chart.encode(value)
            density = np.exp(distribution.log_density(value[:, None]) + chart.log_slope(edge))[0]
            # Rounded, since a checkpoint made on another machine must find the same chart.
            edges[side] = float(f"{edge[0]:.6g}")
            ends[side] = float(f"{edge[0] + outward * mass / density:.6g}")
    if np.isinf(edges).all():
        return chart
    return Shelved(chart, (edges[0], edges[1]), (ends[0], ends[1]))


def choose_chart(draws: np.ndarray, lower: float, upper: float) -> Chart:
    """The chart on which prior draws look most like a bell or a box."""
    far_low, low, first, middle, third, high, far_high = np.quantile(
        draws, [0.002, 0.05, 0.25, 0.5, 0.75, 0.95, 0.998]
    )
    # A flat prior leaves 5% of the width beyond these quantiles. Far less is a spike.
    if np.isfinite(upper - lower) and upper - high < 0.015 * (upper - lower):
        return Logit(lower, upper)
    if np.isfinite(lower):
        as_is = _lopsidedness(low, middle, high)
        logged = _lopsidedness(*Logarithm(lower).encode(np.array([low, middle, high])))
        spiked = low - lower <= 0.03 * (middle - lower)
        if spiked or (as_is > 3 and logged < as_is):
            return Logarithm(lower)
    if far_high - far_low > 15 * (third - first) > 0:
        return Arcsinh(float(f"{middle:.6g}"), float(f"{(third - first) / 2:.2g}"))
    return Chart()


def _lopsidedness(low: float, middle: float, high: float) -> float:
    shorter, longer = sorted([middle - low, high - middle])
    return longer / shorter if shorter > 0 else np.inf


@dataclass(frozen=True, eq=False)
class Axis:
    """One parameter's chart. A discrete value, or its rank in `levels`, fills a unit interval."""

    chart: Chart
    discrete: bool
    levels: np.ndarray | None = None

    def encode(self, values: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        if self.levels is not None:
            values = np.searchsorted(self.levels, values)
        if self.discrete and rng is not None:
            values = values + rng.uniform(-0.499999, 0.499999, len(values))
        position = self.chart.encode(values)
        if isinstance(self.chart, Shelved) and rng is not None:
            return self.chart.scatter(position, rng)
        return position

    def decode(self, position: np.ndarray) -> np.ndarray:
        values = self.chart.decode(position)
        if not self.discrete:
            return values
        whole = np.rint(values) + 0.0  # adding zero turns -0 into 0
        if self.levels is None:
            return np.where(np.abs(whole) < 2.0**63, whole, np.nan)  # the most that int64 holds
        inside = (whole >= 0) & (whole < len(self.levels))
        return np.where(inside, self.levels[np.where(inside, whole, 0).astype(int)], np.nan)


@dataclass(frozen=True, eq=False)
class Axes:
    """The charts of a group of parameters. With a `total`, the last is what the others leave."""

    axes: tuple[Axis, ...]
    total: float | None = None

    @property
    def dims(self) -> int:
        return len(self.axes)

    @cached_property
    def is_linear(self) -> bool:
        """Whether the Jacobian is 1 everywhere."""
        return all(type(axis.chart) is Chart for axis in self.axes)

    def encode(self, values: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        return np.column_stack([axis.encode(values[:, i], rng) for i, axis in enumerate(self.axes)])

    def decode(self, position: np.ndarray, out: np.ndarray) -> None:
        for i, axis in enumerate(self.axes):
            out[:, i] = axis.decode(position[:, i])
        if self.total is not None:
            out[:, -1] = self.total - out[:, :-1].sum(axis=1)

    def log_jacobian(self, position: np.ndarray) -> np.ndarray | float:
        return sum(axis.chart.log_slope(position[:, i]) for i, axis in enumerate(self.axes))

    def slopes(self, position: np.ndarray) -> list[float]:
        pairs = zip(self.axes, position, strict=True)
        return [float(np.exp(axis.chart.log_slope(at))) for axis, at in pairs]


@dataclass(frozen=True)
class Simplex:
    """Positive shares that sum to 1, as log ratios to the last."""

    dims: int
    is_linear = False

    def encode(self, values: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        logs = np.log(np.maximum(values, _TINY))
        return logs[:, :-1] - logs[:, -1:]

    def decode(self, position: np.ndarray, out: np.ndarray) -> None:
        out[:] = np.maximum(np.exp(self._log_shares(position)), _TINY)

    def log_jacobian(self, position: np.ndarray) -> np.ndarray:
        return self._log_shares(position).sum(axis=1)

    def slopes(self, position: np.ndarray) -> list[float]:
        shares = np.exp(self._log_shares(position[None]))[0, :-1]
        return list(shares * (1 - shares))

    @staticmethod
    def _log_shares(position: np.ndarray) -> np.ndarray:
        return special.log_softmax(np.pad(position, [(0, 0), (0, 1)]), axis=1)
