"""`goodness_of_fit`: can the model produce these data?"""

from typing import Any

import numpy as np
import xarray as xr

from rayabc import validation
from rayabc.diagnostics import discrepancy
from rayabc.diagnostics.account import Account, TooLittle, Variables, listed
from rayabc.diagnostics.discrepancy import Test
from rayabc.diagnostics.trials import Trials
from rayabc.distances import succeeded
from rayabc.errors import InputError
from rayabc.model import Model

ALARM = 0.05
N_NULL = 499
N_AROUND = 10_000
_FEWEST_NULL = 19
_FEWEST_AROUND = 600
_MOST_LOCAL_SUMMARIES = 30
_TABLE_ROWS, _TABLE_KEPT = 20_000, 50


def goodness_of_fit(
    model: Model,
    posterior: xr.Dataset,
    *,
    seed: Any = None,
    pool: Any = None,
    method: str = "auto",
    table: xr.Dataset | None = None,
    max_simulations: int | None = None,
    max_time: float | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Test whether the observed summaries look like the fitted model's.

    `p_value` ranks the observed `statistic` among `null`, its values on simulated data. If it is
    0.05 or less, `off` marks the summaries to blame. `deviation` is how many sds each observed
    summary lies above those in `predictive`, which are simulated at posterior draws.

    Args:
        method: "auto" measures the distance from the nearest simulations in their own covariance.
            "acceptance" is the weaker test of the distance at which rejection accepts.
        table: Prior simulations for "acceptance", which otherwise makes 20,000.
        max_simulations, max_time: Budgets. It needs no more than 10,500 simulations, or the
            table and 500.
    """
    validation.choice("method", method, ("auto", "acceptance"))
    if table is not None and (method == "auto" or "simulation" not in getattr(table, "dims", ())):
        raise InputError("table takes a result of rayabc.simulate, with method='acceptance'.")
    account = Account("goodness_of_fit", model, seed, pool, max_simulations, max_time, progress)
    with account:
        found = measure_misfit(Trials(account, posterior), account.budget, 1, method, table)
    return account.result(*found)


def measure_misfit(
    trials: Trials, budget: int, time_share: float, method: str = "auto", table: Any = None
) -> tuple[Variables, list[str], dict[str, Any]]:
    observed, dims = trials.ruler.observed, trials.prior.dims
    n_null = min(N_NULL, budget)
    # With no summary to spare, fitting absorbs every direction, and with very many, no
    # simulations are near. The local test can then add nothing to the plain one.
    local = method == "auto" and dims < len(observed) <= _MOST_LOCAL_SUMMARIES
    if local := local and budget >= 2 * _FEWEST_AROUND:
        n_null = min(n_null, budget // 6)
    elif method == "acceptance" and table is None:
        n_null = min(n_null, budget // 2)
    made = trials.simulate("predictive", trials.particles(), n_null, time_share / 2)
    predictive, budget = made.hits.summaries, budget - made.n
    if len(predictive) < _FEWEST_NULL:
        raise TooLittle(
            f"The test of fit needs at least {_FEWEST_NULL} simulations at posterior draws, and "
            f"got {len(predictive)}, with {made.n - len(predictive)} more that failed."
        )
    test = _local(trials, min(N_AROUND, budget), time_share / 2) if local else None
    if method == "acceptance":
        test = _acceptance(trials, predictive, table, budget)
    name = "local" if local and test else method.replace("auto", "predictive")
    test = test or discrepancy.predictive_test(observed, predictive)

    deviation, off = _blame(observed, predictive)
    off &= test.p_value <= ALARM
    variables = {
        "summary": trials.names,
        "p_value": test.p_value,
        "statistic": test.statistic,
        "null": ("null_data_set", test.null),
        "observed": ("summary", observed.copy()),
        "deviation": ("summary", deviation),
        "off": ("summary", off),
        "predictive": (("predictive_draw", "summary"), predictive),
    }
    if test.p_value > ALARM:
        verdict = f"The model can produce these summaries (p = {test.p_value:.2g})."
        if len(observed) <= dims:
            verdict += " That says little, as there are no more summaries than parameters."
    else:
        worst = sorted(np.flatnonzero(off), key=lambda j: -abs(deviation[j]))
        faults = [
            f"{trials.names[j]} is too {'high' if deviation[j] > 0 else 'low'}" for j in worst
        ]
        verdict = (
            f"The model {'does not' if test.p_value <= 0.01 else 'may not'} fit these data "
            f"(p = {test.p_value:.2g}): for what it simulates, the observed {listed(faults)}."
        )
    return variables, [verdict], {"method": name}


def _local(trials: Trials, n: int, time_share: float) -> Test | None:
    prior, rng = trials.prior, trials.rng("local")
    shape = np.array([[1 + 2 / np.sqrt(prior.dims), 0, 30 + 4 * prior.dims]])
    mixture = trials.particles().widened(shape, 0, rng)
    hits = trials.simulate("around", mixture, n, time_share).hits
    if hits.n < _FEWEST_AROUND:
        return None
    weight = 1 / mixture.ratio(hits.position, prior.log_density(hits.position))
    n_null = min(N_NULL, max(hits.n // 20, 99))
    observed = trials.ruler.observed
    return discrepancy.local_test(observed, hits.position, hits.summaries, weight, n_null, rng)


def _acceptance(trials: Trials, predictive: np.ndarray, table: Any, budget: int) -> Test:
    if table is None:
        rows = trials.simulate("table", None, min(_TABLE_ROWS, budget), 1).hits.summaries
    else:
        rows = table["summaries"].values[:, trials.columns(table["summary"].values.tolist())]
        rows = rows[succeeded(rows)]
    if not len(rows):
        raise TooLittle("The acceptance-distance test got no prior simulation that worked.")
    posterior, rate = trials.posterior, _TABLE_KEPT / _TABLE_ROWS
    if posterior.attrs.get("sampler") in ("Rejection", "nearest"):
        rate = posterior.sizes["particle"] / posterior.attrs["n_simulations"]
    kept = max(round(rate * len(rows)), 1)
    return discrepancy.acceptance_test(trials.ruler, predictive, rows, kept)


def _blame(observed: np.ndarray, predictive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each summary's deviation, and those that stand out alone or in view of the others."""
    values = discrepancy.in_mad_units(np.vstack([observed, predictive]), predictive)
    offset, pull = discrepancy.pulls(values)
    share, deviation = offset[0] * pull[0], values[0]
    outside = (observed > predictive.max(axis=0)) | (observed < predictive.min(axis=0))
    return deviation, (share >= share.max() / 2) | (outside & (np.abs(deviation) > 4))
