"""`run`: sweep an experiment over its arms and replicates."""

import json
import os
import signal
import sys
import warnings
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import xarray as xr

from rayabc import seeds, validation
from rayabc.errors import InputError, RayABCWarning
from rayabc.execution.executor import executor_for
from rayabc.execution.interrupts import Interrupts
from rayabc.execution.progress import Progress
from rayabc.execution.threads import one_thread
from rayabc.storage.fingerprint import PYTHON, fingerprint, unequal
from rayabc.sweeps import arms as arm_rules
from rayabc.sweeps import discovery, presentation
from rayabc.sweeps.diaries import Diaries
from rayabc.sweeps.dispatch import Dispatch
from rayabc.sweeps.grid import Grid
from rayabc.sweeps.mishaps import routing_warnings
from rayabc.sweeps.records import Record
from rayabc.sweeps.registry import Experiment
from rayabc.sweeps.store import Identity, Store
from rayabc.sweeps.work import Plan
from rayabc.version import __version__


def run(
    experiment: Experiment | str,
    *,
    seed: Any = None,
    pool: Any = None,
    out: str | os.PathLike[str] | None = None,
    replicates: int | None = None,
    arms: Any = None,
    keep_draws: bool | None = None,
    overwrite: bool = False,
    progress: bool | None = None,
) -> xr.Dataset:
    """The experiment's results, along `arm` and `replicate`. A failed cell's numbers are NaN.

    Args:
        experiment: What `rayabc.experiment` made, a built-in's name, or "file.py:name".
        seed: None draws one, or takes that of `out`. The result records it.
        out: A netCDF file. Only the cells that it lacks are run, and a run that is stopped goes
            on from where it was. It keeps its other cells too, though they are not returned.
        replicates, keep_draws: In place of the experiment's own.
        arms: New values for some keys, or for arguments that have defaults.
        overwrite: Run every cell afresh, and then replace `out`.
    """
    executor_for(pool)
    with Sweep(experiment, seed, out, replicates, arms, keep_draws, overwrite) as sweep:
        return sweep.run(pool, progress)


class Sweep(ExitStack):
    """One run of an experiment. Entering it makes every check that needs no cell to be run."""

    def __init__(
        self,
        experiment: Experiment | str,
        seed: Any,
        out: Any,
        replicates: int | None,
        arms: Any,
        keep_draws: bool | None,
        overwrite: bool,
    ) -> None:
        super().__init__()
        self.experiment = experiment = _one_experiment(experiment)
        self._keep_draws = experiment.keep_draws if keep_draws is None else keep_draws
        validation.choice("keep_draws", self._keep_draws, (False, True))
        validation.choice("overwrite", overwrite, (False, True))
        replicates = experiment.replicates if replicates is None else replicates
        self._replicates = validation.count("replicates", replicates)
        self._grids = experiment.grids_with(arms)
        self._steps = experiment.steps(list(self._grids[0]))
        self._arms = arm_rules.expand(self._grids, self._replicates)
        experiment.require_valid(self._arms)
        self._began_as = self._identity(str(seeds.resolve(seed)))
        self._store = Store(out, self._began_as, seed_given=seed is not None, overwrite=overwrite)

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            store = on_failure.enter_context(self._store)
            keys = store.identity.keys
            self._asked = {
                arm_rules.label(arm, keys): [arm[key].shown for key in keys] for arm in self._arms
            }
            stored = {} if store.result is None else presentation.arms_of(store.result, keys)
            earlier = stored | store.arms
            self._all = (
                self._asked if earlier.keys() <= self._asked.keys() else earlier | self._asked
            )
            rows = {label: row for row, label in enumerate(self._all)}
            self._rows = [rows[label] for label in self._asked]
            counts = [self._replicates, *(replicate + 1 for _, replicate, _ in store.cells)]
            counts += [] if store.result is None else [store.result.sizes["replicate"]]
            arm_rules.require_room(len(rows), max(counts))
            self._grid = Grid(len(rows), max(counts))
            if store.result is not None:
                derived = json.loads(store.result.attrs["derived"])
                self._grid.adopt(store.result, [rows[label] for label in stored], derived)
            for label, replicate, record in store.cells:
                self._grid.add(rows[label], replicate, record)
            self.push(on_failure.pop_all())
        return self

    @property
    def done(self) -> np.ndarray:
        """Which of the (arm, replicate) cells that were asked for are there."""
        return self._grid.status[self._rows, : self._replicates] == "ok"

    def run(self, pool: Any, progress: bool | None) -> xr.Dataset:
        with Interrupts() as interrupts:
            try:
                self._run_missing(pool, progress, interrupts)
            except KeyboardInterrupt:
                self._stop(terminated=interrupts.signal == signal.SIGTERM)
            finally:
                self._note_working_state()
            results = self._results()
        if interrupts.signal == signal.SIGTERM:
            raise SystemExit(128 + signal.SIGTERM)
        for caution in presentation.cautions(results, stored=self._store.out is not None):
            warnings.warn(caution, RayABCWarning, stacklevel=3)
        return results

    def _run_missing(self, pool: Any, progress: bool | None, interrupts: Interrupts) -> None:
        wanted: dict[int, list[int]] = {}
        for replicate, arm in np.argwhere(~self.done.T).tolist():
            wanted.setdefault(replicate, []).append(arm)
        if not wanted:
            return
        store, labels = self._store, list(self._asked)
        plan = Plan(self._steps, self._arms, int(store.identity.seed), self._keep_draws)
        total, failed = sum(map(len, wanted.values())), 0
        store.begin(self._asked)
        if store.identity.parts["rayabc"] != self._began_as.parts["rayabc"]:
            caution = f"{store.out} was begun by another release of rayabc, whose cells are kept."
            warnings.warn(caution, RayABCWarning, stacklevel=4)

        def keep(arm: int, replicate: int, record: Record) -> None:
            nonlocal failed
            record = self._grid.add(self._rows[arm], replicate, record)
            store.add(labels[arm], replicate, record)
            if record.error:
                failed += 1
                bar.expect(total, f"{failed:,} failed")
            bar.advance(1)

        with (
            Progress(self.experiment.name, total, progress, "cells") as bar,
            Diaries(store.folder) as diaries,
            routing_warnings(),
            one_thread(),
        ):
            Dispatch(plan, executor_for(pool), diaries, interrupts, keep).run(wanted)

    def _stop(self, *, terminated: bool) -> None:
        """Raise, unless there are finished cells that only a result can keep."""
        out, done = self._store.out, self.done
        message = f"{self.experiment.name} stopped with {done.sum():,} of {done.size:,} cells done."
        if out is not None:
            message += f" Finished work is kept beside {out}: run it again to go on."
        if terminated:
            print(message, file=sys.stderr)
            raise SystemExit(128 + signal.SIGTERM) from None
        if out is not None or not done.any():
            raise KeyboardInterrupt(message) from None

    def _identity(self, seed: str) -> Identity:
        parts = {step.name or "experiment": step.function for step in self._steps}
        settings = {"keep_draws": self._keep_draws, "rayabc": __version__, "Python": PYTHON}
        values = {
            name: fingerprint({name: option.value}) if option.is_ambiguous else {}
            for key in self._grids[0]
            for option in arm_rules.options_of(self._grids, key).values()
            if (name := f"{key}={option.text}")
        }
        return Identity(seed, list(self._grids[0]), fingerprint(parts | settings), values, [])

    def _note_working_state(self) -> None:
        """What the run itself changes, such as a counter or a cache, is not an edit."""
        store = self._store
        if store.out is None:
            return
        before, after = (
            {
                name: digest
                for part in (i.parts, *i.values.values())
                for name, digest in part.items()
            }
            for i in (self._began_as, self._identity(""))
        )
        moved = unequal(before, after)
        if not moved <= set(known := store.identity.working_state):
            store.identity = store.identity._replace(working_state=sorted({*known, *moved}))
            store.begin({})

    def _results(self) -> xr.Dataset:
        store, experiment = self._store, self.experiment
        cells = presentation.labelled(
            self._grid.dataset(), self._all, experiment, store.identity, self._keep_draws
        )
        whole = cells
        try:
            whole = presentation.with_derived(cells, experiment)
        finally:
            store.finish(whole, complete=bool(self.done.all()))
        if self.done.shape != self._grid.shape:
            part = cells.isel(arm=self._rows, replicate=slice(self._replicates))
            whole = presentation.with_derived(part, experiment)
        return whole


def _one_experiment(given: Any) -> Experiment:
    if isinstance(given, str):
        given, *others = discovery.find(given)
        if others:
            raise InputError("run takes one experiment at a time. Name it, as in 'file.py:name'.")
    if not isinstance(given, Experiment):
        raise InputError(f"run needs a function under @rayabc.experiment, not {given!r:.100}.")
    return given
