"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from rayabc.execution.pool import Pool

Workers = Annotated[
    int | None,
    typer.Option(metavar="N", help="Ray workers; one a core by default. 0 stays in this process."),
]
Address = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="A cluster to join, or 'auto'. Default: RAY_ADDRESS."),
]
Seed = Annotated[
    int | None,
    typer.Option(metavar="N", help="By default that of the stored work, or else a new one."),
]


@contextmanager
def open_pool(workers: int | None, address: str | None) -> Iterator["Pool"]:
    """The pool that the options ask for. Ray starts only once there is work for it."""
    from rayabc.execution.pool import Pool

    with closing(Pool(workers, address=address)) as pool:
        yield pool
