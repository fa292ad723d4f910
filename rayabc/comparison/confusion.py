"""Can these summaries tell the models apart? Choose a model for data whose source is known."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rayabc.distances import Ruler, succeeded
from rayabc.samplers.batch import is_hit

_FEWEST_NEIGHBOURS = 20


class Trials(NamedTuple):
    """What became of the simulated data sets.

    Attributes:
        confusion: How often each model (column) is chosen for data from each (row).
        tested: The number of data sets from each model.
        fit_p_value: The share of them that lie as far from the simulations as the observed data.
    """

    confusion: np.ndarray
    tested: np.ndarray
    fit_p_value: float


def trials(
    tables: list[np.ndarray], ruler: Ruler, prior: np.ndarray, rate: float, test_sets: int
) -> Trials:
    """`tables` holds equally many simulated summaries for each model. The first that did not fail
    take turns as the observed data, and accept the share `rate` of the other rows."""
    pooled, size = np.concatenate(tables), len(tables[0])
    source = np.repeat(np.arange(len(tables)), size)
    usable = succeeded(pooled)
    wanted = max(round(rate * len(pooled)), min(_FEWEST_NEIGHBOURS, size // 5), 1)
    last = min(wanted, len(pooled)) - 1
    observed_radius, as_far = np.partition(ruler(pooled), last)[last], 0
    chosen, tested = np.zeros((len(tables), len(tables))), np.zeros(len(tables), int)
    for true in range(len(tables)):
        for row in np.flatnonzero(usable & (source == true))[:test_sets]:
            distance = replace(ruler, observed=pooled[row])(pooled)
            distance[row] = np.inf
            radius = np.partition(distance, last)[last]
            support = prior * np.bincount(source[is_hit(distance, radius)], minlength=len(tables))
            winners = support == support.max()
            chosen[true] += winners / winners.sum()
            tested[true] += 1
            as_far += radius >= observed_radius
    with np.errstate(invalid="ignore"):
        return Trials(chosen / tested[:, None], tested, (1 + as_far) / (1 + tested.sum()))
