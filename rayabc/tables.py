"""Reference tables: simulate once, then fit any number of data sets."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rayabc import seeds, validation
from rayabc.distances import (
    Ruler,
    checked_scale,
    mad_scale,
    refuse_constant_mismatch,
    require_finite,
    scale_by_name,
    succeeded,
)
from rayabc.errors import InputError, NoPosteriorError
from rayabc.execution.executor import executor_for
from rayabc.execution.progress import Progress
from rayabc.execution.scheduler import Scheduler
from rayabc.limits import MAX_KEPT_NUMBERS
from rayabc.model import Model, Observed, require_model
from rayabc.priors.prior import QUANTILE_LEVELS
from rayabc.results.posterior import Sample, as_json, posterior_dataset, prior_variables, provenance
from rayabc.samplers.batch import Batch, Hits, block_size, grain, is_hit, nearest_rows, widened
from rayabc.samplers.rejection import kept_count
from rayabc.simulation.layout import Layout, places
from rayabc.storage.checkpoint import Checkpoint, continued

if TYPE_CHECKING:
    import xarray as xr

_MOST_FAILURES_AT_FIRST = 2000


def simulate(
    model: Model,
    n: int,
    *,
    seed: Any = None,
    pool: Any = None,
    checkpoint: Checkpoint = None,
    progress: bool | None = None,
) -> "xr.Dataset":
    """A table of `n` prior simulations: `parameters` and `summaries`, along `simulation`.

    A failed simulation stays in it. `scale` is the model's, or the whole table's MAD.
    """
    require_model(model)
    n = validation.count("n", n, most=MAX_KEPT_NUMBERS // (len(model.prior.names) + 1))
    parts: list[Hits] = []
    names: list[str] = []
    failed = 0
    with (
        continued(checkpoint, {**model.arguments(), "n": n}, seed, n) as (journal, seed),
        Scheduler(executor_for(pool), copy.copy(model), journal) as scheduler,
        Progress("simulate", n, progress) as bar,
    ):
        batch = Batch(None, seeds.derive(seed, "table"), block_size(model, n), None)
        stream = scheduler.open("table", batch, n, grain=grain(model, batch.block))
        for start, stop, record in scheduler.read(stream):
            names, hits = names or record["names"], Hits(*record["hits"])
            if n * len(names) > MAX_KEPT_NUMBERS:
                raise InputError(
                    f"{n:,} rows of {len(names):,} summaries pass the limit of "
                    f"{MAX_KEPT_NUMBERS:,} numbers."
                )
            if record["names"] and record["names"] != names:
                hits = hits._replace(summaries=hits.summaries[:, _order(record["names"], names)])
            parts.append(hits._replace(position=np.empty((hits.n, 0))))
            bar.advance(stop - start)
            failed += len(record["failed"])
            if failed == stop >= _MOST_FAILURES_AT_FIRST:
                raise _all_failed(failed)
        if scheduler.stopped:
            raise KeyboardInterrupt
    hits = Hits.join(widened(parts))
    parts.clear()
    return _table(
        hits.parameters,
        hits.summaries,
        model.prior.names,
        names,
        model.fixed_scale(names) if names else None,
        prior_variables(model.prior),
        {"seed": str(seed), "custom_distance": int(model.distance is not None)},
    )


def _all_failed(n: int) -> NoPosteriorError:
    return NoPosteriorError(f"All {n:,} simulations failed, or gave a NaN or infinite summary.")


def _order(found: list[str], names: list[str]) -> list[int]:
    if (order := places(found, names)) is None:
        raise InputError(
            f"One simulation gave summaries of shape ({len(names)},), {names[:20]}, and another "
            f"of shape ({len(found)},), {found[:20]}. Every simulation must give the same."
        )
    return order


def table(parameters: Any, summaries: Any, *, scale: Any = "mad") -> "xr.Dataset":
    """A reference table from two DataFrames of prior simulations made elsewhere, a row each."""
    import pandas as pd

    try:
        frames = {"parameters": pd.DataFrame(parameters), "summaries": pd.DataFrame(summaries)}
    except (TypeError, ValueError) as error:
        raise InputError(f"table takes two DataFrames with a row a simulation: {error}") from None
    (first, second), names, values = frames.values(), [], []
    if len(first) != len(second) or first.empty or second.empty:
        raise InputError(
            f"parameters has shape {first.shape} and summaries {second.shape}; "
            "they need the same rows, and at least one row and one column."
        )
    shuffled = not first.index.equals(second.index) and set(first.index) == set(second.index)
    if shuffled and not second.index.is_unique:
        raise InputError("The two indexes repeat labels in different orders, so rows cannot pair.")
    if shuffled:
        frames["summaries"] = second.loc[first.index]
    for role, frame in frames.items():
        names.append([str(name) for name in frame.columns])
        if len(set(names[-1])) < frame.shape[1]:
            raise InputError(f"Two columns of {role} share a name: {names[-1]}.")
        for name, column in frame.items():
            if not pd.api.types.is_numeric_dtype(column.infer_objects()):
                raise InputError(
                    f"The column {name!r} of {role} holds something other than numbers."
                )
        values.append(frame.to_numpy(float, na_value=np.nan, copy=True))
    for row, j in np.argwhere(~np.isfinite(values[0])):
        raise InputError(f"The parameter {names[0][j]!r} is {values[0][row, j]} in row {row}.")
    fixed = scale_by_name(checked_scale(scale), names[1])
    # With no prior at hand, the table's own draws stand for it.
    prior = {
        "prior_sd": ("parameter", values[0].std(axis=0)),
        "prior_quantile": (
            ("parameter", "prior_level"),
            np.quantile(values[0], QUANTILE_LEVELS, 0).T,
        ),
        "prior_level": ("prior_level", QUANTILE_LEVELS),
        "prior_lower": ("parameter", values[0].min(axis=0)),
        "prior_upper": ("parameter", values[0].max(axis=0)),
        "discrete": ("parameter", (values[0] % 1 == 0).all(axis=0)),
    }
    return _table(values[0], values[1], names[0], names[1], fixed, prior, {})


def _table(
    parameters: np.ndarray,
    summaries: np.ndarray,
    parameter_names: Sequence[str],
    summary_names: list[str],
    scale: np.ndarray | None,
    prior: Mapping[str, Any],
    attrs: Mapping[str, Any],
) -> "xr.Dataset":
    import xarray as xr

    n = len(parameters)
    failed = int((~succeeded(summaries)).sum()) if summary_names else n
    if failed == n:
        raise _all_failed(n)
    variables = {
        "parameters": (("simulation", "parameter"), parameters),
        "summaries": (("simulation", "summary"), summaries),
        "scale": ("summary", mad_scale(summaries) if scale is None else scale.copy()),
    }
    return xr.Dataset(
        {**variables, **prior},
        {"parameter": list(parameter_names), "summary": summary_names},
        {"n_simulations": n, "n_failed": failed, **attrs, **provenance()},
    )


def nearest(
    table: "xr.Dataset",
    observed_summaries: Any,
    *,
    rate: float | None = None,
    tolerance: float | None = None,
    distance: Any = None,
) -> "xr.Dataset":
    """The posterior from a table's nearest `ceil(rate * n)` rows, or those within `tolerance`.

    Summaries are matched by name, or else taken in order; `model.observe(data)` gives them.
    A table cannot store a model's own `distance`, so pass that again.
    """
    if not all(name in getattr(table, "data_vars", ()) for name in ("parameters", "summaries")):
        raise InputError("nearest needs a table from rayabc.simulate or rayabc.table.")
    if (rate is None) == (tolerance is None):
        raise InputError("nearest takes either rate or tolerance.")
    if table.attrs.get("custom_distance") and distance is None:
        raise InputError("This table's model has its own distance: pass distance=model.distance.")
    arrays, names = table.variables, table.variables["summary"].values.tolist()
    summaries, scale = arrays["summaries"].values, arrays["scale"].values
    observed = _in_order(observed_summaries, names)
    if _may_be_constant(summaries):
        refuse_constant_mismatch(summaries, observed, names)
    distances = Ruler(observed, scale, distance)(summaries)
    if rate is not None:
        rate = validation.number("rate", rate, above=0, most=1)
        rows = nearest_rows(distances, kept_count(rate, len(distances)))
        tolerance = distances[rows].max(initial=0)
    else:
        tolerance = validation.number("tolerance", tolerance, least=0)
        rows = np.flatnonzero(is_hit(distances, tolerance))
    if not len(rows):
        raise NoPosteriorError(
            f"No row is near enough. The smallest distance is {distances.min():.6g}."
        )
    prior = {
        str(name): array.copy()
        for name, array in arrays.items()
        if str(name).startswith("prior_") or name == "discrete"
    }
    parameters = arrays["parameters"].values[rows]
    sample = Sample(parameters, summaries[rows], distances[rows], tolerance, variables=prior)
    attrs = {
        **{key: table.attrs[key] for key in ("seed", "prior_id") if key in table.attrs},
        "sampler": "nearest",
        "n_simulations": len(distances),
        "n_failed": int((distances == math.inf).sum()),
        "stop_reason": "target",
        "settings": as_json({"rate": rate, "tolerance": None if rate else tolerance}),
    }
    parameter_names, rng = arrays["parameter"].values.tolist(), seeds.generator(0, "draws")
    return posterior_dataset(sample, parameter_names, names, observed, scale, rng, attrs)


def _may_be_constant(summaries: np.ndarray) -> bool:
    """A look at the first rows, which spares most tables a pass over them all."""
    first = summaries[:100]
    varies = (np.fmin.reduce(first) < np.fmax.reduce(first)).all()
    return not varies and bool(succeeded(summaries).any())


def _in_order(given: Any, names: list[str]) -> np.ndarray:
    if isinstance(given, Observed):
        layout, values = given.layout, given.values
    else:
        layout = Layout.of(given)
        values = layout.rows(given, None)[0]
    if None not in layout.shapes:
        if missing := sorted(set(names) - set(layout.names)):
            raise InputError(
                f"The observed summaries lack {missing[:20]}; they have {layout.names[:20]}."
            )
        if extra := sorted(set(layout.names) - set(names)):
            raise InputError(f"The table has no summary {extra[:20]}; it has {names[:20]}.")
        values = values[_order(layout.names, names)]
    elif len(values) != len(names):
        raise InputError(
            f"{len(values)} observed summaries were given, for the table's {len(names)}."
        )
    require_finite(values, names)
    return values
