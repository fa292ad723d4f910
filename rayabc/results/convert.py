"""Hand a posterior to pandas, a spreadsheet or ArviZ, with the weights already accounted for."""

import math
import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rayabc.errors import InputError, MissingExtra
from rayabc.results.posterior import require_posterior
from rayabc.results.weighted import resample
from rayabc.storage.netcdf import replacing

_CHAINS = 4
_FEWEST_DRAWS = 4  # in a chain, for ArviZ to compute its diagnostics


def to_pandas(posterior: xr.Dataset) -> pd.DataFrame:
    """The draws, a column for each parameter. Every row counts the same, in any slice too."""
    require_posterior(posterior, "to_pandas")
    draws = posterior["draws"].transpose("draw", "parameter").values
    return pd.DataFrame(_by_name(posterior, draws)).rename_axis("draw")


def to_csv(posterior: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write `to_pandas(posterior)` as CSV. The file at `path` is replaced whole or not at all."""
    frame = to_pandas(posterior).rename(columns=_not_a_formula)
    with replacing(path) as draft:
        # Excel reads UTF-8 only after a byte-order mark, which other programs may trip over.
        encoding = "utf-8" if all(map(str.isascii, frame.columns)) else "utf-8-sig"
        frame.to_csv(draft, index=False, encoding=encoding)


def to_arviz(posterior: xr.Dataset) -> Any:
    """An `InferenceData` for ArviZ 0.x, or a `DataTree` for 1.x, with a variable per parameter.

    Chains are handed over without burn-in. ArviZ ignores weights, so particles are resampled to
    their effective number and cut into four "chains", whose R-hat means nothing.
    """
    require_posterior(posterior, "to_arviz")
    try:
        import arviz
    except ImportError:
        raise MissingExtra("to_arviz needs ArviZ: pip install 'rayabc[arviz]'") from None

    names = posterior["parameter"].values.tolist()
    if taken := {"chain", "draw"}.intersection(names):
        raise InputError(f"ArviZ keeps the name {taken.pop()!r} for itself. Rename the parameter.")
    if "trace" in posterior:
        kept = posterior["trace"].isel(iteration=slice(posterior.attrs["burn_in"], None))
        chains = kept.transpose("chain", "iteration", "parameter").values
    else:
        chains = _resampled(posterior).reshape(_CHAINS, -1, len(names))
    group = xr.Dataset(
        {name: (("chain", "draw"), values) for name, values in _by_name(posterior, chains).items()},
        coords={"chain": np.arange(chains.shape[0]), "draw": np.arange(chains.shape[1])},
        attrs={**posterior.attrs, "inference_library": "rayabc"},
    )
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(posterior=group)
    return xr.DataTree.from_dict({"posterior": group})


def _resampled(posterior: xr.Dataset) -> np.ndarray:
    """Equally weighted particles, in an order from which ArviZ can tell what they are worth.

    Copies of a particle stay side by side, where they show as autocorrelation. Shuffled, they
    would pass for independent draws.
    """
    particles = posterior["particles"].transpose("particle", "parameter").values
    ess = round(float(posterior["ess"].min()), 6)
    n = _CHAINS * max(math.floor(ess / _CHAINS), _FEWEST_DRAWS)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(particles))
    return particles[order[np.sort(resample(posterior["weight"].values[order], n, rng))]]


def _by_name(posterior: xr.Dataset, values: np.ndarray) -> dict[str, np.ndarray]:
    """Copies of the slices along the last axis, with a discrete parameter's as integers."""
    columns = {}
    for index, name in enumerate(posterior["parameter"].values):
        column = values[..., index]
        discrete = "discrete" in posterior and posterior["discrete"].values[index]
        columns[str(name)] = column.astype(int if discrete and not (column % 1).any() else float)
    return columns


def _not_a_formula(name: str) -> str:
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
