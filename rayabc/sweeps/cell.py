"""What an experiment's function is given."""

import inspect
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rayabc import seeds
from rayabc.errors import InputError
from rayabc.sweeps.calls import Call, Calls

if TYPE_CHECKING:
    import xarray as xr

    from rayabc.model import Model
    from rayabc.samplers.base import Sampler


class Cell:
    """One replicate of one arm, or a piece of work that several share.

    Attributes:
        arm: The swept values, by key.
        replicate: Its number, from 0. None in work that all replicates share.
        seed: Its own seed, for code that wants an integer.
    """

    def __init__(
        self, sweep_seed: int, seed: int, arm: dict[str, Any], replicate: int | None, calls: Calls
    ) -> None:
        self.arm, self.replicate, self.seed = arm, replicate, seed
        self._sweep_seed, self._calls = sweep_seed, calls
        self._made: Counter[str] = Counter()

    @cached_property
    def rng(self) -> np.random.Generator:
        """This cell's own random numbers."""
        return seeds.generator(self.seed, "rng")

    @cached_property
    def replicate_rng(self) -> np.random.Generator:
        """The same random numbers in every arm of this replicate, for paired comparisons."""
        if self.replicate is None:
            raise InputError("Work done once belongs to no replicate. Use cell.rng.")
        return seeds.generator(self._sweep_seed, "replicate", self.replicate)

    def sample(
        self, model: "Model", observed: Any, sampler: "Sampler | None" = None, **options: Any
    ) -> "xr.Dataset":
        """`rayabc.sample`, with the sweep's seed, pool and checkpoint."""
        from rayabc.model import require_model
        from rayabc.sampling import sample

        require_model(model)
        return self.call(sample, model, model.observe(observed), sampler, **options)

    def simulate(self, model: "Model", n: int, **options: Any) -> "xr.Dataset":
        """`rayabc.simulate`, with the sweep's seed, pool and checkpoint."""
        from rayabc.tables import simulate

        return self.call(simulate, model, n, **options)

    def call(
        self, function: Callable[..., "xr.Dataset"], /, *arguments: Any, **options: Any
    ) -> "xr.Dataset":
        """Any function that takes `seed` and `pool` and returns a dataset, such as `ceiling`.

        Each call has a seed of its own, unless it is given one.
        """
        name = getattr(function, "__name__", type(function).__name__)
        taken = inspect.signature(function).parameters
        if "seed" not in taken or "pool" not in taken:
            raise InputError(f"{name} takes no seed and pool, so call it without cell.call.")
        if given := {"pool", "checkpoint"} & set(options):
            raise InputError(f"In a cell, the sweep provides the {given.pop()}.")
        if options.get("seed") is None:
            options["seed"] = seeds.derive(self.seed, name, self._made[name])
        options["seed"] = seeds.resolve(options["seed"])
        self._made[name] += 1
        return self._calls.make(Call(function, arguments, options, "checkpoint" in taken))

    def __repr__(self) -> str:
        return f"<rayabc.Cell {self.arm}, replicate {self.replicate}>"
