"""How far simulated summaries lie from the observed ones."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rayabc import validation
from rayabc.errors import InputError

_MAD_TO_SD = 1.4826


def checked_scale(scale: Any) -> Any:
    """A user's `scale` as "mad", None, an array or a dict."""
    if scale is None or isinstance(scale, str):
        validation.choice("scale", scale, ("mad", None))
        return scale
    if hasattr(scale, "to_series") and scale.ndim == 1:
        scale = scale.to_series()
    if hasattr(scale, "items") and all(isinstance(key, str) for key, _ in scale.items()):
        return {key: _positive(f"The scale of {key!r}", value) for key, value in scale.items()}
    return np.array([_positive("Each scale", value) for value in np.ravel(scale).tolist()])


def scale_by_name(scale: Any, names: list[str]) -> np.ndarray | None:
    if isinstance(scale, str):
        return None
    if scale is None:
        return np.ones(len(names))
    if isinstance(scale, dict):
        if set(scale) == set(names):
            return np.array([scale[name] for name in names])
        raise InputError(f"scale names {list(scale)}, but the summaries are {names}.")
    if len(scale) != len(names):
        raise InputError(f"scale has {len(scale)} numbers for {len(names)} summaries.")
    return scale


def _positive(name: str, value: Any) -> float:
    return validation.number(name, value, above=0, below=np.inf)


def require_finite(observed: np.ndarray, names: Sequence[str]) -> None:
    for i in np.flatnonzero(~np.isfinite(observed)).tolist():
        raise InputError(f"The observed summary {names[i]!r} is {observed[i]}; it must be finite.")


def succeeded(summaries: np.ndarray) -> np.ndarray:
    """The rows that did not fail: a simulation fails if any summary is NaN or infinite."""
    return np.isfinite(summaries).all(axis=1)


def mad_scale(summaries: np.ndarray) -> np.ndarray:
    """A robust sd for each column, over the rows that did not fail.

    A column that mostly holds one value has no MAD, and takes its sd. A constant one takes 1.
    """
    finite = summaries[succeeded(summaries)]
    centre = np.median(finite, axis=0)
    mad = _MAD_TO_SD * np.median(np.abs(finite - centre), axis=0)
    rounding = 1e-13 * np.abs(centre)
    with np.errstate(over="ignore"):
        sd = (finite - centre).std(axis=0)
    return np.where(mad > rounding, mad, np.where((sd > rounding) & (sd < np.inf), sd, 1.0))


def refuse_constant_mismatch(
    summaries: np.ndarray, observed: np.ndarray, names: Sequence[str]
) -> None:
    """Raise if a summary never varies and is not what was observed."""
    finite = summaries[succeeded(summaries)]
    constant = (finite == finite[0]).all(axis=0) & (len(finite) >= 20)
    for i in np.flatnonzero(
        constant & ~np.isclose(finite[0], observed, rtol=1e-12, atol=0)
    ).tolist():
        raise InputError(
            f"The summary {names[i]!r} is {finite[0, i]:g} in all {len(finite):,} pilot "
            f"simulations, but {observed[i]:g} in the observed data, so the model cannot match "
            "it. Mend or drop it. If it does vary, only rarely, give the Model one scale per "
            "summary, which skips this test."
        )


@dataclass(frozen=True, eq=False)
class Ruler:
    """Measures unscaled summaries against the observed ones."""

    observed: np.ndarray
    scale: np.ndarray
    distance: Callable[[np.ndarray, np.ndarray], Any] | None = None

    def __call__(self, summaries: np.ndarray) -> np.ndarray:
        """A distance for each row, infinite where a summary is not finite."""
        if self.distance is not None:
            return self._custom(self.distance, summaries)
        with np.errstate(over="ignore"):
            offsets = (summaries - self.observed) / self.scale
            offsets *= offsets
            return np.fmin(np.sqrt(np.add.reduce(offsets, axis=1)), np.inf)

    def _custom(self, distance: Callable[..., Any], summaries: np.ndarray) -> np.ndarray:
        result = np.full(len(summaries), np.inf)
        finite = succeeded(summaries)
        if not (n := int(finite.sum())):
            return result
        values = np.asarray(distance(summaries[finite] / self.scale, self.observed / self.scale))
        if values.shape != (n,):
            raise InputError(
                f"The distance must return shape ({n},) for simulated summaries of shape "
                f"({n}, {len(self.scale)}), not shape {values.shape}."
            )
        if not (values >= 0).all():
            raise InputError(
                f"The distance returned {values[~(values >= 0)][0]}. "
                "A distance cannot be negative or NaN."
            )
        result[finite] = values
        return result

    def within(self, tolerance: float) -> Callable[[Any], bool]:
        """A test of one row, which skips NumPy's set-up for rows that miss by a clear margin."""
        scale, scaled = self.scale.tolist(), (self.observed / self.scale).tolist()
        quick = self.distance is None and len(scale) < 50
        margin = tolerance + 1e-9 * (tolerance + math.hypot(*scaled))

        def test(row: Any) -> bool:
            if quick and math.dist(map(operator.truediv, row, scale), scaled) > margin:
                return False
            return bool(self(np.array([row], dtype=float))[0] <= tolerance)

        return test
