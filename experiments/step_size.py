"""One ABC-MCMC chain at each of several step sizes, on the chaotic Ricker model."""

from typing import Any

import rayabc
from rayabc.experiments import by_parameter, efficiency
from rayabc.models import TIGHT, WORKING, Reference

model, observed = rayabc.models.load("ricker_chaotic")
THIN = 50


def chain(tolerance: Reference, step: float, iterations: int = 30_000) -> Any:
    return rayabc.MCMC(
        tolerance.tolerance, step, iterations, chains=1, start=tolerance.mean, spread=tolerance.sd
    )


def scores(results: Any) -> dict[str, Any]:
    ratio = (results.post_sd / results.reference_sd).mean("replicate")
    worth = efficiency(results, results.reference_mean, results.reference_sd)
    return worth | {"sd_ratio": ratio}


@rayabc.experiment(
    arms=[
        {"tolerance": {"working": WORKING}, "step": [0.3, 1, 1.7, 2.5, 4]},
        {"tolerance": {"tight": TIGHT}, "step": [1.7]},
    ],
    replicates=80,
    validate=chain,
    derive=scores,
    table={
        "sd / true": "sd_ratio",
        "accepted": "acceptance_rate",
        "simulated": "simulations_per_iteration",
        "stick": "longest_stick",
        "reported": "reported_per_1000",
        "realised": "realised_per_1000",
        "+-": "realised_per_1000_se",
    },
    figures=[
        {
            "kind": "traces",
            "title": "One chain of each arm",
            "values": "trace",
            "thin": THIN,
            "centre": "reference_mean",
            "sd": "reference_sd",
        },
        {
            "kind": "arms",
            "title": "Effective draws per 1000 simulations",
            "y": {"realised": "realised_per_1000", "reported": "reported_per_1000"},
            "x": "step",
            "where": {"tolerance": "working"},
            "xlabel": "step, in posterior sds",
            "ylabel": "ESS per 1000 simulations",
        },
    ],
)
def step_size(
    cell: rayabc.Cell, tolerance: Reference, step: float, iterations: int = 30_000
) -> Any:
    """How far should an ABC-MCMC chain step?

    Steps are in posterior sds. Accepted and simulated are shares of the iterations, and stick
    is the longest stay at one point. Realised is effective draws per 1000 simulations, from the
    error of the chains' means, with its standard error (+-). Reported is a chain's own estimate.
    Chains with poor steps warn that they have not converged, as they should.
    """
    posterior = cell.sample(model, observed, chain(tolerance, step, iterations))
    return posterior, {
        "acceptance_rate": posterior.acceptance_rate.item(),
        "simulations_per_iteration": posterior.n_simulations / iterations,
        "longest_stick": posterior.longest_stick.item(),
        "trace": posterior.trace[0, ::THIN],
        "reference_mean": by_parameter(tolerance.mean),
        "reference_sd": by_parameter(tolerance.sd),
    }
