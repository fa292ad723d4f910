"""The models that `compare` weighs against each other, and the one ruler that they share."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rayabc import validation
from rayabc.distances import Ruler, mad_scale, refuse_constant_mismatch, succeeded
from rayabc.errors import InputError, NoPosteriorError
from rayabc.limits import MAX_MODELS
from rayabc.model import Model, Observed
from rayabc.simulation.layout import places
from rayabc.storage.fingerprint import fingerprint


@dataclass(frozen=True, eq=False)
class Candidates:
    """`prior` holds the models' prior probabilities. A `scale` of None comes from simulations."""

    names: list[str]
    models: list[Model]
    prior: np.ndarray
    observed: Observed
    scale: np.ndarray | None

    @classmethod
    def checked(cls, models: Any, observed: Any, prior: Any) -> "Candidates":
        """Refuse models whose acceptance rates could not be compared."""
        if not isinstance(models, Mapping) or not 2 <= len(models) <= MAX_MODELS:
            raise InputError(
                f"compare takes 2 to {MAX_MODELS} models by name, such as "
                "{'poisson': one, 'negative binomial': other}."
            )
        for name, model in models.items():
            if not isinstance(name, str) or not isinstance(model, Model):
                raise InputError(
                    f"compare takes names that are text, each with a rayabc.Model, not {name!r} "
                    f"with {type(model).__name__}."
                )
        (first_name, first), *others = models.items()
        target = first.observe(observed)
        scale = first.fixed_scale(target.layout.names)
        for name, model in others:
            if difference := _difference(first, target, scale, model, model.observe(observed)):
                raise InputError(
                    f"The models {first_name!r} and {name!r} differ in their {difference}. "
                    "Models can be compared only on the same summaries, scale and distance."
                )
        names = list(models)
        # A pool sends an object once, and a notebook's globals can change.
        fresh = [copy.copy(model) for model in models.values()]
        return cls(names, fresh, _probabilities(prior, names), target, scale)

    def ruler(self, pilot: np.ndarray) -> Ruler:
        """From the summaries of all the models' first simulations together."""
        if not succeeded(pilot).any():
            raise NoPosteriorError(
                f"All of the first {len(pilot):,} simulations failed, in every model: each raised, "
                "or gave a summary that is NaN or infinite."
            )
        if not isinstance(self.models[0].scale, np.ndarray | dict):
            refuse_constant_mismatch(pilot, self.observed.values, self.observed.layout.names)
        scale = mad_scale(pilot) if self.scale is None else self.scale
        return Ruler(self.observed.values, scale, self.models[0].distance)


def _difference(
    first: Model, target: Observed, scale: np.ndarray | None, other: Model, seen: Observed
) -> str | None:
    names, own = target.layout.names, seen.layout.names
    if (order := places(own, names)) is None:
        return f"summaries: {names[:20]} against {own[:20]}"
    values = seen.values[order]
    for i in np.flatnonzero(~np.isclose(values, target.values, rtol=1e-9, atol=1e-14)):
        return f"summaries: the observed {names[i]!r} is {target.values[i]:g} or {values[i]:g}"
    own_scale = other.fixed_scale(own)
    if scale is None or own_scale is None:
        if scale is not own_scale:
            return "scale"
    elif not np.array_equal(scale, own_scale[order]):
        return "scale"
    if fingerprint({"distance": first.distance}) != fingerprint({"distance": other.distance}):
        return "distance"
    return None


def _probabilities(prior: Any, names: list[str]) -> np.ndarray:
    if prior is None:
        return np.full(len(names), 1 / len(names))
    if not isinstance(prior, Mapping) or set(prior) != set(names):
        raise InputError(f"prior must give a probability for each of {names}, not {prior!r}.")
    odds = np.array(
        [validation.number(f"The prior of {n!r}", prior[n], above=0, below=np.inf) for n in names]
    )
    return odds / odds.sum()
