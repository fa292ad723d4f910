"""`informativeness`: which summaries tell of which parameters."""

from typing import TYPE_CHECKING

import numpy as np

from rayabc import validation
from rayabc.learning.examples import usable_rows

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_DEGREE = 4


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
    parameters, summaries, weight = usable_rows(simulations, "informativeness")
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
