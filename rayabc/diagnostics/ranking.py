"""The rank of a true value among a posterior's draws, and what many such ranks show."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import stats

from rayabc.results.weighted import resample

N_DRAWS = 19
NOMINAL_COVERAGE = (N_DRAWS - 1) / (N_DRAWS + 1)
# The chance that a calibrated procedure is faulted, over all its parameters together.
FALSE_ALARMS = 0.01

_SCORES = stats.norm.ppf((np.arange(N_DRAWS + 1) + 0.5) / (N_DRAWS + 1))
_SCORES /= _SCORES.std()


def independent_draws(posterior: xr.Dataset, rng: np.random.Generator) -> np.ndarray:
    """19 draws that are as good as independent, or fewer if the posterior cannot spare 19."""
    arrays = posterior.variables
    particles, weight, draws = (arrays[name].values for name in ("particles", "weight", "draws"))
    ess = np.nan_to_num(arrays["ess"].values.min())

    def at_most(n: float) -> int:
        return int(np.clip(n, 1, N_DRAWS))

    if "trace" in arrays:
        kept = arrays["trace"].values[:, int(posterior.attrs.get("burn_in", 0)) :]
        kept, n = kept.reshape(-1, kept.shape[-1]), at_most(ess / 2)
        return kept[((rng.random() + np.arange(n)) * len(kept) / n).astype(int)]
    if "unadjusted_trace" in arrays or not np.isin(draws[:50, 0], particles[:, 0]).all():
        # Smoothed draws, or a chain's that lost their order: only a few of them are unrelated.
        return draws[rng.choice(len(draws), min(at_most(ess / 10), len(draws)), replace=False)]
    # Systematic resampling in random order takes no particle twice, yet follows the weights.
    order, equal = rng.permutation(len(weight)), np.ptp(weight) <= 1e-9 * weight.max()
    n = at_most(len(weight) if equal else ess / 2)
    return particles[order[resample(weight[order], n, rng)]]


def rank_of(truth: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From 0 to 19, and uniform if the truth is like one more draw. Ties are broken at random."""
    rank = (draws < truth).sum(axis=0) + rng.integers((draws == truth).sum(axis=0) + 1)
    # Among fewer draws, one rank covers several of the twenty, and takes one at random.
    return (rank * (N_DRAWS + 1) + rng.integers(N_DRAWS + 1, size=len(rank))) // (len(draws) + 1)


class Shape(NamedTuple):
    """By parameter. `bias` and `spread` are the mean and root mean square of the ranks' normal
    scores, 0 and 1 if calibrated. `fault` is "", "biased", "overconfident", "too wide" or "uneven".
    """

    p_flat: np.ndarray
    coverage: np.ndarray
    bias: np.ndarray
    spread: np.ndarray
    p_calibrated: float
    fault: np.ndarray


def shape_of(rank: np.ndarray) -> Shape:
    """Tests of (replicate, parameter) ranks. Two aimed at the usual faults join the chi-square."""
    n, parameters = rank.shape
    counts = np.array([np.bincount(column, minlength=N_DRAWS + 1) for column in rank.T])
    p_flat = stats.chisquare(counts, axis=1).pvalue
    bias, squares = counts @ _SCORES / n, counts @ _SCORES**2 / n
    # A mean of squares is skewed, so its tails come from the gamma with its mean and variance.
    size = n / (_SCORES**2).var()
    below = stats.gamma.cdf(squares, size, scale=1 / size)
    p_bias, p_spread = 2 * stats.norm.sf(np.abs(bias) * np.sqrt(n)), 2 * np.fmin(below, 1 - below)
    # The chi-square's far tail is wrong for small counts, so those are pooled into quarters.
    pooled = counts if n >= 200 else counts.reshape(parameters, 4, -1).sum(axis=2)
    p_even = stats.chisquare(pooled, axis=1).pvalue
    # Bonferroni, over the three tests and over the parameters.
    tests = np.minimum(np.array([p_bias, p_spread, p_even]) * 3 * parameters, 1)
    biased, misspread, uneven = tests <= FALSE_ALARMS
    fault = np.select(
        [
            biased & (~misspread | (squares - bias**2 < 1.2)),
            misspread & (squares > 1),
            misspread,
            uneven,
        ],
        ["biased", "overconfident", "too wide", "uneven"],
        "",
    )
    coverage = counts[:, 1:-1].sum(axis=1) / n
    return Shape(p_flat, coverage, bias, np.sqrt(squares), float(tests.min()), fault)
