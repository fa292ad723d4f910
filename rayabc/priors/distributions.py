"""One face for SciPy's frozen, newer and multivariate distributions."""

import copyreg
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from rayabc.errors import InputError
from rayabc.priors.classic import is_circular, quick_log_density, quick_sampler

_CLASSIC = (stats.rv_continuous, stats.rv_discrete)


def _pickled_normal(normal: Any) -> tuple[Any, ...]:
    return object.__new__, (type(normal),), vars(normal)


# SciPy unpickles every stats.Normal as the standard one, which would give workers another prior.
copyreg.pickle(stats.Normal, _pickled_normal)


class Distribution:
    """Draws and densities as arrays of (n, width). Parameters may be arrays of length n."""

    def __init__(self, source: Any, label: str, width: int) -> None:
        if isinstance(source, _CLASSIC) and not (source.numargs or _is_family(source)):
            source = source()
        self.source, self.width = source, width
        self.classic = isinstance(getattr(source, "dist", None), _CLASSIC)
        self.newer = hasattr(source, "icdf")
        joint = not self.classic and not self.newer
        if (
            isinstance(source, type)
            or callable(source)
            or (joint and not (hasattr(source, "rvs") and _log_density_of(source)))
        ):
            raise InputError(
                f"The prior of {label} must be a SciPy distribution with its parameters given, "
                f"such as stats.uniform(0, 1), not {source!r}."
            )
        if joint != (width > 1):
            raise InputError(
                f"The prior of {label} is {'multivariate' if joint else 'univariate'}. A name "
                "takes a univariate distribution, and a tuple of names a multivariate one."
            )
        if self.classic:
            self.discrete = isinstance(source.dist, stats.rv_discrete)
        elif self.newer:
            self.discrete = any(c.__name__ == "DiscreteDistribution" for c in type(source).mro())
        else:
            self.discrete = hasattr(source, "logpmf")

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        if self._quick_sampler:
            values = self._quick_sampler(rng, n)
        elif self.newer:
            shape = () if np.ndim(self.source.support()[0]) else n
            values = self.source.sample(shape, rng=rng)
        else:
            values = self.source.rvs(size=n, random_state=rng)
        return np.asarray(values, dtype=float).reshape(n, -1)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        if self.width == 1:
            return self._univariate_log_density(values[:, 0])
        if type(self.source).__name__ == "dirichlet_frozen":
            values = values.T
        return np.reshape(_log_density_of(self.source)(values), -1)

    @cached_property
    def _quick_sampler(self) -> Callable[[np.random.Generator, int], np.ndarray] | None:
        return quick_sampler(self.source) if self.classic else None

    @cached_property
    def _univariate_log_density(self) -> Callable[[np.ndarray], np.ndarray]:
        if self.classic:
            return quick_log_density(self.source)
        return self.source.logpmf if self.discrete else self.source.logpdf

    def support(self) -> tuple[Any, Any]:
        if self.classic and is_circular(self.source):
            return -np.pi, np.pi
        return self.source.support() if self.width == 1 else (-np.inf, np.inf)

    def levels(self) -> np.ndarray | None:
        """The values of a distribution that was given as a table."""
        if self.classic and hasattr(self.source.dist, "xk"):
            return self.source.dist.xk + (self.support()[0] - self.source.dist.xk[0])
        return None

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return self.source.icdf(levels) if self.newer else self.source.ppf(levels)

    def sd(self) -> float:
        return float(self.source.standard_deviation() if self.newer else self.source.std())

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}


def _is_family(source: Any) -> bool:
    return getattr(stats, str(source.name), None) is source


def _log_density_of(source: Any) -> Any:
    return getattr(source, "logpmf", None) or getattr(source, "logpdf", None)
