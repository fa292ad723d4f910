"""Choose an adjustment by how well it predicts the parameters of held-out simulations.

The score is the log of the whole adjusted posterior's density at the true parameters, so a
posterior that is too narrow, or has lost its shape, does badly however good its mean.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rayabc.refine.conditional import Adjusted, Cloud, Conditional, Plan, carry_out
from rayabc.refine.density import fit_mixture, log_density
from rayabc.refine.space import Space
from rayabc.results.ess import kish, weighted_ess

_FOLDS = 3
_MOST_ROWS = 4500
_MOST_TRIALS = 3000
_FEWEST_PARTICLES = 20
# Least squares narrows the posterior by half a percent at this many particles per summary.
_PLENTY = 100
# In log density, for a parameter with an ess of 1. Held-out simulations lie among the others,
# so they do not show how unsure a regression is at the data.
_COST_OF_NOISE = 5.0
_LEAST_GAIN = 0.01
MOST_LOST = 0.5


class Choice(NamedTuple):
    """`moved` is None if the particles stay where they are."""

    plan: Plan
    moved: Adjusted | None
    reason: str


def plans_for(cloud: Cloud, tolerance: float, heteroscedastic: bool | None = None) -> list[Plan]:
    """The regressions that the particles within `tolerance` can support, simplest first."""
    weight = Plan("ridge", False, tolerance).weight(cloud)
    if not weight.any() or (size := kish(weight)) < _FEWEST_PARTICLES:
        return []
    linear = "loclinear" if size >= _PLENTY * cloud.offsets.shape[1] else "ridge"
    corrections = [False, True] if heteroscedastic is None else [heteroscedastic]
    plans = [Plan(linear, correction, tolerance) for correction in corrections]
    if size >= _PLENTY:
        plans.append(Plan("nonlinear", corrections[-1], tolerance))
    return plans


def best_plan(plans: Sequence[Plan], cloud: Cloud, space: Space, trial_tolerance: float) -> Choice:
    """The first of `plans` does nothing, and stands unless another is clearly better.

    Plans are tried on the particles within `trial_tolerance`, which stand in for the data.
    """
    if len(plans) == 1:
        return Choice(plans[0], None, "there are too few particles to test a regression")
    gain, error = _gains(plans, cloud, space, trial_tolerance)
    # A gain counts only as far as it is clear of its own noise.
    assured = np.nan_to_num(gain - error, nan=-np.inf)
    choice = Choice(plans[0], None, "no regression predicted held-out simulations clearly better")
    still = cloud.within(plans[0].tolerance)
    noise = (_COST_OF_NOISE / weighted_ess(still.parameters, still.weight)).sum()
    best = -noise
    for i in np.argsort(-assured):
        if assured[i] <= max(best, _LEAST_GAIN):
            break
        moved = carry_out(plans[i], cloud.within(plans[i].tolerance), space)
        if (
            moved.lost <= MOST_LOST
            and (net := assured[i] - (_COST_OF_NOISE / moved.ess).sum()) > best
        ):
            reason = f"it raised the log density of held-out simulations by {gain[i]:.2f}"
            best, choice = net, Choice(plans[i], moved, reason)
    return choice


def _gains(
    plans: Sequence[Plan], cloud: Cloud, space: Space, trial_tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each plan's mean log density less the first's, and its standard error."""
    rng = np.random.default_rng(0)
    cloud = cloud.take(rng.permutation(len(cloud.weight)))
    position = space.encode(cloud.parameters, rng)
    trials = np.flatnonzero(cloud.distance <= trial_tolerance)[:_MOST_TRIALS]
    weight = cloud.weight[trials] / cloud.weight[trials].sum()
    gains = np.array([_held_out_scores(plan, cloud, position, space, trials) for plan in plans])
    gains -= gains[0]
    mean = gains @ weight
    return mean, np.sqrt((gains - mean[:, None]) ** 2 @ weight**2)


def _held_out_scores(
    plan: Plan, cloud: Cloud, position: np.ndarray, space: Space, trials: np.ndarray
) -> np.ndarray:
    usable = np.flatnonzero(plan.weight(cloud))[:_MOST_ROWS]
    result = np.full(len(trials), np.nan)
    for fold in range(_FOLDS):
        rows, held = usable[usable % _FOLDS != fold], trials % _FOLDS == fold
        if len(rows) > 1 and held.any():
            fit = Conditional(plan, cloud.take(rows), position[rows], space)
            scores, log_slope = fit.scores(position[trials[held]], cloud.offsets[trials[held]])
            result[held] = log_density(fit_mixture(fit.own_scores, fit.weight), scores) + log_slope
    return result
