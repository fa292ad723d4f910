"""From the checks' numbers to a verdict on each parameter."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from rayabc.diagnostics import symptoms
from rayabc.diagnostics.calibration import UNINFORMED, described
from rayabc.diagnostics.ranking import Shape
from rayabc.model import Model
from rayabc.results.describe import posterior_statistics

_LOOSE, _WORTH_A_WORD = 1.7, 1.2
_FEWEST_DRAWS, _FEWEST_IN_CHAINS, _AMPLE_DRAWS = 15, 50, 100
_UNMIXED = 1.1


class Audit(NamedTuple):
    """What refitting showed. `as_tight` is whether the refits reached the posterior's tolerance."""

    shape: Shape
    width_ratio: np.ndarray
    as_tight: bool


class Judgement(NamedTuple):
    """`problem` is a word or two, or "" if there is none."""

    problem: str
    finding: str
    next_step: str = ""


class Evidence:
    def __init__(
        self,
        model: Model,
        posterior: xr.Dataset,
        misfit: bool,
        deterministic: bool,
        audit: Audit | None,
    ) -> None:
        self.misfit, self.audit, self.chains = misfit, audit, "r_hat" in posterior
        self.deterministic = deterministic
        statistics = posterior_statistics(posterior)
        self.width_ratio, self.ess = statistics["width_ratio"], statistics["ess"]
        self.r_hat = posterior["r_hat"].values if self.chains else np.ones(len(self.ess))
        self.moved = symptoms.distance_from_prior(posterior)
        self.looseness = np.ones(len(self.ess)) if misfit else symptoms.looseness(model, posterior)
        self.tighten = "Raise the budget or lower the tolerance" + (
            "." if "adjustment" in posterior.attrs else ", or use rayabc.adjust or rayabc.fit."
        )

    def judge(self, j: int) -> Judgement:
        """The first problem that parameter `j` has, since each spoils the signs of the next."""
        if self.deterministic:
            return Judgement(
                "no randomness",
                "The simulator gives the same data whenever it gets the same parameters, so the "
                "posterior's width comes from the tolerance alone.",
                "Draw the noise from the rng that it is given, and set no seed inside it. If the "
                "model has no noise, add that of the measurements.",
            )
        for look in (self._few_draws, self._misfit, self._loose, self._ranks, self._uninformed):
            if found := look(j):
                return found
        finding = f"{self.width_ratio[j]:.0%} as wide as its prior"
        if self.audit:
            slightly = "a little " if self.audit.shape.fault[j] else ""
            finding += f", and {slightly}{described(self.audit.shape, j)}"
        steps = []
        if (loose := self.looseness[j]) > _WORTH_A_WORD:
            steps.append(f"It could be {1 - 1 / loose:.0%} narrower. {self.tighten}")
        if round(self.ess[j]) < _AMPLE_DRAWS:
            steps.append(
                f"Its ess is {self.ess[j]:.0f}, so take more draws before quoting an interval."
            )
        return Judgement("", f"It is {finding}.", " ".join(steps))

    def _few_draws(self, j: int) -> Judgement | None:
        enough = _FEWEST_IN_CHAINS if self.chains else _FEWEST_DRAWS
        if self.ess[j] >= enough and not self.r_hat[j] > _UNMIXED:
            return None
        finding = f"Its effective sample size is only {self.ess[j]:.0f}"
        if self.chains:
            finding += f", and R-hat is {self.r_hat[j]:.2f}."
            return Judgement("too few draws", finding, "Run the chains longer, or use Adaptive.")
        return Judgement("too few draws", finding + ".", "Raise the budget, or keep more draws.")

    def _misfit(self, j: int) -> Judgement | None:
        if not self.misfit:
            return None
        return Judgement(
            "misfit",
            "It comes from a model that misses the data, so it may be biased and too narrow.",
            "Change the model, or a prior that shuts the data out, so that it can produce the "
            "summaries that are off. Then fit again.",
        )

    def _loose(self, j: int) -> Judgement | None:
        if (ratio := self.looseness[j]) < _LOOSE:
            return None
        times = f"about {ratio:.1f}" if ratio < 100 else "over 100"
        finding = f"The posterior is {times} times as wide as these summaries allow."
        return Judgement("tolerance too loose", finding, self.tighten)

    def _ranks(self, j: int) -> Judgement | None:
        """Any tolerance bends the ranks a little, so a fault must be large as well as certain."""
        if not self.audit:
            return None
        shape = self.audit.shape
        fault, finding = shape.fault[j], f"On simulated data it is {described(shape, j)}."
        if fault == "too wide" and self.audit.as_tight and shape.spread[j] < 0.7:
            return Judgement("tolerance too loose", finding, self.tighten)
        if fault in ("biased", "overconfident"):
            return Judgement(
                str(fault),
                finding,
                "Keep more draws or lower the tolerance, and compare with a fit that is not "
                "adjusted. rayabc.calibration can test each change.",
            )
        return None

    def _uninformed(self, j: int) -> Judgement | None:
        noise = 1 / np.sqrt(self.ess[j])
        # A few draws measure the width poorly, so then the refits have a say.
        elsewhere = self.audit.width_ratio[j] if self.audit else np.nan
        if elsewhere > UNINFORMED:
            least = UNINFORMED - 1.5 * noise
        else:
            least = UNINFORMED + (noise if self.audit else 0)
        if not (self.width_ratio[j] > least and self.moved[j] < 0.1 + 1.6 * noise):
            return None
        finding = (
            f"The fit learns next to nothing about it: the posterior is {self.width_ratio[j]:.0%} "
            "as wide as the prior."
        )
        if self.audit and not self.audit.shape.fault[j]:
            finding += " It is calibrated, but so is the prior."
        step = "Add a summary that responds to it, or more data."
        if self.looseness.max() >= _LOOSE:
            step = "Lower the tolerance first, and then add a summary that responds to it."
        return Judgement("uninformed", finding, step)
