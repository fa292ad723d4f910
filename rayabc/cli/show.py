"""`rayabc show`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rayabc.cli.output import print_table, say

if TYPE_CHECKING:
    import xarray as xr

_ENDINGS = {
    "max_simulations": "It spent its budget.",
    "max_time": "It ran out of time.",
    "interrupted": "It was interrupted.",
}


def show(
    files: Annotated[list[Path], typer.Argument(metavar="FILE.nc...", help="Stored results.")],
) -> None:
    """Print a stored sweep, posterior, check or reference table."""
    from rayabc.storage.netcdf import load

    for index, file in enumerate(files):
        if index:
            say()
        print_result(load(file))


def print_result(result: "xr.Dataset") -> None:
    from rayabc.sweeps.table import is_sweep

    if is_sweep(result) and "status" in result:
        _print_sweep(result)
    elif all(name in result for name in ("draws", "particles", "weight", "ess")):
        _print_posterior(result)
    elif "parameters" in result and "summaries" in result:
        _print_reference_table(result)
    else:
        _print_variables(result)


def _print_sweep(results: "xr.Dataset") -> None:
    from rayabc.sweeps.table import sweep_table

    attrs, table = results.attrs, sweep_table(results)
    say(f"{attrs['experiment']}: {attrs['question']}" if attrs["question"] else attrs["experiment"])
    n = results.sizes.get("replicate", 1)
    say(f"{f'Means of {n:,} replicates' if n > 1 else 'One replicate'}, seed {attrs['seed']}\n")
    print_table(table, max(len(json.loads(attrs["keys"])), 1) + ("parameter" in table))
    for paragraph in filter(None, ["\n".join(table.attrs["notes"]), attrs.get("notes")]):
        say(f"\n{paragraph}")
    status = results["status"].values
    if len(errors := results["error"].values[status == "failed"]):
        say(f"{len(errors):,} of {status.size:,} cells failed. The first: {errors[0]}")


def _print_posterior(posterior: "xr.Dataset") -> None:
    from rayabc.results.describe import summary

    attrs = posterior.attrs
    tolerance = attrs.get("tolerance", float("nan"))
    reached = f" at tolerance {tolerance:.6g}" if tolerance == tolerance else ""
    ending = _ENDINGS.get(attrs.get("stop_reason", ""), "")
    say(f"Posterior from {attrs.get('sampler', 'a sampler')}{reached}. {ending}".rstrip())
    _print_bill(posterior)
    print_table(summary(posterior).rename(columns={"lower": "2.5%", "upper": "97.5%"}))


def _print_reference_table(table: "xr.Dataset") -> None:
    import numpy as np

    say("Reference table.")
    _print_bill(table)
    for name in ("parameters", "summaries"):
        frame = table[name].where(np.isfinite(table[name])).to_pandas()
        statistics = frame.agg(["mean", "std", "min", "max"]).T.rename(columns={"std": "sd"})
        print_table(statistics.rename_axis(frame.columns.name))
        say() if name == "parameters" else None


def _print_variables(result: "xr.Dataset") -> None:
    """A check or a comparison: its verdict, and whatever fits in a table."""
    import pandas as pd

    if "verdict" in result.attrs:
        say(result.attrs["verdict"].rstrip())
    _print_bill(result)
    groups: dict[tuple, list] = {}
    for name, array in result.data_vars.items():
        # A verdict already says what the text variables hold.
        if array.dtype.kind in "biuf" or "verdict" not in result.attrs:
            groups.setdefault(array.dims, []).append(name)
    tables = [
        pd.DataFrame({name: result[name].to_series() for name in names})
        for dims, names in groups.items()
        if dims in (("parameter",), ("summary",), ("model",))
    ]
    if scalars := {name: result[name].item() for name in groups.get((), ())}:
        tables.append(pd.Series(scalars, dtype=object).rename_axis("quantity").to_frame("value"))
    for index, table in enumerate(tables):
        if index:
            say()
        print_table(table)
    if not tables:
        say(str(result))


def _print_bill(result: "xr.Dataset") -> None:
    attrs = result.attrs
    facts = [f"{attrs['n_simulations']:,} simulations"] if "n_simulations" in attrs else []
    facts += [f"{attrs['n_failed']:,} failed"] if attrs.get("n_failed") else []
    facts += [f"seed {attrs['seed']}"] if "seed" in attrs else []
    say(f"{', '.join(facts)}\n" if facts else "")
