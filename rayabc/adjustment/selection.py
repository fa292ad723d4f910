"""Choose an adjustment by how well it predicts the parameters of held-out simulations.

The score is the log of the whole adjusted posterior's density at the true parameters, so a
posterior that is too narrow, or has lost its shape, does badly however good its mean.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rayabc.adjustment.conditional import Adjusted, Cloud, Conditional, Plan, carry_out
from rayabc.adjustment.density import fit_mixture, log_density
from rayabc.adjustment.regression import Design, Regression
from rayabc.adjustment.space import Space
from rayabc.results.ess import kish, standardised, weighted_ess

_FOLDS = 3
_MOST_ROWS = 4500
_MOST_TRIALS = 3000
_FEWEST_PARTICLES = 20
# Least squares narrows the posterior by half a percent at this many particles per summary.
_PLENTY = 100
# In log density: what a regression must gain, and gain again for each doubling of its particles.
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
    sizes = np.array([np.count_nonzero(cloud.distance <= plan.tolerance) for plan in plans])
    # A gain counts only as far as it is clear of its own noise.
    assured = np.nan_to_num(gain - error, nan=-np.inf) - _LEAST_GAIN * np.log2(2 * sizes / sizes[0])
    choice = Choice(plans[0], None, "no regression predicted held-out simulations clearly better")
    still = cloud.within(plans[0].tolerance)
    plain_ess = weighted_ess(still.parameters, still.weight)
    best = -error_cost(_squared_bias(still))
    if space.prior is None:  # Where the support is more than a box, moving has a bias of its own.
        best -= _widening(still)
    for i in np.argsort(-assured[1:]) + 1:
        if assured[i] <= best or gain[i] <= -error[i]:
            continue
        window = cloud.within(plans[i].tolerance)
        if (moved := carry_out(plans[i], window, space)).lost > MOST_LOST:
            continue
        # A wide window has less noise, but a bias that the nearest particles are too few to see.
        moved = moved._replace(ess=np.minimum(moved.ess, plain_ess))
        bias = _squared_bias(window._replace(parameters=moved.parameters, weight=moved.weight))
        if (net := assured[i] - error_cost(bias + 1 / moved.ess - 1 / plain_ess)) > best:
            reason = f"it raised the log density of held-out simulations by {gain[i]:.2g}"
            if gain[i] < error[i]:
                reason = (
                    "it removed a bias in the means, and predicted held-out simulations as well"
                )
            best, choice = net, Choice(plans[i], moved, reason)
    return choice


def error_cost(squared_error: np.ndarray) -> float:
    """Of errors in the means, in posterior variances. Held-out simulations lie around the data,
    not at them, and so show little of these."""
    return float(np.log1p(10 * squared_error).sum() / 2)


def _squared_bias(cloud: Cloud) -> np.ndarray:
    """How far each mean clearly drifts on the way to the data, in posterior variances."""
    weight = cloud.weight / cloud.weight.sum()
    inputs = np.column_stack([cloud.offsets, cloud.distance**2])
    fit = Regression(Design(inputs, weight, "ridge"), standardised(cloud.parameters, weight))
    origin = np.zeros(inputs.shape[1])
    noise = (((fit.influence(origin) - weight[:, None]) * fit.held_out_residuals) ** 2).sum(axis=0)
    return np.maximum(fit(origin[None])[0] ** 2 - 2 * noise, 0)


def _widening(cloud: Cloud) -> float:
    """How much of the spread clearly follows the offsets, as a loss of log density.

    It counts for half, since the held-out simulations show a part of it too.
    """
    weight = cloud.weight / cloud.weight.sum()
    fit = Regression(Design(cloud.offsets, weight, "ridge"), standardised(cloud.parameters, weight))
    explained = 1 - weight @ fit.held_out_residuals**2 - 4 / kish(weight)
    return float(-np.log1p(-explained[fit.residuals.any(axis=0)].clip(0, 0.9)).sum() / 4)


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
