"""Results go to standard output, and everything else to standard error."""

import shutil
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# A user's labels must not steer the terminal.
_VISIBLE = {c: f"\\x{c:02x}" for c in (*range(32), *range(127, 160)) if chr(c) not in "\n\t"}


def say(text: str = "") -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(
        text.translate(_VISIBLE).encode(encoding, "backslashreplace").decode(encoding), flush=True
    )


def note(text: str) -> None:
    print(text.translate(_VISIBLE), file=sys.stderr, flush=True)


def print_table(frame: "pd.DataFrame", labels: int = 1) -> None:
    """Print every row and column.

    Too wide for a terminal, it is cut into blocks that each repeat the first `labels` columns.
    """
    from rich.cells import cell_len

    from rayabc.sweeps.table import as_text

    columns = []
    for index, (heading, values) in enumerate(as_text(frame).items()):
        texts = [" ".join(str(text).translate(_VISIBLE).split()) for text in (heading, *values)]
        widths = list(map(cell_len, texts))
        gaps = [" " * (most - width) for most in [max(widths)] for width in widths]
        pairs = zip(texts, gaps, strict=True) if index < labels else zip(gaps, texts, strict=True)
        columns.append(list(map("".join, pairs)))
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    blocks = [columns[: labels + 1]]
    for column in columns[labels + 1 :]:
        if sum(cell_len(other[0]) + 2 for other in blocks[-1]) + cell_len(column[0]) > room:
            blocks.append(columns[:labels])
        blocks[-1].append(column)
    lines = [["  ".join(row).rstrip() for row in zip(*block, strict=True)] for block in blocks]
    say("\n\n".join(map("\n".join, lines)))
