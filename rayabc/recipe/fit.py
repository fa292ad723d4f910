"""`fit`: the most accurate posterior that a budget of simulations can buy, with nothing to tune."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rayabc import seeds, validation
from rayabc.adjustment.adjust import OUT_OF_REACH, obstacle, record
from rayabc.adjustment.conditional import MOST_SUMMARIES, Cloud, Plan
from rayabc.adjustment.selection import Choice, best_plan, plans_for
from rayabc.adjustment.space import Space
from rayabc.errors import InputError
from rayabc.model import Model
from rayabc.recipe.descent import LearningDescent
from rayabc.recipe.metrics import Metric, Scaled
from rayabc.recipe.smoothing import smoothed_draws
from rayabc.results.ess import kish, weighted_ess
from rayabc.results.posterior import Sample
from rayabc.samplers.adaptive import Adaptive
from rayabc.samplers.base import DEFAULT_ESS, Sampler
from rayabc.samplers.importance.descent import Descent
from rayabc.samplers.run import Run
from rayabc.sampling import sample
from rayabc.storage.checkpoint import Checkpoint

if TYPE_CHECKING:
    import xarray as xr

DISTANCES = ("auto", "model", "rescaled", "linear", "nonlinear")
N_DRAWS = 10_000
# The tolerances at which regressions are tried, by how many times the particles they hold.
_WINDOWS = (2, 5, 12)
_SHAKY_ESS = 30
_FEWEST_EXACT = 30
_TRIALS = 200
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
        descent = self._descend(run)
        if (result := descent.sample()) is None:
            return None
        archive, metric = descent.archive, _metric(descent)
        # Sorted by distance, a slice of the particles would be a different posterior.
        order = seeds.generator(run.seed, "refined order").permutation(archive.hits.n)
        hits, weight = archive.hits.take(order), archive.coverage.min() / archive.coverage[order]
        cloud = Cloud(hits.parameters, metric.offsets(hits), hits.distance, weight)
        space = Space.of(run.prior, hits.parameters)
        if run.n_failed:
            space.confine(hits.parameters)
        # Fewer exact matches are worth more than many near ones.
        exact = self.tolerance is None and archive.ess(0) >= max(descent.ess / 4, _FEWEST_EXACT)
        choice = self._choose(descent, cloud, space, 0 if exact else result.tolerance)
        if choice.reason == OUT_OF_REACH and result.finished:
            result.cautions.append(
                f"The model may be unable to produce these data: {OUT_OF_REACH}. The "
                "posterior shows the parameters that come nearest. See rayabc.goodness_of_fit."
            )
        rows = cloud.distance <= choice.plan.tolerance
        refined = _finished(
            run, result, metric, cloud.take(rows), hits.summaries[rows], space, choice
        )
        assert refined.ess is not None
        if result.finished and (least := refined.ess.min()) < min(_SHAKY_ESS, descent.ess / 4):
            refined.cautions.append(
                f"This posterior is rough: its ess is only {least:.0f}, as few simulations came "
                "near the data in all summaries. Raise the budget, or use fewer summaries."
            )
        return refined

    def _descend(self, run: Run) -> Descent:
        many = run.observed.layout.size > MOST_SUMMARIES
        bespoke = run.model.distance is not None
        if self.tolerance is not None or ((bespoke or many) and self.distance in ("auto", "model")):
            return Adaptive(self.tolerance, self.ess).descend(run)
        ess = self.ess or _default_ess(run.budget)
        run.require_room("ess", min(max(_WINDOWS) * ess, run.budget))
        descent = LearningDescent(run, ess, self.distance, self.adjust and not bespoke)
        descent.run_rounds()
        if run.scheduler.stopped and not self.ess:
            descent.ess = _default_ess(run.n_simulations)
        return descent

    def _choose(self, descent: Descent, cloud: Cloud, space: Space, tolerance: float) -> Choice:
        nothing, archive = Plan("none", False, tolerance), descent.archive
        if not self.adjust:
            return Choice(nothing, None, "as asked")
        # A distance of the user's own says what should count, and a regression would overrule it.
        if descent.run.model.distance is not None:
            return Choice(nothing, None, "the model has its own distance")
        if reason := obstacle(cloud.within(tolerance).offsets):
            return Choice(nothing, None, reason)
        windows = [tolerance]
        if isinstance(descent, LearningDescent):
            if descent.unreachable:
                return Choice(nothing, None, OUT_OF_REACH)
            last, count = archive.hits.n - 1, archive.count(tolerance)
            windows = sorted({archive.hits.distance[min(int(n * count), last)] for n in _WINDOWS})
        plans = [nothing, *(plan for window in windows for plan in plans_for(cloud, window))]
        return best_plan(plans, cloud, space, min(tolerance, archive.tolerance_for_kish(_TRIALS)))


def _default_ess(simulations: int) -> int:
    return max(min(DEFAULT_ESS, simulations // 30), 10)


def _metric(descent: Descent) -> Metric:
    if isinstance(descent, LearningDescent):
        return descent.archive.metric
    return Scaled("model", descent.run.ruler)


def _finished(
    run: Run,
    result: Sample,
    metric: Metric,
    cloud: Cloud,
    summaries: np.ndarray,
    space: Space,
    choice: Choice,
) -> Sample:
    """The sample that `choice` makes, described by the user's own summaries and distance."""
    parameters, weight = cloud.parameters, cloud.weight / cloud.weight.sum()
    ess, variables = weighted_ess(parameters, weight), dict(result.variables)
    if moved := choice.moved:
        variables |= {
            "unadjusted_particles": (("particle", "parameter"), parameters),
            "unadjusted_weight": ("particle", weight),
            "unadjusted_ess": ("parameter", ess),
        }
        parameters, weight, ess = moved.parameters, moved.weight, moved.ess
    attrs: dict[str, Any] = {
        "adjustment": record(choice, _REQUESTED),
        "distance": metric.name,
    }
    distance, tolerance = cloud.distance, choice.plan.tolerance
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
        rng = seeds.generator(run.seed, "smoothed draws")
        draws = smoothed_draws(parameters, weight, space, max(N_DRAWS, 2 * len(weight)), rng)
    return replace(
        result,
        parameters=parameters,
        summaries=summaries,
        distance=distance,
        tolerance=tolerance,
        weight=weight,
        ess=1 / (1 / ess + metric.noise(summaries, weight)),
        draws=draws,
        variables=variables,
        attrs=result.attrs | attrs,
    )
