"""`rayabc list`."""

from typing import Annotated

import typer

from rayabc.cli.output import say

_VALUES_SHOWN = 12


def list_experiments(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Built-in names or FILE.py. Default: all."),
    ] = None,
) -> None:
    """List the experiments with their arms."""
    from rayabc.sweeps.arms import options_of
    from rayabc.sweeps.discovery import find

    for experiment in [found for name in names or ["all"] for found in find(name)]:
        say(f"{experiment.name}  {experiment.question}".rstrip())
        for key, default in experiment.settable.items():
            texts = list(options_of(experiment.grids, key)) or [f"{default} (not swept)"]
            if len(texts) > _VALUES_SHOWN:
                texts = [*texts[:3], "...", f"{texts[-1]} ({len(texts):,} values)"]
            say(f"    {key} = {', '.join(texts)}")
        say(f"    replicates: {experiment.replicates:,}")
