"""What every sampler provides."""

import dataclasses
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from rayabc.errors import InputError
from rayabc.results.posterior import Sample

if TYPE_CHECKING:
    from rayabc.samplers.run import Run

BUDGET_WITH_TOLERANCE = 10_000_000
BUDGET_WITHOUT_TOLERANCE = 100_000
DEFAULT_ESS = 1000


class Sampler(ABC):
    """A frozen dataclass of settings."""

    @abstractmethod
    def draw(self, run: "Run") -> Sample | None:
        """The posterior, or the best valid one if the run ends early, or None if there is none."""

    def default_budget(self) -> int:
        return BUDGET_WITH_TOLERANCE

    def settings(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _store(self, **checked: Any) -> None:
        """Keep settings in their checked form, from `__post_init__`."""
        for name, value in checked.items():
            object.__setattr__(self, name, value)


def require_sampler(sampler: Any) -> None:
    if not isinstance(sampler, Sampler):
        raise InputError(f"sampler must be a sampler, such as rayabc.Adaptive(), not {sampler!r}.")
