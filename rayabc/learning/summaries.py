"""`learn_summaries`: a few summaries that predict the parameters, from a reference table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rayabc import seeds, validation
from rayabc.distances import succeeded
from rayabc.errors import InputError
from rayabc.learning.examples import usable_rows
from rayabc.learning.projection import Projection, learning_targets, train
from rayabc.model import Model, require_model
from rayabc.simulation.layout import Layout, named_parts, places

if TYPE_CHECKING:
    import xarray as xr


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
            if (order := places(layout.names, self.inputs)) is None:
                raise InputError(
                    f"These summaries were learned from {len(self.inputs)} others, "
                    f"{list(self.inputs[:20])}, but got {layout.size}, {layout.names[:20]}."
                )
            rows = rows[:, order]
        learned = self.projection(np.where(succeeded(rows)[:, None], rows, np.nan))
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
    parameters, summaries, _ = usable_rows(table, "learn_summaries")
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
