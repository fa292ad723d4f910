"""`rayabc report`."""

from pathlib import Path
from typing import Annotated

import typer

from rayabc.cli.output import note


def report(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Stored results, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page.")] = Path("report.html"),
) -> None:
    """Write one self-contained HTML page of tables and figures."""
    from rayabc.report.page import write_report

    write_report(paths, out)
    note(f"Saved in {out}")
