"""The figures that an experiment declares, drawn from its stored results alone."""

import inspect
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from rayabc import validation
from rayabc.errors import InputError
from rayabc.plot import cells, sweeps
from rayabc.plot.canvas import label, plain, require
from rayabc.plot.replicates import selected

KINDS: dict[str, Callable[..., np.ndarray]] = {
    "arms": sweeps.arms,
    "width": sweeps.width,
    "histogram": cells.histogram,
    "series": cells.series,
    "scatter": cells.scatter,
    "traces": cells.traces,
    "populations": cells.populations,
    "ranks": cells.ranks,
}
_SHARED_OPTIONS = ("kind", "title", "caption", "xlabel", "ylabel", "where")
_MOST_UNDECLARED = 12


def declared(
    results: xr.Dataset, figure: int | Mapping[str, Any] = 0, *, ax: Any = None
) -> np.ndarray:
    """One of a sweep's figures, by its number or by a declaration such as {"kind": "series", ...}."""
    require(results, "declared", "a sweep", "arm")
    if not isinstance(figure, Mapping):
        known = declarations(results)
        figure = known[validation.count("figure", figure, least=0, most=len(known) - 1)]
    axes = draw(results, figure, ax)
    if figure.get("title"):
        axes[0].figure.suptitle(plain(figure["title"], 70))
    return axes


def draw(results: xr.Dataset, figure: Mapping[str, Any], ax: Any) -> np.ndarray:
    validation.choice("A figure's kind", figure.get("kind"), list(KINDS))
    function = KINDS[figure["kind"]]
    options = {key: value for key, value in figure.items() if key not in _SHARED_OPTIONS}
    try:
        inspect.signature(function).bind(results, **options, ax=ax)
    except TypeError as error:
        raise InputError(f"A figure of kind {figure['kind']!r} is misdeclared: {error}.") from None
    axes = function(selected(results, figure.get("where", {})), **options, ax=ax)
    for panel in axes:
        label(panel, figure.get("xlabel") if panel.get_xlabel() else None, figure.get("ylabel"))
    return axes


def declarations(results: xr.Dataset) -> list[Mapping[str, Any]]:
    """The sweep's own, or else its first small variables against its arms."""
    if own := json.loads(results.attrs.get("figures", "[]")):
        return own
    first = list(json.loads(results.attrs.get("table", "{}")).values())
    small = [
        str(name)
        for name, values in results.data_vars.items()
        if values.dtype.kind in "fiub"
        and "arm" in values.dims
        and math.prod(n for d, n in values.sizes.items() if d not in ("arm", "replicate")) <= 24
        and name not in ("post_lower", "post_upper")
        and not (str(name).endswith("_se") and str(name)[:-3] in results)
        and np.isfinite(values.values).any()
    ]
    small.sort(key=lambda name: name not in first)
    return [{"kind": "arms", "y": name, "title": name} for name in small[:_MOST_UNDECLARED]]
