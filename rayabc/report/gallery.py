"""Which figures a result gets, and each as an image that a page can hold."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import xarray as xr
from matplotlib import style
from matplotlib.figure import Figure

from rayabc import plot
from rayabc.errors import InputError, RayABCWarning
from rayabc.plot import kinds
from rayabc.plot.replicates import NothingToDraw
from rayabc.report.digest import kind_of
from rayabc.sweeps.table import with_cell_dims

_MOST_PANELS, _MOST_PAIRED, _MOST_TRACED = 24, 5, 8
_PLURALS = {"parameter": "parameters", "summary": "summaries"}
_PIXELS_PER_INCH = 96
# Text stays text, so that the browser finds a font for any script. The salt fixes the SVG's ids.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "rayabc", "font.size": 9.5}


class Picture(NamedTuple):
    """`source` is a data address, or "" if `caption` says why there is no image."""

    title: str
    caption: str
    source: str = ""
    width: int = 0
    height: int = 0


class _Plan(NamedTuple):
    title: str
    caption: str
    draw: Callable[..., Any]


def pictures(result: xr.Dataset) -> list[Picture]:
    plans = _of_sweep(result) if kind_of(result) == "sweep" else _of_variables(result)
    with style.context(["default", _STYLE]):
        return [_picture(plan) for plan in plans]


def _picture(plan: _Plan) -> Picture:
    figure, image = Figure(), io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
            plan.draw(ax=figure)
            figure.savefig(image, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    except InputError as error:
        if not isinstance(error, NothingToDraw):
            warnings.warn(f"{plan.title!r} is not drawn. {error}", RayABCWarning, stacklevel=2)
        return Picture(plan.title, f"Not drawn. {error}")
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    width, height = (round(inches * _PIXELS_PER_INCH) for inches in figure.get_size_inches())
    return Picture(plan.title, plan.caption, source, width, height)


def _of_sweep(results: xr.Dataset) -> Iterator[_Plan]:
    results = with_cell_dims(results)
    for figure in kinds.declarations(results):
        shown, left_out = kinds.within_reach(results, figure, _MOST_PANELS)
        errors = "Error bars are standard errors." * (figure["kind"] in kinds.AGAINST_ARMS)
        caption = " ".join(filter(None, [str(figure.get("caption", "")), errors, left_out]))
        title = str(figure.get("title", figure["kind"]))
        yield _Plan(title, caption, partial(kinds.draw, shown, figure))


def _of_variables(result: xr.Dataset) -> Iterator[_Plan]:
    def first(title: str, caption: str, draw: Any, dim: str, most: int = _MOST_PANELS) -> _Plan:
        if (size := result.sizes.get(dim, 0)) > most:
            caption += f" Only the first {most} of {size:,} {_PLURALS[dim]} are shown."
        return _Plan(title, caption, partial(draw, result, result[dim].values[:most].tolist()))

    if kind_of(result) in ("posterior", "table") and "parameter" in result.dims:
        yield first("Each parameter against its prior", "", plot.marginals, "parameter")
    if kind_of(result) == "posterior" and result.sizes.get("parameter", 1) > 1:
        yield first("Pairs of parameters", "", plot.pairs, "parameter", _MOST_PAIRED)
    if "trace" in result:
        caption = "A flat stretch is a stuck chain."
        yield first("The chains", caption, plot.traces, "parameter", _MOST_TRACED)
    if "round_particles" in result:
        yield first("The population, round by round", "", plot.populations, "parameter", 2)
    if "round_simulations" in result:
        yield _Plan("What each round cost and reached", "", partial(plot.rounds, result))
    if "rank" in result and "width_ratio" in result:
        caption = (
            "Flat is calibrated; a hump is too wide, and a U too narrow. The width ratio is the "
            "posterior's sd over the prior's: near 1, nothing was learnt."
        )
        yield first("Ranks of the true values", caption, plot.ranks, "parameter")
    if "null" in result and "statistic" in result:
        caption = "An observed value far to the right means that it cannot."
        yield _Plan("Can the model produce these data?", caption, partial(plot.fit_test, result))
    if "predictive" in result and "observed" in result:
        caption = "Each may look usual alone, and yet not go with the others."
        yield first("Summaries simulated at the posterior", caption, plot.predictive, "summary")
    if "oracle_rate" in result and "rejection_rate" in result:
        caption = "The ceiling is the ratio of the two."
        yield _Plan("How much could a better sampler win?", caption, partial(plot.ceiling, result))
    if kind_of(result) == "comparison":
        yield _Plan("The models' probabilities", "", partial(plot.probabilities, result))
        if "confusion" in result:
            title = "Can the summaries tell the models apart?"
            yield _Plan(title, "", partial(plot.confusion, result))
