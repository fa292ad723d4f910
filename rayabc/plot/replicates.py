"""Read a sweep: its keys, its arms, and statistics over its replicates."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from rayabc.errors import InputError
from rayabc.plot.canvas import require

STATISTICS = ("mean", "sd")


def varying_keys(results: xr.Dataset) -> list[str]:
    return [
        str(name)
        for name, values in results.coords.items()
        if name != "arm" and values.dims == ("arm",) and len(set(map(str, values.values))) > 1
    ]


def arm_names(results: xr.Dataset, keys: Sequence[str]) -> list[str]:
    """Each arm's values of `keys` as text, without the keys that its grid does not have."""
    columns = {key: results[key].values.tolist() for key in keys}
    return [
        ", ".join(
            f"{key} = {value:g}" if isinstance(value, float) else f"{key} = {value}"
            for key, column in columns.items()
            if (value := column[arm]) == value and value != ""
        )
        for arm in range(results.sizes["arm"])
    ]


def selected(results: xr.Dataset, where: Mapping[str, Any]) -> xr.Dataset:
    """The arms, or the labels of another dimension, that have the given values."""
    if not isinstance(where, Mapping):
        raise InputError(f"where must map swept keys to their values, not {where!r}.")
    for key, wanted in where.items():
        require(results, "declared", "a sweep", key)
        labels = results[key]
        allowed = wanted if isinstance(wanted, list | tuple) else [wanted]
        rows = [i for i, value in enumerate(labels.values.tolist()) if value in allowed]
        if labels.ndim != 1 or not rows:
            raise NothingToDraw(f"These results have no {key} of {wanted}.")
        results = results.isel({labels.dims[0]: rows})
    return results


class NothingToDraw(InputError):
    """The results lack what a figure is about, as when a sweep was run on other arms."""


def variable(results: xr.Dataset, name: Any, user: str) -> xr.DataArray:
    """A variable of numbers, with `arm` and `replicate` as its first dimensions."""
    require(results, user, "a sweep", "arm", name)
    values = results[name]
    if values.dtype.kind not in "fiub":
        raise InputError(f"{name!r} does not hold numbers, so it cannot be drawn.")
    for dim, size in (("arm", results.sizes["arm"]), ("replicate", 1)):
        if dim not in values.dims:
            values = values.expand_dims({dim: size})
    values = values.reset_coords(drop=True).drop_vars(["arm", "replicate"], errors="ignore")
    return values.astype(float).transpose("arm", "replicate", ...)


def reference(results: xr.Dataset, given: Any) -> xr.DataArray:
    """A variable's mean over replicates, a number, or a number for each parameter."""
    if isinstance(given, str):
        return over_replicates(variable(results, given, "arms"), "mean")[0]
    if isinstance(given, Real):
        return xr.DataArray(float(given))
    if isinstance(given, Mapping) and "parameter" in results.dims:
        names = results["parameter"].values
        return xr.DataArray([float(given.get(n, np.nan)) for n in names], {"parameter": names})
    raise InputError(f"Give a variable's name, a number or a number by parameter, not {given!r}.")


def at(values: xr.DataArray, **places: Any) -> np.ndarray:
    """`values` at these indices, of those dimensions that it has."""
    return values.isel(places, missing_dims="ignore").values


def over_replicates(values: xr.DataArray, statistic: str) -> tuple[xr.DataArray, xr.DataArray]:
    """The mean or the sd over the replicates that did not fail, and its standard error."""
    values = values.where(np.isfinite(values))
    n = values.count("replicate")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        sd = values.std("replicate", ddof=1)
        if statistic == "sd":
            return sd, sd / np.sqrt(2 * (n - 1))
        return values.mean("replicate"), sd / np.sqrt(n)
