"""Figures of the arrays that a sweep's cells return, with a panel for each arm."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from rayabc.errors import InputError
from rayabc.plot.canvas import BAND, BLUE, GREY, RED, dot, label, legend, panels
from rayabc.plot.checks import draw_ranks
from rayabc.plot.choice import confusion_panels, draw_confusion
from rayabc.plot.posteriors import draw_marginal, draw_points, equally_weighted
from rayabc.plot.replicates import (
    NothingToDraw,
    arm_names,
    at,
    over_replicates,
    reference,
    variable,
    varying_keys,
)
from rayabc.plot.runs import draw_chain, draw_populations
from rayabc.plot.scales import Marginal


def histogram(
    results: xr.Dataset, values: str, density: str = "", grid: str = "", *, ax: Any = None
) -> np.ndarray:
    draws = _array(results, values, 1)
    axes, places = _grid(results, draws, ax)
    entries = []
    for panel, (arm, j) in zip(axes, places, strict=True):
        name = results["parameter"].values[j] if "parameter" in results.dims else values
        label(panel, name, "density", _arm_name(results, arm))
        if np.isfinite(own := at(draws, arm=arm, parameter=j)).any():
            entries = [(draw_marginal(panel, Marginal.of(results, name, own))[0], "draws")]
        if density:
            x, y = (at(reference(results, each), arm=arm, parameter=j) for each in (grid, density))
            entries.append((panel.plot(x, y, color=RED)[0], "exact density"))
            panel.set_ylim(0, max(panel.get_ylim()[1], 1.05 * np.nan_to_num(y).max()))
    legend(axes, entries, ax)
    return axes


def series(results: xr.Dataset, y: str, *, ax: Any = None) -> np.ndarray:
    values = _array(results, y, 1)
    axes, places = _grid(results, values, ax)
    for panel, (arm, j) in zip(axes, places, strict=True):
        along = next(dim for dim in values.dims[2:] if dim != "parameter")
        own = _first(at(values, arm=arm, parameter=j))
        panel.plot(values[along].values, own, ".-" if len(own) < 200 else "-", color=BLUE, lw=1)
        label(panel, along, y, _arm_name(results, arm))
    return axes


def scatter(
    results: xr.Dataset, values: str, box: Any = None, truth: Any = None, *, ax: Any = None
) -> np.ndarray:
    draws, rng = _array(results, values, 1, by_parameter=True), np.random.default_rng(0)
    names = results["parameter"].values[:2]
    if len(names) < 2:
        raise InputError("A scatter figure needs two parameters.")
    axes, entries = panels(ax, results.sizes["arm"]), []
    for arm, panel in enumerate(axes):
        points = draws.values[arm, ..., :2].reshape(-1, 2)
        points = points[np.isfinite(points).all(axis=1)]
        if len(points):
            points = points[equally_weighted(np.ones(len(points)), rng)]
            each = [Marginal.of(results, n, own) for n, own in zip(names, points.T, strict=True)]
            x, y = (marginal.spread_out(marginal.values, rng) for marginal in each)
            draw_points(panel, x, y, BLUE)
            each[0].set_axis(panel)
            each[1].set_axis(panel, "y")
        entries = [(dot(BLUE), "draws"), *_mark(panel, results, arm, box, truth)]
        label(panel, names[0], names[1], _arm_name(results, arm))
    _same_limits(axes)
    legend(axes, entries, ax)
    return axes


def traces(
    results: xr.Dataset,
    values: str,
    centre: Any = None,
    sd: Any = None,
    thin: int = 1,
    *,
    ax: Any = None,
) -> np.ndarray:
    chains = _array(results, values, 1, by_parameter=True)
    axes, places = _grid(results, chains, ax, (8.6 / min(results.sizes["parameter"], 3), 1.6))
    entries = []
    for panel, (arm, j) in zip(axes, places, strict=True):
        draw_chain(panel, _first(at(chains, arm=arm, parameter=j)), thin, BLUE)
        if centre is not None and sd is not None:
            mean, spread = (at(reference(results, r), arm=arm, parameter=j) for r in (centre, sd))
            band = panel.axhspan(mean - 2 * spread, mean + 2 * spread, color=BAND, zorder=0)
            entries = [(band, "reference mean ± 2 sd")]
        if arm:
            panel.sharey(axes[j])
        x = "iteration" if arm == results.sizes["arm"] - 1 else None
        label(panel, x, results["parameter"].values[j], _arm_name(results, arm))
    legend(axes, entries, ax)
    return axes


def populations(
    results: xr.Dataset,
    values: str,
    weight: str = "",
    tolerance: str = "",
    box: Any = None,
    truth: Any = None,
    *,
    ax: Any = None,
) -> np.ndarray:
    members = _array(results, values, 2, by_parameter=True).values
    axes, marks = panels(ax, results.sizes["arm"], size=(3.4, 4.5)), []
    for arm, panel in enumerate(axes):
        label(panel, title=_arm_name(results, arm))
        for row in np.flatnonzero(np.isfinite(members[arm]).any(axis=(1, 2, 3)))[:1]:
            weights, tolerances = (
                variable(results, name, "declared").values[arm, row] if name else None
                for name in (weight, tolerance)
            )
            entries = draw_populations(panel, results, members[arm, row], weights, tolerances)
            # The rounds differ between arms, so each has a legend of its own.
            place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.17), "frameon": False}
            panel.legend(*zip(*entries, strict=True), fontsize="small", **place)
        marks = _mark(panel, results, arm, box, truth) if members.shape[-1] > 1 else []
    _same_limits(axes)
    if ax is None or isinstance(ax, Figure):
        legend(axes, marks, ax)
    return axes


def ranks(
    results: xr.Dataset, rank: str, width: str, draws: int = 19, *, ax: Any = None
) -> np.ndarray:
    values = _array(results, rank, 0)
    ratio = over_replicates(_array(results, width, 0), "mean")[0]
    n_arms, n_parameters = results.sizes["arm"], values.sizes.get("parameter", 1)
    across = n_arms <= 6 and n_parameters < n_arms
    places = list(np.ndindex(n_arms, n_parameters))
    places = sorted(places, key=lambda place: place[::-1]) if across else places
    axes = panels(ax, len(places), n_arms if across else 4, (2.15, 2.35))
    for panel, (arm, j) in zip(axes, places, strict=True):
        title = [results["parameter"].values[j]] if "parameter" in values.dims else []
        own, relative = at(values, arm=arm, parameter=j), at(ratio, arm=arm, parameter=j)
        entries = draw_ranks(panel, own, draws, float(relative), title + _arm_name(results, arm))
    legend(axes, entries, ax)
    return axes


def confusion(results: xr.Dataset, values: str, *, ax: Any = None) -> np.ndarray:
    shares = over_replicates(_array(results, values, 2), "mean")[0]
    axes = confusion_panels(ax, len(shares), shares.shape[1])
    for arm, panel in enumerate(axes):
        draw_confusion(panel, shares[arm])
        label(panel, title=_arm_name(results, arm))
    return axes


def _array(results: xr.Dataset, name: str, dims: int, by_parameter: bool = False) -> xr.DataArray:
    """A variable with `dims` dimensions of its own, and `parameter` last if it has one."""
    values = variable(results, name, "declared")
    has_parameter = "parameter" in values.dims
    if values.ndim != 2 + dims + has_parameter or by_parameter > has_parameter:
        raise InputError(
            f"This kind of figure needs {dims} dimension(s) besides arm, replicate and parameter, "
            f"but {name!r} has {list(results[name].dims)}."
        )
    if not np.isfinite(values.values).any():
        raise NothingToDraw(f"No cell has a value of {name!r}.")
    return values.transpose(..., "parameter") if has_parameter else values


def _grid(results: xr.Dataset, values: xr.DataArray, ax: Any, size: Any = None) -> tuple[Any, Any]:
    """Panels and their (arm, parameter), with a row for each arm if there are several of both."""
    n = values.sizes.get("parameter", 1)
    places = list(np.ndindex(results.sizes["arm"], n))
    return panels(ax, len(places), n if n > 1 or size else None, size), places


def _first(by_replicate: np.ndarray) -> np.ndarray:
    """The first replicate that did not fail."""
    return by_replicate[np.isfinite(by_replicate).any(axis=1).argmax()]


def _same_limits(axes: np.ndarray) -> None:
    """So that a wider cloud looks wider."""
    drawn = [panel for panel in axes if panel.has_data()]
    corners = np.array([panel.viewLim.get_points() for panel in drawn]).reshape(-1, 2)
    for panel in drawn:
        panel.set_xlim(corners[:, 0].min(), corners[:, 0].max())
        panel.set_ylim(corners[:, 1].min(), corners[:, 1].max())


def _arm_name(results: xr.Dataset, arm: int) -> list[str]:
    """What sets this arm apart from the others shown, as a line of text or none."""
    text = arm_names(results.isel(arm=[arm]), varying_keys(results))[0]
    return [text] if text else []


def _mark(ax: Axes, results: xr.Dataset, arm: int, box: Any, truth: Any) -> list[tuple[Any, str]]:
    """The prior's box and the true values, in the first two parameters."""
    entries: list[tuple[Any, str]] = []
    if box is not None:
        names = results["parameter"].values[:2].tolist()
        if not isinstance(box, Mapping) or any(np.shape(box.get(n, ())) != (2,) for n in names):
            raise InputError(f"box must give [low, high] for each of {names}, not {box!r}.")
        (left, right), (bottom, top) = (box[name] for name in names)
        frame = Rectangle(
            (left, bottom), right - left, top - bottom, fill=False, color=GREY, ls="--"
        )
        entries.append((ax.add_patch(frame), "prior"))
        ax.autoscale_view()
    if truth is not None:
        x, y = (at(reference(results, truth), arm=arm, parameter=j) for j in range(2))
        entries.append(
            (ax.plot(x, y, "X", color=RED, mec="white", markersize=10)[0], "true values")
        )
    return entries
