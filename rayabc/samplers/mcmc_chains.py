"""The work of ABC-MCMC: advance a group of chains for a while, on one worker.

A chain's steps are drawn by iteration number. While it stands still its next proposals are
independent of each other, so they are made, and tested against the prior, many at a time.
"""

import bisect
import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from rayabc import seeds
from rayabc.distances import Ruler, succeeded
from rayabc.model import Model
from rayabc.samplers.batch import is_hit
from rayabc.simulation.caller import Caller
from rayabc.simulation.layout import Layout

_BLOCK = 2048
_MAX_LOOK_AHEAD = 500
COUNTS = ("iteration", "moves", "simulations", "wasted", "failed")


def first_state(number: int, position: np.ndarray) -> dict[str, Any]:
    return {"number": number, "position": position} | dict.fromkeys(COUNTS, 0)


@dataclass(frozen=True, eq=False)
class Leg:
    """One unit of work: `states` carried on until the deadline, or the end.

    Each chain may make `allowance` simulations, wasted ones included.
    """

    states: list[dict[str, Any]]
    seed: int
    step: np.ndarray
    n_iterations: int
    allowance: int
    layout: Layout
    ruler: Ruler
    tolerance: float

    def can_advance(self, state: dict[str, Any]) -> bool:
        spent = state["simulations"] + state["wasted"]
        return state["iteration"] < self.n_iterations and spent < self.allowance

    def run(self, model: Model, start: int, stop: int, deadline: float) -> tuple[int, Any]:
        chains = [_Chain(self, model, dict(state)) for state in self.states]
        within = self.ruler.within(self.tolerance)
        with Caller(model, self.layout) as caller:
            while active := [c for c in chains if self.can_advance(c.state)]:
                self._sweep(active, caller, within, deadline)
                if time.monotonic() > deadline:
                    break
        moves = [[np.array(column) for column in zip(*c.moves, strict=True)] for c in chains]
        return stop, {
            "states": [c.state for c in chains],
            "moves": moves,
            "retries": caller.retries,
        }

    def _sweep(self, chains: list["_Chain"], caller: Caller, within: Any, deadline: float) -> None:
        """Take each chain to its next move, or as far ahead as it looks."""
        model = caller.model
        steps, thresholds = zip(*(c.look_ahead(len(chains)) for c in chains), strict=True)
        position = np.concatenate(steps)
        parameters = model.prior.decode(position)
        log_prior = model.prior.log_density(position, parameters)
        passed = (log_prior > np.concatenate(thresholds)).nonzero()[0]
        summaries, distance = np.empty((0, self.layout.size)), np.empty(0)
        if len(passed):
            streams = chains[0].streams([0] if model.vectorized else passed)
            summaries = caller.simulate(parameters[passed], streams, deadline, within)
            distance = self.ruler(summaries)
        # Plain lists are quicker than arrays for the few rows of one chain.
        rows, hit = passed.tolist(), is_hit(distance, self.tolerance).tolist()
        failed = []
        if distance.max(initial=0) == math.inf:
            failed = (~succeeded(summaries)).tolist()
        first = at = 0
        for chain, step in zip(chains, steps, strict=True):
            end = first + len(step)
            beyond = min(bisect.bisect_left(rows, end), len(hit))
            used, reached = beyond, end if beyond == len(rows) else min(rows[beyond], end)
            if True in hit[at:beyond]:
                i = hit.index(True, at)
                used, reached = i + 1, rows[i] + 1
                chain.move(
                    rows[i] - first,
                    position[rows[i]],
                    log_prior[rows[i]],
                    (parameters[rows[i]], summaries[i], distance[i]),
                )
            state = chain.state
            state["iteration"] += reached - first
            state["simulations"] += used - at
            state["wasted"] += beyond - used
            state["failed"] += sum(failed[at:used])
            first, at = end, beyond


class _Chain:
    def __init__(self, leg: Leg, model: Model, state: dict[str, Any]) -> None:
        self._leg, self._model, self.state = leg, model, state
        self.moves: list[tuple[Any, ...]] = []
        if "log_prior" not in state:
            state["log_prior"] = float(model.prior.log_density(state["position"][None])[0])
        self._block = -1

    def look_ahead(self, n_chains: int) -> tuple[np.ndarray, np.ndarray]:
        """The next proposals, and the log prior density that each must beat."""
        leg, state = self._leg, self.state
        block, self._offset = divmod(state["iteration"], _BLOCK)
        if block != self._block:
            rng = seeds.generator(leg.seed, state["number"], block)
            self._steps = leg.step * rng.standard_normal((_BLOCK, len(leg.step)))
            self._log_uniform = -rng.standard_exponential(_BLOCK)
            self._streams, self._block = rng.bit_generator.random_raw((_BLOCK, 2)), block
        usual_stay = (state["iteration"] + 10) / (state["moves"] + 1)
        if self._model.vectorized:  # half a stay ahead wastes about a quarter
            depth = min(int(usual_stay / 2), self._model.batch_size // n_chains)
        else:  # simulated one at a time, so nothing is wasted
            depth = int(2 * usual_stay)
        depth = min(
            max(depth, 1),
            _MAX_LOOK_AHEAD,
            leg.n_iterations - state["iteration"],
            leg.allowance - state["simulations"] - state["wasted"],
        )
        ahead = slice(self._offset, self._offset + depth)
        return state["position"] + self._steps[ahead], state["log_prior"] + self._log_uniform[ahead]

    def streams(self, rows: Any) -> list[int]:
        return seeds.as_streams(self._streams[self._offset :][rows])

    def move(self, ahead: int, position: np.ndarray, log_prior: float, particle: Any) -> None:
        self.state |= {"position": position, "log_prior": float(log_prior)}
        self.state["moves"] += 1
        self.moves.append((self.state["iteration"] + ahead, *map(np.copy, particle)))
