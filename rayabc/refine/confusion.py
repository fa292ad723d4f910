"""Can these summaries tell the models apart? Choose a model for data whose source is known."""

from dataclasses import replace

import numpy as np

from rayabc.distances import Ruler
from rayabc.samplers.batch import is_hit

_FEWEST_NEIGHBOURS = 20


def confusion_matrix(
    tables: list[np.ndarray], ruler: Ruler, prior: np.ndarray, rate: float, test_sets: int
) -> tuple[np.ndarray, np.ndarray]:
    """How often each model (column) is chosen for data from each (row), and from how many sets.

    `tables` holds equally many simulated summaries for each model. The first that did not fail
    take turns as the observed data, and accept the share `rate` of the other rows.
    """
    pooled, size = np.concatenate(tables), len(tables[0])
    source = np.repeat(np.arange(len(tables)), size)
    usable = np.isfinite(pooled).all(axis=1)
    wanted = max(round(rate * len(pooled)), min(_FEWEST_NEIGHBOURS, size // 5), 1)
    chosen, tested = np.zeros((len(tables), len(tables))), np.zeros(len(tables), int)
    for true in range(len(tables)):
        for row in np.flatnonzero(usable & (source == true))[:test_sets]:
            distance = replace(ruler, observed=pooled[row])(pooled)
            distance[row] = np.inf
            last = min(wanted, len(pooled)) - 1
            near = is_hit(distance, np.partition(distance, last)[last])
            support = prior * np.bincount(source[near], minlength=len(tables))
            winners = support == support.max()
            chosen[true] += winners / winners.sum()
            tested[true] += 1
    with np.errstate(invalid="ignore"):
        return chosen / tested[:, None], tested
