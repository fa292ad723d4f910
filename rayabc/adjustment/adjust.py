"""`adjust`: move each particle to where it would lie had its simulation matched the data."""

import json
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rayabc import seeds, validation
from rayabc.adjustment.conditional import MOST_SUMMARIES, Cloud, Plan, carry_out, out_of_reach
from rayabc.adjustment.selection import MOST_LOST, Choice, best_plan, plans_for
from rayabc.adjustment.space import Space, transforms_by_name
from rayabc.errors import InputError, NoPosteriorError, RayABCWarning
from rayabc.model import Model, require_model
from rayabc.priors.prior import Prior
from rayabc.results.ess import weighted_ess
from rayabc.results.posterior import equal_draws, require_posterior
from rayabc.results.support import prior_labelled

if TYPE_CHECKING:
    import xarray as xr

METHODS = ("auto", "loclinear", "ridge", "nonlinear", "none")
OUT_OF_REACH = "the observed summaries lie outside the simulated ones"
_EXACT = "the particles match the data exactly"
_REPLACED = ("particles", "weight", "ess")
_STORED_PRIOR = ("prior_lower", "prior_upper", "prior_quantile", "discrete")


def adjust(
    posterior: "xr.Dataset",
    method: str = "auto",
    *,
    heteroscedastic: bool | None = None,
    transform: str | Mapping[str, str | None] | None = "auto",
    model: Model | None = None,
) -> "xr.Dataset":
    """The posterior after regression adjustment (Beaumont et al. 2002), with no new simulation.

    The attribute `adjustment` records what was done. Adjusting again starts from the original
    particles, which are kept as `unadjusted_particles`.

    Args:
        method: "loclinear", "ridge", "nonlinear" or "none". "auto" chooses among them by how well
            each predicts held-out particles.
        heteroscedastic: Whether to correct the spread too (Blum and Francois 2010). None leaves
            it to "auto", and means no for a named method.
        transform: "auto" keeps draws inside the prior's support, and None transforms nothing.
            A mapping gives parameters "log", "logit" or "auto" by name.
        model: Needed for a constrained, dependent or multivariate prior, if the posterior was
            made in another process.
    """
    require_posterior(posterior, "adjust")
    validation.choice("method", method, METHODS)
    validation.choice("heteroscedastic", heteroscedastic, (None, False, True))
    transforms = transforms_by_name(transform, posterior["parameter"].values.tolist())
    posterior = _unadjusted(posterior)
    cloud, tolerance = _cloud(posterior)
    prior = _prior(posterior, model) if any(transforms) and method != "none" else None
    stored = {name: posterior[name].values for name in _STORED_PRIOR}
    space = Space(cloud.parameters, stored, prior, transforms)
    if posterior.attrs.get("n_failed"):
        space.confine(cloud.parameters)

    choice = _decide(method, heteroscedastic, cloud, tolerance, space)
    requested = {"method": method, "heteroscedastic": heteroscedastic, "transform": transform}
    result = posterior.assign_attrs(adjustment=record(choice, requested))
    if (moved := choice.moved) is None:
        return result.copy(deep=True)
    # What chains lose to autocorrelation, they lose after adjustment too.
    worth = np.minimum(posterior["ess"].values / weighted_ess(cloud.parameters, cloud.weight), 1)
    draws = equal_draws(moved.parameters, moved.weight, seeds.generator(0, "adjusted draws"))
    kept = {name: f"unadjusted_{name}" for name in (*_REPLACED, "trace") if name in result}
    return (
        result.drop_dims("draw")
        .rename_vars(kept)
        .copy(deep=True)
        .assign(
            draws=(("draw", "parameter"), draws),
            particles=(("particle", "parameter"), moved.parameters),
            weight=("particle", moved.weight),
            ess=("parameter", moved.ess * worth),
        )
    )


def record(choice: Choice, requested: Mapping[str, Any]) -> str:
    """The attribute `adjustment`. `adjust(other, **requested)` repeats the whole procedure."""
    done = {"method": choice.plan.method, "heteroscedastic": choice.plan.heteroscedastic}
    more = {"transform": requested["transform"], "reason": choice.reason, "requested": requested}
    return json.dumps(done | more, default=dict)


def obstacle(offsets: np.ndarray) -> str | None:
    """Why no regression should be chosen for particles with these offsets, if none should."""
    if not offsets.any():
        return _EXACT
    if offsets.shape[1] > MOST_SUMMARIES:
        return f"there are more than {MOST_SUMMARIES} summaries"
    return OUT_OF_REACH if out_of_reach(offsets) else None


def _decide(
    method: str, heteroscedastic: bool | None, cloud: Cloud, tolerance: float, space: Space
) -> Choice:
    nothing = Plan("none", False, tolerance)
    if method == "none":
        return Choice(nothing, None, "as asked")
    if not cloud.offsets.any():
        return Choice(nothing, None, _EXACT)
    if method != "auto":
        return _as_asked(Plan(method, bool(heteroscedastic), tolerance), cloud, space)
    if reason := obstacle(cloud.offsets):
        return Choice(nothing, None, reason)
    nearest = np.sort(cloud.distance)[: max(len(cloud.distance) // 2, 200)]
    plans = [nothing, *plans_for(cloud, tolerance, heteroscedastic)]
    return best_plan(plans, cloud, space, nearest[-1])


def _as_asked(plan: Plan, cloud: Cloud, space: Space) -> Choice:
    usable = np.count_nonzero(plan.weight(cloud))
    if usable < (needed := 3 + (plan.method == "loclinear") * cloud.offsets.shape[1]):
        raise InputError(
            f"{plan.method!r} needs at least {needed} particles strictly inside the tolerance, "
            f"and there are {usable}. Keep more particles, or use method='auto'."
        )
    if out_of_reach(cloud.offsets):
        caution = f"This adjustment extrapolates, and may be far off: {OUT_OF_REACH}."
        warnings.warn(caution, RayABCWarning, stacklevel=4)
    if (moved := carry_out(plan, cloud, space)).lost > MOST_LOST:
        raise NoPosteriorError(
            f"Cannot adjust by {plan.method!r}: {moved.lost:.0%} of the adjusted posterior fell "
            "outside the prior."
        )
    return Choice(plan, moved, "as asked")


def _unadjusted(posterior: "xr.Dataset") -> "xr.Dataset":
    if "unadjusted_particles" not in posterior:
        return posterior
    names = {f"unadjusted_{name}": name for name in (*_REPLACED, "trace")}
    original = posterior.drop_dims("draw").drop_vars(_REPLACED)
    original = original.rename_vars({old: new for old, new in names.items() if old in original})
    rng = seeds.generator(0, "draws")
    draws = equal_draws(original["particles"].values, original["weight"].values, rng)
    return original.assign(draws=(("draw", "parameter"), draws))


def _cloud(posterior: "xr.Dataset") -> tuple[Cloud, float]:
    """The particles with the summaries that chose them, and the tolerance on those."""
    prefix = "learned_" if "learned_summaries" in posterior else ""
    tolerance = float(posterior.attrs.get(prefix + "tolerance", np.nan))
    names = [prefix + name for name in ("summaries", "observed", "distance")]
    if missing := [name for name in (*names, *_STORED_PRIOR) if name not in posterior]:
        raise InputError(f"adjust needs the posterior's {', '.join(missing)}, which it lacks.")
    summaries, observed, distance = (posterior[name].values for name in names)
    if np.isnan(tolerance) or not np.isfinite(summaries).all():
        raise InputError(
            f"adjust corrects for a tolerance, and a posterior from "
            f"{posterior.attrs.get('sampler')} has none."
        )
    weight, tolerance = posterior["weight"].values, max(tolerance, distance.max())
    particles = posterior["particles"].values
    return Cloud(particles, summaries - observed, distance, weight / weight.sum()), tolerance


def _prior(posterior: "xr.Dataset", model: Model | None) -> Prior | None:
    if model is not None:
        require_model(model)
        if list(model.prior.names) != (names := posterior["parameter"].values.tolist()):
            raise InputError(f"The model has {list(model.prior.names)}, the posterior {names}.")
        return model.prior
    label = posterior["prior_lower"].attrs.get("support", "box")
    if label != "box" and prior_labelled(label) is None:
        raise InputError(
            "This posterior's prior is constrained, dependent or multivariate, and a stored result "
            "cannot hold it. Call adjust(posterior, model=model), so that draws stay inside it."
        )
    return prior_labelled(label)
