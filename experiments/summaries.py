"""Thirty summaries of pure noise are added to the five of the chaotic Ricker model."""

from functools import partial
from typing import Any

import numpy as np

import rayabc

ricker, counts = rayabc.models.load("ricker_chaotic")

METHODS = {
    "as given": rayabc.Adaptive(),
    "rescaled": rayabc.Auto(distance="rescaled", adjust=False),
    "linear": rayabc.Auto(distance="linear", adjust=False),
    "nonlinear": rayabc.Auto(distance="nonlinear", adjust=False),
    "fit": rayabc.Auto(),
}


def simulator(noise: int, log_r: np.ndarray, sigma: np.ndarray, rng: np.random.Generator) -> Any:
    """The counts, followed by `noise` numbers that depend on nothing."""
    return np.hstack([ricker.simulator(log_r, sigma, rng), rng.normal(size=(len(sigma), noise))])


def with_noise(data: np.ndarray) -> dict[str, Any]:
    assert ricker.summaries
    noise = {f"noise {i}": column for i, column in enumerate(data[:, len(counts) :].T)}
    return ricker.summaries(data[:, : len(counts)]) | noise


def widths(results: Any) -> dict[str, Any]:
    sd = results.post_sd.mean("replicate")
    clean = sd.where((results.noise == 0) & (results.method == "fit")).mean("arm")
    return {"relative_sd": sd / clean}


@rayabc.experiment(
    arms=[
        {"noise": [0], "method": {name: METHODS[name] for name in ("as given", "fit")}},
        {"noise": [30], "method": METHODS},
    ],
    replicates=2,
    derive=widths,
    table={"mean": "post_mean", "sd": "post_sd", "relative sd": "relative_sd", "ess": "ess"},
    figures=[
        {
            "kind": "arms",
            "title": "Learned summaries ignore noise",
            "y": "post_sd",
            "x": "method",
            "hue": "noise",
            "bars": True,
            "ylabel": "posterior sd",
        }
    ],
)
def summaries(cell: rayabc.Cell, noise: int, method: Any, budget: int = 100_000) -> Any:
    """What do useless summaries cost, and does learning win it back?

    Every arm has the same budget, learning included. Relative sd is over that of fit without
    noise, so 1 means that nothing was lost. As given, the noise swamps the distance, and
    rescaling cannot tell it from signal. Linear and nonlinear learn a few summaries by regressing
    the parameters on all 35. Fit chooses among these by itself, and may adjust as well.

    A network's own error counts against its ess, which can be low enough to warn.
    """
    model = rayabc.Model(ricker.prior, partial(simulator, noise), with_noise, vectorized=True)
    observed = np.append(counts, cell.replicate_rng.normal(size=noise))
    return cell.sample(model, observed, method, max_simulations=budget)
