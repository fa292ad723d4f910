"""How much data there are. Summaries would hide that a simulator makes more, or fewer."""

from collections.abc import Collection
from typing import Any

import numpy as np

# The lengths of the axes, less those of 1, or None if there is no telling.
Extent = tuple[int, ...] | None


def extent_of(data: Any, *, batched: bool = False) -> Extent:
    """Of an array or a flat list. A table has none, since its columns are picked by name."""
    is_flat = isinstance(data, list) and not batched and all(map(np.isscalar, data[:1]))
    shape = (len(data),) if is_flat else getattr(data, "shape", None)
    if not isinstance(shape, tuple) or hasattr(data, "columns"):
        return None
    return tuple(length for length in shape[batched:] if length != 1)


def mismatch(observed: Extent, simulated: Collection[Extent]) -> str | None:
    """A caution, if every simulation has one extent and the observed data have another."""
    own, *others = {*simulated} or [None]
    if others or own is None or observed is None or sorted(own) == sorted(observed):
        return None
    return (
        f"The simulator returns data of shape {own or (1,)}, but the observed data have shape "
        f"{observed or (1,)}. Unless the summaries allow for that, the posterior is wrong: "
        "simulate as much as was observed."
    )
