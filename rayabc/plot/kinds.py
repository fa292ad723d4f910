"""The figures that an experiment declares, drawn from its stored results alone."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from rayabc import validation
from rayabc.errors import InputError
from rayabc.plot import cells, sweeps
from rayabc.plot.canvas import label, plain, require
from rayabc.plot.replicates import NothingToDraw, selected

KINDS: dict[str, Callable[..., np.ndarray]] = {
    "arms": sweeps.arms,
    "width": sweeps.width,
    "histogram": cells.histogram,
    "series": cells.series,
    "scatter": cells.scatter,
    "traces": cells.traces,
    "populations": cells.populations,
    "ranks": cells.ranks,
    "confusion": cells.confusion,
}
# The other kinds have a panel for each arm.
AGAINST_ARMS = ("arms", "width")
_SHARED_OPTIONS = ("kind", "title", "caption", "xlabel", "ylabel", "ylim", "where")
_MOST_UNDECLARED = 12


def declared(
    results: xr.Dataset, figure: int | Mapping[str, Any] = 0, *, ax: Any = None
) -> np.ndarray:
    """One of a sweep's figures, by its number or by a declaration as in `experiment`."""
    require(results, "declared", "a sweep", "arm")
    if not isinstance(figure, Mapping):
        if not (known := declarations(results)):
            raise InputError("This sweep declares no figure, and has no variable to draw.")
        figure = known[validation.count("figure", figure, least=0, most=len(known) - 1)]
    axes = draw(results, figure, ax)
    if figure.get("title"):
        axes[0].figure.suptitle(plain(figure["title"], 70))
    return axes


def draw(results: xr.Dataset, figure: Mapping[str, Any], ax: Any) -> np.ndarray:
    validation.choice("A figure's kind", figure.get("kind"), list(KINDS))
    function = KINDS[figure["kind"]]
    options = {key: value for key, value in figure.items() if key not in _SHARED_OPTIONS}
    if "status" in results and not (results["status"] == "ok").any():
        raise NothingToDraw("No cell has finished.")
    try:
        axes = function(selected(results, figure.get("where", {})), **options, ax=ax)
        for panel in axes if "ylim" in figure else []:
            panel.set_ylim(figure["ylim"])
    except InputError:
        raise
    except (TypeError, ValueError, KeyError, IndexError) as error:
        raise InputError(f"A figure of kind {figure['kind']!r} is misdeclared: {error}.") from error
    for panel in axes:
        label(panel, figure.get("xlabel") if panel.get_xlabel() else None, figure.get("ylabel"))
    return axes


def within_reach(
    results: xr.Dataset, figure: Mapping[str, Any], most_panels: int
) -> tuple[xr.Dataset, str]:
    """As much of a sweep as a figure has room for, and a sentence on what is left out."""
    with suppress(InputError):  # drawing will say what is wrong
        results = selected(results, figure.get("where", {}))
    named = str([value for key, value in figure.items() if key in ("y", "values", "rank")])
    by_parameter = any(
        "parameter" in values.dims and repr(name) in named for name, values in results.items()
    )
    parameters = results.sizes["parameter"] if by_parameter else 1
    limits = {"parameter": most_panels // 2} if by_parameter else {}
    if figure["kind"] not in AGAINST_ARMS:
        limits["arm"] = max(2 * most_panels // min(parameters, most_panels // 2), 1)
    cut = {dim: most for dim, most in limits.items() if results.sizes[dim] > most}
    parts = [f"{most} of {results.sizes[dim]:,} {dim}s" for dim, most in cut.items()]
    return results.head(cut), f"Only the first {' and '.join(parts)} are shown." if cut else ""


def declarations(results: xr.Dataset) -> list[Mapping[str, Any]]:
    """The sweep's own, or else its first small variables against its arms."""
    if own := json.loads(results.attrs.get("figures", "[]")):
        return own
    first = list((json.loads(results.attrs.get("table", "null")) or {}).values())
    small = [
        str(name)
        for name, values in results.data_vars.items()
        if values.dtype.kind in "fiub"
        and "arm" in values.dims
        and set(values.dims) <= {"arm", "replicate", "parameter"}
        and name not in ("post_lower", "post_upper")
        and not (str(name).endswith("_se") and str(name)[:-3] in results)
        and np.isfinite(values.values).any()
    ]
    small.sort(key=lambda name: name not in first)
    return [{"kind": "arms", "y": name, "title": name} for name in small[:_MOST_UNDECLARED]]
