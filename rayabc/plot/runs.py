"""How a sampler got there: chains, populations and rounds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes

from rayabc.plot.canvas import (
    BAND,
    BLUE,
    COLOURS,
    chosen,
    dot,
    label,
    legend,
    log_scale,
    panels,
    require,
)
from rayabc.plot.posteriors import draw_points, equally_weighted
from rayabc.plot.scales import Marginal

_MOST_STEPS = 1000
_MOST_ROUNDS = 6


def traces(
    posterior: xr.Dataset, parameters: Sequence[str] | None = None, *, ax: Any = None
) -> np.ndarray:
    """Each parameter along the first seven chains. A flat stretch is a stuck chain."""
    require(posterior, "traces", "a posterior from MCMC", "trace")
    posterior = chosen(posterior, "parameter", parameters)
    trace = posterior["trace"].transpose("parameter", "chain", "iteration").values
    axes = panels(ax, len(trace), 1 if len(trace) < 5 else 2, (8 if len(trace) < 5 else 4.5, 1.9))
    thin = math.ceil(trace.shape[2] / _MOST_STEPS)
    for panel, name, chains in zip(axes, posterior["parameter"].values, trace, strict=True):
        entries = [
            (draw_chain(panel, chain[::thin], thin, colour), f"chain {number}")
            for number, (chain, colour) in enumerate(zip(chains, COLOURS, strict=False))
        ]
        if burn_in := posterior.attrs.get("burn_in"):
            entries.append((panel.axvspan(0, burn_in, color=BAND, zorder=0), "discarded"))
        Marginal.of(posterior, name, chains[:, ::thin]).set_axis(panel, "y")
        label(panel, "iteration", name)
    legend(axes, entries, ax)
    return axes


def draw_chain(ax: Axes, values: np.ndarray, thin: int, colour: str) -> Any:
    ax.margins(x=0)
    steps = thin * np.arange(len(values))
    return ax.plot(steps, values, color=colour, linewidth=0.7, drawstyle="steps-post")[0]


def populations(
    posterior: xr.Dataset, parameters: Sequence[str] | None = None, *, ax: Any = None
) -> Axes:
    """The population of each round, in the first two parameters. Later rounds are darker."""
    require(posterior, "populations", "a posterior from Adaptive or SMC", "round_particles")
    posterior = chosen(posterior, "parameter", parameters)
    (panel,) = panels(ax, 1, size=(5.5, 4.2))
    members = posterior["round_particles"].transpose("round", "member", "parameter").values
    weight, tolerance = posterior["round_weight"].values, posterior["round_tolerance"].values
    legend([panel], draw_populations(panel, posterior, members, weight, tolerance), ax)
    return panel


def draw_populations(
    ax: Axes,
    result: xr.Dataset,
    members: np.ndarray,
    weight: np.ndarray | None,
    tolerance: np.ndarray | None,
) -> list[tuple[Any, str]]:
    """From (round, member, parameter), padded with NaN. Returns the legend's entries."""
    names, rng = result["parameter"].values[:2], np.random.default_rng(0)
    weight = np.ones(members.shape[:2]) if weight is None else np.nan_to_num(weight)
    weight = weight * np.isfinite(members).all(axis=2)
    held = np.flatnonzero(weight.any(axis=1))
    if tolerance is not None:  # Rounds at one tolerance share a posterior; the last is the fullest.
        held = held[np.append(np.diff(tolerance[held]) != 0, True)]
    shown = held[np.unique(np.linspace(0, len(held) - 1, _MOST_ROUNDS).round().astype(int))]
    each = [Marginal.of(result, name, members[..., j]) for j, name in enumerate(names)]
    entries = []
    for number, shade in zip(shown, np.linspace(0, 0.92, len(shown))[::-1], strict=True):
        kept = np.flatnonzero(weight[number])
        rows = kept[equally_weighted(weight[number, kept], rng)]
        points = [m.spread_out(members[number, rows, j], rng) for j, m in enumerate(each)]
        if len(points) == 1:
            points.append(number + 1 + rng.uniform(-0.3, 0.3, len(rows)))
        colour = colormaps["viridis"](shade)
        draw_points(ax, points[0], points[1], colour)
        within = "" if tolerance is None else f", tolerance {tolerance[number]:.3g}"
        entries.append((dot(colour), f"round {number + 1}{within}"))
    for marginal, which in zip(each, "xy", strict=False):
        marginal.set_axis(ax, which)
    if len(each) == 1:
        ax.set_yticks(shown + 1)
    label(ax, names[0], names[1] if len(each) > 1 else "round")
    return entries


def rounds(posterior: xr.Dataset, *, ax: Any = None) -> np.ndarray:
    """The tolerance, if the sampler has one, the simulations and the ESS of each round."""
    require(posterior, "rounds", "a posterior from a sequential sampler", "round_simulations")
    titles = {"tolerance": "tolerance", "simulations": "simulations in the round", "ess": "ESS"}
    shown = [name for name in titles if f"round_{name}" in posterior]
    axes = panels(ax, len(shown))
    for panel, name in zip(axes, shown, strict=True):
        values = posterior[f"round_{name}"].values
        numbers = np.arange(1, len(values) + 1)
        if name == "simulations":
            panel.bar(numbers, values, color=BLUE)
        else:
            panel.plot(numbers, values, "o-", color=BLUE, clip_on=False)
            if name == "tolerance" and values.max() > 20 * values.min() > 0:
                log_scale(panel, "y")
            else:
                panel.set_ylim(bottom=0)
        panel.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, min_n_ticks=1))
        label(panel, "round", titles[name])
    return axes
