"""When the Gaussian that a synthetic likelihood assumes cannot be trusted."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from rayabc.results.ess import kish
from rayabc.samplers.synthetic_density import Densities, Moments

# A Poisson count with a mean of 1 is just past the first, and a t with 3 degrees the second.
_MOST_SKEWNESS, _MOST_KURTOSIS = 0.8, 2.5


def cautions(
    moments: Moments, fit: Densities, weight: np.ndarray, names: list[str]
) -> Iterator[str]:
    if kish(weight) < 5:
        return  # Too few points to judge by, and a run that ends so short warns anyway.
    if (misfit := weight @ fit.misfit) > special.chdtri(len(names), 1e-5):
        yield (
            f"The observed summaries lie {math.sqrt(misfit):.1f} standard deviations from what "
            "the model gives, even in the posterior. So far out, the Gaussian shape is a guess "
            "and the posterior cannot be trusted. Mend the model or its summaries."
        )
    is_constant = np.isinf(moments.step)
    faults = {
        "often takes one value in all repeats": (weight @ is_constant > 0.05) & ~is_constant.all(0),
        "is skewed": np.abs(weight @ moments.skewness) > _MOST_SKEWNESS,
        "has heavy tails": weight @ moments.kurtosis > _MOST_KURTOSIS,
    }
    if found := {j: fault for fault, where in faults.items() for j in np.flatnonzero(where)}:
        listed = ", ".join(f"{names[j]!r} {found[j]}" for j in sorted(found)[:5])
        yield (
            f"{len(found)} of {len(names)} summaries are far from Gaussian in the posterior, which "
            f"may bias it: {listed}. Transform them, or use Adaptive, which assumes no shape."
        )
