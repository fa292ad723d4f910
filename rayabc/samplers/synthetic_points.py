"""Simulate many times at each of some parameter values."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rayabc import seeds
from rayabc.distances import succeeded
from rayabc.model import Model
from rayabc.samplers.batch import block_size, grain
from rayabc.samplers.run import Run
from rayabc.samplers.synthetic_density import Moments
from rayabc.simulation.caller import Caller
from rayabc.simulation.layout import Layout


@dataclass(frozen=True, eq=False)
class Repeats:
    """Work whose unit is one simulation, so that a slow point is shared out and journalled."""

    parameters: np.ndarray
    repeats: int
    seed: int
    block: int
    layout: Layout

    def run(self, model: Model, start: int, stop: int, deadline: float) -> tuple[int, Any]:
        parts, at = [], start
        with Caller(model, self.layout) as caller:
            while at < stop and (at == start or time.monotonic() <= deadline):
                number, first = divmod(at, self.block)
                end = min(self.block, first + stop - at)
                rng = seeds.generator(self.seed, number)
                streams = seeds.draw_streams(rng, first + 1 if model.vectorized else end)[first:]
                rows = self.parameters[np.arange(at, at + end - first) // self.repeats]
                parts.append(caller.simulate(rows, streams, deadline))
                at += len(parts[-1])
        return at, {"summaries": np.concatenate(parts), "retries": caller.retries}


def moments_at(run: Run, key: str, parameters: np.ndarray, repeats: int) -> Iterator[Moments]:
    """The points' moments in order, some at a time. They end early if the run is stopped."""
    size, layout = len(parameters) * repeats, run.observed.layout
    block = block_size(run.model, size)
    work = Repeats(parameters, repeats, seeds.derive(run.seed, key), block, layout)
    stream = run.scheduler.open(key, work, size, grain=grain(run.model, block))
    waiting = np.empty((0, layout.size))
    for start, stop, record in run.scheduler.read(stream):
        failed = ~succeeded(record["summaries"])
        run.bill(stop - start, int(failed.sum()), record["retries"])
        waiting = np.concatenate([waiting, record["summaries"]])
        whole, waiting = np.split(waiting, [len(waiting) // repeats * repeats])
        if len(whole):
            yield Moments.of(whole.reshape(-1, repeats, layout.size), run.observed.values)
