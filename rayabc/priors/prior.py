"""The joint prior, built by the chain rule and cut by a constraint."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from rayabc.errors import InputError
from rayabc.limits import MAX_PARAMETERS
from rayabc.priors.factors import Factor, names_taken, rows_of

QUANTILE_LEVELS = (np.arange(200) + 0.5) / 200
_MAX_FRUITLESS_DRAWS = 5_000_000
_NEGLIGIBLE = 20.0  # in log density, below that of a proposal's usual draw

Draw = Callable[[np.random.Generator, int], np.ndarray]


class Prior:
    """`parameters` are the user's values and `position` their place on the charts, a row each.

    Densities are of positions, and ignore the constant that a constraint would divide by.
    """

    def __init__(
        self, entries: Mapping[Any, Any], constraint: Callable[..., Any] | None = None
    ) -> None:
        groups = _name_groups(entries)
        self.entries, self.constraint = dict(entries), constraint
        self.names = tuple(name for group in groups for name in group)
        self._parts: list[tuple[Factor, slice, slice]] = []
        rng, self.dims = np.random.default_rng(0), 0
        survey: dict[str, np.ndarray] = {}
        for group, source in zip(groups, entries.values(), strict=True):
            factor = Factor(group, source, survey, rng)
            columns = slice(len(survey), len(survey) + len(group))
            self._parts.append((factor, columns, slice(self.dims, self.dims + factor.chart.dims)))
            self.dims += factor.chart.dims
            survey |= _typed(group, vars(factor).pop("survey"), [factor.integer] * len(group))
        owners = [factor for factor, _, _ in self._parts for _ in factor.names]
        self.discrete = np.array([factor.discrete for factor in owners])
        self.lower = np.array([factor.lower for factor in owners])
        self.upper = np.array([factor.upper for factor in owners])
        self._integer = [factor.integer for factor in owners]
        # Whether the bounds alone say where the prior is positive.
        self.is_independent = constraint is None and all(factor.fills_bounds for factor in owners)
        if constraint is not None:
            self._constrained = names_taken(constraint, list(self.names), "The constraint")
            self._constraint_takes_arrays = False
            self._constraint_takes_arrays = self._agrees_on_arrays(
                np.column_stack([*survey.values()])
            )

    @property
    def charts(self) -> list[Any]:
        return [factor.chart for factor, _, _ in self._parts]

    def describe_charts(self) -> str:
        """Without the last digits of their numbers, which may differ between releases of SciPy."""
        return re.sub(r"\d+\.\d+(e[-+]\d+)?", lambda x: f"{float(x[0]):.6g}", repr(self.charts))

    def columns(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        """Fresh arrays by name, with integers where the prior is over whole numbers."""
        return _typed(self.names, parameters, self._integer)

    def encode(self, parameters: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Positions. With `rng`, a discrete value lands anywhere in its interval."""
        return np.hstack([f.chart.encode(parameters[:, own], rng) for f, own, _ in self._parts])

    def decode(self, position: np.ndarray) -> np.ndarray:
        parameters = np.empty((len(position), len(self.names)))
        with np.errstate(over="ignore"):
            for factor, columns, dims in self._parts:
                factor.chart.decode(position[:, dims], parameters[:, columns])
        return parameters

    def position_spread(self, position: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """A spread of the parameters around one position, as a spread of positions."""
        return np.concatenate(
            [
                spread[columns][: factor.chart.dims] / factor.chart.slopes(position[dims])
                for factor, columns, dims in self._parts
            ]
        )

    def log_density(self, position: np.ndarray, parameters: np.ndarray | None = None) -> np.ndarray:
        """-inf outside the prior. Pass `parameters` if they are decoded already."""
        parameters = self.decode(position) if parameters is None else parameters
        total = np.zeros(len(position))
        with np.errstate(all="ignore"):
            for factor, columns, dims in self._parts:
                if factor.fixed:
                    total += factor.log_density(parameters[:, columns], {})
                elif (alive := np.isfinite(total)).any():
                    # The user's function sees only values that the prior can produce.
                    rows = parameters[alive]
                    total[alive] += factor.log_density(rows[:, columns], self.columns(rows))
                if not factor.chart.is_linear:
                    total += factor.chart.log_jacobian(position[:, dims])
        alive = np.isfinite(total)
        if self.constraint is not None and alive.any():
            alive[alive] = self.allows(parameters[alive])
        total[~alive] = -np.inf
        return total

    def allows(self, parameters: np.ndarray) -> np.ndarray:
        """Where the constraint holds."""
        if self.constraint is None:
            return np.ones(len(parameters), dtype=bool)
        columns = self.columns(parameters)
        taken = {name: columns[name] for name in self._constrained}
        if self._constraint_takes_arrays:
            return np.asarray(self.constraint(**taken), dtype=bool)
        answers = [self.constraint(**row) for row in rows_of(taken, len(parameters))]
        if odd := [answer for answer in answers if answer not in (True, False)]:
            raise InputError(f"The constraint must return True or False, not {odd[0]!r}.")
        return np.array(answers, dtype=bool)

    def _agrees_on_arrays(self, parameters: np.ndarray) -> bool:
        try:
            expected = self.allows(parameters)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The constraint raised {error!r} on a draw from the prior."
            ) from error
        self._constraint_takes_arrays = True
        try:
            return np.array_equal(self.allows(parameters), expected)
        except Exception:
            return False

    def draw_unconstrained(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """Positions, with the constraint ignored."""
        parameters = np.zeros((n, len(self.names)))
        for factor, columns, _ in self._parts:
            earlier = {} if factor.fixed else self.columns(parameters)
            parameters[:, columns] = draws = factor.sample(rng, n, earlier)
            if not factor.fixed:
                factor.require_bounds(draws)
        return self.encode(parameters, rng)

    def draw_inside(
        self, rng: np.random.Generator, n: int, draw: Draw | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`n` draws inside the prior, from `draw` or from the prior itself.

        Returns positions, parameters, and how many draws it took to get as far as each row.
        """
        parts, found, tried = [], 0, 0
        size = n if draw is None and self.constraint is None else int(1.2 * n) + 8
        if draw and self.is_independent:  # A second pass would cost as much as this many rows.
            size += min(n // 4, 1000)
        while found < n:
            position = (draw or self.draw_unconstrained)(rng, size)
            parameters = self.decode(position)
            if draw is None:
                inside = self.allows(parameters)
            else:
                inside = self._worth_simulating(self.log_density(position, parameters))
            rows = np.flatnonzero(inside)[: n - found]
            parts.append((position[rows], parameters[rows], tried + 1 + rows))
            found, tried = found + len(rows), tried + size
            if tried > _MAX_FRUITLESS_DRAWS * (1 + found / 100):
                raise InputError(
                    f"Only {found} of {tried:,} draws fell inside the prior and its constraint. "
                    "Narrow the prior, or build the constraint into it with dependent priors."
                )
            size = min(int(1.3 * (n - found) * tried / (found + 1)) + 8, 100_000)
        position, parameters, attempts = map(np.concatenate, zip(*parts, strict=True))
        return position, parameters, attempts

    def _worth_simulating(self, log_density: np.ndarray) -> np.ndarray:
        """A heavy-tailed proposal reaches values that the prior all but rules out. They would get
        no weight, and may overflow or hang a simulator, so they count as outside."""
        usual = np.sort(log_density[log_density > -np.inf][:51])
        floor = usual[len(usual) // 2] - _NEGLIGIBLE - self.dims if len(usual) else -np.inf
        return log_density > floor

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """Parameters drawn from the prior."""
        return self.draw_inside(rng, n)[1]

    @cached_property
    def spread(self) -> tuple[np.ndarray, np.ndarray]:
        """Each parameter's sd, and its quantiles at `QUANTILE_LEVELS`."""
        sd, quantiles = np.empty(len(self.names)), np.empty((len(self.names), len(QUANTILE_LEVELS)))
        if not self.is_independent:
            rng = np.random.default_rng(0)
            _, draws, attempts = self.draw_inside(rng, 1000)
            if attempts[-1] < 20_000 and not any(f.row_by_row for f, _, _ in self._parts):
                draws = self.sample(rng, 20_000)
            sd, quantiles = draws.std(axis=0), np.quantile(draws, QUANTILE_LEVELS, axis=0).T
        for factor, own, _ in self._parts:
            if factor.fixed and len(factor.names) == 1 and self.constraint is None:
                sd[own], quantiles[own] = factor.fixed.sd(), factor.fixed.quantiles(QUANTILE_LEVELS)
        return sd, quantiles


def _typed(names: tuple[str, ...], values: np.ndarray, integer: list[bool]) -> dict[str, Any]:
    return {
        name: values[:, i].astype(np.int64 if integer[i] else float) for i, name in enumerate(names)
    }


def _name_groups(entries: Any) -> list[tuple[str, ...]]:
    if not isinstance(entries, Mapping) or not entries:
        raise InputError(
            "prior must map each parameter's name to a distribution, such as "
            f"{{'mu': stats.norm(0, 1)}}, not {entries!r}."
        )
    groups = [key if isinstance(key, tuple) and key else (key,) for key in entries]
    names = [name for group in groups for name in group]
    if len(names) > MAX_PARAMETERS:
        raise InputError(f"The prior has {len(names):,} parameters; the limit is {MAX_PARAMETERS}.")
    for name in names:
        if not isinstance(name, str) or name in ("", "rng"):
            raise InputError(f"A parameter's name must be text other than 'rng', not {name!r}.")
        if names.count(name) > 1:
            raise InputError(f"The prior names {name!r} twice.")
    return groups
