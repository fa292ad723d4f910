"""A dataset that prints as its verdict."""

import html
import textwrap

import xarray as xr

_WIDTH = 96


class Readable(xr.Dataset):
    """Shows `attrs["verdict"]`. A selection from it shows its numbers, like any dataset."""

    __slots__ = ("_whole",)

    @classmethod
    def of(cls, dataset: xr.Dataset) -> "Readable":
        readable = cls(dataset.data_vars, dataset.coords, dataset.attrs)
        readable._whole = True
        return readable

    def _verdict(self) -> str:
        text = str(self.attrs.get("verdict", "")) if hasattr(self, "_whole") else ""
        return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)

    def __repr__(self) -> str:
        if not (verdict := self._verdict()):
            return super().__repr__()
        lines = [*verdict.split("\n"), "", f"Variables: {', '.join(map(str, self.data_vars))}"]
        return "\n".join(textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in lines)

    def _repr_html_(self) -> str:
        numbers = super()._repr_html_()
        if not (verdict := self._verdict()):
            return numbers
        return (
            f'<div style="white-space: pre-wrap; max-width: 50em">{html.escape(verdict)}</div>'
            f"<details><summary>The numbers</summary>{numbers}</details>"
        )
