"""Summarise observed data as the simulator's own output would be summarised.

One function gives other numbers for a pandas Series than for an array: `y.std()` divides by n - 1,
and `y[1:] - y[:-1]` aligns by index. So the data must come in the simulator's kind of container.
"""

import copy
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rayabc import seeds
from rayabc.distances import require_finite
from rayabc.errors import InputError
from rayabc.priors.factors import rows_of
from rayabc.simulation.caller import Caller
from rayabc.simulation.extent import Extent, extent_of
from rayabc.simulation.layout import Layout, as_batch_of_one, named_parts

if TYPE_CHECKING:
    from rayabc.model import Model

_TRIAL_CALLS = 20


class Observed(NamedTuple):
    """Data that have been through the summaries already, and the `extent` that they had before."""

    layout: Layout
    values: np.ndarray
    extent: Extent = None


def observe(model: "Model", data: Any) -> Observed:
    readings, errors = {}, []
    for kind, form in _forms(data).items():
        try:
            readings[kind] = _summarised(model, form)
        except InputError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    chosen, *others = readings.values()
    if not all(_same(chosen, other) for other in others):
        kind = _simulators_kind(model)
        nearest = "array" if kind == "sequence" and kind not in readings else kind
        chosen = readings.get(nearest, chosen)
    require_finite(chosen.values, chosen.layout.names)
    return chosen._replace(extent=extent_of(data))


def _forms(data: Any) -> dict[str, Any]:
    """The data as they came, and as plain arrays if they came otherwise."""
    forms = {_kind(data): data}
    if not isinstance(data, tuple) and (parts := named_parts(data, None)) is not None:
        forms.setdefault("arrays", {key: _plain(part) for key, part in parts.items()})
    if (plain := _plain(data)) is not data:
        forms["array"] = plain
    return forms


def _plain(data: Any) -> Any:
    if hasattr(data, "to_numpy") or isinstance(data, list):
        try:
            array = np.asarray(data)
            return array.astype(float) if array.dtype == object else array
        except (TypeError, ValueError):  # ragged, or not numbers
            pass
    return data


def _kind(data: Any) -> str:
    if isinstance(data, dict):
        plain = all(_kind(part) == "array" for part in data.values())
        return "arrays" if plain else "other"
    if type(data) in (list, tuple):
        return "sequence"
    return "array" if isinstance(data, np.ndarray | np.generic | float | int) else "other"


def _summarised(model: "Model", data: Any) -> Observed:
    value, n = copy.deepcopy(data), None
    try:
        if model.vectorized:
            value, n = as_batch_of_one(value), 1
        if model.summaries is not None:
            value = model.summaries(value)
    except Exception as error:
        raise InputError(f"The summaries raised {error!r} on the observed data.") from error
    layout = Layout.of(value, n)
    return Observed(layout, layout.rows(value, n)[0])


def _same(one: Observed, other: Observed) -> bool:
    return one.layout.shapes == other.layout.shapes and np.allclose(
        one.values, other.values, rtol=1e-12, atol=0, equal_nan=True
    )


def _simulators_kind(model: "Model") -> str:
    """Found by one simulation, near the prior's centre since corners are where simulators fail."""
    draws = model.prior.sample(seeds.generator(0), _TRIAL_CALLS)
    ranks = draws.argsort(axis=0).argsort(axis=0)
    with Caller(model.replace(timeout=None), None) as caller:
        for row in draws[np.abs(ranks - ranks.mean()).max(axis=1).argsort(), None]:
            columns = model.prior.columns(row)
            try:
                output = caller.data(columns if model.vectorized else rows_of(columns, 1)[0], 0)
            except Exception:  # The run itself will report it.
                continue
            if not (isinstance(output, float) and np.isnan(output)):
                return _kind(output)
    return "other"
