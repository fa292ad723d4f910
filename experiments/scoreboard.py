"""The samplers race to the same posterior of the chaotic Ricker model."""

from typing import Any

import numpy as np

import rayabc
from rayabc.experiments import by_parameter, efficiency, kish
from rayabc.models import WORKING

model, observed = rayabc.models.load("ricker_chaotic")

SAMPLERS = {
    "rejection": rayabc.Rejection(WORKING.tolerance, n_draws=300),
    "mcmc": rayabc.MCMC(WORKING.tolerance, step=1.7, n_iterations=15_000),
    "smc": rayabc.SMC(WORKING.tolerance, alpha=0.3, initial_tolerance=0.9),
    "adaptive": rayabc.Adaptive(WORKING.tolerance, ess=600),
}


def oracle(cell: rayabc.Cell) -> float:
    """Of 1000 fresh simulations at posterior draws, how many land within the tolerance."""
    posterior = cell.sample(model, observed, rayabc.Adaptive(WORKING.tolerance, ess=2000))
    fresh = rayabc.models.chaotic_summaries(
        cell.call(rayabc.predict, model, posterior, 40_000).data.values
    )
    offsets = (np.column_stack(list(fresh.values())) - posterior.observed.values) / model.scale
    return 1000 * np.mean(np.linalg.norm(offsets, axis=1) <= WORKING.tolerance)


def scores(results: Any) -> dict[str, Any]:
    mean, sd = by_parameter(WORKING.mean), by_parameter(WORKING.sd)
    worth = efficiency(results, mean, sd)
    seconds = results.cpu_seconds.mean("replicate")
    per_second = worth["realised_ess"].min("parameter") / seconds
    relative_error = worth["realised_per_1000_se"] / worth["realised_per_1000"]
    return worth | {
        "realised_per_cpu_second": per_second,
        "realised_per_cpu_second_se": per_second * relative_error,
        "reference_mean": mean,
        "reference_sd": sd,
        "oracle_rate": results.oracle_per_1000.mean(),
    }


@rayabc.experiment(
    arms={"sampler": SAMPLERS},
    replicates=100,
    once=[oracle],
    derive=scores,
    table={
        "mean": "post_mean",
        "sd": "post_sd",
        "simulations": "n_simulations",
        "CPU s": "cpu_seconds",
        "Kish": "kish_per_1000",
        "reported": "reported_per_1000",
        "realised": "realised_per_1000",
        "+-": "realised_per_1000_se",
        "per CPU s": "realised_per_cpu_second",
        "True means": "reference_mean",
        "True sds": "reference_sd",
        "Oracle, hits per 1000 simulations at posterior draws": "oracle_rate",
    },
    figures=[
        {
            "kind": "arms",
            "title": "Effective draws per 1000 simulations",
            "y": {"realised": "realised_per_1000", "Kish": "kish_per_1000"},
            "lines": {"oracle's acceptance rate": "oracle_rate"},
            "bars": True,
            "ylabel": "ESS per 1000 simulations",
            "caption": "The oracle's draws would still need weights, so no sampler reaches it.",
        },
        {
            "kind": "arms",
            "title": "Effective draws per CPU second",
            "y": "realised_per_cpu_second",
            "bars": True,
            "ylabel": "realised ESS per CPU second",
        },
        {
            "kind": "arms",
            "title": "All agree on the posterior",
            "y": "post_mean",
            "lines": {"reference": WORKING.mean},
            "ylabel": "posterior mean",
        },
    ],
)
def scoreboard(cell: rayabc.Cell, sampler: Any, oracle: float) -> Any:
    """Which sampler gets the most out of its simulations?

    All four find the same posterior, at different costs. Kish, reported and realised count
    effective draws (ESS) per 1000 simulations, so higher is better. Realised is the one to
    trust: it comes from how far the runs' means fall from the true ones, for the worse
    parameter. Reported is the sampler's own estimate of that. Kish is what other libraries
    print; it flatters weighted samples, and a chain has none. Per CPU s is realised ESS too.

    +- is the standard error of realised: about 14% from 100 replicates, and 45% from 10.
    Samplers less than three of those apart are not ranked by this run. A few of the chains
    stick for long enough to warn; they are counted as they are.
    """
    cell.simulate(model, 10)  # so that a worker's imports are not charged to its first sampler
    posterior = cell.sample(model, observed, sampler)
    return posterior, {
        "kish": kish(posterior),
        "cpu_seconds": posterior.cpu_seconds,
        "oracle_per_1000": oracle,
    }
