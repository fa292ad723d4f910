"""Figures of the checks: ranks, the fit test, and predictive summaries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes

from rayabc.plot.canvas import (
    BAND,
    BLUE,
    GREY,
    RED,
    chosen,
    label,
    legend,
    name_ticks,
    panels,
    require,
)
from rayabc.plot.posteriors import draw_marginal
from rayabc.plot.scales import Marginal


def ranks(
    calibration: xr.Dataset, parameters: Sequence[str] | None = None, *, ax: Any = None
) -> np.ndarray:
    """Each parameter's rank histogram, with the band that holds 95% of a flat one's bars.

    The prior itself is perfectly calibrated, so each panel also gives the width against it.
    """
    require(calibration, "ranks", "a result of calibration or check", "rank", "width_ratio")
    calibration = chosen(calibration, "parameter", parameters)
    names, draws = calibration["parameter"].values, int(calibration.attrs.get("n_draws", 19))
    axes = panels(ax, len(names))
    for panel, name in zip(axes, names, strict=True):
        one = calibration[["rank", "width_ratio"]].sel(parameter=name)
        entries = draw_ranks(panel, one["rank"].values, draws, float(one["width_ratio"]), [name])
    legend(axes, entries, ax)
    return axes


def draw_ranks(
    ax: Axes, rank: np.ndarray, draws: int, width_ratio: float, title: list[Any]
) -> list[tuple[Any, str]]:
    from scipy import stats

    rank = rank[np.isfinite(rank)].astype(int)
    counts = np.bincount(rank, minlength=draws + 1)
    low, high = stats.binom.interval(0.95, len(rank), 1 / (draws + 1))
    band = ax.axhspan(low, high, facecolor=BAND, edgecolor=GREY, linewidth=0.6, zorder=0)
    ax.stairs(counts, np.arange(len(counts) + 1) - 0.5, fill=True, color=BLUE, alpha=0.55)
    ax.set(xlim=(-0.5, len(counts) - 0.5), ylim=(0, 1.1 * max(high, counts.max(), 1)))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(ticker.MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    label(ax, "rank of the truth", "data sets", [*title, f"width ratio {width_ratio:.2f}"])
    return [(band, "95% band of a calibrated posterior")]


def fit_test(result: xr.Dataset, *, ax: Any = None) -> Axes:
    """The fit test's statistic on data from the model, and on the observed data."""
    require(result, "fit_test", "a result of goodness_of_fit or check", "null", "statistic")
    (panel,) = panels(ax, 1)
    entries = _against(panel, "test statistic", result["null"].values, float(result["statistic"]))
    label(panel, title=f"p = {float(result['p_value']):.3g}")
    legend([panel], entries, ax)
    return panel


def predictive(
    result: xr.Dataset, summaries: Sequence[str] | None = None, *, ax: Any = None
) -> np.ndarray:
    """Each summary simulated at posterior draws, against its observed value."""
    require(result, "predictive", "a result of goodness_of_fit or check", "predictive", "observed")
    result = chosen(result, "summary", summaries)
    axes = panels(ax, result.sizes["summary"])
    for index, panel in enumerate(axes):
        one = result.isel(summary=index)
        name, observed = one["summary"].item(), float(one["observed"])
        entries = _against(panel, name, one["predictive"].values, observed)
        if one.get("off"):
            label(panel, title=f"the test finds it too {'high' if one['deviation'] > 0 else 'low'}")
    legend(axes, entries, ax)
    return axes


def ceiling(result: xr.Dataset, *, ax: Any = None) -> Axes:
    """How often simulations are accepted at prior draws, and at posterior draws."""
    require(result, "ceiling", "a result of ceiling or check", "rejection_rate", "oracle_rate")
    names = {"rejection_rate": "the prior", "oracle_rate": "the posterior"}
    rates, errors = ([1000 * float(result.get(n + end, 0)) for n in names] for end in ("", "_se"))
    (panel,) = panels(ax, 1, size=(5.5, 1.6))
    panel.barh([0, 1], rates, 0.6, xerr=errors, color=BLUE)
    name_ticks(panel, "y", list(names.values()))
    panel.invert_yaxis()
    label(panel, "accepted per 1000 simulations", "draws from")
    return panel


def _against(ax: Axes, name: str, values: np.ndarray, observed: float) -> list[tuple[Any, str]]:
    simulated = Marginal.of(xr.Dataset(), name, values)
    if observed <= 0:
        simulated = replace(simulated, may_log=False)
    bars = draw_marginal(ax, simulated)[0]
    if np.isfinite(observed):
        low, high, at = simulated.forward(np.append(ax.get_xlim(), observed))
        margin = 0.04 * (max(high, at) - min(low, at))
        ax.set_xlim(*simulated.back(np.array([min(low, at - margin), max(high, at + margin)])))
    line = ax.axvline(observed, color=RED, linewidth=2)
    return [(bars, "simulated at posterior draws"), (line, "observed")]
