"""At tolerance 0, ABC is exact: seeds germinate, and the posterior is a known Beta."""

from typing import Any

import numpy as np
from scipy import stats

import rayabc


@rayabc.experiment(
    arms=[{"trials": [20], "successes": [13]}, {"trials": [200], "successes": [130]}],
    replicates=10,
    validate=rayabc.models.germination,
    keep_draws=True,
    table={
        "mean": "post_mean",
        "exact mean": "exact_mean",
        "sd": "post_sd",
        "exact sd": "exact_sd",
        "rate": "acceptance_rate",
        "exact rate": "exact_rate",
        "KS p": "ks_p_value",
    },
    figures=[
        {
            "kind": "histogram",
            "title": "Draws under the exact density",
            "values": "draws",
            "grid": "p_grid",
            "density": "exact_density",
        }
    ],
)
def exact_match(cell: rayabc.Cell, trials: int, successes: int, simulations: int = 400_000) -> Any:
    """Does exact matching give the exact posterior?

    Rate is the share of simulations that match the observed count. KS p is the
    Kolmogorov-Smirnov p-value against the exact Beta; for exact draws it averages 0.5.
    """
    model, observed = rayabc.models.germination(trials, successes)
    posterior = cell.sample(model, observed, rayabc.Rejection(0, n_simulations=simulations))
    exact = stats.beta(successes + 1, trials - successes + 1)
    draws, grid = posterior.draws.values[:, 0], np.linspace(exact.ppf(1e-4), exact.isf(1e-4), 200)
    return posterior, {
        "acceptance_rate": len(draws) / simulations,
        "ks_p_value": stats.kstest(draws, exact.cdf).pvalue,
        "exact_mean": exact.mean(),
        "exact_sd": exact.std(),
        "exact_rate": 1 / (trials + 1),
        "p_grid": ("point", grid),
        "exact_density": ("point", exact.pdf(grid)),
    }
