"""The rounds of the adaptive sampler: a falling tolerance, and a new proposal for each."""

import math
from typing import Any, NamedTuple

import numpy as np

from rayabc import seeds
from rayabc.execution.scheduler import Stream
from rayabc.results.posterior import Sample
from rayabc.results.weighted import resample
from rayabc.samplers.base import (
    DEFAULT_ESS,
)
from rayabc.samplers.batch import Hits
from rayabc.samplers.importance.allocation import Outline, Particles, allocate, outline
from rayabc.samplers.importance.archive import Archive
from rayabc.samplers.importance.mixture import Mixture
from rayabc.samplers.importance.scouts import Scouts, post_scouts
from rayabc.samplers.run import PILOT_SIZE, Outcome, Run

_GROWTH = 0.5
# The next round is planned without this share of the current one, so workers never wait for it.
_OVERLAP = 0.25
# Of a round, for each scout: while the tolerance falls fast, and once it has settled.
_EARLY_SCOUT_SHARE, _LATE_SCOUT_SHARE = 0.1, 0.04
# A small mode is found while the tolerance is still wide, or not at all.
_EARLY_PRIOR_SHARE, _LATE_PRIOR_SHARE, _SEARCH = 0.35, 0.02, 4000
_MEMBERS_SHOWN = 200


class _Flight(NamedTuple):
    mixture: Mixture
    stream: Stream


class Descent:
    """The state of one adaptive run.

    A subclass can change how simulations are measured and kept, through `new_archive`,
    `before_round`, `to_outline`, `worth_keeping`, `reach` and `sift`.
    """

    def __init__(self, run: Run, target: float | None, ess: int) -> None:
        self.run, self.target, self.ess = run, target, ess
        self.floor = target or 0.0
        # Enough particles to show the posterior's shape, and to keep hold of its small modes.
        self.hold = max(min(150 + 25 * run.prior.dims, run.budget / 25), 10)
        pilot = run.pilot(min(PILOT_SIZE, max(run.budget // 5, 50)))
        self.archive = self.new_archive(pilot)
        self._rounds: list[dict[str, Any]] = []
        self._plan: Any = None
        self._draws_per_simulation = pilot.attempts / max(pilot.simulations, 1)

    def run_rounds(self) -> None:
        run, trailing = self.run, None
        number = 0
        while self.archive.hits.n:
            self.before_round()
            working = self.working_tolerance()
            self._note_round(working)
            flights = [trailing] if trailing else []
            pending = trailing.stream.size if trailing else 0
            plan = run.plan(f"round {number}", lambda: self._decide(working, pending))  # noqa: B023
            trailing = None
            if plan is not None and not run.scheduler.stopped:
                self._plan, number = plan, number + 1
                self.archive.narrow(plan["ceiling"])
                mixture, late = Mixture(**plan["mixture"]), int(plan["size"] * _OVERLAP)
                flights.append(self._start(f"round {number}", mixture, plan["size"] - late))
                trailing = self._start(f"round {number}, overlap", mixture, late)
            if not flights:
                break
            outcomes = [(flight.mixture, self._finish(flight)) for flight in flights]
            self.archive.add(outcomes)
            if (latest := outcomes[-1][1]).simulations:  # a draw outside the prior costs nothing
                self._draws_per_simulation = latest.attempts / latest.simulations

    def new_archive(self, pilot: Outcome) -> Archive:
        return Archive(self.run.prior, pilot)

    def before_round(self) -> None:
        """The moment to measure the archive anew."""

    def to_outline(self, particles: Particles, working: float) -> Particles:
        """The particles whose shape the next proposals follow."""
        return particles

    def worth_keeping(self, working: float) -> float:
        """Enough to answer well if the run ends now, or goes on with more budget."""
        if self.target is not None:
            return max(working, self.archive.tolerance_for_kish(2 * self.hold))
        wanted = 1.5 * max(self.ess, DEFAULT_ESS)
        return self.ample_tolerance(wanted, 8 * wanted, working)

    def ample_tolerance(self, ess: float, particles: float, working: float) -> float:
        """One that holds `ess`, or about that many `particles`, so that memory stays flat.

        The far end of the archive can add thousands of them for each effective draw.
        """
        archive = self.archive
        tolerance = archive.tolerance_for_ess(ess)
        if archive.ess(tolerance) < ess * (1 - 1e-6):
            tolerance = archive.ceiling
        if (most := int(max(particles, 4 * archive.count(working)))) < archive.hits.n:
            tolerance = min(tolerance, float(archive.hits.distance[most]))
        return max(tolerance, working)

    def reach(self) -> float:
        """Workers send back what lies within this, by the model's own distance."""
        return self.archive.ceiling

    def sift(self, hits: Hits, round_size: int) -> Hits:
        """What to hold of each piece of a round, as it comes in."""
        return hits

    def _start(self, key: str, mixture: Mixture, size: int) -> _Flight:
        return _Flight(mixture, self.run.start(key, mixture, size, self.reach()))

    def _finish(self, flight: _Flight) -> Outcome:
        return self.run.finish(flight.stream, lambda hits: self.sift(hits, flight.stream.size))

    def working_tolerance(self) -> float:
        """The tolerance that the next proposal is made for."""
        tolerance = self.archive.tolerance_for_kish(self.hold)
        if self.target is None:
            due = self.ess * self.run.n_simulations / self.run.budget
            tolerance = max(tolerance, self.archive.tolerance_for_ess(due))
        return max(tolerance, self.floor)

    def _decide(self, working: float, pending: int) -> dict[str, Any] | None:
        """The next round as plain data, or None to finish what is under way and look again."""
        run, archive = self.run, self.archive
        reached = archive.ess(self.floor)
        if not run.remaining or reached >= self.ess * (1 - 1e-9):
            return None
        size = max(int(_GROWTH * (run.n_simulations + pending)), min(PILOT_SIZE, run.budget // 10))
        particles = Particles.within(archive, working)
        survey = self._survey(particles, working)
        searching = run.n_simulations < min(_SEARCH, run.budget / 10)
        settled = working <= self.floor or (self.target is None and size > 20 * PILOT_SIZE)
        mixture, growth = allocate(
            particles,
            Outline(*survey["outline"]),
            Scouts(*survey["scouts"]),
            _LATE_SCOUT_SHARE if settled else _EARLY_SCOUT_SHARE,
            _EARLY_PRIOR_SHARE if searching else _LATE_PRIOR_SHARE,
            max(size, 1) * self._draws_per_simulation,
        )
        growth *= self._draws_per_simulation
        if reached > min(20, self.ess / 2) and growth > 0:
            # Aim a little past the target: each further closing round would leave workers idle.
            aim = self.ess + max(math.sqrt(self.ess), self.ess / 200)
            needed = (aim / reached - 1) / growth - pending
            if needed <= 0:
                return None
            total = min(int(run.n_simulations + pending + needed), run.budget)
            run.progress.expect(total, f"ess {reached:.0f} of {self.ess}")
            size = min(size, max(math.ceil(needed), run.n_simulations // 30))
        else:
            run.progress.expect(run.budget, f"tolerance {working:.4g}")
        return {
            "mixture": mixture.as_data(),
            "size": min(max(size, 10), run.remaining),
            "ceiling": self.worth_keeping(working),
            "survey": survey,
        }

    def _survey(self, particles: Particles, working: float) -> dict[str, Any]:
        """Where the posterior lies and where to keep watch, found anew once much has changed."""
        archive, count = self.archive, self.archive.count(working)
        mass = float((1 / archive.coverage[:count]).sum())
        last = self._plan and self._plan["survey"]
        if last and last["mass"] < 1.5 * mass and count < 2 * last["count"]:
            return last
        shape = outline(self.to_outline(particles, working))
        earlier = Scouts(*last["scouts"]) if last else Scouts.none(archive.prior.dims)
        # A coarse cluster spans the gaps between modes, but sends few draws to any one place.
        leaves = shape.centres[shape.is_leaf], shape.roots[shape.is_leaf]
        scouts = list(post_scouts(archive, *leaves, earlier))
        return {"outline": list(shape), "scouts": scouts, "mass": mass, "count": count}

    def _note_round(self, tolerance: float) -> None:
        simulations = self.run.n_simulations - sum(r["simulations"] for r in self._rounds)
        if simulations:
            rng = seeds.generator(self.run.seed, "members", len(self._rounds))
            members = resample(self.archive.weight(tolerance), _MEMBERS_SHOWN, rng)
            self._rounds.append(
                {
                    "tolerance": tolerance,
                    "simulations": simulations,
                    "ess": self.archive.ess(tolerance),
                    "particles": self.archive.hits.parameters[members],
                }
            )

    def tolerance(self) -> float:
        """The best that the archive can stand behind."""
        if self.target is None:
            return self.archive.tolerance_for_ess(self.ess)
        if self.archive.ess(self.target) >= min(self.ess, self.hold) / 2:
            return self.target
        return max(self.archive.tolerance_for_kish(min(self.ess, self.hold)), self.target)

    def sample(self) -> Sample | None:
        if not self.archive.hits.n:
            return None
        tolerance, rounds = self.tolerance(), self._rounds
        hits, ess = (
            self.archive.hits.take(slice(self.archive.count(tolerance))),
            self.archive.ess(tolerance),
        )
        rounds[-1] |= {"tolerance": tolerance, "ess": ess}
        variables = {
            f"round_{name}": ("round", [r[name] for r in rounds])
            for name in ("tolerance", "simulations", "ess")
        }
        members = np.array([r["particles"] for r in rounds])
        delivered = ess >= self.ess * (1 - 1e-6)
        # Sorted by distance, a slice of the particles would be a different posterior.
        order = seeds.generator(self.run.seed, "order").permutation(hits.n)
        return Sample(
            hits.parameters[order],
            hits.summaries[order],
            hits.distance[order],
            tolerance,
            self.archive.weight(tolerance)[order],
            finished=delivered and (self.target is None or tolerance <= self.target),
            spent_budget=self.target is None and tolerance > 0,
            variables={
                **variables,
                "round_particles": (("round", "member", "parameter"), members),
                "round_weight": (
                    ("round", "member"),
                    np.full(members.shape[:2], 1 / _MEMBERS_SHOWN),
                ),
            },
        )
