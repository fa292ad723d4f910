"""The work that samplers send out: propose, simulate, measure, and keep what is near."""

import math
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from rayabc import seeds
from rayabc.distances import Ruler, succeeded
from rayabc.model import Model
from rayabc.priors.prior import Prior
from rayabc.simulation.caller import Caller
from rayabc.simulation.layout import Layout

_NUMBERS_DRAWN = 16_000


class Proposal(Protocol):
    def draw(self, prior: Prior, rng: np.random.Generator, n: int) -> np.ndarray:
        """`n` positions, inside the prior or not."""
        ...


@dataclass(frozen=True, eq=False)
class InTurn:
    """A proposal that goes round these positions."""

    position: np.ndarray

    def draw(self, prior: Prior, rng: np.random.Generator, n: int) -> np.ndarray:
        return self.position[np.arange(n) % len(self.position)]


class Hits(NamedTuple):
    """Simulations that were kept, a row each. `serial` numbers them within their batch."""

    serial: np.ndarray
    position: np.ndarray
    parameters: np.ndarray
    summaries: np.ndarray
    distance: np.ndarray

    @classmethod
    def none(cls, prior: Prior, n_summaries: int) -> "Hits":
        widths = prior.dims, len(prior.names), n_summaries
        position, parameters, summaries = (np.empty((0, width)) for width in widths)
        return cls(np.empty(0, int), position, parameters, summaries, np.empty(0))

    @property
    def n(self) -> int:
        return len(self.serial)

    def take(self, rows: Any) -> "Hits":
        return Hits._make(column[rows] for column in self)

    def within(self, tolerance: float) -> "Hits":
        return self.take(is_hit(self.distance, tolerance))

    def nearest(self, n: int) -> "Hits":
        return self.take(nearest_rows(self.distance, n))

    @staticmethod
    def join(parts: Sequence["Hits"]) -> "Hits":
        if len(parts) == 1:
            return parts[0]
        return Hits._make(map(np.concatenate, zip(*parts, strict=True)))


def is_hit(distance: np.ndarray, tolerance: float) -> np.ndarray:
    """A failed simulation is no hit, even at an infinite tolerance."""
    return distance <= min(tolerance, sys.float_info.max)


def nearest_rows(distance: np.ndarray, n: int) -> np.ndarray:
    """The `n` nearest rows that did not fail, in their own order. Earlier rows win ties."""
    if n >= np.isfinite(distance).sum():
        return np.flatnonzero(np.isfinite(distance))
    cut = np.partition(distance, n - 1)[n - 1]
    kept = distance < cut
    kept[np.flatnonzero(distance == cut)[: n - kept.sum()]] = True
    return np.flatnonzero(kept)


@dataclass(frozen=True, eq=False)
class Batch:
    """Numbered simulations from one proposal, or from the prior if that is None.

    Proposals are drawn for `together` blocks at a time, and one outside the prior is drawn again.
    Without a `ruler` every simulation is kept, failed ones too.
    """

    proposal: Proposal | None
    seed: int
    block: int
    layout: Layout | None
    ruler: Ruler | None = None
    tolerance: float = math.inf
    together: int = 1

    def run(self, model: Model, start: int, stop: int, deadline: float) -> tuple[int, Any]:
        kept, failed, attempts, nearest, at = [], [], 0, math.inf, start
        with Caller(model, self.layout) as caller:
            caller.extents = set() if self.layout and not self.ruler else None  # in a pilot
            while at < stop and (at == start or time.monotonic() <= deadline):
                number, first = divmod(at, self.block * self.together)
                call, done = divmod(first, self.block)
                position, parameters, tried, streams = _proposals(self, model, number)
                rows = slice(first, first + min(self.block - done, stop - at))
                if model.vectorized:
                    streams = [seeds.derive(streams[call], done) if done else streams[call]]
                else:
                    streams = streams[rows]
                summaries = caller.simulate(parameters[rows], streams, deadline)
                n = len(summaries)
                distance = self.ruler(summaries) if self.ruler else np.zeros(n)
                near = is_hit(distance, self.tolerance).nonzero()[0]
                places, values = (column.take(first + near, 0) for column in (position, parameters))
                kept.append(Hits(at + near, places, values, summaries[near], distance[near]))
                if not self.ruler or distance.max() == math.inf:
                    sound = succeeded(summaries) & bool(summaries.size)
                    failed += (at + np.flatnonzero(~sound)).tolist()
                attempts += int(tried[first + n - 1] - (tried[first - 1] if first else 0))
                nearest, at = min(nearest, float(distance.min())), at + n
        record = {
            "hits": list(Hits.join(widened(kept))),
            "failed": np.array(failed, dtype=np.int64),
            "attempts": attempts,
            "nearest": nearest,
            "retries": caller.retries,
        }
        if caller.extents:
            record["extents"] = list(caller.extents)[:2]
        if self.layout is None:
            record["names"] = caller.layout.names if caller.layout else []
        return at, record


def widened(parts: list[Hits]) -> list[Hits]:
    """Fill in the summaries of blocks that failed before any simulation showed their number."""
    width = max(part.summaries.shape[1] for part in parts)
    return [
        part
        if part.summaries.shape[1]
        else part._replace(summaries=np.full((part.n, width), np.nan))
        for part in parts
    ]


@lru_cache(maxsize=2)
def _proposals(
    batch: Batch, model: Model, number: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[int]]:
    """The blocks that are drawn together, cached because they last for many calls."""
    rng, rows = seeds.generator(batch.seed, number), batch.block * batch.together
    streams = seeds.draw_streams(rng, batch.together if model.vectorized else rows)
    draw = partial(batch.proposal.draw, model.prior) if batch.proposal else None
    return *model.prior.draw_inside(rng, rows, draw), streams


def block_size(model: Model, n: int) -> int:
    """Equal blocks that cover `n` simulations."""
    return math.ceil(n / math.ceil(n / largest_block(model)))


def blocks_together(model: Model, block: int, n: int) -> int:
    """How many blocks of about `n` simulations share one set-up of the proposal."""
    if not (model.vectorized and model.prior.is_independent):  # rows cost more than the set-up
        return 1
    blocks, most = max(math.ceil(n / block), 1), max(_NUMBERS_DRAWN // model.prior.dims // block, 1)
    return math.ceil(blocks / math.ceil(blocks / min(most, 16)))


def largest_block(model: Model) -> int:
    return model.batch_size if model.vectorized else 1000


def grain(model: Model, block: int) -> int:
    """The least that one call can do."""
    return block if model.vectorized else 1
