"""Plain rejection on a population that has no likelihood: the stable Ricker model."""

from typing import Any

import rayabc

model, observed = rayabc.models.load("ricker_stable")


def table(cell: rayabc.Cell, simulations: int = 200_000) -> Any:
    return cell.simulate(model, simulations)


@rayabc.experiment(
    arms={"rate": [0.0025]},
    replicates=5,
    per_replicate=[table],
    validate=lambda rate, simulations=1: rayabc.Rejection(rate=rate, n_simulations=simulations),
    keep_draws=True,
    table={
        "mean": "post_mean",
        "sd": "post_sd",
        "2.5%": "post_lower",
        "97.5%": "post_upper",
        "tolerance": "reached_tolerance",
    },
    figures=[
        {"kind": "series", "title": "The observed series", "y": "counts"},
        {
            "kind": "scatter",
            "title": "The kept draws in the prior's box",
            "values": "draws",
            "box": {"log_r": [0, 3], "sigma": [0, 1]},
            "truth": {"log_r": 1.5, "sigma": 0.3},
        },
    ],
)
def rejection(cell: rayabc.Cell, rate: float, table: Any) -> Any:
    """Do the nearest simulations find the parameters behind a series of counts?

    The series came from log_r = 1.5 and sigma = 0.3. Rate is the share of simulations kept.
    """
    posterior = rayabc.nearest(table, rayabc.models.stable_summaries(observed), rate=rate)
    return posterior, {"counts": ("time", observed)}
