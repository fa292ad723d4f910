"""`compare`: the probabilities of several models, from how often each comes near the data."""

import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rayabc import validation
from rayabc.comparison.candidates import Candidates
from rayabc.comparison.contest import PILOT_ROWS, Contest
from rayabc.errors import RayABCWarning
from rayabc.execution.executor import executor_for
from rayabc.execution.progress import Progress
from rayabc.execution.scheduler import Scheduler
from rayabc.limits import MAX_BUDGET
from rayabc.model import Model
from rayabc.results.posterior import as_json, provenance
from rayabc.samplers.base import BUDGET_WITH_TOLERANCE, BUDGET_WITHOUT_TOLERANCE
from rayabc.storage.checkpoint import Checkpoint, continued

if TYPE_CHECKING:
    import xarray as xr

_FEW_ACCEPTED = 20
_MISFIT_LEVEL = 0.005


def compare(
    models: Mapping[str, Model],
    observed: Any,
    *,
    tolerance: float | None = None,
    prior: Mapping[str, float] | None = None,
    test_sets: int = 200,
    seed: Any = None,
    max_simulations: int | None = None,
    pool: Any = None,
    checkpoint: Checkpoint = None,
    progress: bool | None = None,
) -> "xr.Dataset":
    """Each model's `probability` given the summaries, with `probability_se`, and a `confusion`
    matrix that shows whether these summaries can tell the models apart.

    Args:
        models: By name. They must share their summaries, scale and distance.
        tolerance: With one, it stops once 5000 simulations are accepted. Without, it spends the
            budget and accepts the nearest 0.5%, but no fewer than 50 or more than 5000.
        prior: The models' prior probabilities, by name. Equal by default.
        test_sets: Data sets from each model for the confusion matrix. They cost no simulation.
        max_simulations: For all the models together, shared equally. 10 million with a
            tolerance, and 100,000 without.
    """
    candidates = Candidates.checked(models, observed, prior)
    if tolerance is not None:
        tolerance = validation.number("tolerance", tolerance, least=0)
    test_sets = validation.count("test_sets", test_sets, least=0, most=PILOT_ROWS)
    if max_simulations is None:
        max_simulations = BUDGET_WITHOUT_TOLERANCE if tolerance is None else BUDGET_WITH_TOLERANCE
    budget = validation.count(
        "max_simulations", max_simulations, least=10 * len(models), most=MAX_BUDGET
    )
    settings = {"tolerance": tolerance, "max_simulations": budget}
    identity = {
        **{f"{n}.{key}": x for n, model in models.items() for key, x in model.arguments().items()},
        "observed data": (candidates.observed.layout.names, candidates.observed.values),
        **settings,
    }
    with (
        continued(checkpoint, identity, seed, budget) as (journal, seed),
        Scheduler(executor_for(pool), candidates, journal) as scheduler,
        Progress("compare", budget, progress) as bar,
    ):
        contest = Contest(candidates, tolerance, budget // len(models), seed, scheduler, bar)
    result = contest.dataset(test_sets)
    result.attrs |= {
        "seed": str(seed),
        "settings": as_json({**settings, "test_sets": test_sets}),
        **provenance(),
    }
    for caution in _cautions(result, contest.each):
        warnings.warn(caution, RayABCWarning, stacklevel=2)
    return result


def _cautions(result: "xr.Dataset", each: int) -> Iterator[str]:
    for name in result["model"].values[result["failed"].values == each]:
        yield f"Every simulation of {str(name)!r} failed."
    if (accepted := int(result["accepted"].sum())) < _FEW_ACCEPTED:
        yield (
            f"Only {accepted} simulations were accepted, so the probabilities are rough. "
            "Raise the tolerance or max_simulations."
        )
    if (p_value := float(result.get("fit_p_value", 1))) <= _MISFIT_LEVEL:
        yield (
            f"None of these models gives data like the observed (p = {p_value:.2g}). "
            "The probabilities say only which comes least far from them."
        )
