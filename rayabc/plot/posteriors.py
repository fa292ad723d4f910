"""A posterior's parameters, one and two at a time."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rayabc.errors import InputError
from rayabc.plot.canvas import BLUE, GREY, MAX_PANELS, chosen, label, legend, panels, require
from rayabc.plot.scales import Marginal
from rayabc.results.weighted import resample

_MOST_POINTS = 2000


def marginals(
    posterior: xr.Dataset, parameters: Sequence[str] | None = None, *, ax: Any = None
) -> np.ndarray:
    """A histogram of each parameter against its prior. A reference table works too."""
    each = marginals_of(posterior, parameters, "marginals")
    axes = panels(ax, len(each))
    entries = [draw_marginal(*pair) for pair in zip(axes, each, strict=True)]
    names = ("posterior" if "particles" in posterior else "simulated", "prior")
    legend(axes, list(zip(entries[0], names, strict=False)), ax)
    return axes


def pairs(
    posterior: xr.Dataset, parameters: Sequence[str] | None = None, *, ax: Any = None
) -> np.ndarray:
    """Draws of every two parameters, with the marginals on the diagonal. The axes are a square."""
    each = [replace(one, close_up=True) for one in marginals_of(posterior, parameters, "pairs")]
    if (n := len(each)) > math.isqrt(MAX_PANELS):
        raise InputError(f"Choose at most {math.isqrt(MAX_PANELS)} parameters to pair, not {n}.")
    side = max(min(3.0, 9 / n), 1.5)
    axes = panels(ax, n * n, n, (side, side * 0.9)).reshape(n, n)
    rng = np.random.default_rng(0)
    rows = equally_weighted(each[0].weight, rng)
    points = [marginal.spread_out(marginal.values[rows], rng) for marginal in each]
    for (i, j), panel in np.ndenumerate(axes):
        if j > i:
            panel.set_visible(False)
            continue
        if i == j:
            draw_marginal(panel, each[i])
            panel.set_yticks([])
        else:
            draw_points(panel, points[j], points[i], BLUE)
            each[j].set_axis(panel)
            each[i].set_axis(panel, "y")
            panel.set(xlim=each[j].view(), ylim=each[i].view())
            label(panel, y=each[i].name if j == 0 else "")
        label(panel, x=each[j].name if i == n - 1 else "")
        panel.tick_params(labelbottom=i == n - 1, labelleft=j == 0)
    return axes


def marginals_of(result: xr.Dataset, parameters: Any, user: str) -> list[Marginal]:
    is_table = isinstance(result, xr.Dataset) and "parameters" in result
    require(result, user, "a posterior", *(["parameters"] if is_table else ["particles", "weight"]))
    result = chosen(result, "parameter", parameters)
    values = result["parameters" if is_table else "particles"].transpose("parameter", ...).values
    weight = None if is_table else result["weight"].values
    names = result["parameter"].values.tolist()
    return [Marginal.of(result, *pair, weight) for pair in zip(names, values, strict=True)]


def draw_marginal(ax: Axes, marginal: Marginal) -> list[Any]:
    """Returns the artists of the values and, if it is known, of the prior."""
    style: dict[str, Any] = {"color": BLUE, "alpha": 0.65, "linewidth": 0}
    artists: list[Any]
    if (levels := marginal.levels()) is not None:
        inside = np.isin(marginal.values, levels)
        places = levels.searchsorted(marginal.values[inside])
        heights = np.bincount(places, marginal.weight[inside], len(levels))
        wide = np.diff(levels).min(initial=np.ptp(marginal.view()) / 2)
        artists = [ax.bar(levels, heights, 0.8 * wide, **style)]
        if marginal.prior is not None:
            artists += ax.plot(levels, marginal.prior_masses(levels), ".", color=GREY)
        unit = "probability"
    else:
        mass, edges = np.histogram(marginal.values, marginal.edges(), weights=marginal.weight)
        heights = mass / np.diff(marginal.forward(edges))
        artists = [ax.stairs(heights, edges, fill=True, **style)]
        if marginal.prior is not None:
            artists += ax.plot(*marginal.prior_curve(), "--", color=GREY, linewidth=1.3)
        unit = "density per decade" if marginal.log else "density"
    marginal.set_axis(ax)
    # A prior's spike, or its peak outside the view, must not flatten the histogram.
    top = min(ax.get_ylim()[1], 2 * heights.max())
    ax.set(xlim=marginal.view(), ylim=(0, top))
    label(ax, marginal.name, unit)
    return artists


def equally_weighted(weight: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows for a scatter plot, picked by weight."""
    order = rng.permutation(len(weight))
    return order[resample(weight[order], min(len(weight), _MOST_POINTS), rng)]


def draw_points(ax: Axes, x: np.ndarray, y: np.ndarray, colour: Any) -> Any:
    alpha = float(np.clip(12 / math.sqrt(len(x) + 1), 0.25, 0.8))
    return ax.scatter(x, y, s=9, color=colour, alpha=alpha, linewidths=0, rasterized=True)
