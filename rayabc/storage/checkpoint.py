"""Open a checkpoint for a run, refusing one that another run made."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rayabc import seeds
from rayabc.errors import CheckpointError, InputError
from rayabc.storage.fingerprint import PYTHON, differences, fingerprint, unequal
from rayabc.storage.journal import FileJournal, Journal

Checkpoint = str | os.PathLike[str] | Journal | None


@contextmanager
def continued(
    checkpoint: Checkpoint, parts: Mapping[str, Any], seed: Any, budget: int
) -> Iterator[tuple[Journal, int]]:
    """The journal and the seed of the run that `parts` describe."""
    if checkpoint is None or isinstance(checkpoint, Journal):
        yield checkpoint or Journal(), seeds.resolve(seed)
        return
    if not isinstance(checkpoint, str | os.PathLike):
        raise InputError(f"checkpoint must be a path, not {checkpoint!r}.")
    asked, before = seeds.resolve(seed), fingerprint(parts)
    with FileJournal(checkpoint) as journal:
        this = {"seed": str(asked), "parts": before, "python": PYTHON}
        run = journal.remember("run", lambda: this)
        working_state = [name for names in journal.recall("working state") for name in names]
        changed = differences(run["parts"], before, ignore=working_state)
        if changed and run["python"] != PYTHON:
            changed.append(f"Python (it was {run['python']}, and code is compared as compiled)")
        if seed is not None and str(asked) != run["seed"]:
            changed.append(f"seed (it was {run['seed']})")
        if budget < (earlier := max(journal.recall("budget"), default=0)):
            changed.append(f"max_simulations (it was {earlier:,}, and can only grow)")
        if changed:
            raise CheckpointError(
                f"The checkpoint {journal.path} belongs to another run. Changed: "
                f"{', '.join(changed)}. It is kept: undo the change to continue it, or delete it "
                "or choose another path to start afresh."
            )
        if budget > earlier:
            journal.add("budget", budget)
        try:
            yield journal, int(run["seed"])
        finally:
            # What the run itself changes, such as a counter or a cache, is not an edit.
            if moved := sorted(unequal(before, fingerprint(parts))):
                journal.add("working state", moved)
