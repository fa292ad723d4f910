"""One entry of a prior: its names and their distribution, given the names before them."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy import stats

from rayabc.errors import InputError
from rayabc.priors.charts import Axes, Axis, Chart, Simplex, choose_chart
from rayabc.priors.distributions import Distribution

Columns = Mapping[str, np.ndarray]

_SURVEY = 2000
_ROW_BY_ROW_SURVEY = 200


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
            self._survey(earlier, rng)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Drawing from the prior of {self.label} failed: {error}") from error

    def _survey(self, earlier: Columns, rng: np.random.Generator) -> None:
        if self.fixed is None:
            self.row_by_row = len(self.names) > 1 or not self._takes_arrays(earlier, rng)
        n = _ROW_BY_ROW_SURVEY if self.row_by_row else _SURVEY
        earlier = {name: column[:n] for name, column in earlier.items()}
        given = [distribution for _, distribution in self._given(earlier, n)]
        if self.fixed and np.ndim(self.fixed.support()[0]):
            raise InputError(
                f"The prior of {self.label} has array parameters; give one number each."
            )
        draws = self.sample(rng, n, earlier)
        if draws.shape[1] != len(self.names):
            raise InputError(f"The prior of {self.label} draws {draws.shape[1]} numbers at a time.")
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
        supports = [distribution.support() for distribution in given]
        self.lower, self.upper = (
            _common(np.hstack([support[side] for support in supports]), otherwise)
            for side, otherwise in enumerate([-np.inf, np.inf])
        )
        self.chart = self._choose_chart(draws, levels)
        self.survey = np.resize(draws, (_SURVEY, len(self.names)))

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
                raise InputError(
                    f"The prior of {self.label} is singular: one of them follows from the "
                    "others. Compute that one in the simulator."
                )
            charts = [choose_chart(column, self.lower, self.upper) for column in draws.T]
        elif levels is not None:
            charts = [Chart()]
        else:
            spread_out = draws + np.linspace(-0.5, 0.5, len(draws))[:, None]
            charts = [choose_chart(column, self.lower - 0.5, np.inf) for column in spread_out.T]
        return Axes(tuple(Axis(chart, self.discrete, levels) for chart in charts), total)

    def _takes_arrays(self, earlier: Columns, rng: np.random.Generator) -> bool:
        """Whether one call with arrays means the same as a call for each row."""
        n = 8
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

    def _given(self, earlier: Columns, n: int) -> Iterator[tuple[slice, Distribution]]:
        """Each run of rows with its distribution."""
        if self.fixed:
            yield slice(0, n), self.fixed
            return
        parents = {name: earlier[name].copy() for name in self.parents}
        calls: list[Any] = rows_of(parents, n) if self.row_by_row else [parents]
        for i, keywords in enumerate(calls):
            rows = slice(i, i + 1) if self.row_by_row else slice(0, n)
            yield rows, Distribution(self.source(**keywords), self.label, len(self.names))

    def sample(self, rng: np.random.Generator, n: int, earlier: Columns) -> np.ndarray:
        given = self._given(earlier, n)
        return np.concatenate([d.sample(rng, rows.stop - rows.start) for rows, d in given])

    def log_density(self, values: np.ndarray, earlier: Columns) -> np.ndarray:
        if self.fixed:
            return self.fixed.log_density(values)
        given = self._given(earlier, len(values))
        return np.concatenate([d.log_density(values[rows]) for rows, d in given])


def _is_function(source: Any) -> bool:
    return callable(source) and not (hasattr(source, "rvs") or hasattr(source, "icdf"))


def _common(bounds: np.ndarray, otherwise: float) -> float:
    return float(bounds[0]) if (bounds == bounds[0]).all() else otherwise
