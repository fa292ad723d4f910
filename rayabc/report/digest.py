"""What there is to say of a result, for the terminal and the report alike."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from rayabc.results.describe import summary
from rayabc.results.posterior import ENDINGS, is_posterior
from rayabc.sweeps.table import is_sweep, sweep_table

_NAMED_DIMS = ("parameter", "summary", "model")
_MOST_COLUMNS = 12
_ROUGH_ESS = 100


class Table(NamedTuple):
    """The first `labels` columns name the rows, counting a named index as one."""

    frame: pd.DataFrame
    labels: int = 1
    title: str = ""

    def flat(self) -> pd.DataFrame:
        """The frame, with a named index as its first column."""
        named = any(self.frame.index.names)
        return self.frame.reset_index(allow_duplicates=True) if named else self.frame


@dataclass
class Digest:
    """`heading` says what the result is, or asks its question. `facts` is its bill and seed."""

    heading: str = ""
    verdict: str = ""
    facts: str = ""
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def kind_of(result: xr.Dataset) -> str:
    """One of sweep, posterior, table, comparison and other."""
    if is_sweep(result) and "status" in result:
        return "sweep"
    if is_posterior(result):
        return "posterior"
    if "parameters" in result and "summaries" in result:
        return "table"
    return "comparison" if result.attrs.get("kind") == "comparison" else "other"


def digest(result: xr.Dataset) -> Digest:
    makers = {"sweep": _sweep, "posterior": _posterior, "table": _table, "comparison": _comparison}
    return makers.get(kind_of(result), _variables)(result)


def _sweep(results: xr.Dataset) -> Digest:
    attrs, table, n = results.attrs, sweep_table(results), results.sizes.get("replicate", 1)
    labels = max(len(json.loads(attrs["keys"])), 1) + any(dim in table for dim in _NAMED_DIMS)
    cautions, status = [], results["status"].values
    for name, verb in (("error", "failed"), ("warning", "warned")):
        if len(texts := results[name].values[results[name].values != ""]):
            cautions.append(
                f"{len(texts):,} of {status.size:,} cells {verb}. The first: {texts[0]}"
            )
    if missing := (status == "missing").sum():
        cautions.append(f"{missing:,} of {status.size:,} cells have not been run.")
    return Digest(
        ": ".join(filter(None, [attrs["experiment"], attrs["question"]])),
        facts=f"{f'Means of {n:,} replicates' if n > 1 else 'One replicate'}, seed {attrs['seed']}",
        tables=[Table(table, labels)],
        notes=list(filter(None, ["\n".join(table.attrs["notes"]), attrs.get("notes")])),
        cautions=cautions,
    )


def _posterior(posterior: xr.Dataset) -> Digest:
    attrs = posterior.attrs
    reason = attrs.get("stop_reason")
    ending = f"It {ENDINGS[reason]}." if reason in ENDINGS else ""
    heading = f"Posterior from {attrs.get('sampler', 'a sampler')}{_reached(attrs)}. {ending}"
    table = summary(posterior).rename(columns={"lower": "2.5%", "upper": "97.5%"})
    if "r_hat" in posterior:
        table["R-hat"] = posterior["r_hat"].values
    found = Digest(heading.rstrip(), facts=_bill(attrs), tables=[Table(table)])
    if "learned_tolerance" in attrs:
        found.notes.append(
            f"It learned a {attrs['distance']} distance. The tolerance above is by the model's own."
        )
    if (adjustment := json.loads(attrs.get("adjustment", "{}"))).get("method", "none") != "none":
        found.notes.append(f"The draws are adjusted by regression ({adjustment['method']}).")
    if (ess := table["ess"].min()) < _ROUGH_ESS:
        found.cautions.append(f"These figures are rough: the smallest ess is only {ess:.0f}.")
    return found


def _table(table: xr.Dataset) -> Digest:
    tables = []
    for name in ("parameters", "summaries"):
        frame = table[name].where(np.isfinite(table[name])).to_pandas()
        statistics = frame.agg(["mean", "std", "min", "max"]).T.rename(columns={"std": "sd"})
        tables.append(Table(statistics.rename_axis(frame.columns.name)))
    return Digest("Reference table.", facts=_bill(table.attrs), tables=tables)


def _comparison(result: xr.Dataset) -> Digest:
    headings = {
        "probability": "probability",
        "probability_se": "standard error",
        "prior_probability": "prior",
        "accepted": "accepted",
        "smallest_distance": "nearest",
    }
    found = Digest(f"Model choice{_reached(result.attrs)}.", facts=_bill(result.attrs))
    found.tables.append(Table(_side_by_side(result, list(headings)).rename(columns=headings)))
    if "confusion" in result:
        matrix = result["confusion"].to_pandas().rename_axis("true model")
        found.tables.append(Table(matrix, title="How often each is chosen for simulated data"))
        found.notes.append(
            "Whether any of these models gives data like the observed: "
            f"p = {result['fit_p_value'].item():.2g}. Near 0, none does."
        )
    return found


def _variables(result: xr.Dataset) -> Digest:
    """A check or anything else: its verdict, and whatever fits in a table."""
    found = Digest(verdict=result.attrs.get("verdict", "").rstrip(), facts=_bill(result.attrs))
    groups: dict[tuple, list] = {}
    for name, array in result.data_vars.items():
        # A verdict already says what the text variables hold.
        if array.dtype.kind in "biuf" or not found.verdict:
            groups.setdefault(array.dims, []).append(name)
    for dims, names in groups.items():
        if not dims or not set(dims) <= set(_NAMED_DIMS):
            continue
        if len(dims) == 1:
            found.tables.append(Table(_side_by_side(result, names)))
        elif len(dims) == 2 and result.sizes[dims[1]] <= _MOST_COLUMNS:
            found.tables += [Table(pd.DataFrame(result[n].to_pandas()), title=n) for n in names]
    if scalars := {name: result[name].item() for name in groups.get((), ())}:
        errors = {name: scalars.pop(f"{name}_se") for name in [*scalars] if f"{name}_se" in scalars}
        frame = pd.Series(scalars, dtype=object).rename_axis("quantity").to_frame("value")
        if errors:
            frame["standard error"] = [errors.get(name, "") for name in scalars]
        found.tables.append(Table(frame))
    if not found.tables:
        shapes = {
            name: ", ".join(f"{dim}: {size:,}" for dim, size in array.sizes.items())
            for name, array in result.data_vars.items()
        }
        column = pd.Series(shapes, dtype=object).rename_axis("variable")
        found.tables.append(Table(column.to_frame("dimensions"), 2))
    return found


def _side_by_side(result: xr.Dataset, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: result[name].to_series() for name in names})


def _reached(attrs: dict[Any, Any]) -> str:
    tolerance = attrs.get("tolerance", np.nan)
    return "" if np.isnan(tolerance) else f" at tolerance {tolerance:.6g}"


def _bill(attrs: dict[Any, Any]) -> str:
    facts = [f"{attrs['n_simulations']:,} simulations"] if "n_simulations" in attrs else []
    facts += [f"{attrs['n_failed']:,} failed"] if attrs.get("n_failed") else []
    facts += [f"seed {attrs['seed']}"] if "seed" in attrs else []
    return ", ".join(facts)
