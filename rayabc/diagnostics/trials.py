"""Fresh simulations at a posterior's particles, and around them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from rayabc import seeds
from rayabc.diagnostics.account import Account
from rayabc.distances import Ruler
from rayabc.errors import InputError
from rayabc.priors.prior import Prior
from rayabc.results.posterior import in_order_of, require_posterior
from rayabc.results.weighted import resample
from rayabc.samplers.batch import Batch, Hits, InTurn, Proposal, grain
from rayabc.samplers.importance.clusters import find_clusters
from rayabc.samplers.importance.mixture import Mixture
from rayabc.simulation.layout import places

# Smaller than a sampler's blocks, so that a short check spreads over workers and can be timed.
_BLOCK = 250
_MOST_CLUSTERED = 2000


class Simulated(NamedTuple):
    """The simulations that did not fail, out of `n`, and the proposal's draws that they took."""

    hits: Hits
    n: int
    attempts: int


@dataclass(frozen=True, eq=False)
class Particles:
    """A proposal that picks a particle by its weight."""

    position: np.ndarray
    weight: np.ndarray

    def draw(self, prior: Prior, rng: np.random.Generator, n: int) -> np.ndarray:
        return self.position[rng.choice(len(self.weight), n, p=self.weight)]

    def widened(self, shapes: np.ndarray, prior_share: float, rng: np.random.Generator) -> Mixture:
        """`shapes` around the whole and around each mode."""
        position, weight = self.position, self.weight
        if len(weight) > _MOST_CLUSTERED:
            position = position[resample(weight, _MOST_CLUSTERED, rng)]
            weight = np.full(_MOST_CLUSTERED, 1 / _MOST_CLUSTERED)
        clusters = find_clusters(position, weight)
        shares = np.outer([cluster.weight.sum() for cluster in clusters], np.ones(len(shapes)))
        return Mixture.around(clusters, shapes, shares / shares.sum(), prior_share)


class Trials:
    """Simulates for the checks of one posterior, whose parameters it puts in the model's order."""

    def __init__(self, account: Account, posterior: xr.Dataset) -> None:
        require_posterior(posterior, account.kind)
        self.account, self.model, self.prior = account, account.model, account.model.prior
        self.posterior = in_order_of(self.prior, posterior)
        self.names: list[str] = posterior["summary"].values.tolist()
        self.ruler = Ruler(
            posterior["observed"].values, posterior["scale"].values, self.model.distance
        )

    def rng(self, key: str) -> np.random.Generator:
        return seeds.generator(self.account.seed, key)

    def particles(self, *, unadjusted: bool = False) -> Particles:
        prefix = "unadjusted_" if unadjusted and "unadjusted_particles" in self.posterior else ""
        values, weight = (self.posterior[prefix + name].values for name in ("particles", "weight"))
        with np.errstate(all="ignore"):
            position = self.prior.encode(values, self.rng("positions"))
        inside = np.isfinite(position).all(axis=1) & (weight > 0)
        inside[inside] = self.prior.log_density(position[inside]) > -np.inf
        if weight[inside].sum() < 0.5 * weight.sum():
            raise InputError(
                "Most of this posterior lies outside the model's prior. Give the model that was "
                "fitted, and adjust with transform='auto'."
            )
        return Particles(position[inside], weight[inside] / weight[inside].sum())

    def simulate(
        self,
        key: str,
        proposal: Proposal | None,
        n: int,
        time_share: float,
        within: float = np.inf,
    ) -> Simulated:
        """Make `n` simulations, or what the budget allows. Keep those `within` a distance."""
        account, model = self.account, self.model
        n = max(min(n, account.remaining), 0)
        block = min(model.batch_size, _BLOCK) if model.vectorized else _BLOCK
        batch = Batch(proposal, seeds.derive(account.seed, key), block, None)
        parts = [Hits.none(self.prior, len(self.names))]
        made = attempts = 0
        account.bar.expect(account.n_simulations + n)
        pieces = account.do(batch, n, grain=grain(model, block), time_share=time_share, timed=True)
        for size, record in pieces:
            account.bill(size, len(record["failed"]))
            made, attempts = made + size, attempts + record["attempts"]
            if record["names"]:
                hits = Hits(*record["hits"])
                summaries = hits.summaries[:, self.columns(record["names"])]
                hits = hits._replace(summaries=summaries, distance=self.ruler(summaries))
                parts.append(hits.within(within))
        return Simulated(Hits.join(parts), made, attempts)

    def repeats_itself(self, n: int, time_share: float) -> bool:
        """Whether the same `n` parameter values give the same, varied summaries on new streams."""
        same = InTurn(self.prior.draw_inside(self.rng("repeated"), n)[0])
        first, second = (
            self.simulate(key, same, n, time_share / 2).hits.summaries
            for key in ("first time", "second time")
        )
        return np.array_equal(first, second) and len(np.unique(first, axis=0)) >= n / 2

    def columns(self, found: list[str]) -> list[int]:
        """Where each of the posterior's summaries is among `found`. Unnamed ones go in order."""
        if (order := places(found, self.names)) is not None:
            return order
        if found == [f"s{i}" for i in range(len(self.names))]:
            return list(range(len(found)))
        raise InputError(
            f"The model gives the summaries {found[:20]}, and the posterior has "
            f"{self.names[:20]}. Give the model that was fitted."
        )
