"""`rayabc fit`."""

import inspect
import signal
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rayabc
from rayabc import validation
from rayabc.cli.options import Address, Seed, Workers, open_pool
from rayabc.cli.output import note, say
from rayabc.cli.show import print_result
from rayabc.errors import CheckpointError, InputError, RayABCError

if TYPE_CHECKING:
    import xarray as xr

_SECONDS_WORTH_KEEPING = 60
_AFRESH = "Add --overwrite to replace it, or choose another --out."


def fit(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL.py", help="Defines `model`: a Model, or a function from data to one."
        ),
    ],
    data: Annotated[Path, typer.Option(metavar="FILE", help="CSV, TSV or xlsx.")],
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="NAME", help="The observed data. Can be repeated."),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Use only these rows. Can be repeated."),
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="If several sheets have the columns.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="'.' or ',', if the file leaves it open.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets posterior.nc.")] = Path("results"),
    check: Annotated[
        bool, typer.Option("--check", help="Check the fit, and save that as check.nc.")
    ] = False,
    check_simulations: Annotated[
        float | None,
        typer.Option(metavar="N", help="For the checks. A million, or five times the fit's."),
    ] = None,
    check_time: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="For the checks. By default --max-time, or else 600."),
    ] = None,
    seed: Seed = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="X", help="By default, the least that the budget buys.")
    ] = None,
    max_simulations: Annotated[
        float | None,
        typer.Option(metavar="N", help="100,000 by default, or 10 million with a tolerance."),
    ] = None,
    max_time: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Stop the fit after this long.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a different fit that is stored in DIR.")
    ] = False,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Fit your own model to a data file, print the posterior and save it.

    The same command continues a stopped fit, and a larger --max-simulations adds to one.
    """
    if check_time is not None:
        validation.number("--check-time", check_time, above=0)
    if check_simulations is not None:
        validation.count("--check-simulations", check_simulations)
    names, filters = columns or [], _filters(where or [])
    wanted = names[0] if len(names) == 1 else names
    try:
        observed = rayabc.read_data(data, wanted, where=filters, sheet=sheet, decimal=decimal)
    except InputError as error:
        hint = " For several columns, repeat --column." * any("," in name for name in names)
        raise InputError(f"{error}{hint}") from None
    note(f"Read {len(observed):,} rows of {', '.join(names)} from {data}")
    model, out = _model_in(file, observed), out.expanduser()
    saved, checked = out / "posterior.nc", out / "check.nc"
    with open_pool(workers, address) as pool:
        run = partial(
            rayabc.fit,
            model,
            observed,
            seed=seed,
            tolerance=tolerance,
            max_simulations=max_simulations,  # type: ignore[arg-type]  # a float lets 1e6 be typed
            max_time=max_time,
            pool=pool,
        )
        posterior = _continued(run, saved, overwrite)
        print_result(posterior)
        _store(posterior, saved, checked)
        if posterior.attrs["stop_reason"] == "interrupted":
            raise typer.Exit(128 + signal.SIGINT)
        if check or check_time or check_simulations:
            budget = {"max_simulations": check_simulations, "max_time": check_time or max_time}
            _check(model, posterior, checked, pool, budget)


def _check(
    model: "rayabc.Model", posterior: "xr.Dataset", checked: Path, pool: Any, budget: dict[str, Any]
) -> None:
    stored = checked.exists() and not rayabc.load(checked).attrs.get("cut_by_the_clock")
    if not stored or budget["max_simulations"]:
        note("Checking the fit. --check-time and --check-simulations set what that may take.")
        checks = rayabc.check(model, posterior, seed=posterior.attrs["seed"], pool=pool, **budget)
        rayabc.save(checks, checked)
    say(f"\n{rayabc.load(checked).attrs['verdict']}")
    note(f"Saved in {checked}; `rayabc show` prints its figures.")


def _filters(settings: list[str]) -> dict[str, str]:
    filters = {}
    for setting in settings:
        name, _, value = (part.strip() for part in setting.partition("="))
        if not (name and value) or name in filters:
            raise InputError(f"--where takes NAME=VALUE, once for each column, not {setting!r}.")
        filters[name] = value
    return filters


def _model_in(file: Path, observed: Any) -> "rayabc.Model":
    from rayabc.sweeps.discovery import import_file

    model = getattr(import_file(file), "model", None)
    if model is None:
        raise InputError(f"{file} defines no `model`. Add model = rayabc.Model(prior, simulator).")
    if callable(model):
        try:
            inspect.signature(model).bind(observed)
        except TypeError:
            raise InputError(
                f"The function `model` in {file} must take one argument, the observed data, and "
                "return a rayabc.Model."
            ) from None
        model = model(observed.copy())
    if not isinstance(model, rayabc.Model):
        raise InputError(
            f"`model` in {file} must be a rayabc.Model, or a function from the observed data to "
            f"one, but gave {type(model).__name__}."
        )
    return model


def _continued(run: Callable[..., "xr.Dataset"], saved: Path, overwrite: bool) -> "xr.Dataset":
    """Run with a checkpoint, which is also what ties a stored posterior to its model and data."""
    checkpoint = saved.with_suffix(".checkpoint")
    fresh, began = not checkpoint.exists(), time.monotonic()
    if fresh and saved.exists() and not overwrite:
        raise InputError(f"{saved} exists, and may hold another fit. {_AFRESH}")
    try:
        return run(checkpoint=checkpoint)
    except CheckpointError as error:
        if not overwrite:
            raise CheckpointError(f"{error} {_AFRESH}") from None
        checkpoint.unlink()
        return _continued(run, saved, overwrite)
    except RayABCError as error:
        # A first try that fails at once must not stand in the way of the mended model.
        brief = time.monotonic() - began < _SECONDS_WORTH_KEEPING
        if fresh and brief and not isinstance(error, rayabc.StorageError):
            checkpoint.unlink(missing_ok=True)
        raise


def _store(posterior: "xr.Dataset", saved: Path, checked: Path) -> None:
    if posterior.attrs["stop_reason"] == "interrupted" and saved.exists():
        note(f"{saved} keeps the earlier result.")
        return
    if checked.exists() and not (saved.exists() and rayabc.load(saved).equals(posterior)):
        checked.unlink()
        note(f"Removed {checked}, which was about the earlier posterior.")
    rayabc.save(posterior, saved)
    note(f"Saved in {saved}")
