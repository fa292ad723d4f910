"""A posterior in a few numbers."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rayabc import validation
from rayabc.results import weighted
from rayabc.results.posterior import require_posterior

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_ONE_SIGMA = [0.1587, 0.8413]


def summary(posterior: "xr.Dataset", level: float = 0.95) -> "pd.DataFrame":
    """By parameter: `mean`, `sd`, the central interval from `lower` to `upper` that holds `level`
    of the mass, `ess`, and `width_ratio`, the sd over the prior's."""
    import pandas as pd

    return pd.DataFrame(posterior_statistics(posterior, level)).set_index("parameter")


def posterior_statistics(posterior: "xr.Dataset", level: float = 0.95) -> dict[str, Any]:
    """The columns of `summary`, as arrays."""
    require_posterior(posterior, "summary")
    tail = (1 - validation.number("level", level, above=0, below=1)) / 2
    arrays = posterior.variables
    particles = arrays["particles"].values.reshape(arrays["weight"].size, -1)
    weight = arrays["weight"].values / arrays["weight"].values.sum()
    mean, sd = weighted.mean_and_sd(particles, weight)
    lower, upper, low, high = weighted.quantiles(particles, weight, [tail, 1 - tail, *_ONE_SIGMA])
    return {
        "parameter": np.atleast_1d(arrays["parameter"].values).tolist(),
        "mean": mean,
        "sd": sd,
        "lower": lower,
        "upper": upper,
        "ess": np.atleast_1d(arrays["ess"].values),
        "width_ratio": _width_ratio(arrays, sd, high - low),
    }


def _width_ratio(arrays: Any, sd: np.ndarray, central_width: np.ndarray) -> np.ndarray:
    """A prior with no sd, such as a Cauchy, is compared by its central 68% instead."""
    if "prior_sd" not in arrays:
        return np.full(len(sd), np.nan)
    prior_sd, levels = np.atleast_1d(arrays["prior_sd"].values), arrays["prior_level"].values
    curves = np.atleast_2d(arrays["prior_quantile"].values)
    prior_width = np.array([np.ptp(np.interp(_ONE_SIGMA, levels, curve)) for curve in curves])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.isfinite(prior_sd), sd / prior_sd, central_width / prior_width)
