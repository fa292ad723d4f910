"""One run of a sampler: its budget, its bill, and its simulations."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rayabc import seeds
from rayabc.distances import Ruler, mad_scale, refuse_constant_mismatch, succeeded
from rayabc.errors import InputError, NoPosteriorError
from rayabc.execution.progress import Progress
from rayabc.execution.scheduler import Scheduler, Stream
from rayabc.limits import MAX_KEPT_NUMBERS
from rayabc.model import Model, Observed
from rayabc.samplers.batch import (
    Batch,
    Hits,
    Proposal,
    block_size,
    blocks_together,
    grain,
    largest_block,
)
from rayabc.simulation.extent import Extent

PILOT_SIZE = 1000


class Outcome(NamedTuple):
    """`attempts` counts the draws from the proposal, those outside the prior too."""

    hits: Hits
    simulations: int
    attempts: int


class Run:
    """What a sampler works with. Each `key` names a part of the run, and must be used once."""

    def __init__(
        self,
        model: Model,
        observed: Observed,
        seed: int,
        budget: int,
        scheduler: Scheduler,
        progress: Progress,
    ) -> None:
        self.model, self.prior, self.observed = model, model.prior, observed
        self.seed, self.budget, self.scheduler, self.progress = seed, budget, scheduler, progress
        self._scale = model.fixed_scale(observed.layout.names)
        self.n_simulations = self.n_failed = self.n_unneeded = self.n_retried = 0
        self.nearest = math.inf
        self.extents: set[Extent] = set()  # Of the pilot's data.
        self._promised = 0
        # Called while `collect` waits, with its stream, the hits read, and how many are missing.
        self.look_ahead: Callable[[Stream, list[Hits], int], None] = lambda *_: None

    @property
    def has_scale(self) -> bool:
        return self._scale is not None

    @property
    def ruler(self) -> Ruler:
        assert self._scale is not None, "the pilot sets the scale"
        return Ruler(self.observed.values, self._scale, self.model.distance)

    @property
    def remaining(self) -> int:
        """Simulations that may still be started."""
        return 0 if self.scheduler.stopped else self.budget - self._promised

    def plan(self, key: str, decide: Callable[[], Any]) -> Any:
        """A decision, as plain data. A resumed run gets the one that was made before."""
        return self.scheduler.journal.remember(f"plan {key}", decide)

    def require_room(self, setting: str, rows: float, width: int | None = None) -> None:
        """Refuse a result too large to hold."""
        width = width or 2 * len(self.prior.names) + self.observed.layout.size
        if rows * width > MAX_KEPT_NUMBERS:
            raise InputError(
                f"{setting} asks for {rows:,.0f} rows of {width:,} numbers. "
                f"The limit is {MAX_KEPT_NUMBERS:,} numbers."
            )

    def bill(self, simulations: int, failed: int = 0, retried: int = 0) -> None:
        self.n_simulations += simulations
        self.n_failed += failed
        self.n_retried += retried
        self.progress.advance(simulations)
        if self.n_failed == self.n_simulations >= min(2 * PILOT_SIZE, self.budget):
            raise self._all_failed()

    def pilot(self, size: int = PILOT_SIZE) -> Outcome:
        """The first prior simulations, with nothing left out. They set the scale."""
        size = self.plan("pilot", lambda: min(size, self.remaining))
        pilot = self.finish(self.start("pilot", None, size, tolerance=None))
        if size < PILOT_SIZE and _has_constant_summary(pilot.hits.summaries):
            # Too few to tell a broken model from a rare event.
            more = self.plan("pilot, more", lambda: min(PILOT_SIZE - size, self.remaining))
            extra = self.finish(self.start("pilot, more", None, more, tolerance=None))
            hits = Hits.join([pilot.hits, extra.hits])
            pilot = Outcome(hits, hits.n, pilot.attempts + extra.attempts)
        summaries = pilot.hits.summaries
        if not succeeded(summaries).any():
            if self.scheduler.stopped:
                self._scale = np.ones(summaries.shape[1])
                return pilot._replace(hits=pilot.hits.take(slice(0)))
            raise self._all_failed()
        if not isinstance(self.model.scale, np.ndarray | dict) and not self.scheduler.stopped:
            refuse_constant_mismatch(summaries, self.observed.values, self.observed.layout.names)
        if self._scale is None:
            self._scale = mad_scale(summaries)
        distance = self.ruler(summaries)
        self.nearest = distance.min()
        return pilot._replace(hits=pilot.hits._replace(distance=distance))

    def start(
        self, key: str, proposal: Proposal | None, size: int, tolerance: float | None
    ) -> Stream:
        """Begin `size` simulations, which go on while the sampler thinks. Call `finish` next.

        A `tolerance` of None keeps them all, unmeasured.
        """
        assert size <= self.budget - self._promised
        self._promised += size
        batch = self._batch(key, proposal, tolerance, size, block_size(self.model, size or 1))
        return self.scheduler.open(key, batch, size, grain=grain(self.model, batch.block))

    def pieces(self, stream: Stream) -> Iterator[Outcome]:
        """What `finish` returns, a piece at a time."""
        for start, stop, record in self.scheduler.read(stream):
            self.nearest = min(self.nearest, record["nearest"])
            self.extents |= {x if x is None else tuple(x) for x in record.get("extents", ())}
            self.bill(stop - start, len(record["failed"]), record["retries"])
            yield Outcome(Hits(*record["hits"]), stop - start, record["attempts"])

    def finish(self, stream: Stream, sift: Callable[[Hits], Hits] = lambda hits: hits) -> Outcome:
        """All of a stream's hits, or those that `sift` keeps of each piece."""
        pieces = (piece._replace(hits=sift(piece.hits)) for piece in self.pieces(stream))
        hits, simulations, attempts = zip(self._nothing(), *pieces, strict=True)
        return Outcome(Hits.join(hits[1:] or hits), sum(simulations), sum(attempts))

    def fill(
        self,
        key: str,
        proposal: Proposal | None,
        tolerance: float,
        wanted: int,
        rate: float,
        most: int | None = None,
    ) -> Hits:
        """The first `wanted` hits, or fewer if the run or `most` simulations end first.

        `rate` is a guess at their share. The bill runs to the end of the last hit's block.
        """
        size = min(self.remaining, most or self.remaining)
        return self.collect(self.begin(key, proposal, tolerance, wanted / rate, size), wanted)

    def begin(
        self,
        key: str,
        proposal: Proposal | None,
        tolerance: float,
        expected: float,
        size: int,
        basis: str = "",
    ) -> Stream:
        """Start a `fill` of about `expected` simulations, and at most `size`.

        A key that is begun more than once needs a `basis`, to keep each one's work apart.
        """
        least = 250 if self.model.vectorized else 16
        block = min(max(int(expected / 16), least), largest_block(self.model))
        batch = self._batch(key, proposal, tolerance, int(expected), block, basis)
        return self.scheduler.open(
            key + basis,
            batch,
            size,
            grain=grain(self.model, batch.block),
            horizon=int(expected),
            stride=batch.block,
        )

    def collect(self, stream: Stream, wanted: int) -> Hits:
        """Finish a `fill`."""
        assert isinstance(stream.work, Batch)
        block, tolerance, gap = stream.work.block, stream.work.tolerance, stream.horizon / wanted
        parts, found, end, before = [self._nothing().hits], 0, stream.size, self.n_simulations
        pieces = self.scheduler.read(stream, lambda: self.look_ahead(stream, parts, wanted - found))
        for start, stop, record in pieces:
            if (hits := Hits(*record["hits"]).take(slice(wanted - found))).n:
                parts.append(hits)
                found += hits.n
                if found == wanted:
                    end = min(end, (int(hits.serial[-1]) // block + 1) * block)
            self.nearest = min(self.nearest, record["nearest"])
            self.bill(
                min(stop, end) - start, int((record["failed"] < end).sum()), record["retries"]
            )
            if stop >= end:
                self.n_unneeded += stop - end
                break
            stream.horizon = int(wanted * (stop + gap) / (found + 1))
            self.progress.expect(
                min(before + stream.horizon, self.budget), f"tolerance {tolerance:.4g}"
            )
        self.scheduler.close(stream)
        self._promised += self.n_simulations - before
        return Hits.join(parts)

    def _batch(
        self,
        key: str,
        proposal: Proposal | None,
        tolerance: float | None,
        size: int,
        block: int,
        basis: str = "",
    ) -> Batch:
        """Blocks for about `size` simulations. A resumed run keeps the ones it began with."""
        blocks = [block, blocks_together(self.model, block, size)]
        if size:
            blocks = self.plan(f"{key}{basis}, blocks", lambda: blocks)
        address = proposal, seeds.derive(self.seed, key), blocks[0], self.observed.layout
        if tolerance is None:
            return Batch(*address, together=blocks[1])
        return Batch(*address, self.ruler, tolerance, blocks[1])

    def _nothing(self) -> Outcome:
        return Outcome(Hits.none(self.prior, self.observed.layout.size), 0, 0)

    def _all_failed(self) -> NoPosteriorError:
        advice = " Set on_error='raise' to see why." if self.model.on_error == "reject" else ""
        return NoPosteriorError(
            f"All of the first {self.n_simulations:,} simulations failed: each raised, or gave a "
            f"summary that is NaN or infinite.{advice}"
        )


def _has_constant_summary(summaries: np.ndarray) -> bool:
    finite = summaries[succeeded(summaries)]
    return bool((finite == finite[:1]).all(axis=0).any())
