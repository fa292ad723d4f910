"""A tolerance widens the posterior by a known amount: the mean of 25 heights."""

from typing import Any

import rayabc

model, observed = rayabc.models.load("heights")


def predicted_sd(tolerance: float) -> float:
    """The tolerance acts as uniform noise on the mean, under a prior of variance 100."""
    return (1 / 100 + 1 / (1 / 25 + tolerance**2 / 3)) ** -0.5


def table(cell: rayabc.Cell, simulations: int = 2_000_000) -> Any:
    return cell.simulate(model, simulations)


@rayabc.experiment(
    arms={"tolerance": [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2]},
    replicates=5,
    per_replicate=[table],
    validate=lambda tolerance, simulations=1: rayabc.Rejection(
        tolerance, n_simulations=simulations
    ),
    table={
        "rate": "acceptance_rate",
        "mean": "post_mean",
        "sd": "post_sd",
        "predicted sd": "predicted_sd",
    },
    figures=[
        {
            "kind": "arms",
            "title": "A wider tolerance gives a wider posterior",
            "y": "post_sd",
            "lines": {"predicted": "predicted_sd", "exact posterior": predicted_sd(0)},
            "ylabel": "posterior sd",
        },
        {
            "kind": "arms",
            "title": "A narrower one keeps fewer simulations",
            "y": "acceptance_rate",
            "logy": True,
            "ylabel": "share kept",
        },
    ],
)
def tolerance(cell: rayabc.Cell, tolerance: float, table: Any) -> Any:
    """What does a tolerance cost in accuracy, and what does it save?

    The exact posterior has mean 2.0833 and sd 0.2. Rate is the share of simulations kept.
    """
    posterior = rayabc.nearest(table, [observed.mean()], tolerance=tolerance)
    return posterior, {
        "acceptance_rate": posterior.sizes["particle"] / posterior.n_simulations,
        "predicted_sd": predicted_sd(tolerance),
    }
