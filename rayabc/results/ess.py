"""Effective sample sizes: how many independent draws would estimate a mean as well."""

import numpy as np

# In standard errors. It makes the ess honest when the data lie in the prior's tail.
_CAUTION = 3
# A run that has met one very heavy particle is cautious enough already.
MOST_ALLOWED = 1 / 3


def kish(weight: np.ndarray) -> float:
    """What other libraries print. It ignores where the heavy weights sit, and so runs high."""
    return float(weight.sum() ** 2 / (weight**2).sum())


def weighted_ess(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each column, its variance over the variance of its weighted mean."""
    weight, values = weight / weight.sum(), np.asfortranarray(values)
    size, squares = kish(weight), standardised(values, weight) ** 2
    error = weight**2 @ squares
    varies = (np.ptp(values, axis=0) > 0) & (error > 0)
    error += _allowance_for_unseen(weight, squares, error)
    ess = np.divide(1, error, out=np.full(len(error), size), where=varies)
    return np.minimum(ess, most_credible(size))


def most_credible(size: float | np.ndarray) -> np.ndarray:
    """The highest ESS to believe of particles with this Kish ESS.

    When a few of them hold all the weight, the mean sits on them and their error is unseen.
    """
    return size * (1 + np.minimum(size, 100) / 100)


def _allowance_for_unseen(weight: np.ndarray, squares: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Where a few heavy particles make up `error`, most runs have missed others like them.

    That shows in its own standard error, as far as this passes twice that of equal weights.
    """
    fourths = squares**2
    own, if_equal = np.sqrt((weight**2) ** 2 @ fourths), np.sqrt(weight @ fourths * error**3)
    return np.clip(_CAUTION * (own - 2 * if_equal), 0, MOST_ALLOWED * error)


def standardised(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Columns with weighted mean 0 and sd 1, or all 0. The weights must sum to 1."""
    # NumPy is several times quicker along a few long columns if each lies in one piece.
    offsets = np.subtract(values, weight @ values, order="F")
    offsets /= np.maximum(np.abs(offsets).max(axis=0), np.finfo(float).tiny)
    sd = np.sqrt(weight @ offsets**2)
    return offsets / np.where(sd > 0, sd, np.inf)


def chain_ess(trace: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ESS and R-hat for each parameter of a (chain, iteration, parameter) array.

    Chains are split in half, and autocorrelations are summed by Geyer's initial monotone
    sequence (Vehtari et al. 2021). A parameter that never varies gets NaN for both.
    """
    n = trace.shape[1] // 2
    ess, r_hat = np.full((2, trace.shape[2]), np.nan)
    for j in range(trace.shape[2] if n >= 2 else 0):
        halves = np.concatenate([trace[:, :n, j], trace[:, -n:, j]])
        if (extent := np.ptp(halves)) > 0:
            ess[j], r_hat[j] = _one_parameter((halves - halves[0, 0]) / extent)
    return ess, r_hat


def _one_parameter(chains: np.ndarray) -> tuple[float, float]:
    from scipy import fft

    n, means = chains.shape[1], chains.mean(axis=1)
    length = fft.next_fast_len(2 * n, real=True)
    power = np.abs(fft.rfft(chains - means[:, None], length)) ** 2
    autocovariance = fft.irfft(power.mean(axis=0), length)[:n] / n
    within = autocovariance[0] * n / (n - 1)
    total = autocovariance[0] + means.var(ddof=1)
    correlation = 1 - (within - autocovariance) / total
    correlation[0] = 1
    pairs = correlation[: n - n % 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum() - 1
    r_hat = np.sqrt(total / within) if within > 1e-20 else np.inf
    return chains.size / max(time, 1), r_hat
