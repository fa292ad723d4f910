"""`fit`: the most accurate posterior that a budget of simulations can buy, with nothing to tune."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rayabc import seeds, validation
from rayabc.errors import InputError
from rayabc.model import Model
from rayabc.refine.adjustment import OUT_OF_REACH, explained, record
from rayabc.refine.conditional import Cloud, Plan, carry_out, out_of_reach
from rayabc.refine.descent import LearningDescent
from rayabc.refine.metrics import Metric, Scaled
from rayabc.refine.selection import best_plan, plans_for
from rayabc.refine.smoothing import smoothed_draws
from rayabc.refine.space import Space
from rayabc.results.ess import kish, weighted_ess
from rayabc.results.posterior import Sample
from rayabc.samplers.adaptive import DEFAULT_ESS, Adaptive, Descent
from rayabc.samplers.base import Sampler
from rayabc.samplers.run import Run
from rayabc.sampling import sample
from rayabc.storage.checkpoint import Checkpoint

if TYPE_CHECKING:
    import xarray as xr

DISTANCES = ("auto", "model", "rescaled", "linear", "nonlinear")
N_DRAWS = 10_000
_WINDOWS = (2, 5, 12)
_FEWEST_TO_SMOOTH = 30
_REQUESTED = {"method": "auto", "heteroscedastic": None, "transform": "auto"}


def fit(
    model: Model,
    observed: Any,
    *,
    tolerance: float | None = None,
    seed: Any = None,
    max_simulations: int | None = None,
    max_time: float | None = None,
    pool: Any = None,
    checkpoint: Checkpoint = None,
    progress: bool | None = None,
) -> "xr.Dataset":
    """The posterior of `model` given the `observed` data: `sample` with the sampler `Auto`."""
    return sample(
        model,
        observed,
        Auto(tolerance),
        seed=seed,
        max_simulations=max_simulations,
        max_time=max_time,
        pool=pool,
        checkpoint=checkpoint,
        progress=progress,
    )


@dataclass(frozen=True)
class Auto(Sampler):
    """Samples adaptively, learns a distance on the way, adjusts if that predicts held-out
    simulations better, and smooths the draws.

    Args:
        tolerance: On the model's own distance, so nothing is learnt. None spends the budget.
        ess: As for `Adaptive`.
        distance: "model" is the model's own. "rescaled" renews the scale as the posterior
            narrows. "linear" and "nonlinear" learn summaries. "auto" takes the most informative.
        adjust: False leaves the particles where they are.
    """

    tolerance: float | None = None
    ess: int | None = None
    distance: str = "auto"
    adjust: bool = True

    def __post_init__(self) -> None:
        plain = Adaptive(self.tolerance, self.ess)
        self._store(tolerance=plain.tolerance, ess=plain.ess)
        validation.choice("distance", self.distance, DISTANCES)
        validation.choice("adjust", self.adjust, (True, False))
        if self.tolerance is not None and self.distance not in ("auto", "model"):
            raise InputError(
                f"A tolerance is on the model's own distance, so it cannot go with "
                f"distance={self.distance!r}. Give a budget instead."
            )

    def default_budget(self) -> int:
        return Adaptive(self.tolerance).default_budget()

    def draw(self, run: Run) -> Sample | None:
        # A distance of the user's own says what should count, and a regression would overrule it.
        bespoke = run.model.distance is not None
        descent = self._descend(run, bespoke)
        if (result := descent.sample()) is None:
            return None
        learning = isinstance(descent, LearningDescent)
        metric = descent.archive.metric if learning else Scaled("model", run.ruler)
        archive, tolerance = descent.archive, result.tolerance
        hits = archive.hits
        weight = archive.coverage.min() / archive.coverage
        cloud = Cloud(hits.parameters, metric.offsets(hits), hits.distance, weight)
        space = Space.of(run.prior, hits.parameters)
        near = cloud.take(slice(archive.count(tolerance)))

        plan = Plan("none", False, tolerance)
        if not self.adjust:
            reason = "as asked"
        elif bespoke:
            reason = "the model has its own distance"
        elif not tolerance or not near.offsets.any():
            reason = "the particles match the data exactly"
        elif (learning and descent.unreachable) or out_of_reach(near.offsets):
            reason = OUT_OF_REACH
            if result.finished:
                result.cautions.append(
                    f"The model may be unable to produce these data: {OUT_OF_REACH}. The "
                    "posterior shows the parameters that come nearest. See rayabc.goodness_of_fit."
                )
        else:
            windows = [tolerance]
            if learning:
                windows = sorted({archive.tolerance_for_ess(n * descent.ess) for n in _WINDOWS})
            plans = [plan, *(p for window in windows for p in plans_for(cloud, window))]
            plan, gain = best_plan(
                plans, cloud, space, min(tolerance, archive.tolerance_for_kish(120))
            )
            reason = explained(plan, gain)
        return _finished(run, descent, result, metric, cloud, space, plan, reason)

    def _descend(self, run: Run, bespoke: bool) -> Descent:
        if self.tolerance is not None or (bespoke and self.distance in ("auto", "model")):
            return Adaptive(self.tolerance, self.ess).descend(run)
        ess = self.ess or max(min(DEFAULT_ESS, run.budget // 30), 10)
        run.require_room("ess", min(max(_WINDOWS) * ess, run.budget))
        descent = LearningDescent(run, ess, self.distance)
        descent.run_rounds()
        return descent


def _finished(
    run: Run,
    descent: Descent,
    result: Sample,
    metric: Metric,
    cloud: Cloud,
    space: Space,
    plan: Plan,
    reason: str,
) -> Sample:
    """The sample that `plan` makes, described by the user's own summaries and distance."""
    rng = seeds.generator(run.seed, "refined")
    rows = rng.permutation(descent.archive.count(plan.tolerance))
    cloud, summaries = cloud.take(rows), descent.archive.hits.summaries[rows]
    parameters, weight = cloud.parameters, cloud.weight / cloud.weight.sum()
    ess, variables = weighted_ess(parameters, weight), dict(result.variables)
    if plan.method != "none":
        moved = carry_out(plan, cloud, space)
        if moved.lost > 0.5:
            raise NotImplementedError
        variables |= {
            "unadjusted_particles": (("particle", "parameter"), parameters),
            "unadjusted_weight": ("particle", weight),
            "unadjusted_ess": ("parameter", ess),
        }
        parameters, weight, ess = moved.parameters, moved.weight, moved.ess
    attrs: dict[str, Any] = {
        "adjustment": record(plan, reason, _REQUESTED),
        "distance": metric.name,
    }
    distance, tolerance = cloud.distance, plan.tolerance
    if metric.name != "model":
        variables |= {
            "learned_summaries": (("particle", "learned"), cloud.offsets + metric.observed),
            "learned_observed": ("learned", metric.observed),
            "learned_distance": ("particle", distance),
        }
        attrs["learned_tolerance"] = float(tolerance)
        distance = run.ruler(summaries)
        tolerance = distance.max()
    draws = None
    if not run.prior.discrete.any() and kish(weight) >= _FEWEST_TO_SMOOTH:
        draws = smoothed_draws(parameters, weight, space, max(N_DRAWS, 2 * len(weight)), rng)
    return replace(
        result,
        parameters=parameters,
        summaries=summaries,
        distance=distance,
        tolerance=tolerance,
        weight=weight,
        ess=ess,
        draws=draws,
        variables=variables,
        attrs=result.attrs | attrs,
    )
