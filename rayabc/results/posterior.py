"""Build the posterior dataset."""

import importlib.metadata
import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from rayabc.errors import InputError
from rayabc.priors.prior import QUANTILE_LEVELS, Prior
from rayabc.results.ess import weighted_ess
from rayabc.results.support import support_label
from rayabc.results.weighted import resample
from rayabc.version import FORMAT_VERSION, __version__

if TYPE_CHECKING:
    import xarray as xr

# What a run did, by each `stop_reason` other than reaching its target.
ENDINGS = {
    "max_simulations": "spent its budget",
    "max_time": "ran out of time",
    "interrupted": "was interrupted",
}


@dataclass
class Sample:
    """What a sampler hands back.

    Attributes:
        weight: In any units. None means equal.
        ess, draws: None means those of independent weighted particles.
        finished: Whether the sampler's target was met.
        spent_budget: Whether it ended because it was meant to use the whole budget.
        variables: More of the dataset, as xarray's (dimensions, values).
        cautions: What the user must be warned of.
    """

    parameters: np.ndarray
    summaries: np.ndarray
    distance: np.ndarray
    tolerance: float
    weight: np.ndarray | None = None
    ess: np.ndarray | None = None
    draws: np.ndarray | None = None
    finished: bool = True
    spent_budget: bool = False
    variables: dict[str, Any] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)


def posterior_dataset(
    sample: Sample,
    parameter_names: Sequence[str],
    summary_names: Sequence[str],
    observed: np.ndarray,
    scale: np.ndarray,
    rng: np.random.Generator,
    attrs: Mapping[str, Any],
) -> "xr.Dataset":
    import xarray as xr

    n = len(sample.parameters)
    weight = np.full(n, 1 / n) if sample.weight is None else sample.weight / sample.weight.sum()
    draws = equal_draws(sample.parameters, weight, rng) if sample.draws is None else sample.draws
    ess = weighted_ess(sample.parameters, weight) if sample.ess is None else sample.ess
    variables = {
        "draws": (("draw", "parameter"), draws),
        "particles": (("particle", "parameter"), sample.parameters),
        "weight": ("particle", weight),
        "distance": ("particle", sample.distance),
        "summaries": (("particle", "summary"), sample.summaries),
        "observed": ("summary", observed.copy()),
        "scale": ("summary", scale.copy()),
        "ess": ("parameter", ess),
    }
    return xr.Dataset(
        variables | sample.variables,
        {"parameter": list(parameter_names), "summary": list(summary_names)},
        {"tolerance": float(sample.tolerance), **attrs, **sample.attrs, **provenance()},
    )


def equal_draws(particles: np.ndarray, weight: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws of equal weight, in random order.

    Unequal weights get two draws a particle, so that resampling costs under 3% of the ESS.
    """
    if np.ptp(weight) <= 1e-12 * weight.max():
        return rng.permutation(particles)
    return particles[resample(weight, 2 * len(weight), rng)]


def prior_variables(prior: Prior) -> dict[str, Any]:
    """What a stored result keeps of its prior. `prior_level` becomes a coordinate."""
    sd, quantiles = prior.spread
    return {
        "prior_sd": ("parameter", sd.copy()),
        "prior_quantile": (("parameter", "prior_level"), quantiles.copy()),
        "prior_level": ("prior_level", QUANTILE_LEVELS),
        "prior_lower": ("parameter", prior.lower.copy(), {"support": support_label(prior)}),
        "prior_upper": ("parameter", prior.upper.copy()),
        "discrete": ("parameter", prior.discrete.copy()),
    }


@cache
def provenance() -> dict[str, Any]:
    """The attributes that every result carries."""
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "scipy", "xarray")}
    versions = {"rayabc": __version__, "python": platform.python_version(), **libraries}
    return {"format_version": FORMAT_VERSION, "versions": json.dumps(versions)}


def as_json(settings: Any) -> str:
    """Settings as text, since netCDF attributes cannot be mappings, booleans or None."""

    def plain(value: Any) -> Any:
        if hasattr(value, "tolist"):
            return value.tolist()
        return getattr(value, "__name__", type(value).__name__)

    return json.dumps(settings, default=plain)


def is_posterior(value: Any) -> bool:
    variables = getattr(value, "data_vars", ())
    return all(name in variables for name in ("draws", "particles", "weight", "ess"))


def require_posterior(value: Any, user: str) -> None:
    """Raise unless `value` is a posterior; `user` names the function that needs one."""
    if not is_posterior(value):
        found = "a dataset without draws" if hasattr(value, "data_vars") else type(value).__name__
        raise InputError(f"{user} needs a posterior, as rayabc.sample returns it, not {found}.")


def in_order_of(prior: Prior, posterior: "xr.Dataset") -> "xr.Dataset":
    """`posterior` with its parameters in the prior's order. They must be the same ones."""
    names, fitted = list(prior.names), posterior.variables["parameter"].values.tolist()
    if sorted(names) != sorted(fitted):
        raise InputError(f"The model has the parameters {names}, and the posterior {fitted}.")
    return posterior if names == fitted else posterior.sel(parameter=names)
