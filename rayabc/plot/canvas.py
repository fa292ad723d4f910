"""What every figure shares: colours, panels, and text that stays text."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D

from rayabc.errors import InputError

# Okabe and Ito's palette, which colour-blind readers can tell apart, without its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED = COLOURS[:2]
GREY, BAND = "#555555", "#DDDDDD"
MARKERS = "os^Dv"
MAX_PANELS = 200
_LEGEND_ENTRIES = 16


def plain(value: Any, width: int = 40) -> str:
    """Text that Matplotlib shows as typed, wrapped to `width`, and cut after three lines."""
    text = f"{value:g}" if isinstance(value, float | np.floating) else str(value)
    text = "".join(c if c.isprintable() else " " for c in text[: 4 * width])
    lines = textwrap.wrap(text, width, max_lines=3, placeholder="…")
    return "\n".join(lines).replace("$", r"\$" if rcParams["text.parse_math"] else "$")


def require(result: Any, user: str, source: str, *names: str) -> None:
    """Raise unless `result` has these variables; `source` says what would."""
    if not isinstance(result, xr.Dataset):
        raise InputError(f"plot.{user} needs {source}, not {type(result).__name__}.")
    for name in names:
        if not isinstance(name, str) or name not in result.variables:
            raise InputError(
                f"plot.{user} needs {source}, with a variable {name!r}. "
                f"This result has {[str(own) for own in result.data_vars][:30]}."
            )


def chosen(result: xr.Dataset, dim: str, wanted: Any) -> xr.Dataset:
    """`result` at the `wanted` labels of `dim`, or at all of them for None."""
    if dim not in result.dims:
        raise InputError(f"This result has no {dim} dimension. Select with a list to keep it.")
    if wanted is None:
        return result
    wanted, known = np.atleast_1d(wanted).tolist(), result[dim].values.tolist()
    if not wanted or any(name not in known for name in wanted):
        raise InputError(f"Cannot choose {wanted} from the {dim} names {known[:30]}.")
    return result.sel({dim: wanted})


def panels(
    ax: Any, n: int, columns: int | None = None, size: tuple[float, float] | None = None
) -> np.ndarray:
    """`n` axes in reading order: those given, or new ones of `size` inches each."""
    if not 0 < n <= MAX_PANELS:
        raise InputError(f"This figure would have {n:,} panels; it can have 1 to {MAX_PANELS}.")
    if ax is not None and not isinstance(ax, FigureBase):
        given = np.array(ax, dtype=object).ravel()
        if len(given) != n or not all(isinstance(each, Axes) for each in given):
            raise InputError(f"This figure needs {n} Matplotlib axes, not {ax!r:.100}.")
        return given
    columns = min(n, columns or (2 if n == 4 else 3 if n <= 9 else 4))
    rows = math.ceil(n / columns)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure()
    if isinstance(ax, Figure):
        wide, high = size or {1: (5.5, 3.4), 2: (4.2, 3.2)}.get(columns, (3.0, 2.5))
        ax.set_size_inches(wide * columns, high * rows + 0.3)
        ax.set_layout_engine("constrained", w_pad=0.1, h_pad=0.05)
    grid = ax.add_gridspec(rows, columns)
    made = np.empty(n, dtype=object)
    made[:] = [ax.add_subplot(grid[divmod(index, columns)]) for index in range(n)]
    for each in made:
        each.spines[["top", "right"]].set_visible(False)
        each.locator_params(nbins=6 if columns < 3 else 5)
    return made


def label(ax: Axes, x: Any = None, y: Any = None, title: Any = None) -> None:
    """Set the labels that are given, wrapped to fit the panel."""
    place = ax.get_subplotspec()
    rows, columns = place.get_gridspec().get_geometry() if place else (1, 1)
    inches = np.array(ax.figure.bbox.size) / ax.figure.dpi / (columns, rows)
    across, up = (max(int(11.5 * length - 4), 12) for length in inches)
    if x is not None:
        ax.set_xlabel(plain(x, across))
    if y is not None:
        ax.set_ylabel(plain(y, up))
    if title is not None:
        lines = title if isinstance(title, list) else [title]
        ax.set_title("\n".join(plain(line, across) for line in lines), fontsize="medium")


def legend(axes: Any, entries: Sequence[tuple[Any, Any]], given: Any) -> None:
    """Name (artist, text) pairs: below a figure that is ours, or else inside the first panel."""
    if not entries:
        return
    first, shown = np.ravel(axes)[0], entries[:: math.ceil(len(entries) / _LEGEND_ENTRIES)]
    # Matplotlib leaves out a label that starts with "_", so the text is set afterwards.
    options = {"handles": [artist for artist, _ in shown], "labels": ["-"] * len(shown)}
    texts = [plain(text) for _, text in shown]
    if given is None or isinstance(given, Figure):
        room, lengths = 13 * first.figure.get_figwidth(), [min(len(t), 40) + 8 for t in texts]
        columns = len(shown) if sum(lengths) <= room else max(int(room // max(lengths)), 1)
        first.figure.set_figheight(first.figure.get_figheight() + 0.2 * (len(shown) // columns))
        box = first.figure.legend(loc="outside lower center", ncols=columns, **options)
        box.set_frame_on(False)
    else:
        box = first.legend(fontsize="small", edgecolor="none", **options)
    for slot, text in zip(box.get_texts(), texts, strict=True):
        slot.set_text(text)


def dot(colour: Any) -> Line2D:
    """Stands for a cloud of faint points in a legend."""
    return Line2D([], [], color=colour, marker="o", linestyle="")


def log_scale(ax: Axes, which: str) -> None:
    """A log axis whose ticks stay readable over a small range."""
    getattr(ax, f"set_{which}scale")("log")
    axis = getattr(ax, f"{which}axis")
    axis.set_major_locator(_LogTicks())
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


class _LogTicks(ticker.Locator):
    def __call__(self) -> Any:
        assert self.axis is not None
        return self.tick_values(*sorted(self.axis.get_view_interval()))

    def tick_values(self, vmin: float, vmax: float) -> Any:
        room = min(max(self.axis.get_tick_space(), 3), 7)  # type: ignore[union-attr]
        if vmax < 5 * vmin:
            return [t for t in ticker.MaxNLocator(room - 1).tick_values(vmin, vmax) if t > 0]
        per_decade = room / math.log10(vmax / vmin)
        if per_decade < 2:
            return ticker.LogLocator(numticks=room).tick_values(vmin, vmax)
        steps = (1, 2, 5) if per_decade > 3.5 else (1, 3)
        return ticker.LogLocator(subs=steps, numticks=99).tick_values(vmin, vmax)

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        helper = ticker.LogLocator()
        helper.set_axis(self.axis)
        return helper.nonsingular(v0, v1)


def name_ticks(ax: Axes, which: str, names: Sequence[Any], margin: float = 0) -> None:
    """Label the positions 0, 1, ... of an axis, which will lose `margin` inches to other text."""
    places = range(0, len(names), math.ceil(len(names) / 24))
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    room = int(13 * (inches - margin) / len(places))
    longest_word = max(len(word) for place in places for word in f"{names[place]} .".split())
    is_slanted = which == "x" and longest_word > room + 1
    width = 20 if which == "y" or is_slanted else min(max(room, longest_word), 20)
    getattr(ax, f"set_{which}ticks")(places, [plain(names[place], width) for place in places])
    for text in ax.get_xticklabels() if is_slanted else []:
        text.set(rotation=40, ha="right", rotation_mode="anchor")
