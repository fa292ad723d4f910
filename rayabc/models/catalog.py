"""Each built-in model with its observed data."""

from __future__ import annotations

import json
from functools import partial
from importlib import resources
from typing import TYPE_CHECKING, Any

import numpy as np

import rayabc
from rayabc import validation
from rayabc.models import population

if TYPE_CHECKING:
    from rayabc.model import Model

NAMES = ("germination", "heights", "ricker_stable", "ricker_chaotic", "ricker_short")


def load(name: str) -> tuple[Model, Any]:
    """The built-in model called `name`, one of `NAMES`, and its observed data."""
    from scipy import stats

    validation.choice("The model's name", name, NAMES)
    stored = json.loads(resources.files(__package__).joinpath("observed.json").read_bytes())[name]
    if name == "germination":
        return germination(stored["trials"], stored["successes"])
    chaotic_prior = {"log_r": stats.uniform(3, 2), "sigma": stats.uniform(0, 0.8)}
    definitions: dict[str, tuple[Any, Any, Any, Any]] = {
        "heights": ({"mu": stats.norm(0, 10)}, _heights, _mean, None),
        "ricker_stable": (
            {"log_r": stats.uniform(0, 3), "sigma": stats.uniform(0, 1)},
            _ricker_stable,
            population.stable_summaries,
            stored.get("scale"),
        ),
        "ricker_chaotic": (
            chaotic_prior,
            _ricker_chaotic,
            population.chaotic_summaries,
            stored.get("scale"),
        ),
        "ricker_short": (chaotic_prior, _ricker_short, population.short_summaries, "mad"),
    }
    prior, simulator, summaries, scale = definitions[name]
    model = rayabc.Model(prior, simulator, summaries, vectorized=True, scale=scale)
    return model, np.array(stored["data"])


def germination(trials: int = 20, successes: int = 13) -> tuple[Model, int]:
    """A binomial count under a flat prior. The posterior is Beta(successes + 1, failures + 1)."""
    from scipy import stats

    trials = validation.count("trials", trials)
    successes = validation.count("successes", successes, least=0, most=trials)
    simulator = partial(_germinated, trials)
    model = rayabc.Model({"p": stats.uniform(0, 1)}, simulator, _count, vectorized=True, scale=None)
    return model, successes


def _germinated(trials: int, p: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.binomial(trials, p)


def _count(germinated: np.ndarray) -> dict[str, np.ndarray]:
    return {"count": germinated}


def _heights(mu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return mu[:, None] + rng.standard_normal((len(mu), 25))


def _mean(heights: np.ndarray) -> dict[str, np.ndarray]:
    return {"mean": heights.mean(axis=-1)}


def _ricker_stable(log_r: np.ndarray, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return population.ricker(log_r, sigma, rng, phi=20)


def _ricker_chaotic(log_r: np.ndarray, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return population.ricker(log_r, sigma, rng, burn_in=50, n_counts=100)


def _ricker_short(log_r: np.ndarray, sigma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return population.ricker(log_r, sigma, rng)
