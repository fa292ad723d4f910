"""What a posterior shows of its own faults, with no new simulation."""

import numpy as np
import xarray as xr

from rayabc.adjustment.adjust import adjust
from rayabc.model import Model
from rayabc.results.ess import kish

_NEAREST_SHARE = 0.25
_FEWEST_NEAREST = 50


def looseness(model: Model, posterior: xr.Dataset) -> np.ndarray:
    """By parameter, how many times as far the particles lie from the answer as they would at a
    much smaller tolerance. That is foreseen by regression, and from the nearest particles."""
    particles, weight = posterior["particles"].values, posterior["weight"].values
    ratios = [np.ones(particles.shape[1])]
    if not posterior.attrs["tolerance"] > 0 or "unadjusted_particles" in posterior:
        return ratios[0]
    distance = posterior.get("learned_distance", posterior["distance"]).values
    near = distance <= np.quantile(distance, _NEAREST_SHARE, weights=weight, method="inverted_cdf")
    sharper = []
    if posterior["ess"].values.min() * kish(weight[near]) / kish(weight) >= _FEWEST_NEAREST:
        sharper.append((particles[near], weight[near]))
    if model.distance is None:  # A regression would overrule what the user's distance ignores.
        adjusted = adjust(posterior, model=model)
        sharper.append((adjusted["particles"].values, adjusted["weight"].values))
    # Spread well within one step of a discrete parameter is no spread.
    steps = [np.diff(np.unique(column)).min(initial=1) for column in particles.T]
    floor = np.where(model.prior.discrete, 0.25 * np.array(steps), 1e-300)
    for values, own in sharper:
        centre = np.average(values, 0, own)
        before = np.average(np.abs(particles - centre), 0, weight)
        ratios.append(before / np.maximum(np.average(np.abs(values - centre), 0, own), floor))
    return np.max(ratios, axis=0)


def distance_from_prior(posterior: xr.Dataset) -> np.ndarray:
    """By parameter, the largest gap between the prior's distribution function and the posterior's.

    A posterior as wide as the prior has still learnt something if it has moved, or split in two.
    """
    weight, gaps = posterior["weight"].values, []
    grids = posterior["prior_quantile"].values
    for values, grid in zip(posterior["particles"].values.T, grids, strict=True):
        mass = np.bincount(np.searchsorted(grid, values), weight, len(grid) + 1)[:-1].cumsum()
        gaps.append(np.abs(mass - np.searchsorted(grid, grid, "right") / len(grid)).max())
    return np.array(gaps)
