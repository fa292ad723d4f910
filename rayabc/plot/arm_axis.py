"""The arms of a sweep along an axis, and series drawn over them."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes

from rayabc.errors import InputError
from rayabc.plot import replicates
from rayabc.plot.canvas import (
    COLOURS,
    GREY,
    MARKERS,
    log_scale,
    name_ticks,
    require,
)

_MOST_GROUPS = 40
_MOST_MARKERS = 40
_LABEL_INCHES = 0.33
_DASHES = ("--", ":", "-.")


@dataclass(frozen=True)
class ArmAxis:
    """Where each arm goes along the x axis, and which arms form a series.

    With `names`, the positions are the indices of those categories.
    """

    name: str
    position: np.ndarray
    names: list[Any] | None
    groups: dict[str, np.ndarray]
    log: bool
    marks: str

    @classmethod
    def of(
        cls, results: xr.Dataset, x: str | None, hue: str | None, log: bool | None, bars: bool
    ) -> "ArmAxis":
        keys = replicates.varying_keys(results)
        require(results, "arms", "a sweep", *(name for name in (x, hue) if name))
        numbers_first = sorted(keys, key=lambda key: results[key].dtype.kind not in "fiu")
        x = x or next((key for key in numbers_first if key != hue), "arm")
        if x in results.coords:
            values, others = results[x].values, [key for key in keys if x not in (key, "arm")]
        else:
            values, others = replicates.reference(results, x).values, [hue] if hue else []
        if values.shape != (results.sizes["arm"],):
            raise InputError(f"x must have one value for each arm, which {x!r} does not.")
        groups: dict[str, list[int]] = {}
        for arm, text in enumerate(replicates.arm_names(results, others)):
            groups.setdefault(text, []).append(arm)
        rows = {text: np.array(group) for text, group in groups.items()}
        if is_crowd := len(rows) > _MOST_GROUPS:
            rows = {"one point for each arm": np.arange(len(values))}
        is_line = values.dtype.kind in "fiu" and not bars
        if is_line and (np.isfinite(values).all() or x not in results.coords):
            positive = not (values <= 0).any()
            wide = np.fmax.reduce(values) > 30 * np.fmin.reduce(values)
            log = positive and bool(wide if log is None else log)
            return cls(x, values, None, rows, log, "points" if is_crowd else "lines")
        texts = [f"{v:g}" if isinstance(v, float) else str(v) for v in values.tolist()]
        order = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        position, marks = np.array([order[text] for text in texts]), "bars" if bars else "points"
        return cls(x, position, list(order), rows, False, "points" if is_crowd else marks)

    def draw_curves(self, ax: Axes, curves: dict[str, Any], place: dict[str, int]) -> list[Any]:
        series, entries = list(itertools.product(curves, self.groups)), []
        for number, (text, group) in enumerate(series):
            rows = self.groups[group][np.argsort(self.position[self.groups[group]], kind="stable")]
            value, error = (replicates.at(part, **place)[rows] for part in curves[text])
            error = error if np.isfinite(error).any() else None
            # Side by side, so that error bars do not hide each other.
            gap = 0.76 / len(series) if self.marks == "bars" else min(0.12, 0.6 / len(series))
            x = self.position[rows] + ((number - (len(series) - 1) / 2) * gap if self.names else 0)
            colour = _colour(number, len(series))
            if self.marks == "bars":
                artist = _bars(ax, x, value, error, colour, gap, len(self.names or []))
            else:
                marker = MARKERS[number % len(MARKERS)]
                artist = _points(ax, x, value, error, colour, marker, self.marks == "lines")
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
                x, y = np.unique([self.position, values], axis=1)
                artist = ax.hlines(y, x - 0.35, x + 0.35, **style)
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


def _colour(number: int, n_series: int) -> Any:
    if n_series <= len(COLOURS):
        return COLOURS[number]
    return colormaps["viridis"](0.92 * number / (n_series - 1))


def _points(ax: Axes, x: Any, y: Any, error: Any, colour: Any, marker: str, joined: bool) -> Any:
    few = len(x) < _MOST_MARKERS
    return ax.errorbar(
        x,
        y,
        error,
        color=colour,
        marker=marker,
        markersize=5 if few else 2,
        linestyle="-" if joined else "",
        linewidth=1.2 if few else 0.6,
        capsize=2 if few else 0,
        rasterized=not few,
    )


def _bars(ax: Axes, x: Any, y: Any, error: Any, colour: Any, gap: float, places: int) -> Any:
    style: dict[str, Any] = {"ecolor": "#222222", "error_kw": {"linewidth": 1, "capsize": 2}}
    bars = ax.bar(x, y, 0.92 * gap, yerr=error, color=colour, **style)
    if ax.bbox.width / ax.figure.dpi * gap / places > _LABEL_INCHES:
        ax.bar_label(bars, list(map(_rounded, y)), padding=2, fontsize="small")
        ax.margins(y=0.1)
    return bars


def _rounded(value: float) -> str:
    if not np.isfinite(value):
        return ""
    if 1 <= abs(value) < 1e6:
        return f"{value:,.{1 if abs(value) < 100 else 0}f}"
    return f"{value:.2g}"
