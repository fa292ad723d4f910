"""A whole way of getting from data to a posterior, which calibration repeats."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import xarray as xr

import rayabc
from rayabc import validation
from rayabc.adjustment.adjust import METHODS, adjust
from rayabc.diagnostics.account import TooLittle
from rayabc.errors import InputError
from rayabc.model import Model, Observed
from rayabc.recipe.fit import Auto, fit
from rayabc.results.posterior import require_posterior
from rayabc.samplers.adaptive import Adaptive
from rayabc.samplers.base import Sampler
from rayabc.samplers.rejection import Rejection
from rayabc.samplers.run import PILOT_SIZE
from rayabc.sampling import sample

# Other data sets can be harder to hit than the observed one.
_HEADROOM = 3
_COUNTS = ("n_draws", "n_particles", "n_iterations", "n_simulations")


@dataclass(frozen=True)
class Procedure:
    """A sampler or a user's function, the budget of one fit, and what adjusts the result."""

    sampler: Sampler | Callable[..., xr.Dataset]
    budget: int | None
    adjust: Mapping[str, Any] | Callable[[xr.Dataset], xr.Dataset] | None

    @classmethod
    def given(cls, sampler: Any, budget: int | None, adjust: Any) -> "Procedure":
        """From the arguments of `calibration`."""
        if isinstance(sampler, xr.Dataset):
            procedure = cls.behind(sampler)
        elif sampler is None or sampler is sample or sampler is fit:
            procedure = cls(Auto() if sampler is fit else Adaptive(), None, None)
        elif isinstance(sampler, Sampler) or (callable(sampler) and not isinstance(sampler, type)):
            procedure = cls(sampler, None, None)
        else:
            raise InputError(
                "sampler must be a sampler such as rayabc.Adaptive(), a posterior, or a function "
                f"of (model, observed, seed), not {sampler!r:.100}."
            )
        if budget is not None:
            procedure = replace(procedure, budget=validation.count("simulations_per_fit", budget))
        elif procedure.budget is None and isinstance(procedure.sampler, Sampler):
            procedure = replace(procedure, budget=procedure.sampler.default_budget())
        return procedure if adjust is None else replace(procedure, adjust=_checked(adjust))

    @classmethod
    def behind(cls, posterior: xr.Dataset, sampler: Sampler | None = None) -> "Procedure":
        """What made `posterior`, from its own record."""
        require_posterior(posterior, "calibration")
        attrs, spent = posterior.attrs, int(posterior.attrs["n_simulations"])
        name, settings = attrs.get("sampler"), json.loads(attrs.get("settings", "{}"))
        if sampler is None and (name == "nearest" or settings.get("n_simulations")):
            sampler = Rejection(**settings | {"n_simulations": spent})
        elif sampler is None:
            kind = getattr(rayabc, str(name), None)
            if not (isinstance(kind, type) and issubclass(kind, Sampler)):
                raise TooLittle(f"A posterior cannot store the sampler {name!r}: pass it again.")
            # A chain's start and spread suit only the data that they were chosen for.
            kept = {key: value for key, value in settings.items() if key not in ("start", "spread")}
            sampler = kind(**kept)
        budget = spent
        if attrs.get("stop_reason") == "target" and not getattr(sampler, "n_simulations", None):
            budget = min(_HEADROOM * spent + PILOT_SIZE, int(attrs["max_simulations"]))
        record = json.loads(attrs.get("adjustment", "{}"))
        requested = record.get("requested")
        if isinstance(sampler, Auto) and record and requested["method"] == "auto":
            own = sampler.adjust or record["reason"] == "as asked"
            requested = None if own else requested
        return cls(sampler, budget, requested)

    def lighter(self, ess: float) -> "Procedure":
        """The same tolerance with fewer draws, given the `ess` that this one delivers."""
        sampler = self.sampler
        assert isinstance(sampler, Sampler) and self.budget
        if isinstance(sampler, Auto) and sampler.tolerance is None:
            # Its tolerance follows from its budget, so only that can be cut.
            budget = min(self.budget, sampler.default_budget() // 10)
            return Procedure(replace(sampler, ess=None), budget, self.adjust)
        if self.adjust is not None or isinstance(sampler, Auto):
            wanted = 300
        else:
            wanted = 25 if isinstance(sampler, Rejection) else 100
        if (share := wanted / ess) >= 1:
            return self
        counts = {name: getattr(sampler, name, None) for name in _COUNTS}
        changes: dict[str, Any] = {name: math.ceil(share * n) for name, n in counts.items() if n}
        start_up = PILOT_SIZE * (1 if isinstance(sampler, Rejection) else 3)
        budget = max(math.ceil(share * self.budget), min(self.budget, start_up))
        if hasattr(sampler, "ess"):
            changes["ess"] = wanted
        budget = changes.get("n_simulations", budget)
        return Procedure(replace(sampler, **changes), budget, self.adjust)  # type: ignore[type-var]

    def __call__(self, model: Model, observed: Observed, seed: int, seconds: float) -> xr.Dataset:
        if isinstance(self.sampler, Sampler):
            limits: dict[str, Any] = {"max_simulations": self.budget, "max_time": seconds}
            posterior = sample(model, observed, self.sampler, seed=seed, progress=False, **limits)
        else:
            limits = {"max_simulations": self.budget} if self.budget else {}
            posterior = self.sampler(model, observed, seed=seed, **limits)
        if callable(self.adjust):
            posterior = self.adjust(posterior)
        elif self.adjust is not None:
            posterior = adjust(posterior, **self.adjust, model=model)
        require_posterior(posterior, "calibration")
        return posterior

    def __str__(self) -> str:
        name = getattr(self.sampler, "__name__", type(self.sampler).__name__)
        return name + " with adjustment" * (self.adjust is not None)


def _checked(adjust: Any) -> Any:
    if isinstance(adjust, bool):
        return {} if adjust else None
    if callable(adjust):
        return adjust
    options = dict(adjust) if isinstance(adjust, Mapping) else {"method": adjust}
    for name in options:
        validation.choice("A key of adjust", name, ("method", "heteroscedastic", "transform"))
    validation.choice("adjust", options.get("method", "auto"), METHODS)
    return options
