"""Randomness by address: a seed and a key name a stream, whoever asks and whenever."""

import hashlib
import secrets
from contextvars import ContextVar
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from rayabc.errors import InputError

# True inside a cell or a simulator call, where NumPy's global generator follows the outer seed.
inherited: ContextVar[bool] = ContextVar("inherited", default=False)


def resolve(seed: Any) -> int:
    """A user's seed as an int. None draws one, and a stored seed's digits are accepted."""
    if seed is None:
        return int(np.random.randint(2**63)) if inherited.get() else secrets.randbits(63)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**63))
    if isinstance(seed, str) and seed.isdecimal():
        return int(seed)
    if isinstance(seed, bool) or not isinstance(seed, Integral) or int(seed) < 0:
        raise InputError(f"seed must be a whole number, 0 or more, not {seed!r}.")
    return int(seed)


@lru_cache(maxsize=1024)
def _number_for(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=16).digest())


def _sequence(seed: int, key: tuple[str | int, ...]) -> np.random.SeedSequence:
    words = [_number_for(part) if isinstance(part, str) else int(part) for part in key]
    return np.random.SeedSequence(seed, spawn_key=words)


def generator(seed: int, *key: str | int) -> np.random.Generator:
    return np.random.default_rng(_sequence(seed, key))


def derive(seed: int, *key: str | int) -> int:
    """A 128-bit seed of its own for the part of a job that `key` names."""
    high, low = _sequence(seed, key).generate_state(2, np.uint64).tolist()
    return high << 64 | low


def draw_streams(rng: np.random.Generator, n: int) -> list[int]:
    """`n` numbers of 128 bits, each naming the random stream of one simulator call."""
    return as_streams(rng.bit_generator.random_raw((n, 2)))


def as_streams(halves: np.ndarray) -> list[int]:
    return [high << 64 | low for high, low in halves.tolist()]
