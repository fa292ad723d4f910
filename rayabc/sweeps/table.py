"""A sweep's table, from its dataset alone."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rayabc.errors import InputError
from rayabc.sweeps.arms import text_of


def is_sweep(dataset: Any) -> bool:
    return isinstance(dataset, xr.Dataset) and dataset.attrs.get("kind") == "sweep"


def with_cell_dims(results: xr.Dataset) -> xr.Dataset:
    """Puts back `arm` and `replicate`, if a selection has dropped them."""
    return results.expand_dims([dim for dim in ("arm", "replicate") if dim not in results.dims])


def sweep_table(results: xr.Dataset) -> pd.DataFrame:
    """Means over the finished replicates, with a row for each arm and parameter.

    A value that would repeat the one above is "". Variables that belong to no arm are lines of
    text in the frame's `attrs["notes"]`.
    """
    if not is_sweep(results):
        raise InputError("sweep_table needs the result of rayabc.run.")
    results = with_cell_dims(results)
    means = {heading: _mean(results[name]) for heading, name in _declared(results).items()}
    dims = [dim for mean in means.values() if "arm" in mean.dims for dim in mean.dims]
    inner = next((dim for dim in dims if dim != "arm"), None)
    depth = results.sizes[inner] if inner else 1

    def once_per_arm(values: Any) -> list[Any]:
        return [item for value in values for item in (value, *[""] * (depth - 1))]

    keys = [key for key in json.loads(results.attrs["keys"]) if key in results.coords] or ["arm"]
    columns = {
        key: once_per_arm(map(text_of, np.atleast_1d(results[key].values).tolist())) for key in keys
    }
    if inner:
        columns[str(inner)] = list(map(text_of, results[inner].values.tolist())) * len(results.arm)
    notes = []
    for heading, mean in means.items():
        if "arm" not in mean.dims:
            notes.append(f"{heading}: {', '.join(map(number_text, mean.values.ravel().tolist()))}")
            continue
        for title, part in _by_other_dims(heading, mean, ("arm", inner)):
            values = part.transpose("arm", ...).values.ravel().tolist()
            title += " (mean)" if title in columns else ""
            columns[title] = values if inner in part.dims else once_per_arm(values)
    if not (ok := results["status"] == "ok").all():
        columns["finished"] = once_per_arm(ok.sum("replicate").values.tolist())
    frame = pd.DataFrame(columns)
    frame.attrs["notes"] = notes
    return frame


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.map(number_text)


def number_text(value: Any) -> str:
    """Four significant digits, but all of a large number's whole part."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if math.isnan(value):
        return "-"
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def _declared(results: xr.Dataset) -> dict[str, str]:
    if declared := json.loads(results.attrs["table"]):
        return {heading: name for heading, name in declared.items() if name in results.variables}
    return {
        str(name): str(name)
        for name, array in results.data_vars.items()
        if {"arm", "replicate", "parameter"}.issuperset(array.dims)
        and name not in ("status", "error", "warning")
    }


def _mean(array: xr.DataArray) -> xr.DataArray:
    """Over replicates. For text, the commonest."""
    if "replicate" not in array.dims:
        return array
    if array.dtype.kind in "UO":
        return array.reduce(lambda x, axis: np.apply_along_axis(_commonest, axis, x), "replicate")
    with np.errstate(invalid="ignore"):
        return array.sum("replicate") / array.count("replicate")


def _commonest(texts: np.ndarray) -> np.ndarray:
    found, counts = np.unique(texts[texts != ""], return_counts=True)
    return np.array(found[counts.argmax()] if len(found) else "", dtype=object)


def _by_other_dims(
    heading: str, array: xr.DataArray, kept: tuple[Any, ...]
) -> list[tuple[str, xr.DataArray]]:
    for dim in (dim for dim in array.dims if dim not in kept):
        return [
            column
            for i, label in enumerate(array[dim].values.tolist())
            for column in _by_other_dims(f"{heading} {text_of(label)}", array.isel({dim: i}), kept)
        ]
    return [(heading, array)]
