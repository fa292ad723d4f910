"""The progress bar."""

import sys
from typing import Any, Self

from rayabc.simulation import setting


class Progress:
    """A bar on standard error. `show=None` means on a terminal or in a notebook."""

    def __init__(
        self, label: str, total: int, show: bool | None, unit: str = "simulations"
    ) -> None:
        if show is None:
            watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
            show = watched and not setting.current().enclosed
        self._bar: Any = None
        if show:
            from tqdm import tqdm

            self._bar = tqdm(desc=label, total=total, unit=f" {unit}", unit_scale=total > 9999)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._bar is not None:
            if kind is None:
                self._bar.total = self._bar.n
            self._bar.close()

    def advance(self, units: int) -> None:
        if self._bar is not None:
            self._bar.total = max(self._bar.total, self._bar.n + units)
            self._bar.update(units)

    def expect(self, total: int, note: str = "") -> None:
        """Revise the total, and so the time shown."""
        if self._bar is not None:
            self._bar.total = max(total, self._bar.n)
            self._bar.set_postfix_str(note, refresh=False)
