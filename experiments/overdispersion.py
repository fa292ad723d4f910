"""A Poisson model fitted to overdispersed counts, the tests that notice, and the repair."""

import math
from typing import Any

import numpy as np
from scipy import stats

import rayabc
from rayabc.models import ricker, short_summaries

TRUTH = {"log_r": 3.8, "sigma": 0.3}
KEPT = 50


def dispersed(log_r: Any, sigma: Any, dispersion: Any, rng: np.random.Generator) -> np.ndarray:
    return ricker(log_r, sigma, rng, size=1 / dispersion)


def with_peak_spread(counts: np.ndarray) -> dict[str, np.ndarray]:
    """A count from 3 to 29 is followed by one near the map's peak, whatever the exact count was.

    So the spread of those peaks is mostly the noise of counting.
    """
    after = (counts[..., :-1] >= 3) & (counts[..., :-1] < 30)
    weight, logs = after / np.maximum(after.sum(-1, keepdims=True), 1), np.log1p(counts[..., 1:])
    variance = np.vecdot(weight, (logs - np.vecdot(weight, logs)[..., None]) ** 2)
    return short_summaries(counts) | {"peak_spread": np.sqrt(variance)}


poisson, _ = rayabc.models.load("ricker_short")
MODELS = {
    "poisson": poisson,
    "negative_binomial": poisson.replace(
        prior=poisson.prior.entries | {"dispersion": stats.truncexpon(4, scale=0.5)},
        simulator=dispersed,
        summaries=with_peak_spread,
    ),
}


def table(cell: rayabc.Cell, fit: rayabc.Model, simulations: int = 20_000) -> Any:
    return cell.simulate(fit, simulations)


def counts(cell: rayabc.Cell, size: float) -> np.ndarray:
    return ricker(TRUTH["log_r"], TRUTH["sigma"], cell.rng, size=size)


@rayabc.experiment(
    arms={"fit": MODELS, "size": [math.inf, 10, 3, 1]},
    replicates=200,
    once=[table],
    per_replicate=[counts],
    derive=lambda results: {"log_r_spread": results.log_r_mean.std("replicate", ddof=1)},
    table={
        "log_r": "log_r_mean",
        "its spread": "log_r_spread",
        "reported sd": "log_r_sd",
        "coverage": "coverage",
        "distance": "reached_tolerance",
        "alarms, distance": "acceptance_alarm",
        "alarms, default": "alarm",
    },
    figures=[
        *(
            {
                "kind": "arms",
                "title": f"How often the tests alarm: {fit.replace('_', ' ')} fit",
                "y": {"default test": "alarm", "acceptance distance": "acceptance_alarm"},
                "x": "size",
                "where": {"fit": fit},
                "bars": True,
                "lines": {"nominal": 0.05},
                "ylim": [0, 1.1],
                "xlabel": "size (smaller is more dispersed)",
                "ylabel": "share of data sets",
            }
            for fit in MODELS
        ),
        {
            "kind": "arms",
            "title": "Coverage of log_r by its 90% interval",
            "y": "coverage",
            "x": "size",
            "bars": True,
            "lines": {"nominal": 0.9},
            "xlabel": "size (smaller is more dispersed)",
        },
    ],
)
def overdispersion(cell: rayabc.Cell, fit: rayabc.Model, table: Any, counts: np.ndarray) -> Any:
    """What happens when the counts vary more than the model allows, and does anything notice?

    The data have log_r = 3.8 and negative binomial counts: the smaller the size, the more they
    vary, and inf is Poisson. Under the Poisson fit the estimate spreads across data sets far more
    than its reported sd, and the 90% interval stops covering. An alarm is p <= 0.05, by the
    acceptance distance or by the default test. The negative binomial fit adds a dispersion
    parameter, 1 / size, and a summary that identifies it.
    """
    rate = KEPT / table.sizes["simulation"]
    posterior = rayabc.nearest(table, fit.observe(counts).values, rate=rate)
    log_r = posterior.draws.sel(parameter="log_r").values
    low, high = np.quantile(log_r, [0.05, 0.95])
    default = cell.call(rayabc.goodness_of_fit, fit, posterior)
    options = {"method": "acceptance", "table": table, "max_simulations": 199}
    acceptance = cell.call(rayabc.goodness_of_fit, fit, posterior, **options)
    return posterior, {
        "log_r_mean": log_r.mean(),
        "log_r_sd": log_r.std(ddof=1),
        "coverage": low <= TRUTH["log_r"] <= high,
        "p_value": default.p_value,
        "alarm": default.p_value <= 0.05,
        "acceptance_p_value": acceptance.p_value,
        "acceptance_alarm": acceptance.p_value <= 0.05,
    }
