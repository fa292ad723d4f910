"""Simulation-based calibration (Cook, Gelman and Rubin 2006) of rejection on a short series."""

from typing import Any

import numpy as np
from scipy import stats

import rayabc

model, _ = rayabc.models.load("ricker_short")

SUMMARIES = {
    "all four": ["mean", "log_sd", "log_autocorrelation", "zero_share"],
    "mean alone": ["mean"],
}
DRAWS = 19


def table(cell: rayabc.Cell, simulations: int = 8000) -> Any:
    """Its first row is the truth and the data."""
    return cell.simulate(model, 1 + simulations)


def enough_draws(rate: float, simulations: int = 8000) -> None:
    if not DRAWS <= rate * simulations <= simulations:
        raise rayabc.InputError(f"rate must be from {DRAWS / simulations:g} to 1, not {rate}.")


def scores(results: Any) -> dict[str, Any]:
    rank = results["rank"]
    counts = [(rank == value).sum("replicate") for value in range(DRAWS + 1)]
    return {"p_flat": (counts[0].dims, stats.chisquare(counts).pvalue)}


@rayabc.experiment(
    arms={"summaries": SUMMARIES, "rate": [0.0025, 0.01, 0.05, 0.2, 1]},
    replicates=400,
    per_replicate=[table],
    validate=enough_draws,
    derive=scores,
    table={"sd": "sd", "of the prior's": "width_ratio", "coverage": "coverage", "p flat": "p_flat"},
    figures=[
        *(
            {
                "kind": "ranks",
                "title": f"Ranks of the truth: {name}",
                "where": {"summaries": name},
                "rank": "rank",
                "width": "width_ratio",
                "draws": DRAWS,
            }
            for name in SUMMARIES
        ),
        {
            "kind": "width",
            "title": "Width against rate",
            "y": "sd",
            "xlabel": "share of simulations kept",
        },
    ],
)
def calibration(cell: rayabc.Cell, summaries: list[str], rate: float, table: Any) -> Any:
    """Is the posterior honest, and does it say anything?

    Each replicate fits data whose parameters are known, and ranks the truth among 19 draws. A
    calibrated posterior gives flat ranks and a coverage of 0.9. Keeping every simulation hands
    back the prior, which is perfectly calibrated, so read each row with its width.
    """
    table = table.sel(summary=summaries)
    truth, data = table.parameters.values[0], table.summaries.values[0]
    posterior = rayabc.nearest(table.isel(simulation=slice(1, None)), data, rate=rate)
    draws = posterior.draws.values
    rank, sd = (
        (cell.rng.choice(draws, DRAWS, replace=False) < truth).sum(0),
        np.std(draws, 0, ddof=1),
    )
    return posterior, {
        "rank": ("parameter", rank),
        "coverage": ("parameter", (rank > 0) & (rank < DRAWS)),
        "sd": ("parameter", sd),
        "width_ratio": ("parameter", sd / table.prior_sd.values),
    }
