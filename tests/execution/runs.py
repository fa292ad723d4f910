"""A short run of each sampler, whose simulator counts its calls and can be told to misbehave."""

import functools
import json
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import stats

import rayabc

SAMPLERS = {
    "Rejection": rayabc.Rejection(tolerance=0.15, n_draws=300),
    "MCMC": rayabc.MCMC(0.15, n_iterations=1500),
    "SMC": rayabc.SMC(0.05, n_particles=200),
    "Adaptive": rayabc.Adaptive(0.05, ess=300),
    "SyntheticLikelihood": rayabc.SyntheticLikelihood(ess=100, repeats=10),
}
OBSERVED = [0.5]
PRIOR = {"x": stats.norm(0, 1)}


@dataclass(frozen=True)
class Simulator:
    """Orders come through files, so that a checkpoint sees the same model throughout."""

    folder: Path

    def __call__(self, x, rng):
        with open(self.folder / "calls", "ab", buffering=0) as calls:
            calls.write(b".")
            number = calls.tell()
        order = self.folder / "order"
        with suppress(FileNotFoundError):
            call, target, sent = json.loads(order.read_text())
            if number == call:
                os.kill(target or os.getpid(), sent)
            while target and number >= call and order.exists():
                time.sleep(0.01)
        with suppress(FileNotFoundError):
            if number > int((self.folder / "slow").read_text()):
                with open(self.folder / "nodes", "a") as nodes:
                    print(os.environ.get("NODE_ADDRESS"), file=nodes)
                time.sleep(0.1)
        return [x + rng.normal(0, 0.3)]


def signal_at(folder, call, target=None, sent=signal.SIGKILL):
    """That call signals its own process, or `target`.

    With a target, it and later calls hang until the file is gone, so the run cannot end first.
    """
    order = folder / "order"
    order.write_text(json.dumps([call, target, sent]))
    return order


def calls(folder):
    return (folder / "calls").stat().st_size


def sample(name, folder, **options):
    model = rayabc.Model(PRIOR, Simulator(Path(folder)))
    return rayabc.sample(model, OBSERVED, SAMPLERS[name], seed=1, **options)


@functools.cache
def undisturbed(name):
    model = rayabc.Model(PRIOR, lambda x, rng: [x + rng.normal(0, 0.3)])
    return rayabc.sample(model, OBSERVED, SAMPLERS[name], seed=1)


def late_call(name):
    """A call in the second half of the run, and so past the pilots, at a seeded random moment."""
    share = np.random.default_rng(list(name.encode())).uniform(0.6, 0.8)
    return int(share * undisturbed(name).n_simulations)


def assert_same(found, expected):
    xr.testing.assert_equal(found, expected)
    for name in ("n_simulations", "n_failed", "stop_reason", "tolerance"):
        np.testing.assert_equal(found.attrs[name], expected.attrs[name])
