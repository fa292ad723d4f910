"""Give each simulator call its own random stream, whichever generator it draws from."""

import random
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from rayabc import seeds

_WATCHED_CALLS = 20


class _StreamSeeds(ISpawnableSeedSequence):
    """Makes `rng.spawn` follow the stream too."""

    stream = 0
    spawned = 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return np.ones(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        parent = np.random.SeedSequence(self.stream, n_children_spawned=self.spawned)
        self.spawned += n_children
        return parent.spawn(n_children)


class Streams:
    """Moves `rng` to a numbered stream, and with it the generators that a simulator may use
    instead: the global ones of NumPy, Python and Numba, and any in `captured`.

    Leaving the context puts those back as they were.
    """

    def __init__(self, captured: Sequence[Any] = ()) -> None:
        self._seeds = _StreamSeeds()
        self._own = np.random.PCG64(self._seeds)  # type: ignore[arg-type]
        self._global = np.random.PCG64(self._seeds)  # type: ignore[arg-type]
        self.rng = np.random.Generator(self._own)
        self._place = {"state": 0, "inc": 1}
        self._state: Any = {
            "bit_generator": "PCG64",
            "state": self._place,
            "has_uint32": 0,
            "uinteger": 0,
        }
        self._captured = captured
        self._seed_numba: Any = None
        self._twin: random.Random | None = random.Random(0)
        self._calls = self.repeats = 0

    def __enter__(self) -> Self:
        self._undo = undo = ExitStack()
        undo.callback(seeds.inherited.reset, seeds.inherited.set(True))
        state: Any = np.random.get_state(legacy=False)
        if state["has_gauss"]:
            undo.callback(np.random.set_state, state)
        undo.callback(set_bit_generator, get_bit_generator())
        undo.callback(random.setstate, random.getstate())
        if numba := sys.modules.get("numba._helperlib"):
            pointer = numba.rnd_get_np_state_ptr()
            undo.callback(numba.rnd_set_state, pointer, numba.rnd_get_state(pointer))
            self._seed_numba = partial(numba.rnd_seed, pointer)
        for generator in self._captured:
            undo.callback(_restorer(generator))
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def call(self, stream: int, function: Callable[[Any], Any], argument: Any) -> Any:
        """`function(argument)` as after `move_to(stream)`, for a call that can be made again.

        Seeding Python's generator takes longer than all the rest, so it is left out once the first
        calls have not used it. A twin that moves in step shows if a later one does.
        """
        twin, self._calls = self._twin, self._calls + 1
        if seeded := twin is None or self._calls <= _WATCHED_CALLS:
            random.seed(stream)
            if twin:
                twin.seed(stream)
        self._move_others(stream)
        try:
            value = function(argument)
        except Exception:
            if self._in_step() or seeded:
                raise
        else:
            if self._in_step() or seeded:
                return value
        self.repeats += 1
        return self.call(stream, function, argument)

    def _in_step(self) -> bool:
        if self._twin and self._twin.random() != random.random():
            self._twin = None
        return self._twin is not None

    def move_to(self, stream: int) -> None:
        random.seed(stream)
        self._move_others(stream)

    def _move_others(self, stream: int) -> None:
        place = self._place
        place["state"], place["inc"] = stream, 0x5851F42D4C957F2D14057B7EF767814F
        self._own.state = self._state
        place["state"], place["inc"] = stream >> 1, 0x9E3779B97F4A7C15F39CC0605CEDC835
        self._global.state = self._state
        set_bit_generator(self._global)  # also drops a cached normal
        self._seeds.stream, self._seeds.spawned = stream, 0
        if self._seed_numba:
            self._seed_numba(stream >> 96)
        for number, generator in enumerate(self._captured, 1):
            _reseed(generator, stream + number)


def _restorer(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return partial(generator.setstate, generator.getstate())
    if isinstance(generator, np.random.RandomState):
        return partial(generator.set_state, generator.get_state(legacy=False))
    return partial(setattr, generator.bit_generator, "state", generator.bit_generator.state)


def _reseed(generator: Any, seed: int) -> None:
    if isinstance(generator, random.Random):
        generator.seed(seed)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(type(generator._bit_generator)(seed).state)  # type: ignore[arg-type]
    else:
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
