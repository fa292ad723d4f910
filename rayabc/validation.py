"""Checks of single arguments, with messages that name them."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

from rayabc.errors import InputError


def number(
    name: str,
    value: Any,
    *,
    least: float = -math.inf,
    above: float | None = None,
    most: float = math.inf,
    below: float | None = None,
) -> float:
    """`value` as a float within the given bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        raise InputError(f"{name} must be a number, not {value!r}.")
    result = float(value)
    for wrong, rule, bound in (
        (result < least, "at least", least),
        (above is not None and result <= above, "above", above),
        (result > most, "at most", most),
        (below is not None and result >= below, "below", below),
    ):
        if wrong:
            raise InputError(f"{name} must be {rule} {bound:,.15g}, not {value}.")
    return result


def count(name: str, value: Any, *, least: int = 1, most: float = math.inf) -> int:
    """`value` as an int within the given bounds. 1e6 counts as whole."""
    if not number(name, value, least=least, most=most).is_integer():
        raise InputError(f"{name} must be a whole number, not {value}.")
    return int(value)


def choice(name: str, value: Any, options: Collection[Any]) -> None:
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
