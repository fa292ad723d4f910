"""Choose an adjustment by how well it predicts the parameters of held-out simulations.

The score is the log of the whole adjusted posterior's density at the true parameters, so a
posterior that is too narrow, or has lost its shape, does badly however good its mean.
"""

from collections.abc import Sequence

import numpy as np

from rayabc.refine.conditional import Cloud, Conditional, Plan
from rayabc.refine.smoothing import log_density
from rayabc.refine.space import Space
from rayabc.results.ess import kish

_FOLDS = 3
_MOST_ROWS = 4500
_MOST_TRIALS = 3000
_FEWEST_PARTICLES = 20
# Least squares narrows the posterior by half a percent at this many particles per summary.
_PLENTY = 100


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


def best_plan(
    plans: Sequence[Plan], cloud: Cloud, space: Space, trial_tolerance: float
) -> tuple[Plan, float]:
    """The plan to use, and its gain in log density over the first, which is the fallback.

    Plans are tried on the particles within `trial_tolerance`, which stand in for the data.
    """
    if len(plans) == 1:
        return plans[0], 0.0
    rng = np.random.default_rng(0)
    cloud = cloud.take(rng.permutation(len(cloud.weight)))
    position = space.encode(cloud.parameters, rng)
    trials = np.flatnonzero(cloud.distance <= trial_tolerance)[:_MOST_TRIALS]
    weight = cloud.weight[trials] / cloud.weight[trials].sum()
    gains = np.array([_held_out_scores(plan, cloud, position, space, trials) for plan in plans])
    gains -= gains[0]
    mean = gains @ weight
    error = np.sqrt((gains - mean[:, None]) ** 2 @ weight**2)
    # A gain counts only as far as it is clear of its own noise.
    import os

    if os.environ.get("DBG"):
        for p, m, e in zip(plans, mean, error):
            print(
                "   ",
                p.method,
                p.heteroscedastic,
                int((cloud.distance <= p.tolerance).sum()),
                int(kish(p.weight(cloud))),
                round(m, 2),
                round(e, 2),
            )
    best = int(np.nan_to_num(mean - error, nan=-np.inf).argmax())
    return plans[best], float(mean[best])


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
            result[held] = log_density(fit.own_scores, fit.weight, scores) + log_slope
    return result
