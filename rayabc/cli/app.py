"""The commands, and how their mistakes, warnings and interruptions reach the user."""

import functools
import signal
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from rayabc.cli.fit import fit
from rayabc.cli.listing import list_experiments
from rayabc.cli.output import note, say
from rayabc.cli.report import report
from rayabc.cli.run import run
from rayabc.cli.show import show
from rayabc.errors import RayABCError, RayABCWarning
from rayabc.execution.preload import preload
from rayabc.version import __version__

COMMANDS: dict[str, Callable[..., None]] = {
    "list": list_experiments,
    "run": run,
    "fit": fit,
    "show": show,
    "report": report,
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"rayabc {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Approximate Bayesian computation and an experiment runner on Ray.

    To see it work: rayabc run scoreboard
    """


def _explained(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def explained(**options: Any) -> None:
        preload(["scipy.stats", "xarray"])
        from rayabc.sweeps.mishaps import describe, users_frames

        with warnings.catch_warnings():
            warnings.simplefilter("always", RayABCWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            try:
                command(**options)
            except KeyboardInterrupt as interrupt:
                note(str(interrupt) or "Interrupted.")
                raise typer.Exit(128 + signal.SIGINT) from None
            except RayABCError as error:
                note(f"Error: {error}")
                raise typer.Exit(1) from None
            except Exception as error:
                if not users_frames(error):
                    raise
                note(f"Error: {describe(error)}")
                raise typer.Exit(1) from None

    return explained


for _name, _command in COMMANDS.items():
    app.command(_name)(_explained(_command))


def main() -> None:
    app(prog_name="rayabc")
