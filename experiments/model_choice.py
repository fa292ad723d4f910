"""Poisson against negative binomial counts, with summaries that can tell and that cannot."""

from typing import Any

import numpy as np
from scipy import stats

import rayabc

N_COUNTS = 50
MEAN = stats.gamma(4)
SIZE = stats.loguniform(0.5, 20)


def poisson(mean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.poisson(mean[:, None], (len(mean), N_COUNTS))


def negative_binomial(mean: np.ndarray, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    success = size / (size + mean)
    return rng.negative_binomial(size[:, None], success[:, None], (len(mean), N_COUNTS))


def mean_alone(counts: np.ndarray) -> dict[str, np.ndarray]:
    return {"mean": counts.mean(axis=-1)}


def with_dispersion(counts: np.ndarray) -> dict[str, np.ndarray]:
    mean = counts.mean(axis=-1)
    return {"mean": mean, "log_dispersion": np.log((counts.var(axis=-1) + 0.01) / (mean + 0.01))}


def exact_probability(counts: np.ndarray) -> float:
    """Of the negative binomial, given all the counts, by integrating over the priors."""
    levels = (np.arange(200) + 0.5) / 200
    mean, size = MEAN.ppf(levels)[:, None], SIZE.ppf(levels[2::5])[:, None, None]
    values, times = np.unique(counts, return_counts=True)
    plain = np.exp(stats.poisson.logpmf(values, mean) @ times).mean()
    dispersed = np.exp(stats.nbinom.logpmf(values, size, size / (size + mean)) @ times).mean()
    return float(dispersed / (dispersed + plain))


@rayabc.experiment(
    arms={
        "size": [np.inf, 10, 3, 1],
        "summaries": {"mean and dispersion": with_dispersion, "mean alone": mean_alone},
    },
    replicates=12,
    table={
        "P(negative binomial)": "probability",
        "standard error": "probability_se",
        "exact": "exact",
        "difference": "difference",
        "chosen rightly": "chosen_rightly",
    },
    figures=[
        {
            "kind": "arms",
            "title": "The probability of the negative binomial",
            "caption": "Smaller sizes are more dispersed, and an infinite size is Poisson.",
            "y": "probability",
            "x": "size",
            "lines": {"exact, from all the counts": "exact"},
            "xlabel": "size of the counts' true distribution",
            "ylabel": "P(negative binomial)",
        },
        {
            "kind": "confusion",
            "title": "Can the summaries tell the models apart?",
            "caption": "The model chosen for data simulated from each model's prior.",
            "values": "confusion",
            "where": {"size": 3},
        },
    ],
)
def model_choice(
    cell: rayabc.Cell, size: float, summaries: Any, simulations: int = 20_000
) -> dict[str, Any]:
    """Are 50 counts Poisson or negative binomial, and which summaries can tell?

    The counts have mean 4. "exact" uses all of them, and "difference" is the mean absolute
    difference from it. "chosen rightly" is the mean of the confusion matrix's diagonal.
    """
    truth = stats.poisson(4) if size == np.inf else stats.nbinom(size, size / (size + 4))
    counts = truth.rvs(N_COUNTS, random_state=cell.replicate_rng)
    models = {
        "Poisson": rayabc.Model({"mean": MEAN}, poisson, summaries, vectorized=True),
        "negative binomial": rayabc.Model(
            {"mean": MEAN, "size": SIZE}, negative_binomial, summaries, vectorized=True
        ),
    }
    result = cell.call(rayabc.compare, models, counts, max_simulations=simulations, test_sets=60)
    dispersed, exact = result.sel(model="negative binomial"), exact_probability(counts)
    return {
        "probability": dispersed.probability.item(),
        "probability_se": dispersed.probability_se.item(),
        "exact": exact,
        "difference": abs(dispersed.probability.item() - exact),
        "confusion": result.confusion,
        "chosen_rightly": np.diag(result.confusion).mean(),
    }
