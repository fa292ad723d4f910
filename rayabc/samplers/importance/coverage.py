"""Multiple importance sampling (Cornuet et al. 2012): weights against many proposals at once.

A point's coverage is the sum of every proposal's density there, each times its number of draws,
over the prior's density. Its weight is one over that.
"""

from collections import Counter

import numpy as np

from rayabc.priors.prior import Prior
from rayabc.samplers.importance.mixture import Mixture

# How many draws each proposal made, those outside the prior too. None is the prior itself.
Draws = Counter[Mixture | None]


def coverage(draws: Draws, position: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
    counts = {mixture: count for mixture, count in draws.items() if mixture}
    if not counts:
        return np.full(len(position), float(draws[None]))
    together = Mixture(
        sum(count * mixture.prior_share for mixture, count in counts.items()),
        np.concatenate([count * mixture.shares for mixture, count in counts.items()]),
        np.concatenate([mixture.centres for mixture in counts]),
        np.concatenate([mixture.roots for mixture in counts]),
        next(iter(counts)).shapes,
    )
    return draws[None] + together.ratio(position, log_prior)


def finite_log_prior(prior: Prior, position: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """A prior's own draw can round onto a bound, where its density is 0 or infinite."""
    return np.maximum(prior.log_density(position, parameters), -1e4)
