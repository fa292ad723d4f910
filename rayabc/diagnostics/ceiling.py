"""`ceiling`: how much a better sampler could win over rejection."""

import math
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from rayabc.diagnostics.account import Account, TooLittle, Variables
from rayabc.diagnostics.trials import Particles, Simulated, Trials
from rayabc.model import Model
from rayabc.results.weighted import covariance_root
from rayabc.samplers.batch import Hits, Proposal
from rayabc.samplers.importance.mixture import radial_shapes

DEFAULT_BUDGET = 400_000
_HITS = 1000
_FIRST_ROUND = 2000
_FEWEST_HITS = 5
_PRIOR_SHARE = 0.15
_PREDICTIVE_SHARE = 0.1


class Estimate(NamedTuple):
    value: float
    relative_error: float


def ceiling(
    model: Model,
    posterior: xr.Dataset,
    *,
    seed: Any = None,
    pool: Any = None,
    max_simulations: int | None = None,
    max_time: float | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """How many times more often a perfect proposal would hit the tolerance than the prior does.

    `measured` is `oracle_rate`, the share of simulations at posterior draws that hit, over
    `rejection_rate`. `closed_form` is the same ratio for a Gaussian posterior and a tolerance near
    0. Each has its standard error as `NAME_se`.

    Args:
        max_simulations, max_time: Budgets. It stops sooner once each rate has 1000 hits.
    """
    budget = DEFAULT_BUDGET if max_simulations is None else max_simulations
    with Account("ceiling", model, seed, pool, budget, max_time, progress) as account:
        variables, verdict, attrs = measure_ceiling(Trials(account, posterior), account.budget)
    return account.result(variables, verdict, attrs)


def measure_ceiling(
    trials: Trials, budget: int, hits: int = _HITS, time_share: float = 1
) -> tuple[Variables, list[str], dict[str, Any]]:
    posterior, prior = trials.posterior, trials.prior
    particles = trials.particles(unadjusted=True)
    if len(particles.weight) < prior.dims + 2:
        raise TooLittle(f"The ceiling needs at least {prior.dims + 2} particles.")
    ess = float(posterior.get("unadjusted_ess", posterior["ess"]).min())
    before, tolerance = trials.account.n_simulations, float(posterior.attrs["tolerance"])
    if math.isnan(tolerance) or "learned_summaries" in posterior:
        # This posterior has no tolerance on the model's distance, so take one that suits it.
        pilot = trials.simulate("tolerance", particles, min(1000, budget // 5), time_share / 5)
        distance = pilot.hits.distance
        tolerance = float(np.quantile(distance, _PREDICTIVE_SHARE)) if len(distance) else 0.0

    def gather(key: str, proposal: Proposal, share: float) -> Simulated:
        most = int(share * (budget - trials.account.n_simulations + before))
        found = _until_hits(trials, key, proposal, tolerance, hits, most, share * time_share)
        if found.hits.n < _FEWEST_HITS:
            raise TooLittle(
                f"Only {found.hits.n} of {found.n:,} simulations near the posterior came within "
                f"its tolerance, {tolerance:.4g}. The ceiling needs a larger budget."
            )
        return found

    oracle = _oracle_rate(gather("oracle", particles, 0.4), ess)
    # The prior's own hits may be one in millions, so they are counted by importance sampling.
    shapes = radial_shapes(prior.dims)[[0, -1]]
    mixture = particles.widened(shapes, _PRIOR_SHARE, trials.rng("mixture"))
    found, allowed = gather("rejection", mixture, 1), _allowed_share(trials)
    weight = 1 / mixture.ratio(found.hits.position, prior.log_density(found.hits.position))
    spread = math.sqrt(max((weight**2).sum() / weight.sum() ** 2 - 1 / found.attempts, 0))
    rejection = Estimate(
        min(weight.sum() / found.attempts / allowed.value, 1),
        math.hypot(spread, allowed.relative_error),
    )
    estimates = {
        "measured": Estimate(
            oracle.value / rejection.value,
            math.hypot(oracle.relative_error, rejection.relative_error),
        ),
        "closed_form": _closed_form(trials, particles, allowed, ess),
        "oracle_rate": oracle,
        "rejection_rate": rejection,
    }
    variables: Variables = {}
    for name, (value, error) in estimates.items():
        variables |= {name: value, f"{name}_se": value * error}
    measured = estimates["measured"]
    verdict = (
        f"A perfect proposal would hit the tolerance {_number(measured.value)} "
        f"(± {_number(measured.value * measured.relative_error, 2)}) times as often as the prior. "
        f"{advice(measured.value, prior.dims, 'round' in posterior.dims)}"
    )
    return variables, [verdict], {"tolerance": tolerance}


def advice(gain: float, parameters: int, sequential: bool = False) -> str:
    sampler = f"A sequential sampler such as {'this one' if sequential else 'Adaptive'}"
    # Each parameter multiplies the ceiling, so a large one alone says nothing against the prior.
    if gain >= 1000 and (each := gain ** (1 / parameters)) >= 30:
        return (
            f"The prior is about {_number(each, 2)} times as wide as the posterior in each "
            f"parameter. Reconsider the prior. {sampler} pays."
        )
    if gain >= 10:
        return f"{sampler} pays."
    if gain >= 5:
        return f"{sampler} gains a little over rejection."
    return "Use rejection: no sampler gets many more hits."


def _number(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def _until_hits(
    trials: Trials,
    key: str,
    proposal: Proposal,
    tolerance: float,
    hits: int,
    most: int,
    time_share: float,
) -> Simulated:
    first = trials.simulate(key, proposal, min(_FIRST_ROUND, most), time_share / 2, tolerance)
    more = min(int(first.n * hits / (first.hits.n + 0.5)), most) - first.n
    rest = trials.simulate(f"{key}, more", proposal, more, time_share / 2, tolerance)
    joined = Hits.join([first.hits, rest.hits])
    return Simulated(joined, first.n + rest.n, first.attempts + rest.attempts)


def _oracle_rate(found: Simulated, ess: float) -> Estimate:
    """Its error has two parts: the simulations' luck, and that of the particles themselves."""
    rate = found.hits.n / found.n
    # Hit chances differ among particles by about this relative variance, for a Gaussian posterior.
    unevenness = min((4 / 3) ** (found.hits.position.shape[1] / 2) - 1, 1 / rate - 1)
    return Estimate(rate, math.sqrt((1 - rate) / found.hits.n + unevenness / ess))


def _allowed_share(trials: Trials) -> Estimate:
    """The share of the prior that its constraint leaves, by which its density is divided."""
    if trials.prior.constraint is None:
        return Estimate(1.0, 0.0)
    n = 4000
    share = n / int(trials.prior.draw_inside(trials.rng("constraint"), n)[2][-1])
    return Estimate(share, math.sqrt((1 - share) / n))


def _closed_form(trials: Trials, particles: Particles, allowed: Estimate, ess: float) -> Estimate:
    """V / ((4 pi)^(p/2) sqrt(det S)), where V is one over the prior's density at the posterior."""
    position, weight, dims = particles.position, particles.weight, trials.prior.dims
    log_volume = math.log(allowed.value) - weight @ trials.prior.log_density(position)
    log_spread = np.log(np.diag(covariance_root(position, weight))).sum()
    log_gain = log_volume - log_spread - dims / 2 * math.log(4 * math.pi)
    error = math.hypot(math.sqrt(dims / (2 * ess)), allowed.relative_error)
    return Estimate(math.exp(min(log_gain, 700)), error)
