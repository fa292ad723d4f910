"""`rayabc run`."""

import ast
import re
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rayabc.cli.options import Address, Seed, Workers, open_pool
from rayabc.cli.output import note, say
from rayabc.cli.show import print_result
from rayabc.errors import InputError

if TYPE_CHECKING:
    from rayabc.sweeps.registry import Experiment

_WORDS = {"true": True, "false": False, "none": None}


def run(
    names: Annotated[
        list[str],
        typer.Argument(metavar="NAME...", help="Built-in names, 'all', FILE.py or FILE.py:NAME."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets NAME.nc.")] = Path("results"),
    replicates: Annotated[
        int | None, typer.Option(metavar="N", help="In place of the experiment's own number.")
    ] = None,
    seed: Seed = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=V1,V2", help="New values for a key. Can be repeated."),
    ] = None,
    keep_draws: Annotated[
        bool, typer.Option("--keep-draws", help="Store each posterior's draws too.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Run every cell afresh, then replace the file.")
    ] = False,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Run experiments and print their tables.

    Only the cells that are not yet stored are run, so the same command continues a stopped run.
    """
    from rayabc.sweeps.discovery import find
    from rayabc.sweeps.runner import Sweep

    experiments = list(dict.fromkeys(found for name in names for found in find(name)))
    paths = [out / f"{experiment.name}.nc" for experiment in experiments]
    if clash := next((path for path in paths if paths.count(path) > 1), None):
        raise InputError(f"Two experiments are called {clash.stem}. Rename one.")
    given = _parse(settings or [], experiments)
    failed = False
    with open_pool(workers, address) as pool, ExitStack() as stack:
        sweeps = []
        for experiment, path in zip(experiments, paths, strict=True):
            arms = {
                key: [_value(experiment, key, text) for text in texts]
                for key, texts in given.items()
                if key in experiment.settable or len(experiments) == 1
            }
            sweep = Sweep(experiment, seed, path, replicates, arms, keep_draws or None, overwrite)
            sweeps.append(stack.enter_context(sweep))
        for sweep, path in zip(sweeps, paths, strict=True):
            if sweep is not sweeps[0]:
                say()
            done = sweep.done
            note(f"{sweep.experiment.name}: {(~done).sum():,} of {done.size:,} cells to run")
            with closing(sweep):
                results = sweep.run(pool, progress=None)
            print_result(results)
            note(f"Saved in {path}")
            failed |= bool((results["status"] != "ok").any())
    if failed:
        raise typer.Exit(1)


def _parse(settings: list[str], experiments: list["Experiment"]) -> dict[str, list[str]]:
    given: dict[str, list[str]] = {}
    for setting in settings:
        key, _, values = (part.strip() for part in setting.partition("="))
        # A comma inside brackets belongs to a label such as (3, 5).
        texts = [text.strip() for text in re.split(r",(?![^()]*\))", values)]
        if not (key and all(texts)):
            raise InputError(f"--set takes KEY=VALUE or KEY=V1,V2, not {setting!r}.")
        if len(experiments) > 1 and not any(key in found.settable for found in experiments):
            raise InputError(f"None of these experiments takes {key!r}. See `rayabc list`.")
        given.setdefault(key, []).extend(texts)
    return given


def _value(experiment: "Experiment", key: str, text: str) -> Any:
    """What was typed, as a value of the kind that the experiment has for this key."""
    from rayabc.sweeps.arms import options_of

    declared = options_of(experiment.grids, key)
    for label in declared:
        if label.replace(" ", "") == text.replace(" ", ""):
            return label
    kinds = {type(option.value) for option in declared.values()}
    kinds = kinds or {type(experiment.settable.get(key))}
    value: Any = text
    if kinds != {str}:
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(text)
        with suppress(ValueError):
            value = value if isinstance(value, int) else float(text)
        value = _WORDS.get(text.lower(), value)
    if kinds == {int} and isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and not kinds & {str, type(None), type}:
        known = f" It has: {', '.join(list(declared)[:20])}." if declared else ""
        raise InputError(f"{key} of {experiment.name} cannot be {text!r}.{known}")
    return value
