"""One entry of a prior: its names and their distribution, given the names before them."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import stats

from rayabc.errors import InputError
from rayabc.priors.charts import Axes, Axis, Chart, Simplex, choose_chart, shelved
from rayabc.priors.classic import kinship, quick_freezing, stacked
from rayabc.priors.distributions import Distribution

Columns = Mapping[str, np.ndarray]

_SURVEY = 2000
_ROWS_COMPARED = 50


def names_taken(function: Callable[..., Any], offered: list[str], role: str) -> list[str]:
    """Which of the offered names `function` takes. It may need no others."""
    try:
        arguments = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return offered
    named = [a for a in arguments if a.kind not in (a.VAR_KEYWORD, a.VAR_POSITIONAL)]
    by_keyword = {a.name for a in named if a.kind is not a.POSITIONAL_ONLY} & set(offered)
    missing = [a.name for a in named if a.default is a.empty and a.name not in by_keyword]
    if missing:
        raise InputError(
            f"{role} needs {', '.join(map(repr, missing))}, but it is called by keyword with "
            f"{', '.join(map(repr, offered)) or 'nothing'}."
        )
    if any(a.kind is a.VAR_KEYWORD for a in arguments):
        return offered
    return [name for name in offered if name in by_keyword]


def rows_of(columns: Columns, n: int) -> list[dict[str, Any]]:
    """Columns as one mapping of Python numbers per row."""
    if not columns:
        return [{} for _ in range(n)]
    lists = [column.tolist() for column in columns.values()]
    return [dict(zip(columns, row, strict=False)) for row in zip(*lists, strict=True)]


class Factor:
    """Built from a survey of prior draws, which shows what chart the distribution needs."""

    def __init__(
        self, names: tuple[str, ...], source: Any, earlier: Columns, rng: np.random.Generator
    ) -> None:
        self.names, self.source = names, source
        self.label = " and ".join(map(repr, names))
        self.parents: list[str] = []
        self.fixed: Distribution | None = None
        self.row_by_row = False
        if _is_function(source):
            self.parents = names_taken(source, list(earlier), f"The prior of {self.label}")
        else:
            self.fixed = Distribution(source, self.label, len(names))
        try:
            with np.errstate(all="ignore"):
                self._survey(earlier, rng)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Drawing from the prior of {self.label} failed: {error}") from error

    def _survey(self, earlier: Columns, rng: np.random.Generator) -> None:
        if self.fixed is None:
            self.row_by_row = len(self.names) > 1 or not self._takes_arrays(earlier, rng)
        given = [distribution for _, distribution in self._given(earlier, _SURVEY)]
        if self.fixed and np.ndim(self.fixed.support()[0]):
            raise InputError(
                f"The prior of {self.label} has array parameters; give one number each."
            )
        if len({distribution.discrete for distribution in given}) > 1:
            raise InputError(
                f"The prior of {self.label} is discrete for some values of {self.parents} and "
                "continuous for others. Make it two parameters, and choose in the simulator."
            )
        draws = self.sample(rng, _SURVEY, earlier)
        if not np.isfinite(draws).all():
            raise InputError(f"The prior of {self.label} draws NaN or inf. Check its parameters.")
        self.discrete = given[0].discrete
        levels = self.fixed.levels() if self.fixed else None
        self.integer = self.discrete and not np.any((draws if levels is None else levels) % 1)
        if self.discrete and not self.integer and levels is None:
            raise InputError(f"The discrete prior of {self.label} must draw whole numbers.")
        if not self.discrete and (np.ptp(draws, axis=0) == 0).any():
            raise InputError(
                f"The prior of {self.label} has no spread. Put a constant in the simulator."
            )
        log_density = self.log_density(draws, earlier)
        if np.isnan(log_density).any() or np.isneginf(log_density).mean() > 0.9:
            raise InputError(
                f"The prior of {self.label} has no density at some of its own draws. Check its "
                "parameters: a scale must be above 0, and a discrete loc whole."
            )
        supports = [distribution.support() for distribution in given]
        self.lower, self.upper = (
            _common(np.hstack([support[side] for support in supports]), otherwise)
            for side, otherwise in enumerate([-np.inf, np.inf])
        )
        self.chart = self._choose_chart(draws, levels)
        self.survey = draws
        self.fills_bounds = bool(self.fixed) and len(self.names) == 1
        if self.fills_bounds and not self.discrete:
            low, high = np.quantile(draws, [0.001, 0.999], axis=0)
            between = np.linspace(low, high, 500)[1:-1]
            self.fills_bounds = not np.isneginf(self.log_density(between, {})).any()
        if self.fixed and len(self.names) > 1:
            self._require_volume(draws)

    def _require_volume(self, draws: np.ndarray) -> None:
        """SciPy raises for a point off the sphere, say, that a distribution lives on."""
        position, between = self.chart.encode(draws[:2], None), np.empty((1, len(self.names)))
        self.chart.decode(position.mean(axis=0, keepdims=True), between)
        try:
            self.log_density(between, {})
        except ValueError:
            raise self._singular() from None

    def require_bounds(self, draws: np.ndarray) -> None:
        """The chart rests on the survey's bounds, which a rare parent might widen."""
        if (draws < self.lower).any() or (draws > self.upper).any():
            raise InputError(
                f"The prior of {self.label} lies between {self.lower:g} and {self.upper:g} for all "
                f"but very rare values of {self.parents}. Give that case a parameter of its own."
            )

    def _singular(self) -> InputError:
        return InputError(
            f"The prior of {self.label} is singular: one of them follows from the others. "
            "Compute that one in the simulator."
        )

    def _choose_chart(self, draws: np.ndarray, levels: np.ndarray | None) -> Axes | Simplex:
        sums, total = draws.sum(axis=1), None
        if len(self.names) > 1 and np.allclose(sums, sums[0], rtol=1e-12, atol=0):
            if not self.discrete and np.isclose(sums[0], 1) and draws.min() >= 0:
                self.lower, self.upper = 0.0, 1.0
                return Simplex(len(self.names) - 1)
            total, draws = sums[0], draws[:, :-1]
        if not self.discrete:
            standard = stats.zscore(draws)
            if total is not None or np.linalg.matrix_rank(standard, rtol=1e-7) < draws.shape[1]:
                raise self._singular()
            charts = [choose_chart(column, self.lower, self.upper) for column in draws.T]
            if self.fixed and len(self.names) == 1:
                charts = [shelved(charts[0], self.fixed)]
        elif levels is not None:
            charts = [Chart()]
        else:
            spread_out = draws + np.linspace(-0.5, 0.5, len(draws))[:, None]
            charts = [choose_chart(column, self.lower - 0.5, np.inf) for column in spread_out.T]
        return Axes(tuple(Axis(chart, self.discrete, levels) for chart in charts), total)

    def _takes_arrays(self, earlier: Columns, rng: np.random.Generator) -> bool:
        """Whether one call with arrays means the same as a call for each row."""
        n = _ROWS_COMPARED
        few = {name: column[:n] for name, column in earlier.items()}
        self.row_by_row = True
        values = self.sample(rng, n, few)
        expected = self.log_density(values, few)
        self.row_by_row = False
        try:
            self.sample(rng, n, few)
            return np.allclose(self.log_density(values, few), expected, rtol=1e-9)
        except Exception:
            return False

    def _given(self, earlier: Columns, n: int) -> Iterator[tuple[Any, Distribution]]:
        """Groups of rows, each with its distribution."""
        if self.fixed:
            yield slice(None), self.fixed
            return
        parents = {name: earlier[name] for name in self.parents}
        if not self.row_by_row:
            with quick_freezing():
                source = self.source(**{name: column.copy() for name, column in parents.items()})
            yield slice(None), Distribution(source, self.label, len(self.names))
            return
        keys = list(zip(*(column.tolist() for column in parents.values()), strict=True)) or [()] * n
        with quick_freezing():
            made = {
                key: self.source(**dict(zip(parents, key, strict=True)))
                for key in dict.fromkeys(keys)
            }
        groups = defaultdict(list)
        for row, key in enumerate(keys):
            groups[kinship(made[key])].append(row)
        for rows in groups.values():
            source = stacked([made[keys[row]] for row in rows])
            yield rows, Distribution(source, self.label, len(self.names))

    def sample(self, rng: np.random.Generator, n: int, earlier: Columns) -> np.ndarray:
        values = np.empty((n, len(self.names)))
        for rows, distribution in self._given(earlier, n):
            draws = distribution.sample(rng, len(values[rows]))
            if draws.shape[1] != len(self.names):
                raise InputError(
                    f"The prior of {self.label} draws {draws.shape[1]} numbers at a time."
                )
            values[rows] = draws
        return values

    def log_density(self, values: np.ndarray, earlier: Columns) -> np.ndarray:
        if self.fixed:
            return self.fixed.log_density(values)
        result = np.empty(len(values))
        for rows, distribution in self._given(earlier, len(values)):
            result[rows] = distribution.log_density(values[rows])
        return result


def _is_function(source: Any) -> bool:
    return callable(source) and not any(hasattr(source, name) for name in ("rvs", "icdf", "pdf"))


def _common(bounds: np.ndarray, otherwise: float) -> float:
    return float(bounds[0]) if (bounds == bounds[0]).all() else otherwise
