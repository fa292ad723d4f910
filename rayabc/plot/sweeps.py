"""A sweep's variables against its arms."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from rayabc import validation
from rayabc.errors import InputError
from rayabc.plot import replicates
from rayabc.plot.canvas import (
    COLOURS,
    GREY,
    MARKERS,
    label,
    legend,
    log_scale,
    name_ticks,
    panels,
    require,
)

_MOST_PANELS = 24
_MOST_SERIES = len(COLOURS) * len(MARKERS)
_DASHES = ("--", ":", "-.")


def arms(
    results: xr.Dataset,
    y: str | Sequence[str] | Mapping[str, str],
    *,
    x: str | None = None,
    hue: str | None = None,
    lines: Mapping[str, Any] | None = None,
    statistic: str = "mean",
    truth: Any = None,
    sd: Any = None,
    per: str | None = None,
    unit: float = 1000,
    worst: bool = False,
    logx: bool | None = None,
    logy: bool = False,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: Any = None,
) -> np.ndarray:
    """Variables against the arms, with standard errors over replicates and a panel a parameter.

    Args:
        y: A variable, several, or several by label.
        x: A swept key, by default the first, or a variable. Other keys get a colour each.
        hue: A key to colour by, so that `x` defaults to another.
        lines: References by label: each a variable, a number, or a number by parameter.
        statistic: "mean", "sd", or "realised_ess": `sd` squared over the mean squared error of `y`
            about `truth`. Those two are references, by default `post_sd` and the mean of `y`.
        per: A variable that holds a cost. The statistic is then for each `unit` of it.
        worst: Show only the smallest value over the parameters.
    """
    validation.choice("statistic", statistic, replicates.STATISTICS)
    named = (
        dict(y) if isinstance(y, Mapping) else {name: name for name in np.atleast_1d(y).tolist()}
    )
    curves = {
        text: _estimate(results, name, statistic, truth, sd, per, unit, worst)
        for text, name in named.items()
    }
    guides = {text: replicates.reference(results, given) for text, given in (lines or {}).items()}
    layout = _Layout.of(results, x, hue, logx)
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
        entries = layout.draw_curves(panel, curves, place) + layout.draw_guides(
            panel, guides, place
        )
        layout.set_axis(panel)
        if logy and panel.dataLim.y1 > 0:
            log_scale(panel, "y")
        elif 0 <= panel.dataLim.y0 < panel.dataLim.y1 / 2 or statistic == "realised_ess":
            panel.set_ylim(bottom=0)
        title = ", ".join(_place_name(results, dim, i) for dim, i in place.items())
        default = _quantity(", ".join(named), statistic, per, unit)
        label(panel, xlabel or layout.name, ylabel or default, title or None)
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


def _estimate(
    results: xr.Dataset,
    name: str,
    statistic: str,
    truth: Any,
    sd: Any,
    per: str | None,
    unit: float,
    worst: bool,
) -> tuple[xr.DataArray, xr.DataArray]:
    values = replicates.variable(results, name, "arms")
    if statistic == "realised_ess":
        value, error = replicates.realised_ess(results, values, truth, sd)
    else:
        value, error = replicates.over_replicates(values, statistic)
    if statistic == "mean" and f"{name}_se" in results:
        error = error.fillna(replicates.reference(results, f"{name}_se"))
    if per is not None:
        cost = replicates.reference(results, per) / unit
        value, error = value / cost, error / cost
    if worst and "parameter" in value.dims:
        row = value.fillna(np.inf).argmin("parameter")
        value, error = value.isel(parameter=row), error.isel(parameter=row)
    return value, error


def _quantity(name: str, statistic: str, per: str | None, unit: float) -> str:
    text = {"mean": name, "sd": f"sd of {name}", "realised_ess": "realised ESS"}[statistic]
    if per is None:
        return text
    return f"{text} per {'' if unit == 1 else f'{unit:g} '}{per.removeprefix('n_')}"


def _place_name(results: xr.Dataset, dim: str, index: int) -> str:
    value = results[dim].values[index]
    return str(value) if isinstance(value, str) else f"{dim} = {value}"


@dataclass(frozen=True)
class _Layout:
    """Where each arm goes along the x axis, and which arms form a series.

    With `names`, the positions are the indices of those categories.
    """

    name: str
    position: np.ndarray
    names: list[Any] | None
    groups: dict[str, np.ndarray]
    log: bool

    @classmethod
    def of(cls, results: xr.Dataset, x: str | None, hue: str | None, log: bool | None) -> "_Layout":
        keys = replicates.varying_keys(results)
        require(results, "arms", "a sweep", *(name for name in (x, hue) if name))
        x = x or next((key for key in keys if key != hue), "arm")
        if x in results.coords:
            values, others = results[x].values, [key for key in keys if x not in (key, "arm")]
        else:
            values, others = replicates.reference(results, x).values, [hue] if hue else []
        if values.shape != (results.sizes["arm"],):
            raise InputError(f"x must have one value for each arm, which {x!r} does not.")
        groups: dict[str, list[int]] = {}
        columns = [results[key].values.tolist() for key in others]
        for arm in range(len(values)):
            pairs = [(key, column[arm]) for key, column in zip(others, columns, strict=True)]
            parts = [_setting(key, value) for key, value in pairs if value == value and value != ""]
            groups.setdefault(", ".join(parts), []).append(arm)
        rows = {text: np.array(group) for text, group in groups.items()}
        if values.dtype.kind in "fiu" and (np.isfinite(values).all() or x not in results.coords):
            positive = not (values <= 0).any()
            wide = np.fmax.reduce(values) > 30 * np.fmin.reduce(values)
            return cls(x, values, None, rows, positive and bool(wide if log is None else log))
        texts = [f"{v:g}" if isinstance(v, float) else str(v) for v in values.tolist()]
        order = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        return cls(x, np.array([order[text] for text in texts]), list(order), rows, False)

    def draw_curves(self, ax: Axes, curves: dict[str, Any], place: dict[str, int]) -> list[Any]:
        series, entries = list(itertools.product(curves, self.groups)), []
        if len(series) > _MOST_SERIES:
            raise InputError(f"{len(series)} series are too many for one figure. Select some arms.")
        for number, (text, group) in enumerate(series):
            rows = self.groups[group][np.argsort(self.position[self.groups[group]], kind="stable")]
            value, error = (replicates.at(part, **place)[rows] for part in curves[text])
            # Side by side, so that error bars do not hide each other.
            shift = (number - (len(series) - 1) / 2) * min(0.12, 0.6 / len(series))
            artist = ax.errorbar(
                self.position[rows] + (shift if self.names else 0),
                value,
                error if np.isfinite(error).any() else None,
                color=COLOURS[number % len(COLOURS)],
                marker=MARKERS[number % len(MARKERS)],
                markersize=5 if len(rows) < 40 else 2,
                linestyle="" if self.names else "-",
                linewidth=1.2,
                capsize=2 if len(rows) < 40 else 0,
            )
            entries.append((artist, ", ".join(filter(None, [text * (len(curves) > 1), group]))))
        return entries

    def draw_guides(self, ax: Axes, guides: dict[str, Any], place: dict[str, int]) -> list[Any]:
        entries = []
        for (text, guide), dashes in zip(guides.items(), itertools.cycle(_DASHES)):
            values = np.broadcast_to(replicates.at(guide, **place), self.position.shape)
            known = values[np.isfinite(values)]
            style: dict[str, Any] = {"color": GREY, "linestyle": dashes, "linewidth": 1.2}
            if not known.size:
                continue
            if np.ptp(known) <= 1e-9 * np.abs(known).max():
                artist: Any = ax.axhline(known[0], **style)
                ax.update_datalim([(np.nanmin(self.position), known[0])])
                ax.autoscale_view()
            elif self.names:
                artist = ax.hlines(values, self.position - 0.35, self.position + 0.35, **style)
            else:
                for rows in self.groups.values():
                    rows = rows[np.argsort(self.position[rows])]
                    (artist,) = ax.plot(self.position[rows], values[rows], zorder=3, **style)
            entries.append((artist, text))
        return entries

    def set_axis(self, ax: Axes) -> None:
        if self.names:
            ax.set_xlim(-0.5, len(self.names) - 0.5)
            name_ticks(ax, "x", self.names)
        elif self.log:
            log_scale(ax, "x")
        elif len(ticks := np.unique(self.position)) <= 3 and np.isfinite(ticks).all():
            ax.set_xticks(ticks, [f"{tick:.4g}" for tick in ticks])


def _setting(key: str, value: Any) -> str:
    return f"{key} = {value:g}" if isinstance(value, float) else f"{key} = {value}"
