"""What a cell returned, as compact data that can be sent, journalled and stacked."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rayabc.errors import InputError
from rayabc.results.describe import posterior_statistics
from rayabc.storage.journal import pack
from rayabc.sweeps.arms import storable_text
from rayabc.sweeps.registry import RESERVED

_STORABLE = re.compile(r"\w([^/\x00-\x1f\x7f]{0,62}[^/\x00-\x20\x7f])?")
_STATISTICS = {f"post_{name}": name for name in ("mean", "sd", "lower", "upper")} | {"ess": "ess"}


class Record(NamedTuple):
    """A finished cell, or a failed one if it has an `error`.

    Attributes:
        layout: Packed: each variable's name, dimensions, shape and whether it is text, and each
            dimension's labels. Cells that share it are stacked in one step.
        numbers, texts: The variables' values, one after another.
    """

    layout: bytes = pack([[], {}])
    numbers: bytes = b""
    texts: tuple[str, ...] = ()
    error: str = ""
    warning: str = ""


class _Array(NamedTuple):
    dims: tuple[str, ...]
    values: Any
    labels: Mapping[str, Any]


def record_of(returned: Any, keys: Collection[str], keep_draws: bool) -> Record:
    """A posterior, a mapping, or both. A name that the sweep itself uses gets `_result` added."""
    parts = returned if isinstance(returned, tuple) else (returned,)
    if not parts or not all(isinstance(part, Mapping) for part in parts):
        raise InputError(
            "A cell must return a posterior, a mapping such as {'score': 1.5}, or both, "
            f"not {returned!r:.60}."
        )
    posteriors = [v for p in parts for v in (p, *_plain_values(p)) if _is_posterior(v)]
    if len(posteriors) > 1:
        raise InputError("A cell can return one posterior. Make an arm of each, or return numbers.")
    arrays = dict(_posterior_arrays(posteriors[0], keep_draws)) if posteriors else {}
    for part in parts:
        if not _is_posterior(part):
            arrays |= {k: _array(k, v) for k, v in part.items() if not _is_posterior(v)}
    for name in [name for name in arrays if name in keys or name in RESERVED]:
        _require_free(f"{name}_result", arrays)
        arrays[f"{name}_result"] = arrays.pop(name)
    return _packed(arrays, keys)


def _plain_values(mapping: Mapping[Any, Any]) -> Any:
    return () if hasattr(mapping, "data_vars") else mapping.values()


def _is_posterior(value: Any) -> bool:
    return "particles" in getattr(value, "data_vars", ())


def _posterior_arrays(posterior: Any, keep_draws: bool) -> Iterator[tuple[str, _Array]]:
    statistics = posterior_statistics(posterior)
    labels = {"parameter": statistics["parameter"]}
    for name, column in _STATISTICS.items():
        yield name, _Array(("parameter",), statistics[column], labels)
    yield "n_simulations", _Array((), posterior.attrs.get("n_simulations", np.nan), {})
    yield "reached_tolerance", _Array((), posterior.attrs.get("tolerance", np.nan), {})
    if keep_draws:
        yield "draws", _array("draws", posterior["draws"])


def _array(name: Any, value: Any) -> _Array:
    if isinstance(value, int | float | str):
        return _Array((), value, {})
    if hasattr(value, "coords") and hasattr(value, "values") and hasattr(value, "dtype"):
        return _Array(value.dims, value.values, value.indexes)
    if hasattr(value, "axes"):
        unnamed = f"{name}_index", f"{name}_column"
        axes = {axis.name or unnamed[i]: axis for i, axis in enumerate(value.axes)}
        return _Array(tuple(axes), value.to_numpy(), axes)
    if isinstance(value, tuple) and len(value) == 2 and np.ndim(value[1]):
        dims = (value[0],) if isinstance(value[0], str) else value[0]
        if isinstance(dims, list | tuple) and all(isinstance(dim, str) for dim in dims):
            return _Array(tuple(dims), value[1], {})
    values = _values(name, np.nan if value is None else value)
    return _Array(tuple(f"{name}_index{i or ''}" for i in range(values.ndim)), values, {})


def _values(name: Any, given: Any) -> np.ndarray:
    """Floats, or text."""
    try:
        values = np.asarray(given)
        if values.dtype.kind == "O":
            is_text = all(isinstance(item, str) for item in values.flat)
            values = values.astype(str if is_text else float)
    except (TypeError, ValueError):
        values = np.array(None)
    if values.dtype.kind not in "biufU":
        raise InputError(f"{name!r} must hold real numbers or text, not {given!r:.60}.")
    if values.dtype.kind == "U":
        return values
    if np.ma.isMaskedArray(given):
        return np.ma.filled(given.astype(float), np.nan)
    return values.astype(float)


def _packed(arrays: Mapping[Any, _Array], keys: Collection[str]) -> Record:
    variables, numbers, texts = [], [], list[str]()
    sizes: dict[str, int] = {}
    labels: dict[str, list[Any]] = {}
    for name, array in arrays.items():
        values = _values(name, array.values)
        _require_free(name, keys)
        if len(set(array.dims)) != values.ndim:
            raise InputError(f"{name!r} has shape {values.shape} and dimensions {array.dims}.")
        for dim, size in zip(array.dims, values.shape, strict=True):
            _require_free(dim, {*RESERVED, *keys, *arrays} - {"parameter"})
            own = _labels(dim, array.labels[dim]) if dim in array.labels else None
            if sizes.setdefault(dim, size) != size or (own and labels.setdefault(dim, own) != own):
                raise InputError(f"{name!r} and an earlier variable differ along {dim!r}.")
        is_text = values.dtype.kind == "U"
        variables.append([name, array.dims, values.shape, is_text])
        if is_text:
            texts += map(storable_text, values.ravel().tolist())
        else:
            numbers.append(values.astype("<f8", copy=False).tobytes())
    return Record(pack([variables, labels]), b"".join(numbers), tuple(texts))


def _labels(dim: str, given: Any) -> list[Any]:
    labels = np.asarray(given)
    found = (
        labels.tolist() if labels.dtype.kind in "iuf" else [storable_text(str(x)) for x in given]
    )
    if len({label for label in found if label == label}) < len(found):
        raise InputError(f"The labels along {dim!r} must be distinct, and not NaN.")
    return found


def _require_free(name: Any, taken: Collection[str]) -> None:
    if not (isinstance(name, str) and _STORABLE.fullmatch(name)):
        raise InputError(
            f"{name!r} cannot be a name in netCDF. Use up to 64 characters, starting with a "
            "letter or a digit, with no slash."
        )
    if name in taken:
        raise InputError(f"The name {name!r} is taken in this sweep's results. Choose another.")
