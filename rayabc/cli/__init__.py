"""The `rayabc` command. Its modules import nothing heavy until a command runs."""

from rayabc.cli.app import main

__all__ = ["main"]
