"""The compiled inner loops of the Ricker models. Importing this module imports Numba."""

import math

import numpy as np
from numba import njit

TABLED_MEANS = 1024
GUIDE_STEPS = 128
# Less than 1e-16 of a tabled Poisson distribution lies further than this from its mean.
REACH = 288


@njit(cache=True)
def expected_counts(
    log_r: np.ndarray,
    sigma: np.ndarray,
    rng: np.random.Generator,
    phi: float,
    burn_in: int,
    n_counts: int,
) -> np.ndarray:
    """phi N along a Ricker path for each row, of shape (n, n_counts)."""
    n = len(log_r)
    means, population, growth = np.empty((n, n_counts)), np.ones(n), np.empty(n)
    # Rows are the inner loops, so that the processor need not wait for one exp to start the next.
    for step in range(-burn_in, n_counts):
        for row in range(n):
            growth[row] = log_r[row] - population[row] + sigma[row] * rng.standard_normal()
        for row in range(n):
            population[row] *= math.exp(growth[row])
            if step >= 0:
                means[row, step] = phi * population[row]
    return means


def _poisson_tables() -> tuple[np.ndarray, np.ndarray]:
    """For each whole mean, the CDF at mean - REACH onwards, and where to start searching it."""
    means = np.arange(TABLED_MEANS)[:, None]
    counts = means + np.arange(-REACH, REACH)
    ratios = np.where(counts > 0, means / np.maximum(counts, 1), 1.0)
    sums = np.cumsum(np.cumprod(ratios, axis=1) * (counts >= 0), axis=1)
    cdf = sums / sums[:, -1:]
    levels = np.arange(GUIDE_STEPS) / GUIDE_STEPS
    guide = np.array([row.searchsorted(levels, side="right") for row in cdf], dtype=np.uint16)
    return cdf, guide


_CDF, _GUIDE = _poisson_tables()
_POWERS = np.arange(4096) ** 0.3


def poisson(means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Poisson draws with the same distribution as `rng.poisson(means)`, in less time."""
    return _poisson(means.ravel(), rng, _CDF, _GUIDE).reshape(means.shape)


@njit(cache=True)
def _poisson(
    means: np.ndarray, rng: np.random.Generator, cdf: np.ndarray, guide: np.ndarray
) -> np.ndarray:
    # Poisson variables add up, so the mean's whole part and its fraction are drawn apart. Both
    # searches take their first steps by arithmetic, since mispredicted branches are the main cost.
    counts = np.empty(len(means), np.int64)
    for index in range(len(means)):
        mean = means[index]
        if not 0 <= mean < TABLED_MEANS:
            if not 0 <= mean < 1e18:
                raise ValueError("A Poisson mean is negative, too large or not a number.")
            counts[index] = rng.poisson(mean)
            continue
        whole = np.uint64(mean)
        uniform = rng.random()
        place = np.uint64(guide[whole, np.uint64(uniform * GUIDE_STEPS)])
        place += np.uint64(cdf[whole, place] <= uniform)
        while cdf[whole, place] <= uniform:
            place += np.uint64(1)
        counts[index] = np.int64(whole + place) - REACH + _small_poisson(mean - whole, rng.random())
    return counts


@njit(cache=True, error_model="numpy")
def _small_poisson(mean: float, uniform: float) -> int:
    level = uniform * math.exp(mean)
    term = mean * mean / 2
    total = 1 + mean + term
    count = (level >= 1) + (level >= 1 + mean) + (level >= total)
    term *= mean * (1 / 3)
    total += term
    while level >= total and term > 1e-17:
        count += 1
        term *= mean / count
        total += term
    return count


def chaotic_summaries(counts: np.ndarray) -> np.ndarray:
    """Series of shape (n, length) to summaries of shape (5, n)."""
    return _chaotic_summaries(counts, _POWERS)


@njit(cache=True)
def _chaotic_summaries(counts: np.ndarray, powers: np.ndarray) -> np.ndarray:
    n, length = counts.shape
    summaries = np.empty((5, n))
    z = np.empty(length)
    for row in range(n):
        total, zeros = 0, 0
        for step in range(length):
            count = counts[row, step]
            total += count
            zeros += count == 0
            tabled = 0 <= count < len(powers) and count == int(count)
            z[step] = powers[int(count)] if tabled else count**0.3
        summaries[0, row], summaries[1, row] = total / length, zeros
        summaries[2, row], summaries[3, row], summaries[4, row] = _autoregression(z)
    return summaries


@njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _autoregression(z: np.ndarray) -> tuple[float, float, float]:
    """b1, b2 and the residual sd, from least squares of z[t + 1] on 1, z[t] and z[t]²."""
    n = len(z) - 1
    centre = 0.0
    for t in range(n):
        centre += z[t]
    level = (centre - z[0] + z[n]) / n
    centre /= n
    xx = xxx = xxxx = xy = xxy = 0.0
    for t in range(n):
        x, y = z[t] - centre, z[t + 1] - level
        xx += x * x
        xxx += x * x * x
        xxxx += x * x * x * x
        xy += x * y
        xxy += x * x * y
    # The curve x² - skew x - variance is orthogonal to both 1 and x.
    skew, variance = xxx / xx, xx / n
    curve_squares = xxxx - skew * xxx - variance * xx
    if variance <= 1e-20 * centre**2 or curve_squares <= 1e-12 * xxxx:
        return 0.0, 0.0, 0.0
    bend = (xxy - skew * xy) / curve_squares
    slope = xy / xx - bend * skew
    squares = 0.0
    for t in range(n):
        x = z[t] - centre
        squares += (z[t + 1] - level - slope * x - bend * (x * x - variance)) ** 2
    return slope - 2 * bend * centre, bend, math.sqrt(squares / (n - 1))
