"""The built-in studies. A file NAME.py that defines an experiment called NAME is one of them."""

import math
from typing import Any


def efficiency(results: Any, mean: Any, sd: Any) -> dict[str, Any]:
    """What each arm's posteriors are worth, given the true posterior's `mean` and `sd`.

    The realised ESS is the posterior's variance over the mean squared error of `post_mean`
    across replicates. Each rate is that of the worst parameter, for 1000 simulations.
    """
    squares = ((results.post_mean - mean) / sd) ** 2
    error = squares.mean("replicate")
    worst = squares.isel(parameter=error.fillna(0).argmax("parameter"), drop=True)
    count, worst_error = worst.count("replicate"), worst.mean("replicate")
    # Normal errors give 2 / count. Heavy tails give more; less is the luck of a few replicates.
    relative_variance = ((worst / worst_error - 1) ** 2).mean("replicate").clip(min=2) / count
    thousands = results.n_simulations.mean("replicate") / 1000
    realised = 1 / worst_error / thousands
    rates = {
        "realised_ess": 1 / error,
        "realised_per_1000": realised,
        "realised_per_1000_se": realised * relative_variance**0.5,
        "reported_per_1000": results.ess.mean("replicate").min("parameter") / thousands,
    }
    if "kish" in results:
        rates["kish_per_1000"] = results.kish.mean("replicate") / thousands
    return rates


def kish(posterior: Any) -> float:
    """1 / sum(w²). The weights of a chain say nothing of its ESS, so it has none."""
    return math.nan if "trace" in posterior else 1 / (posterior.weight.values**2).sum()


def by_parameter(values: dict[str, float]) -> Any:
    """Values by name, as an array along `parameter`."""
    import xarray as xr

    return xr.DataArray(list(values.values()), {"parameter": list(values)})
