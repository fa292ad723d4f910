"""The errors and warnings that rayabc raises on purpose."""

from typing import Any


class RayABCError(Exception):
    """A problem whose message says all there is to say, so commands print no traceback."""


class InputError(RayABCError, ValueError):
    """An argument, model or file cannot be used as given."""


class StorageError(RayABCError, OSError):
    """A file cannot be read or written."""


class CheckpointError(RayABCError, ValueError):
    """Stored work does not belong to this run."""


class NoPosteriorError(RayABCError, RuntimeError):
    """A run ended with nothing to return."""


class WorkerError(RayABCError, RuntimeError):
    """The pool could not get a piece of work done."""


class SimulationError(RayABCError, RuntimeError):
    """The simulator raised, crashed or ran over its time.

    `model.repeat(error.parameters, error.stream)` makes the same call again.
    """

    def __init__(
        self, message: str, parameters: dict[str, Any] | None = None, stream: int | None = None
    ) -> None:
        super().__init__(message)
        self.parameters = parameters or {}
        self.stream = stream


class MissingExtra(RayABCError, ImportError):
    """An optional dependency is not installed."""


class RayABCWarning(UserWarning):
    """A result is worth less than was asked for."""
