"""Posterior predictive data."""

import copy
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rayabc import seeds, validation
from rayabc.errors import InputError
from rayabc.execution.progress import Progress
from rayabc.execution.scheduler import map_indices
from rayabc.limits import MAX_KEPT_NUMBERS
from rayabc.model import Model, require_model
from rayabc.results.posterior import in_order_of, provenance, require_posterior
from rayabc.simulation.caller import Caller
from rayabc.simulation.layout import Layout, as_batch_of_one

if TYPE_CHECKING:
    import xarray as xr

# Smaller than a sampler's batches, so that a thousand data sets still spread over workers.
_ROWS_PER_CALL = 100


def predict(
    model: Model,
    posterior: "xr.Dataset",
    n: int = 1000,
    seed: Any = None,
    pool: Any = None,
    *,
    progress: bool | None = None,
) -> "xr.Dataset":
    """`n` data sets simulated at posterior draws: `data` (draw, ...) and their `parameters`.

    Output with names, such as a mapping or a DataFrame, gives a variable for each name instead.
    A failure that the model rejects is NaN, and so is the padding after a shorter output.
    """
    import xarray as xr

    require_model(model)
    require_posterior(posterior, "predict")
    n, seed = validation.count("n", n, most=10**7), seeds.resolve(seed)
    draws = in_order_of(model.prior, posterior)["draws"].transpose("draw", "parameter").values
    parameters = draws[np.resize(seeds.generator(seed, "draws").permutation(len(draws)), n)]

    rows, shapes = [], dict[str, tuple[int, ...]]()
    with Progress("predict", n, progress) as bar:
        for output, count in simulated_outputs(model, parameters, seed, pool):
            parts = (
                {} if output is None else dict(_parts(output, count if model.vectorized else None))
            )
            for name, part in parts.items():
                shapes[name] = _enclosing(name, shapes.get(name, part.shape[1:]), part.shape[1:])
            if n * sum(np.prod(shape) for shape in shapes.values()) > MAX_KEPT_NUMBERS:
                raise InputError(f"{n:,} data sets pass the limit of {MAX_KEPT_NUMBERS:,} numbers.")
            rows.append((count, parts))
            bar.advance(count)
    if not shapes:
        raise InputError(f"All {n:,} simulations at the posterior's draws failed.")
    variables: dict[str, Any] = {"parameters": (("draw", "parameter"), parameters)}
    for name, shape in shapes.items():
        label = f"{name}_data" if name in ("parameters", "parameter", "draw") else name
        dims = ("draw", *(f"{label}_dim_{axis}" for axis in range(len(shape))))
        variables[label] = (dims, np.concatenate([_padded(p.get(name), k, shape) for k, p in rows]))
    failed = sum(count for count, parts in rows if not parts)
    attrs = {"seed": str(seed), "n_simulations": n, "n_failed": failed, **provenance()}
    return xr.Dataset(variables, {"parameter": list(model.prior.names)}, attrs)


def simulated_outputs(
    model: Model, parameters: np.ndarray, seed: int, pool: Any
) -> Iterator[tuple[Any, int]]:
    """What the simulator returns, call by call, with the number of rows that each call covers.

    A rejected failure gives None.
    """
    rows = min(model.batch_size, _ROWS_PER_CALL) if model.vectorized else 1
    context = (model.replace(summaries=None), parameters, rows, seed)
    for outputs in map_indices(_simulate_block, context, -(-len(parameters) // rows), pool):
        yield from outputs


def _simulate_block(context: tuple[Model, np.ndarray, int, int], index: int) -> list[Any]:
    model, parameters, rows, seed = context
    block = parameters[index * rows : (index + 1) * rows]
    streams = seeds.draw_streams(seeds.generator(seed, "predict", index), 1)
    with Caller(model, _Untouched({})) as caller:
        return [output or (None, 1) for output in caller.simulate(block, streams)]


class _Untouched(Layout):
    """Keeps each output in the shape it has, with the number of simulations that it holds."""

    def row(self, value: Any) -> tuple[Any, int]:
        return self.rows(value, 1)[0]

    def rows(self, value: Any, n: int | None) -> Any:
        return [(copy.deepcopy(value), n)]  # A simulator may reuse its buffer.

    def stacked(self, rows: list[Any]) -> Any:
        return rows


def _parts(output: Any, n: int | None, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The named arrays in one call's output, each with a leading axis of simulations."""
    if n is None:
        output, n = as_batch_of_one(output), 1
    if hasattr(output, "_asdict"):
        output = output._asdict()
    elif isinstance(output, tuple):
        output = {f"data_{index}": part for index, part in enumerate(output)}
    if isinstance(output, Mapping) or hasattr(output, "columns"):
        for key, part in output.items():
            yield from _parts(part, n, f"{name}.{key}" if name else str(key))
        return
    array, name = np.asarray(output), name or "data"
    if array.dtype.kind not in "fiub":
        raise InputError(f"predict needs numbers, but the simulator's {name!r} is {output!r:.200}.")
    if array.shape[:1] != (n,):
        raise InputError(f"For {n} simulations, the simulator's {name!r} had shape {array.shape}.")
    yield name, array


def _enclosing(name: str, one: tuple[int, ...], other: tuple[int, ...]) -> tuple[int, ...]:
    if one and other and len(one) != len(other):
        raise InputError(f"The simulator's {name!r} had shape {one} once and {other} another time.")
    # A lone number among arrays is a simulator's NaN for "no result".
    return tuple(map(max, one, other)) or one or other


def _padded(part: np.ndarray | None, n: int, shape: tuple[int, ...]) -> np.ndarray:
    if part is not None and part.shape[1:] == shape:
        return part
    padded = np.full((n, *shape), np.nan)
    if part is not None and part.ndim > 1:
        padded[tuple(map(slice, part.shape))] = part
    return padded
