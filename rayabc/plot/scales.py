"""How a parameter is best shown: on a log axis or not, in bins or value by value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes

from rayabc.plot.canvas import log_scale
from rayabc.results.ess import kish
from rayabc.results.weighted import quantiles

_MOST_BARS = 60


@dataclass(frozen=True, eq=False)
class Marginal:
    """One parameter's weighted values. `prior` holds quantiles at evenly spaced levels."""

    name: str
    values: np.ndarray
    weight: np.ndarray
    prior: np.ndarray | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    discrete: bool = False
    may_log: bool = True
    close_up: bool = False

    @classmethod
    def of(
        cls, result: xr.Dataset, name: str, values: np.ndarray, weight: np.ndarray | None = None
    ) -> "Marginal":
        """With what `result` knows of the parameter's prior. NaN values are left out."""
        values = np.ravel(values).astype(float)
        weight = np.ones(len(values)) if weight is None else np.ravel(weight)
        kept = np.isfinite(values) & (weight > 0)
        values, weight = values[kept], weight[kept] / weight[kept].sum()
        stored = ["prior_quantile", "prior_lower", "prior_upper", "discrete"]
        if not all(key in result and "arm" not in result[key].dims for key in stored):
            return cls(name, values, weight, discrete=not (values % 1).any())
        prior, lower, upper, discrete = (result[key].sel(parameter=name).values for key in stored)
        return cls(name, values, weight, prior, (float(lower), float(upper)), bool(discrete))

    @cached_property
    def log(self) -> bool:
        """Whether it is positive, with a long upper tail that a linear axis would squash."""
        spread = self.values if self.prior is None else self.prior
        if not self.may_log or not len(self.values) or min(spread.min(), self.values.min()) <= 0:
            return False
        middle, high = np.quantile(spread, [0.5, 0.95])
        return bool(high > 5 * middle and not (self.discrete and np.ptp(self.bulk) < _MOST_BARS))

    def forward(self, values: np.ndarray) -> np.ndarray:
        return np.log10(values) if self.log else values

    def back(self, positions: np.ndarray) -> np.ndarray:
        return 10.0**positions if self.log else positions

    @cached_property
    def bulk(self) -> np.ndarray:
        """The range of the values, without a heavy tail's far end."""
        levels = [0, 0.01, 0.25, 0.75, 0.99, 1]
        least, low, first, third, high, most = quantiles(self.values, self.weight, levels)
        reach = (high - low) / 3 if high > low else np.inf
        if least <= 0 and high - low > 20 * (third - first) > 0:
            low, high, reach = first, third, 8 * (third - first)
        return np.array([max(least, low - reach), min(most, high + reach)])

    def view(self) -> np.ndarray:
        """Limits that take in the prior, unless the values would then be a sliver."""
        low, high = self.forward(self.bulk)
        if self.prior is not None and not self.close_up:
            first, last = self.forward(self.prior[[0, -1]])
            if high - low > (last - first) / 6 or (self.discrete and last - first < _MOST_BARS):
                low, high = min(low, first), max(high, last)
            else:
                low, high = low - (high - low) / 3, high + (high - low) / 3
        margin = 0.04 * (high - low) or 0.05 * abs(low) or 0.5
        margin = max(margin, 0.7) if self.whole and not self.log else margin
        return self.back(np.array([low - margin, high + margin]))

    @cached_property
    def whole(self) -> bool:
        return self.discrete and not (self.values % 1).any()

    def levels(self) -> np.ndarray | None:
        """The values to show a bar each, if it is discrete with few enough of them."""
        low, high = self.view()
        if not self.discrete or self.log:
            return None
        known = np.unique(np.append(self.values, [] if self.prior is None else self.prior))
        known = known[(low <= known) & (known <= high)]
        if self.whole and np.ptp(known) < _MOST_BARS:
            return np.arange(known[0], known[-1] + 1)
        return known if len(known) <= 20 else None

    def edges(self) -> np.ndarray:
        """Of bins that are equally wide on the axis."""
        low, high = self.forward(self.bulk if np.ptp(self.bulk) else self.view())
        n = int(np.clip(2.2 * kish(self.weight) ** (1 / 3), 8, 50))
        edges = self.back(np.linspace(low, high, n + 1))
        edges[[0, -1]] = self.bulk if np.ptp(self.bulk) else edges[[0, -1]]
        if self.whole and self.log:
            return np.unique(np.append(np.ceil(edges[:-1]), np.floor(edges[-1]) + 1)) - 0.5
        if self.log or not (gap := self._lattice_gap()):
            return np.unique(edges)
        # Bins that held unequal numbers of the possible values would show false spikes.
        first = self.values[self.values >= low].min() - gap / 2
        width = gap * np.ceil((high - first) / gap / n)
        return first + width * np.arange(np.ceil((high - first) / width) + 1)

    def _lattice_gap(self) -> float:
        """The spacing of values that are evenly spaced, as counts and their shares are, or 0."""
        if len(gaps := np.diff(np.unique(self.values))) == 0 or len(gaps) > len(self.values) / 2:
            return float(self.whole)
        steps = gaps / gaps.min()
        return float(gaps.min() if np.abs(steps - steps.round()).max() < 1e-6 else self.whole)

    def prior_curve(self) -> tuple[np.ndarray, np.ndarray]:
        """The prior's density along the axis, from the spacing of its quantiles."""
        assert self.prior is not None
        at, index = self.forward(self.prior), np.arange(len(self.prior))
        # Quantiles of a sample are rough. Average over enough of them to leave about 6% noise.
        roughness = np.median(np.abs(np.diff(np.log(np.diff(at) + 1e-300), 2))) / 1.65
        reach = int(np.clip(roughness**2 / (2 * 0.06**2), 1, len(at) / 6))
        below, above = (index - reach).clip(0), (index + reach).clip(max=index[-1])
        gaps = at[above] - at[below]
        x, density = self.prior[gaps > 0], (above - below)[gaps > 0] / gaps[gaps > 0] / len(at)
        # A bound that the last quantile all but touches is a cliff.
        lower, upper = self.bounds
        if len(x) > 2 and 0 <= x[0] - lower < x[1] - x[0] and (lower > 0 or not self.log):
            x, density = np.r_[lower, lower, x], np.r_[0, density[0], density]
        if len(x) > 2 and 0 <= upper - x[-1] < x[-1] - x[-2]:
            x, density = np.r_[x, upper, upper], np.r_[density, density[-1], 0]
        return x, density

    def prior_masses(self, levels: np.ndarray) -> np.ndarray:
        """The smoothest probabilities that the quantiles allow, which fix each only roughly."""
        assert self.prior is not None
        slack = 0.5 / len(self.prior)
        steps = np.append(
            self.prior.searchsorted(levels[0]), self.prior.searchsorted(levels, "right")
        )
        known = steps / len(self.prior)
        total = known.copy()
        for _ in range(200):
            total[1:-1] = (total[:-2] + 2 * total[1:-1] + total[2:]) / 4
            total = total.clip(known - slack, known + slack)
        return np.diff(total)

    def set_axis(self, ax: Axes, which: str = "x") -> None:
        if self.log:
            log_scale(ax, which)
        elif self.whole:
            locator = ticker.MaxNLocator(6, integer=True, min_n_ticks=1)
            getattr(ax, f"{which}axis").set_major_locator(locator)

    def spread_out(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Discrete values moved a little at random, so that equal ones do not hide each other."""
        distinct = np.unique(self.values)
        if not self.discrete or len(distinct) < 2:
            return values
        return values + np.diff(distinct).min() * rng.uniform(-0.25, 0.25, len(values))
