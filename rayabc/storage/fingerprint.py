"""Digests of user code and data, by part, to tell what changed since work was stored.

A function stands for its bytecode and everything it refers to, so comments and moved lines do
not count, and an edited helper or constant does. Installed libraries count by name alone.
"""

import random
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from rayabc.storage.references import Held, Walk

# Code is compared as compiled, which differs between minor versions.
PYTHON = "{}.{}".format(*sys.version_info)


def fingerprint(parts: Mapping[str, Any]) -> dict[str, str]:
    """A digest for each part and each thing that it refers to, under names such as
    "simulator.NOISE"."""
    return Walk().digests(parts)


def unequal(one: Mapping[str, str], other: Mapping[str, str]) -> set[str]:
    return {name for name in {*one, *other} if one.get(name) != other.get(name)}


def differences(
    stored: Mapping[str, str], current: Mapping[str, str], ignore: Iterable[str] = ()
) -> list[str]:
    """The outermost names under which two fingerprints differ."""
    ignored = set(ignore)
    names = unequal(stored, current)
    # Items come and go in an ignored cache. An edit to an item that both have still counts.
    passing = {
        name for name in stored.keys() ^ current.keys() if not ignored.isdisjoint(_ancestors(name))
    }
    names -= ignored | passing
    return sorted(name for name in names if names.isdisjoint(_ancestors(name)))


def generators_in(value: Any) -> list[Any]:
    """Random generators that `value` holds on to, other than the global ones."""
    shared = (np.random.mtrand._rand, random._inst)
    met = (own for _, own in Walk(read_data=False).visit("", value))
    found = {id(own.generator): own.generator for own in met if isinstance(own, Held)}
    return [
        generator
        for generator in found.values()
        if not any(generator is other for other in shared)
        and not isinstance(generator, random.SystemRandom)
    ]


def _ancestors(name: str) -> Iterator[str]:
    while name := name.rpartition(".")[0]:
        yield name
