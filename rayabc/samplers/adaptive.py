"""The default sampler: adaptive multiple importance sampling, with nothing to tune."""

from dataclasses import dataclass

from rayabc import validation
from rayabc.results.posterior import Sample
from rayabc.samplers.base import (
    BUDGET_WITH_TOLERANCE,
    BUDGET_WITHOUT_TOLERANCE,
    DEFAULT_ESS,
    Sampler,
)
from rayabc.samplers.importance.descent import Descent
from rayabc.samplers.run import Run


@dataclass(frozen=True)
class Adaptive(Sampler):
    """With a `tolerance`, stops once every parameter has `ess` there. Without, spends the budget
    on the smallest tolerance at which it can deliver `ess`.

    `ess` is 1000 by default, or a twentieth of the budget if that is less.
    """

    tolerance: float | None = None
    ess: int | None = None

    def __post_init__(self) -> None:
        if self.tolerance is not None:
            self._store(tolerance=validation.number("tolerance", self.tolerance, least=0))
        if self.ess is not None:
            self._store(ess=validation.count("ess", self.ess, least=2, most=10**8))

    def default_budget(self) -> int:
        return BUDGET_WITHOUT_TOLERANCE if self.tolerance is None else BUDGET_WITH_TOLERANCE

    def draw(self, run: Run) -> Sample | None:
        return self.descend(run).sample()

    def descend(self, run: Run) -> Descent:
        ess = self.ess or max(min(DEFAULT_ESS, run.budget // 20), 10)
        run.require_room("ess", min(2 * ess, run.budget))
        descent = Descent(run, self.tolerance, ess)
        descent.run_rounds()
        return descent
