"""The coordinates in which particles are moved, and the way back into the prior's support."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rayabc import validation
from rayabc.errors import InputError
from rayabc.priors.charts import Chart, Logarithm, Logit, Simplex, choose_chart
from rayabc.priors.prior import Prior

# With fewer values than this, a discrete parameter may be a label, and a shift means nothing.
_FEWEST_LEVELS = 8


class Space:
    """Positions have a column for each free parameter, with bounds `lower` and `upper`.

    Args:
        particles: A discrete parameter only ever takes values that it has among these.
        stored: A result's `prior_lower`, `prior_upper`, `prior_quantile` and `discrete`.
        prior: Needed where the bounds are not the whole story.
        transforms: By parameter, as `transforms_by_name` gives them.
    """

    def __init__(
        self,
        particles: np.ndarray,
        stored: Mapping[str, np.ndarray],
        prior: Prior | None,
        transforms: Sequence[str | None],
    ) -> None:
        self.prior = None if prior is None or prior.is_independent else prior
        self.guarded = np.array([transform is not None for transform in transforms])
        self._bounds = stored["prior_lower"], stored["prior_upper"]
        self._levels = {
            j: np.unique(particles[:, j]) for j in np.flatnonzero(stored["discrete"]).tolist()
        }
        self._simplexes, tied = _groups(self.prior if self.guarded.all() else None)
        shares = {j for group in self._simplexes for j in range(group.start, group.stop)}
        self._charts = {
            j: _chart(transform, stored, j)
            for j, transform in enumerate(transforms)
            if j not in shares
        }
        self.columns = [
            *self._charts,
            *(j for g in self._simplexes for j in range(g.start, g.stop - 1)),
        ]
        few = {j for j, levels in self._levels.items() if len(levels) < _FEWEST_LEVELS}
        self.movable = np.array([j not in few | tied for j in self.columns])
        self.lower, self.upper = np.full((2, len(self.columns)), [[-np.inf], [np.inf]])
        for i, (j, chart) in enumerate(self._charts.items()):
            if transforms[j] == "auto" and j not in self._levels and not isinstance(chart, Logit):
                self.lower[i], self.upper[i] = chart.encode(np.array(self._bounds)[:, j])
                if isinstance(chart, Logarithm):
                    self.lower[i] = -np.inf

    @classmethod
    def of(cls, prior: Prior, particles: np.ndarray) -> "Space":
        stored = {
            "prior_lower": prior.lower,
            "prior_upper": prior.upper,
            "prior_quantile": prior.spread[1],
            "discrete": prior.discrete,
        }
        return cls(particles, stored, prior, ["auto"] * len(prior.names))

    def confine(self, parameters: np.ndarray) -> None:
        """Stay within the range of these, for a simulator that may fail beyond it."""
        ends = np.array([parameters.min(axis=0), parameters.max(axis=0)])
        ends += np.ptp(ends, axis=0) * [[-1], [1]] / len(parameters)
        ends = np.clip(ends, *self._bounds)
        for i, (j, chart) in enumerate(self._charts.items()):
            if self.guarded[j] and j not in self._levels and ends[0, j] < ends[1, j]:
                self.lower[i], self.upper[i] = chart.encode(ends[:, j])

    def encode(self, parameters: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """With `rng`, a discrete value lands anywhere that is nearer to it than to another."""
        parameters = parameters.copy()
        for j, levels in self._levels.items() if rng else ():
            assert rng
            middles = (levels[1:] + levels[:-1]) / 2 if len(levels) > 1 else levels
            edges = np.r_[2 * levels[0] - middles[0], middles, 2 * levels[-1] - middles[-1]]
            rank = levels.searchsorted(parameters[:, j])
            parameters[:, j] = rng.uniform(edges[rank], edges[rank + 1])
        singles = [chart.encode(parameters[:, j]) for j, chart in self._charts.items()]
        ratios = [Simplex(0).encode(parameters[:, group], None) for group in self._simplexes]
        return np.column_stack(singles + ratios)

    def decode(self, position: np.ndarray) -> np.ndarray:
        parameters = np.empty((len(position), len(self.guarded)))
        with np.errstate(over="ignore"):
            for i, (j, chart) in enumerate(self._charts.items()):
                parameters[:, j] = chart.decode(position[:, i])
        for group in self._simplexes:
            first = self.columns.index(group.start)
            ratios = position[:, first : first + group.stop - group.start - 1]
            Simplex(0).decode(ratios, parameters[:, group])
        for j, levels in self._levels.items():
            middles = (levels[1:] + levels[:-1]) / 2
            parameters[:, j] = levels[middles.searchsorted(parameters[:, j])]
        # Only rounding error is left to take a value past its bound.
        return np.where(self.guarded, np.clip(parameters, *self._bounds), parameters)

    def allows(self, parameters: np.ndarray) -> np.ndarray:
        """Where decoded parameters lie inside the prior and its constraint."""
        inside = np.isfinite(parameters).all(axis=1)
        if self.prior is not None and inside.any():
            rows = parameters[inside]
            inside[inside] = self.prior.log_density(self.prior.encode(rows), rows) > -np.inf
        return inside


def transforms_by_name(transform: Any, names: Sequence[str]) -> list[str | None]:
    """A user's `transform`, one for each parameter. Those that a mapping leaves out get None."""
    if not isinstance(transform, Mapping):
        validation.choice("transform", transform, ("auto", None))
        return [transform] * len(names)
    for name, kind in transform.items():
        if name not in names:
            raise InputError(f"transform names {name!r}, but the parameters are {list(names)}.")
        validation.choice(f"The transform of {name!r}", kind, ("auto", "log", "logit", None))
    return [transform.get(name) for name in names]


def _chart(transform: str | None, stored: Mapping[str, np.ndarray], j: int) -> Chart:
    lower, upper = float(stored["prior_lower"][j]), float(stored["prior_upper"][j])
    if transform == "log":
        if lower < 0:
            raise InputError(f"The log transform needs a positive prior, not one from {lower:g}.")
        return Logarithm(0.0)
    if transform == "logit":
        if not np.isfinite(upper - lower):
            raise InputError("The logit transform needs a prior that is bounded on both sides.")
        return Logit(lower, upper)
    if transform is None or stored["discrete"][j] or lower == upper:
        return Chart()
    return choose_chart(stored["prior_quantile"][j], lower, upper)


def _groups(prior: Prior | None) -> tuple[list[slice], set[int]]:
    """The columns of each simplex, and those of counts that share a fixed total."""
    simplexes: list[slice] = []
    tied: set[int] = set()
    start = 0
    for chart in prior.charts if prior else ():
        summed = isinstance(chart, Simplex) or chart.total is not None
        stop = start + chart.dims + summed
        if isinstance(chart, Simplex):
            simplexes.append(slice(start, stop))
        elif summed:
            tied.update(range(start, stop))
        start = stop
    return simplexes, tied
