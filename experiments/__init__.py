"""The built-in studies. A file NAME.py that defines an experiment called NAME is one of them."""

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
    variance = ((worst - worst_error) ** 2).sum("replicate") / (count * (count - 1))
    thousands = results.n_simulations.mean("replicate") / 1000
    realised = 1 / worst_error / thousands
    return {
        "realised_ess": 1 / error,
        "realised_per_1000": realised,
        "realised_per_1000_se": realised * variance**0.5 / worst_error,
        "reported_per_1000": results.ess.mean("replicate").min("parameter") / thousands,
    }


def by_parameter(values: dict[str, float]) -> Any:
    """Values by name, as an array along `parameter`."""
    import xarray as xr

    return xr.DataArray(list(values.values()), {"parameter": list(values)})
