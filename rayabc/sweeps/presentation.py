"""What a sweep's dataset holds besides its cells: labels, derived variables and declarations."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from rayabc.errors import InputError
from rayabc.results.posterior import as_json, provenance
from rayabc.sweeps.arms import text_of
from rayabc.sweeps.mishaps import describe
from rayabc.sweeps.registry import Experiment
from rayabc.sweeps.store import Identity


def labelled(
    cells: xr.Dataset,
    arms: Mapping[str, Sequence[Any]],
    experiment: Experiment,
    identity: Identity,
    keep_draws: bool,
) -> xr.Dataset:
    """`arms` maps each label to its values, in the order of `identity.keys`."""
    columns = zip(identity.keys, zip(*arms.values(), strict=True), strict=True)
    coords = {key: ("arm", _coordinate(values)) for key, values in columns}
    fixed = {key: value for key, value in experiment.settable.items() if key not in coords}
    attrs = {
        "kind": "sweep",
        "experiment": experiment.name,
        "question": experiment.question,
        "notes": experiment.notes,
        "seed": identity.seed,
        "keys": json.dumps(identity.keys),
        "settings": as_json(fixed | {"keep_draws": keep_draws}),
        "table": json.dumps(experiment.table),
        "figures": json.dumps(experiment.figures),
        "cell_variables": json.dumps(list(cells.data_vars)),
        "derived": "[]",
        "identity": json.dumps(identity._asdict(), sort_keys=True),
    }
    return cells.assign_coords({"arm": list(arms), **coords}).assign_attrs(attrs | provenance())


def arms_of(results: xr.Dataset, keys: Sequence[str]) -> dict[str, list[Any]]:
    labels, *columns = (results[name].values.tolist() for name in ("arm", *keys))
    return {label: values for label, *values in zip(labels, *columns, strict=True)}


def with_derived(cells: xr.Dataset, experiment: Experiment) -> xr.Dataset:
    if experiment.derive is None or not (cells["status"] == "ok").any():
        return cells
    try:
        derived = dict(experiment.derive(cells.copy(deep=True)))
        if taken := [name for name in derived if name in cells.variables]:
            raise InputError(f"It returned {taken[0]!r}, which the cells' results already have.")
        return cells.assign(derived).assign_attrs(derived=json.dumps(list(derived)))
    except Exception as error:
        raise InputError(
            f"The derive of {experiment.name} failed: {describe(error)}\n"
            "With an output file the cells are saved, and mending derive runs none of them again."
        ) from error


def cautions(results: xr.Dataset, *, stored: bool) -> Iterator[str]:
    name, status = results.attrs["experiment"], results["status"].values
    retry = "\nRunning it again with the same code retries only those." if stored else ""
    for variable, verb, advice in (("error", "failed", retry), ("warning", "warned", "")):
        texts = results[variable].values
        if len(places := np.argwhere(texts != "")):
            arm, replicate = places[0]
            yield (
                f"{len(places):,} of {status.size:,} cells of {name} {verb}; see `{variable}` in "
                f"the results. The first is {results['arm'].values[arm]}, replicate {replicate}: "
                f"{texts[arm, replicate]}{advice}"
            )
    if missing := (status == "missing").sum():
        yield (
            f"{name} was interrupted, so {missing:,} of {status.size:,} cells are missing. "
            "With out=PATH, a sweep can be continued."
        )
    declared = json.loads(results.attrs["table"]) or {}
    absent = [variable for variable in declared.values() if variable not in results.variables]
    if absent and (status == "ok").any():
        yield f"The table of {name} names {', '.join(map(repr, absent))}, which no cell returned."


def _coordinate(values: Sequence[Any]) -> np.ndarray:
    """Numbers or booleans if they all are, and otherwise text."""
    kinds = set(map(type, values))
    if (kinds <= {int, float} or kinds == {bool}) and (array := np.array(values)).dtype != object:
        return array
    return np.array([text_of(value) for value in values])
