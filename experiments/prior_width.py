"""What a needlessly wide prior costs on the chaotic Ricker model."""

from typing import Any

from scipy import stats

import rayabc
from rayabc.models import WORKING

model, observed = rayabc.models.load("ricker_chaotic")


@rayabc.experiment(
    arms={"log_r_prior": {"3 to 5": (3, 5), "1 to 7": (1, 7)}},
    replicates=5,
    keep_draws=True,
    table={
        "mean": "post_mean",
        "sd": "post_sd",
        "accepted per 1000": "accepted_per_1000",
        "ceiling": "measured",
        "closed form": "closed_form",
        "share outside [3, 5]": "share_outside",
    },
    figures=[
        {
            "kind": "scatter",
            "title": "The same posterior from either prior",
            "values": "draws",
            "box": {"log_r": [3, 5], "sigma": [0, 0.8]},
            "truth": {"log_r": 3.8, "sigma": 0.3},
            "caption": "The box is the narrower prior.",
        },
        {
            "kind": "arms",
            "title": "Rejection's rate falls",
            "y": "accepted_per_1000",
            "bars": True,
            "xlabel": "prior of log_r",
            "ylabel": "accepted per 1000 simulations",
        },
        {
            "kind": "arms",
            "title": "The ceiling rises",
            "y": {"measured": "measured", "closed form": "closed_form"},
            "bars": True,
            "xlabel": "prior of log_r",
            "ylabel": "oracle's rate over rejection's",
        },
    ],
)
def prior_width(
    cell: rayabc.Cell, log_r_prior: tuple[float, float], simulations: int = 200_000
) -> Any:
    """What does a prior three times as wide cost?

    The posterior stays where it is. Rejection accepts a third as often, and so a better proposal
    has three times as much to win.
    """
    low, high = log_r_prior
    wide = model.replace(prior=model.prior.entries | {"log_r": stats.uniform(low, high - low)})
    sampler = rayabc.Rejection(WORKING.tolerance, n_simulations=simulations)
    posterior = cell.sample(wide, observed, sampler)
    log_r = posterior.draws.sel(parameter="log_r").values
    return posterior, {
        **cell.call(rayabc.ceiling, wide, posterior),
        "accepted_per_1000": 1000 * len(log_r) / simulations,
        "share_outside": ((log_r < 3) | (log_r > 5)).mean(),
    }
