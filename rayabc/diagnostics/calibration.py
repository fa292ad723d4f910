"""`calibration`: fit data whose true parameters are known, and see where the truth falls."""

import time
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from rayabc import seeds, validation
from rayabc.diagnostics.account import Account, TooLittle, Variables
from rayabc.diagnostics.procedure import Procedure
from rayabc.diagnostics.ranking import (
    N_DRAWS,
    NOMINAL_COVERAGE,
    Shape,
    independent_draws,
    rank_of,
    shape_of,
)
from rayabc.errors import InputError, NoPosteriorError, RayABCWarning
from rayabc.execution.scheduler import Each
from rayabc.model import Model, Observed
from rayabc.results.describe import posterior_statistics
from rayabc.results.posterior import in_order_of
from rayabc.samplers.base import Sampler
from rayabc.simulation.caller import Caller

FEWEST_REPLICATES = 20
UNINFORMED = 0.9
_TRIES_FOR_DATA = 1000


class Replicate(NamedTuple):
    """One data set. It has a `refusal` in place of a rank if it could not be fitted."""

    simulations: int
    failed: int
    refusal: str = ""
    truth: Any = None
    rank: Any = None
    width_ratio: Any = None
    n_draws: int = 0
    tolerance: float = np.nan


def calibration(
    model: Model,
    sampler: Any = None,
    *,
    replicates: int = 400,
    seed: Any = None,
    pool: Any = None,
    adjust: Any = None,
    simulations_per_fit: int | None = None,
    max_simulations: int | None = None,
    max_time: float | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Fit `replicates` data sets simulated from the prior, and rank the truth among 19 draws.

    The result has `rank` (replicate, parameter), and by parameter `p_flat`, `coverage` of the 90%
    interval, and `width_ratio`, the posterior's sd over the prior's. `p_calibrated` is one p-value
    for all the parameters.

    Args:
        sampler: A sampler, `rayabc.fit`, a posterior whose procedure is to be repeated, or a
            function of `(model, observed, seed)` that returns a posterior.
        adjust: What follows each fit: True, a method or a mapping of options for `rayabc.adjust`,
            or a function of the posterior.
        simulations_per_fit: Each fit's `max_simulations`.
        max_simulations, max_time: Budgets for the whole, which can leave fewer replicates.
    """
    account = Account("calibration", model, seed, pool, max_simulations, max_time, progress)
    replicates = validation.count("replicates", replicates, least=2, most=10**6)
    procedure = Procedure.given(sampler, simulations_per_fit, adjust)
    if max_simulations is not None and procedure.budget is None:
        raise InputError("max_simulations needs simulations_per_fit, if sampler is a function.")
    with account:
        made = run_replicates(account, procedure, replicates)
    variables, shape, attrs = summarised(model, procedure, made)
    if len(made) < replicates:
        caution = f"The budget allowed only {len(made):,} of {replicates:,} replicates."
        warnings.warn(caution, RayABCWarning, stacklevel=2)
    widths = variables["width_ratio"][1]
    lines = [
        f"{name}: {described(shape, j)}. Its posterior is {widths[j]:.0%} as wide as its prior"
        + (", so it learns next to nothing." if widths[j] > UNINFORMED else ".")
        for j, name in enumerate(model.prior.names)
    ]
    return account.result(variables, [headline(procedure, shape, attrs), *lines], attrs)


def run_replicates(account: Account, procedure: Procedure, wanted: int) -> list[Replicate]:
    """As many of them as the budget allows, in waves that cannot overspend it."""
    made: list[Replicate] = []
    before, most = account.n_simulations, (procedure.budget or 0) + 1
    deadline = time.time() + account.seconds_left
    while size := min(wanted - len(made), account.remaining // most):
        spare = min((account.remaining - size * most) // size, _TRIES_FOR_DATA)
        one = _Replicator(procedure, account.seed, len(made), 1 + spare, deadline)
        goal = len(made) + size
        for _, replicates in account.do(Each(one), size):
            for replicate in replicates:
                account.bill(replicate.simulations, replicate.failed)
            made += replicates
            if len(made) >= FEWEST_REPLICATES and all(each.refusal for each in made):
                return made
            each = (account.n_simulations - before) / len(made)
            account.bar.expect(min(before + int(each * wanted), account.budget), "refitting")
        if len(made) < goal:
            break
    return made


@dataclass(frozen=True)
class _Replicator:
    procedure: Procedure
    seed: int
    first: int
    tries: int
    deadline: float

    def __call__(self, model: Model, index: int) -> Replicate:
        index += self.first
        rng = seeds.generator(self.seed, "replicate", index)
        with Caller(model, None) as caller:
            for tried in range(1, self.tries + 1):
                truth = model.prior.sample(rng, 1)
                values = caller.simulate(truth, seeds.draw_streams(rng, 1))[0]
                if caller.layout and np.isfinite(values).all():
                    break
                if tried == self.tries:
                    return Replicate(tried, tried, "No data could be simulated from the prior.")
        assert caller.layout
        observed, seed = Observed(caller.layout, values), seeds.derive(self.seed, "fit", index)
        try:
            with warnings.catch_warnings(action="ignore", category=RayABCWarning):
                seconds = max(self.deadline - time.time(), 1e-3)
                posterior = self.procedure(model, observed, seed, seconds)
        except (NoPosteriorError, InputError) as error:
            # Leaving a data set out for what it holds, not for its truth, keeps the ranks flat.
            spent = self.procedure.budget if isinstance(self.procedure.sampler, Sampler) else 0
            return Replicate(tried + (spent or 0), tried - 1, str(error))
        attrs = posterior.attrs
        bill = tried + int(attrs.get("n_simulations", 0)), tried - 1 + int(attrs.get("n_failed", 0))
        if attrs.get("stop_reason") == "max_time" and time.time() >= self.deadline:
            return Replicate(*bill, "It ran out of time.")
        posterior = in_order_of(model.prior, posterior)
        draws = independent_draws(posterior, rng)
        width = posterior_statistics(posterior)["width_ratio"]
        # The sd of a few particles falls short of the sd that they are drawn from.
        width = width / np.sqrt(1 - 1 / max(posterior["ess"].values.min(), 2))
        rank, tolerance = rank_of(truth[0], draws, rng), attrs.get("tolerance", np.nan)
        return Replicate(*bill, "", truth[0], rank, width, len(draws), tolerance)


def summarised(
    model: Model, procedure: Procedure, made: list[Replicate]
) -> tuple[Variables, Shape, dict[str, Any]]:
    fitted = [replicate for replicate in made if not replicate.refusal]
    if len(fitted) < 2:
        why = next((each.refusal for each in made if each.refusal), None) or (
            f"One fit may take {procedure.budget or 0:,} simulations: raise the budget, or lower "
            "simulations_per_fit."
        )
        raise TooLittle(f"Only {len(fitted)} simulated data sets could be fitted. {why}")
    rank = np.array([each.rank for each in fitted])
    shape, both = shape_of(rank), ("replicate", "parameter")
    variables = {
        "parameter": list(model.prior.names),
        "rank": (both, rank),
        "truth": (both, np.array([each.truth for each in fitted])),
        "p_flat": ("parameter", shape.p_flat),
        "coverage": ("parameter", shape.coverage),
        "width_ratio": ("parameter", np.mean([each.width_ratio for each in fitted], axis=0)),
        "p_calibrated": shape.p_calibrated,
    }
    attrs = {
        "procedure": str(procedure),
        "n_draws": N_DRAWS,
        "n_replicates": len(fitted),
        "n_unfitted": len(made) - len(fitted),
        "n_thin": sum(each.n_draws < N_DRAWS for each in fitted),
    }
    return variables, shape, attrs


def headline(procedure: Procedure, shape: Shape, attrs: dict[str, Any]) -> str:
    n, unfitted, thin = (attrs[name] for name in ("n_replicates", "n_unfitted", "n_thin"))
    finding = "is not calibrated" if any(shape.fault) else "shows no sign of miscalibration"
    text = f"On {n:,} simulated data sets, {procedure} {finding} (p = {shape.p_calibrated:.2g})."
    if unfitted:
        text += f" Another {unfitted:,} got no posterior."
    if thin > n / 2:
        text += f" {thin:,} fits held too few independent draws, which blunts the test."
    return text


def described(shape: Shape, j: int) -> str:
    """One parameter's ranks in words."""
    side = "low" if shape.bias[j] > 0 else "high"
    names = {"": "calibrated", "biased": f"biased {side}", "uneven": "unevenly ranked"}
    return (
        f"{names.get(shape.fault[j], shape.fault[j])}, with {shape.coverage[j]:.0%} of true values "
        f"inside the {NOMINAL_COVERAGE:.0%} interval"
    )
