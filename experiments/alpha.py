"""Sequential ABC with faster and slower schedules, on the chaotic Ricker model."""

from typing import Any

import rayabc
from rayabc.experiments import by_parameter, efficiency, kish
from rayabc.models import WORKING

model, observed = rayabc.models.load("ricker_chaotic")
MEMBERS_SHOWN = 100


def sampler(alpha: float, particles: int = 400) -> Any:
    return rayabc.SMC(WORKING.tolerance, particles, alpha, initial_tolerance=0.9)


def scores(results: Any) -> dict[str, Any]:
    return efficiency(results, by_parameter(WORKING.mean), by_parameter(WORKING.sd))


@rayabc.experiment(
    arms={"alpha": [0.3, 0.5, 0.7]},
    replicates=100,
    validate=sampler,
    derive=scores,
    table={
        "mean": "post_mean",
        "sd": "post_sd",
        "rounds": "rounds",
        "simulations": "n_simulations",
        "Kish": "kish_per_1000",
        "reported": "reported_per_1000",
        "realised": "realised_per_1000",
        "+-": "realised_per_1000_se",
    },
    figures=[
        {
            "kind": "populations",
            "title": "The population, round by round",
            "values": "round_particles",
            "weight": "round_weight",
            "tolerance": "round_tolerance",
            "truth": {"log_r": 3.8, "sigma": 0.3},
        },
        {
            "kind": "arms",
            "title": "Effective draws per 1000 simulations",
            "y": {"realised": "realised_per_1000", "Kish": "kish_per_1000"},
            "ylabel": "ESS per 1000 simulations",
        },
    ],
)
def alpha(cell: rayabc.Cell, alpha: float, particles: int = 400) -> Any:
    """How fast should sequential ABC shrink its tolerance?

    Each round's tolerance is the alpha quantile of the last round's distances. Kish, reported
    and realised are effective draws per 1000 simulations, all rounds counted. Realised comes
    from the error of the runs' means, and +- is its standard error.
    """
    posterior = cell.sample(model, observed, sampler(alpha, particles))
    rounds = posterior[["round_particles", "round_weight", "round_tolerance"]]
    numbers = {"rounds": posterior.sizes["round"], "kish": kish(posterior)}
    return posterior, rounds.head(member=MEMBERS_SHOWN), numbers
