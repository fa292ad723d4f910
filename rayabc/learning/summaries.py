"""What a reference table says about its summaries: which inform, and how best to combine them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rayabc import seeds, validation
from rayabc.errors import InputError
from rayabc.learning.projection import Projection, learning_targets, train
from rayabc.model import Model, require_model
from rayabc.simulation.layout import Layout, named_parts

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

MAX_INPUTS = 2000
_FEWEST_ROWS = 50
_MOST_NUMBERS = 2 * 10**7
_DEGREE = 4


@dataclass(frozen=True, eq=False)
class LearnedSummaries:
    """A model's own summaries, called `inputs`, projected onto a few `outputs`."""

    summaries: Callable[[Any], Any] | None
    vectorized: bool
    inputs: tuple[str, ...]
    projection: Projection
    outputs: tuple[str, ...]

    def __call__(self, data: Any) -> dict[str, Any]:
        value = data if self.summaries is None else self.summaries(data)
        n = _batch_length(value) if self.vectorized else None
        layout = Layout.of(value, n)
        rows = layout.rows(value, n)
        if rows.shape[1] == 1 and np.isnan(rows).all():  # a simulator's way to say that it failed
            rows = np.full((len(rows), len(self.inputs)), np.nan)
        elif tuple(layout.names) != self.inputs:
            place = {name: i for i, name in enumerate(layout.names)}
            if place.keys() != set(self.inputs):
                raise InputError(
                    f"These summaries were learned from {len(self.inputs)} others, "
                    f"{list(self.inputs[:20])}, but got {layout.size}, {layout.names[:20]}."
                )
            rows = rows[:, [place[name] for name in self.inputs]]
        learned = self.projection(np.where(np.isfinite(rows).all(axis=1)[:, None], rows, np.nan))
        return dict(zip(self.outputs, learned.T if self.vectorized else learned[0], strict=True))


def _batch_length(value: Any) -> int:
    if (named := named_parts(value, 1)) is not None:
        return _batch_length(next(iter(named.values())))
    return _batch_length(value[0]) if isinstance(value, tuple) else len(value)


def learn_summaries(
    model: Model, table: "xr.Dataset", method: str = "nonlinear", *, seed: Any = 0
) -> Model:
    """`model` with a few summaries that predict its parameters (Fearnhead and Prangle 2012).

    They serve any data and any sampler. Each is scaled by its error of prediction, so one that
    predicts nothing counts for nothing. `fit` learns its own, for one data set, as it samples.

    Args:
        table: Pilot simulations of this model, from `simulate`.
        method: "linear" gives a summary for each parameter, by ridge regression. "nonlinear"
            uses a small neural network, and adds one for how far out each parameter lies.
    """
    require_model(model)
    validation.choice("method", method, ("linear", "nonlinear"))
    parameters, summaries, _ = _usable_rows(table, "learn_summaries")
    if (names := table["parameter"].values.tolist()) != list(model.prior.names):
        raise InputError(f"The model has {list(model.prior.names)}, the table {names}.")
    position = model.prior.encode(parameters)
    if position.shape[1] < len(names):  # a total fixes the last of a group
        names = [f"position {i}" for i in range(position.shape[1])]
    targets = learning_targets(method, position)
    names = [*names, *(f"{name} spread" for name in names)][: targets.shape[1]]
    steps = int(np.clip(len(targets) / 2, 2000, 20_000))
    projection = train(method, summaries, targets, seeds.resolve(seed), steps)
    error = np.maximum((targets - projection(summaries)).std(axis=0), 1e-6)
    inputs = tuple(table["summary"].values.tolist())
    learned = LearnedSummaries(model.summaries, model.vectorized, inputs, projection, tuple(names))
    return model.replace(summaries=learned, scale=error, distance=None)


def informativeness(simulations: "xr.Dataset", *, unique: bool = False) -> "pd.DataFrame":
    """For each summary (a row) and parameter (a column), the share of variance explained.

    It is measured on ranks, by a smooth curve, so units and outliers do not matter. A summary that
    tells only how far out a parameter lies counts too.

    Args:
        simulations: A table from `simulate`, or a posterior, to see what is left to learn there.
        unique: Give what would be lost without the summary, when all the others stay.
    """
    import pandas as pd

    validation.choice("unique", unique, (False, True))
    parameters, summaries, weight = _usable_rows(simulations, "informativeness")
    ranks, root = _ranks(parameters), np.sqrt(weight)
    targets = np.hstack([ranks, np.abs(ranks)])
    targets = root[:, None] * (targets - weight @ targets)
    # The variance of the ranks themselves, where the distance from the centre hardly varies.
    total = (targets**2).sum(axis=0)
    targets /= np.sqrt(np.maximum(total, 0.1 * np.tile(total[: ranks.shape[1]], 2)) + 1e-20)
    curves = np.polynomial.legendre.legvander(_ranks(summaries), _DEGREE)[:, :, 1:]
    curves = root[:, None, None] * (curves - np.tensordot(weight, curves, 1))
    groups = [curves] if unique else np.split(curves, curves.shape[1], axis=1)
    shares = np.vstack([_explained(group, targets, weight @ weight) for group in groups])
    return pd.DataFrame(
        shares.reshape(len(shares), 2, -1).max(axis=1).clip(0, 1),
        simulations["summary"].to_index(),
        simulations["parameter"].to_index(),
    )


def _explained(curves: np.ndarray, targets: np.ndarray, noise: float) -> np.ndarray:
    """What dropping each summary's curve from the joint fit loses, less what chance would."""
    rows, k = curves.reshape(len(curves), -1), curves.shape[1]
    inverse = np.linalg.inv(rows.T @ rows + 1e-9 * np.eye(rows.shape[1]))
    slopes = inverse @ (rows.T @ targets)
    left = ((targets - rows @ slopes) ** 2).sum(axis=0) / max(1 - noise * rows.shape[1], noise)
    own = inverse.reshape(k, _DEGREE, k, _DEGREE)[range(k), :, range(k)]
    slopes = slopes.reshape(k, _DEGREE, -1)
    return (slopes * np.linalg.solve(own, slopes)).sum(axis=1) - _DEGREE * noise * left


def _ranks(values: np.ndarray) -> np.ndarray:
    """From -1 to 1."""
    from scipy.stats import rankdata

    return (2 * rankdata(values, axis=0) - 1) / len(values) - 1


def _usable_rows(dataset: Any, user: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Parameters, summaries and weights, of the simulations that did not fail."""
    found = getattr(dataset, "data_vars", ())
    kinds = ["parameters", *(["unadjusted_particles", "particles"] * (user == "informativeness"))]
    kind = next((name for name in kinds if name in found), None)
    if kind is None or "summaries" not in found:
        raise InputError(f"{user} needs a table from rayabc.simulate or rayabc.table.")
    summaries = dataset["summaries"].values
    if summaries.shape[1] > MAX_INPUTS:
        raise InputError(
            f"{user} takes up to {MAX_INPUTS:,} summaries, not {summaries.shape[1]:,}."
        )
    rows = np.flatnonzero(np.isfinite(summaries).all(axis=1))
    if len(rows) < _FEWEST_ROWS:
        raise InputError(
            f"{user} needs {_FEWEST_ROWS} simulations that did not fail, not {len(rows)}."
        )
    rows = rows[:: len(rows) * summaries.shape[1] // _MOST_NUMBERS + 1]
    weight = np.ones(len(rows))
    if kind != "parameters":
        weight = dataset[kind.replace("particles", "weight")].values[rows]
    return dataset[kind].values[rows], summaries[rows], weight / weight.sum()
