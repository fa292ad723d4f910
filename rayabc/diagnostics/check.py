"""`check`: the three checks in one call, and a verdict in plain words."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from rayabc import validation
from rayabc.diagnostics import calibration, ceiling, goodness_of_fit
from rayabc.diagnostics.account import Account, TooLittle, Variables, listed
from rayabc.diagnostics.judgement import Audit, Evidence, Judgement
from rayabc.diagnostics.procedure import Procedure
from rayabc.diagnostics.trials import Trials
from rayabc.errors import RayABCWarning
from rayabc.model import Model
from rayabc.samplers.base import Sampler, require_sampler

DEFAULT_BUDGET = 1_000_000
DEFAULT_SECONDS = 600
_TIMES_THE_FIT = 5
_BUDGETS = "max_simulations or max_time (--check-simulations or --check-time)"
_WORTH_ANNOUNCING = 300
_CEILING_BUDGET, _CEILING_HITS = 40_000, 200
_REPEATED = 20
_SECONDS_OF_LEARNING = 1.5  # About what the automatic recipe adds to each refit.


def check(
    model: Model,
    posterior: xr.Dataset,
    *,
    seed: Any = None,
    pool: Any = None,
    sampler: Sampler | None = None,
    replicates: int | None = None,
    max_simulations: int | None = None,
    max_time: float | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Does the model fit, is the procedure calibrated and informative, and could it be cheaper?

    The result prints as its `verdict`. It holds the variables of `goodness_of_fit`, `calibration`
    and `ceiling`, and by parameter `problem` ("" if none), `finding` and `next_step`. A check that
    the budget cannot pay for is left out, and the verdict says so.

    Args:
        sampler: Needed only for a sampler of your own, which the posterior cannot store.
        replicates: The most data sets to refit, by the procedure that made `posterior`: 200, or
            60 for the automatic recipe, whose regressions take about a second a fit.
        max_simulations, max_time: Budgets. With neither, a million simulations or five times the
            fit's, whichever is more, and ten minutes. It warns first if it expects to take long.
    """
    if max_simulations is None and max_time is None:
        max_time = DEFAULT_SECONDS
    account = Account("check", model, seed, pool, max_simulations, max_time, progress)
    trials = Trials(account, posterior)
    if "model" in posterior.attrs and isinstance(model.scale, str):
        # Refits must measure their tolerance by the same ruler.
        account.model = model.replace(scale=posterior["scale"])
    if max_simulations is None:
        account.budget = max(DEFAULT_BUDGET, _TIMES_THE_FIT * int(posterior.attrs["n_simulations"]))
    if sampler is not None:
        require_sampler(sampler)
    if replicates is None:
        replicates = 60 if posterior.attrs.get("sampler") == "Auto" else 200
    replicates = validation.count("replicates", replicates, least=calibration.FEWEST_REPLICATES)
    with account:
        examination = _Examination(trials, sampler, replicates)
        examination.run()
    return examination.result()


class _Examination:
    """The checks in order of their worth for a simulation, each within what is left."""

    def __init__(self, trials: Trials, sampler: Sampler | None, replicates: int) -> None:
        self.trials, self.account, self.posterior = trials, trials.account, trials.posterior
        self.replicates, self.sampler = replicates, sampler
        self.variables: Variables = {}
        self.attrs: dict[str, Any] = {}
        self.lines: dict[str, str] = {}
        self.left_out: list[str] = []
        self.audit: Audit | None = None
        self.deterministic = False
        self.planned = goodness_of_fit.N_NULL + goodness_of_fit.N_AROUND + _CEILING_BUDGET
        with suppress(TooLittle):
            self.planned += replicates * ((self._procedure().budget or 0) + 1)
        self.planned, self.announced = min(self.planned, self.account.budget), False

    def run(self) -> None:
        account, trials = self.account, self.trials
        account.watch = self._announce_cost
        self._announce_cost()
        self._part(
            "Fit", lambda: goodness_of_fit.measure_misfit(trials, account.budget * 2 // 3, 0.9)
        )
        if account.remaining >= 2 * _REPEATED:
            self.deterministic = trials.repeats_itself(_REPEATED, 0.2)
        allowed = min(_CEILING_BUDGET, max(account.remaining // 10, 2000), account.remaining)
        self._part("Sampler", lambda: ceiling.measure_ceiling(trials, allowed, _CEILING_HITS, 0.3))
        self._part("Calibration", self._calibrate)

    def _part(self, name: str, measure: Callable[[], tuple[Variables, list[str], Any]]) -> None:
        try:
            variables, lines, attrs = measure()
        except TooLittle as reason:
            self.left_out.append(name.lower())
            self.lines[name] = f"Not checked. {reason}"
        else:
            self.variables |= variables
            self.attrs |= attrs
            self.lines[name] = " ".join(lines)

    def _procedure(self) -> Procedure:
        """The posterior's own, with fewer draws if the budget cannot pay for it whole."""
        procedure = Procedure.behind(self.posterior, self.sampler)
        assert procedure.budget
        if self.replicates * procedure.budget <= self.account.remaining:
            return procedure
        ess = self.posterior.get("unadjusted_ess", self.posterior["ess"])
        return procedure.lighter(float(ess.min()))

    def _calibrate(self) -> tuple[Variables, list[str], dict[str, Any]]:
        account, procedure, fewest = self.account, self._procedure(), calibration.FEWEST_REPLICATES
        each, made = (procedure.budget or 0) + 1, []
        if self._affordable(fewest, each):
            made = calibration.run_replicates(account, procedure, self.replicates)
        if len(made) < fewest:
            cost = self.replicates * each
            duration = _duration(self._seconds(cost, self.replicates))
            raise TooLittle(
                f"Refitting {self.replicates} simulated data sets would take up to {cost:,} "
                f"simulations and {duration}, and the budget does not cover even {fewest} of "
                f"them. Raise the check's {_BUDGETS}."
            )
        variables, shape, attrs = calibration.summarised(account.model, procedure, made)
        line = calibration.headline(procedure, shape, attrs)
        as_tight = procedure == Procedure.behind(self.posterior, self.sampler)
        if not as_tight:
            line += f" The refits kept fewer draws, for up to {each - 1:,} simulations each."
        reached = np.median([one.tolerance for one in made if not one.refusal])
        as_tight |= bool(reached <= 1.1 * self.posterior.attrs["tolerance"])
        self.audit = Audit(shape, variables["width_ratio"][1], as_tight)
        return variables, [line], attrs

    def _seconds(self, simulations: int, refits: int) -> float:
        attrs, each = self.posterior.attrs, self.account.seconds_each()
        if attrs.get("cpu_seconds", 0) > 60:  # Less may be mostly imports and compilation.
            each = max(each, attrs["cpu_seconds"] / attrs["n_simulations"])
        learning = refits * _SECONDS_OF_LEARNING * (attrs.get("sampler") == "Auto")
        return (simulations * each + learning) / self.account.workers

    def _affordable(self, refits: int, each: int) -> bool:
        account, cost = self.account, refits * each
        return cost <= account.remaining and self._seconds(cost, refits) < account.seconds_left

    def _announce_cost(self) -> None:
        account, seconds = self.account, self._seconds(self.planned, self.replicates)
        # The first few simulations of a quick model are mostly overhead.
        timed = not account.n_simulations or account.n_simulations * account.seconds_each() > 0.5
        if self.announced or not timed or seconds < _WORTH_ANNOUNCING:
            return
        self.announced, limit = True, account.deadline - account.began
        ending = f"To limit it, set the check's {_BUDGETS}."
        if limit < seconds:
            ending = (
                f"It will stop after {_duration(limit)} and say what it left out. "
                f"To allow more, set the check's {_BUDGETS}."
            )
        warnings.warn(
            f"A full check takes up to {self.planned:,} simulations, about {_duration(seconds)}. "
            + ending,
            RayABCWarning,
            stacklevel=2,
        )

    def result(self) -> xr.Dataset:
        model, names = self.account.model, self.account.model.prior.names
        unfit = self.variables.get("p_value", 1) <= goodness_of_fit.ALARM
        evidence = Evidence(model, self.posterior, unfit, self.deterministic, self.audit)
        judged = [evidence.judge(j) for j in range(len(names))]
        variables = {
            "parameter": list(names),
            **{
                field: ("parameter", [getattr(one, field) for one in judged])
                for field in Judgement._fields
            },
            "posterior_width_ratio": ("parameter", evidence.width_ratio),
            "looseness": ("parameter", evidence.looseness),
        }
        groups: dict[Judgement, list[str]] = {}
        for name, one in zip(names, judged, strict=True):
            groups.setdefault(one, []).append(name)
        faulty = [name for name, one in zip(names, judged, strict=True) if one.problem]
        headline = f"Problems with {listed(faulty)}." if faulty else "No problem found."
        if self.left_out:
            headline += f" Not checked: {listed(self.left_out)}."
        if self.account.out_of_time:
            headline += " The clock cut the check short."
        verdict = [
            headline,
            "",
            *(
                f"{listed(group)}: {one.problem or 'sound'}. {one.finding} {one.next_step}".strip()
                for one, group in groups.items()
            ),
            "",
            *(f"{name}: {self.lines[name]}" for name in ("Fit", "Calibration", "Sampler")),
            *_on_learned_summaries(self.posterior),
        ]
        attrs = self.attrs | {"n_problems": len(faulty), "left_out": ", ".join(self.left_out)}
        return self.account.result(variables | self.variables, verdict, attrs)


def _on_learned_summaries(posterior: xr.Dataset) -> list[str]:
    given, learned = posterior.sizes["summary"], posterior.sizes.get("learned", math.inf)
    if learned >= given:
        return []
    return [
        f"Summaries: The fit condensed your {given} into {learned}, and no check sees what that "
        "loses. If a fit with ten times the budget is narrower, this one lost something."
    ]


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(math.ceil(seconds), 2)} seconds"
