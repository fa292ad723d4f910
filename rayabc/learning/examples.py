"""The simulations of a table or a posterior that can be learnt from."""

from typing import Any

import numpy as np

from rayabc.distances import succeeded
from rayabc.errors import InputError
from rayabc.limits import MAX_SUMMARIES_TO_LEARN_FROM

_FEWEST_ROWS = 50
_MOST_NUMBERS = 2 * 10**7


def usable_rows(dataset: Any, user: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Parameters, summaries and weights, of the simulations that did not fail."""
    found = getattr(dataset, "data_vars", ())
    kinds = ["parameters", *(["unadjusted_particles", "particles"] * (user == "informativeness"))]
    kind = next((name for name in kinds if name in found), None)
    if kind is None or "summaries" not in found:
        raise InputError(f"{user} needs a table from rayabc.simulate or rayabc.table.")
    summaries = dataset["summaries"].values
    if summaries.shape[1] > MAX_SUMMARIES_TO_LEARN_FROM:
        raise InputError(
            f"{user} takes up to {MAX_SUMMARIES_TO_LEARN_FROM:,} summaries, "
            f"not {summaries.shape[1]:,}."
        )
    rows = np.flatnonzero(succeeded(summaries))
    if len(rows) < _FEWEST_ROWS:
        raise InputError(
            f"{user} needs {_FEWEST_ROWS} simulations that did not fail, not {len(rows)}."
        )
    rows = rows[:: len(rows) * summaries.shape[1] // _MOST_NUMBERS + 1]
    weight = np.ones(len(rows))
    if kind != "parameters":
        weight = dataset[kind.replace("particles", "weight")].values[rows]
    return dataset[kind].values[rows], summaries[rows], weight / weight.sum()
