"""Figures of a comparison of models."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rayabc.plot.canvas import BLUE, GREY, label, legend, name_ticks, panels, require


def probabilities(comparison: xr.Dataset, *, ax: Any = None) -> Axes:
    """Each model's probability, with its standard error and its prior probability."""
    require(comparison, "probabilities", "a result of compare", "probability", "probability_se")
    names = comparison["model"].values.tolist()
    (panel,) = panels(ax, 1, size=(5.5, 1.2 + 0.4 * min(len(names), 24)))
    places, error = np.arange(len(names)), comparison["probability_se"].values
    bars = panel.barh(places, comparison["probability"].values, 0.6, xerr=error, color=BLUE)
    (prior,) = panel.plot(comparison["prior_probability"], places, "D", color="white", mec=GREY)
    name_ticks(panel, "y", names)
    panel.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
    label(panel, "probability", "model")
    legend([panel], [(bars, "posterior, with its standard error"), (prior, "prior")], ax)
    return panel


def confusion(comparison: xr.Dataset, *, ax: Any = None) -> Axes:
    """How often each model is chosen for data simulated from each."""
    require(comparison, "confusion", "a result of compare with test_sets", "confusion")
    (panel,) = confusion_panels(ax, 1, comparison.sizes["true_model"])
    draw_confusion(panel, comparison["confusion"].transpose("true_model", "chosen_model"))
    return panel


def confusion_panels(ax: Any, n: int, models: int) -> np.ndarray:
    side = min(2.2 + 0.55 * models, 9)
    return panels(ax, n, 2, (side + 1.3, side - 0.6))


def draw_confusion(panel: Axes, shares: xr.DataArray) -> None:
    matrix = shares.values
    edges = np.arange(len(matrix) + 1) - 0.5
    mesh = panel.pcolormesh(edges, edges, matrix, cmap="Blues", vmin=0, vmax=1)
    if is_large := len(matrix) > 12:
        panel.figure.colorbar(mesh, ax=panel, label="share of data sets")
    for (row, column), share in np.ndenumerate(np.empty((0, 0)) if is_large else matrix):
        text = f"{share:.0%}" if np.isfinite(share) else "none"
        colour = "white" if share > 0.6 else "black"
        panel.text(column, row, text, ha="center", va="center", color=colour)
    true, chosen = (list(map(str, shares[dim].values)) for dim in shares.dims)
    name_ticks(panel, "y", true)
    name_ticks(panel, "x", chosen, margin=min(max(map(len, true)), 20) / 14)
    panel.invert_yaxis()
    label(panel, "chosen model", "true model")
