"""`rayabc show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rayabc.cli.output import print_table, say

if TYPE_CHECKING:
    import xarray as xr


def show(
    files: Annotated[list[Path], typer.Argument(metavar="FILE.nc...", help="Stored results.")],
) -> None:
    """Print a stored sweep, posterior, check or reference table."""
    from rayabc.storage.netcdf import load

    for index, file in enumerate(files):
        if index:
            say()
        print_result(load(file))


def print_result(result: "xr.Dataset") -> None:
    from rayabc.report.digest import digest

    found = digest(result)
    for line in filter(None, [found.heading, found.verdict, found.facts]):
        say(line)
    for table in found.tables:
        say(f"\n{table.title}:" if table.title else "")
        print_table(table.flat(), table.labels)
    for paragraph in found.notes + found.cautions:
        say(f"\n{paragraph}")
