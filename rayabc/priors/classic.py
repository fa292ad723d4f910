"""SciPy's frozen distributions without their cost per call, which is that of 50 simulations.

This is the only place that leans on SciPy's private names. Tests compare it with the public way.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import stats
from scipy.stats._distn_infrastructure import rv_continuous_frozen, rv_discrete_frozen, rv_generic

_USUAL_FREEZE = rv_generic.freeze
_PLAIN = (rv_continuous_frozen, rv_discrete_frozen)


def _freeze(family: Any, /, *args: Any, **kwds: Any) -> Any:
    """As SciPy's, but sharing the family, where SciPy builds it and its docstrings anew."""
    frozen: Any = object.__new__(_PLAIN[not isinstance(family, stats.rv_continuous)])
    frozen.dist, frozen.args, frozen.kwds = family, args, kwds
    frozen.a, frozen.b = family._get_support(*family._parse_args(*args, **kwds)[0])
    return frozen


@contextmanager
def quick_freezing() -> Iterator[None]:
    """Makes `stats.uniform(0, a)` in a dependent prior take one microsecond, and not 300."""
    rv_generic.freeze = _freeze
    try:
        yield
    finally:
        rv_generic.freeze = _USUAL_FREEZE


def kinship(source: Any) -> Hashable:
    """Equal for distributions that `stacked` can make into one."""
    if type(source) in _PLAIN:
        return id(source.dist), len(source.args), *source.kwds
    return id(source)


def stacked(kin: Sequence[Any]) -> Any:
    """One distribution with a row for each of `kin`."""
    first = kin[0]
    if all(other is first for other in kin):
        return first
    args = map(np.array, zip(*(frozen.args for frozen in kin), strict=True))
    kwds = {key: np.array([frozen.kwds[key] for frozen in kin]) for key in first.kwds}
    return _freeze(first.dist, *args, **kwds)


def is_circular(frozen: Any) -> bool:
    """The von Mises density repeats along the whole line, while its draws stay within ±pi."""
    return frozen.dist.name == "vonmises"


def quick_sampler(frozen: Any) -> Callable[[np.random.Generator, int], np.ndarray] | None:
    """`rvs` with the same numbers, for a continuous family with sound and single arguments."""
    family = frozen.dist
    if type(frozen) is not rv_continuous_frozen or type(family).rvs is not rv_generic.rvs:
        return None
    shapes, loc, scale, size = family._parse_args_rvs(*frozen.args, **frozen.kwds)
    if size or np.ndim(loc) or not (family._argcheck(*shapes) and scale > 0):
        return None
    return lambda rng, n: family._rvs(*shapes, size=(n,), random_state=rng) * scale + loc


def quick_log_density(frozen: Any) -> Callable[[np.ndarray], np.ndarray]:
    """`logpdf` or `logpmf`, with the arguments checked once and not on every call."""
    family, discrete = frozen.dist, isinstance(frozen.dist, stats.rv_discrete)
    base, name = (stats.rv_discrete, "logpmf") if discrete else (stats.rv_continuous, "logpdf")
    if (
        type(frozen) not in _PLAIN
        or hasattr(family, "xk")
        or getattr(type(family), name) is not getattr(base, name)
    ):
        return getattr(frozen, name)
    shapes, loc, scale = family._parse_args(*frozen.args, **frozen.kwds)
    shapes = [np.asarray(shape) for shape in shapes]
    lower, upper = family._get_support(*shapes)
    with np.errstate(all="ignore"):
        offset = np.where(family._argcheck(*shapes), -np.log(scale), np.nan)
    formula = getattr(family, f"_{name}")
    turn, flat = is_circular(frozen), type(family) is type(stats.uniform)
    is_standard = np.all(loc == 0) and np.all(scale == 1)
    outside = offset - np.inf

    def log_density(x: np.ndarray) -> np.ndarray:
        standard = x if is_standard else (x - loc) / scale
        inside = np.abs(x) <= np.pi if turn else (standard >= lower) & (standard <= upper)
        if flat:
            return np.where(inside, offset, outside)
        if discrete:
            inside &= standard == np.rint(standard)
        result = np.full(len(x), -np.inf)
        if len(kept := standard[inside]):
            given = (s[inside] if s.size > 1 else s.repeat(len(kept)) for s in shapes)
            result[inside] = formula(kept, *given)
        return result + offset

    return log_density
