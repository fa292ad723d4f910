"""A sweep's variables against its arms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from rayabc import validation
from rayabc.errors import InputError
from rayabc.plot import replicates
from rayabc.plot.arm_axis import ArmAxis
from rayabc.plot.canvas import (
    label,
    legend,
    log_scale,
    panels,
    require,
)

_MOST_PANELS = 24


def arms(
    results: xr.Dataset,
    y: str | Sequence[str] | Mapping[str, str],
    *,
    x: str | None = None,
    hue: str | None = None,
    lines: Mapping[str, Any] | None = None,
    statistic: str = "mean",
    bars: bool = False,
    logx: bool | None = None,
    logy: bool = False,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Variables against the arms, with standard errors over replicates and a panel a parameter.

    Args:
        y: A variable, several, or several by label.
        x: A swept key or a variable; by default the first key of numbers. Others get colours.
        hue: A key to colour by, so that `x` defaults to another.
        lines: References by label: each a variable, a number, or a number by parameter.
        statistic: The "mean" or the "sd" over replicates.
        bars: Bars from zero in place of points.
    """
    validation.choice("statistic", statistic, replicates.STATISTICS)
    named = (
        dict(y) if isinstance(y, Mapping) else {name: name for name in np.atleast_1d(y).tolist()}
    )
    curves = {text: _estimate(results, name, statistic) for text, name in named.items()}
    guides = {text: replicates.reference(results, given) for text, given in (lines or {}).items()}
    axis = ArmAxis.of(results, x, hue, logx, bars)
    has_curve = any("arm" in g.dims and (g.std("arm") > 0).any() for g in guides.values())
    if has_curve and axis.marks == "lines" and len(curves) == len(axis.groups) == 1:
        axis = replace(axis, marks="points")  # or their line would hide the reference
    sizes = {
        dim: n for value, _ in curves.values() for dim, n in value.sizes.items() if dim != "arm"
    }
    if np.prod(list(sizes.values())) > _MOST_PANELS:
        raise InputError(f"{', '.join(named.values())} would need over {_MOST_PANELS} panels.")
    places = [
        dict(zip(map(str, sizes), index, strict=True)) for index in np.ndindex(*sizes.values())
    ]
    axes = panels(ax, len(places))
    for panel, place in zip(axes, places, strict=True):
        entries = axis.draw_curves(panel, curves, place)
        entries += axis.draw_guides(panel, guides, place)
        axis.set_axis(panel)
        if logy and panel.dataLim.y1 > 0:
            log_scale(panel, "y")
        elif 0 <= panel.dataLim.y0 < panel.dataLim.y1 / 2:
            panel.set_ylim(bottom=0)
        title = ", ".join(_place_name(results, dim, i) for dim, i in place.items())
        default = ("sd of " if statistic == "sd" else "") + ", ".join(named)
        label(panel, xlabel or axis.name, ylabel or default, title or None)
    legend(axes, [entry for entry in entries if entry[1]], ax)
    return axes


def width(
    results: xr.Dataset,
    y: str = "post_sd",
    *,
    x: str = "rate",
    hue: str | None = None,
    prior_sd: Any = None,
    xlabel: str | None = None,
    ylabel: str = "posterior sd",
    ax: Any = None,
) -> np.ndarray:
    """The posterior's sd against the share of simulations kept, under the prior's sd.

    `prior_sd` is a reference as in `arms`, by default `y` over the variable `width_ratio`.
    """
    if prior_sd is None:
        require(results, "width", "prior_sd=, or a sweep", y, "width_ratio")
        results, prior_sd = results.assign(prior_sd=results[y] / results["width_ratio"]), "prior_sd"
    lines = {"prior sd": prior_sd}
    axes = arms(results, y, x=x, hue=hue, lines=lines, xlabel=xlabel, ylabel=ylabel, ax=ax)
    for panel in axes:
        panel.set_ylim(0, 1.08 * np.nan_to_num(panel.dataLim.y1, neginf=1))
    return axes


def _estimate(results: xr.Dataset, name: str, statistic: str) -> tuple[xr.DataArray, xr.DataArray]:
    value, error = replicates.over_replicates(replicates.variable(results, name, "arms"), statistic)
    if statistic == "mean" and f"{name}_se" in results:
        error = error.fillna(replicates.reference(results, f"{name}_se"))
    return value, error


def _place_name(results: xr.Dataset, dim: str, index: int) -> str:
    value = results[dim].values[index]
    return str(value) if isinstance(value, str) else f"{dim} = {value}"
