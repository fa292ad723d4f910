"""`sample`: run a sampler on a model and data, and return the posterior."""

import copy
import math
import os
import signal
import sys
import time
import warnings
from typing import TYPE_CHECKING, Any

from rayabc import seeds, validation
from rayabc.errors import NoPosteriorError, RayABCWarning
from rayabc.execution.executor import executor_for
from rayabc.execution.progress import Progress
from rayabc.execution.scheduler import Scheduler
from rayabc.execution.threads import one_thread
from rayabc.limits import MAX_BUDGET
from rayabc.model import Model, require_model
from rayabc.results.posterior import ENDINGS, Sample, as_json, posterior_dataset, prior_variables
from rayabc.samplers.adaptive import Adaptive
from rayabc.samplers.base import Sampler, require_sampler
from rayabc.samplers.run import Run
from rayabc.simulation.extent import mismatch
from rayabc.storage.checkpoint import Checkpoint, continued

if TYPE_CHECKING:
    import xarray as xr


def sample(
    model: Model,
    observed: Any,
    sampler: Sampler | None = None,
    *,
    seed: Any = None,
    max_simulations: int | None = None,
    max_time: float | None = None,
    pool: Any = None,
    checkpoint: Checkpoint = None,
    progress: bool | None = None,
) -> "xr.Dataset":
    """The posterior of `model` given the `observed` data.

    Args:
        sampler: `Adaptive()` by default.
        seed: None draws one, or takes the checkpoint's. The result records it.
        max_simulations, max_time: Budgets, the second in seconds. A run that ends short of its
            target returns the valid posterior that it has, and warns.
        pool: Where to simulate. None is this process.
        checkpoint: A file that keeps finished work. The same call again continues the run.
        progress: Whether to show a bar. None means on a terminal or in a notebook.
    """
    require_model(model)
    sampler = Adaptive() if sampler is None else sampler
    require_sampler(sampler)
    budget = sampler.default_budget() if max_simulations is None else max_simulations
    budget = validation.count("max_simulations", budget, most=MAX_BUDGET)
    if max_time is not None:
        max_time = validation.number("max_time", max_time, above=0)
    model = copy.copy(model)  # a pool sends an object once, and a notebook's globals can change
    executor, target = executor_for(pool), model.observe(observed)
    identity = {
        **model.arguments(),
        "prior's charts": model.prior.describe_charts(),
        "timeout": model.timeout if model.on_timeout == "reject" else None,
        "observed data": (target.layout.names, target.values),
        "sampler": sampler,
    }
    name = type(sampler).__name__
    with (
        continued(checkpoint, identity, seed, budget) as (journal, seed),
        one_thread(),
        Scheduler(executor, model, journal, max_time) as scheduler,
        Progress(name, budget, progress) as bar,
    ):
        began = time.process_time()
        run = Run(model, target, seed, budget, scheduler, bar)
        result = sampler.draw(run)
        cpu_seconds = time.process_time() - began + scheduler.worker_cpu_seconds
    if caution := mismatch(target.extent, run.extents):
        warnings.warn(caution, RayABCWarning, stacklevel=2)
    stop_reason = _stop_reason(run, result)
    advice = _how_to_go_on(stop_reason, checkpoint)
    if scheduler.interrupts.signal == signal.SIGTERM and (checkpoint or result is None):
        print(f"The run was terminated. {advice}", file=sys.stderr)
        raise SystemExit(128 + signal.SIGTERM)
    if result is None:
        if stop_reason == "interrupted":
            raise KeyboardInterrupt(f"The run was interrupted before it had a posterior. {advice}")
        raise NoPosteriorError(
            f"{name} {ENDINGS[stop_reason]} after {run.n_simulations:,} simulations with no "
            f"posterior: none came within the tolerance. The smallest distance seen was "
            f"{run.nearest:.6g}. Raise the tolerance or the budget."
        )
    result.variables |= prior_variables(model.prior)
    attrs = {
        "sampler": name,
        "n_simulations": run.n_simulations,
        "n_failed": run.n_failed,
        "n_unneeded": run.n_unneeded + scheduler.units_unread,
        "n_retried": run.n_retried + scheduler.units_retried,
        "cpu_seconds": cpu_seconds,
        "seed": str(seed),
        "stop_reason": stop_reason,
        "max_simulations": budget,
        "settings": as_json(sampler.settings()),
        "model": as_json({k: v for k, v in model.arguments().items() if k != "prior"}),
    }
    rng, names = seeds.generator(seed, "draws"), target.layout.names
    posterior = posterior_dataset(
        result, model.prior.names, names, target.values, run.ruler.scale, rng, attrs
    )
    if not result.finished:
        reached = "" if math.isnan(result.tolerance) else f"tolerance {result.tolerance:.6g} and "
        result.cautions.append(
            f"{name} {ENDINGS[stop_reason]} after {run.n_simulations:,} simulations, short of its "
            f"target. This posterior has {reached}ess {posterior.ess.values.min():.0f}. {advice}"
        )
    for caution in result.cautions:
        warnings.warn(caution, RayABCWarning, stacklevel=2)
    return posterior


def _stop_reason(run: Run, result: Sample | None) -> str:
    if run.scheduler.stopped and result:
        result.finished = False
    if result and result.finished and not result.spent_budget:
        return "target"
    return run.scheduler.stopped or "max_simulations"


def _how_to_go_on(stop_reason: str, checkpoint: Checkpoint) -> str:
    more = " with a larger max_simulations" if stop_reason == "max_simulations" else ""
    if isinstance(checkpoint, str | os.PathLike):
        return f"Its work is kept in {checkpoint}: run it again{more} to go on."
    return f"To do better, run it again{more}; with checkpoint=PATH, runs can be continued."
