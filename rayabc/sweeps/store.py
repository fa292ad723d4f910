"""Where a sweep's cells are kept: OUT.nc once a run ends, and OUT.nc.resume/ until then."""

import contextlib
import fcntl
import json
import os
from pathlib import Path
from typing import Any, NamedTuple, Self

import xarray as xr

from rayabc.errors import CheckpointError, InputError, StorageError
from rayabc.storage.fingerprint import differences
from rayabc.storage.journal import FileJournal, Journal
from rayabc.storage.netcdf import load, save
from rayabc.sweeps.diaries import SUFFIX
from rayabc.sweeps.records import Record
from rayabc.sweeps.table import is_sweep

_ADVICE = "use another output, or replace it with overwrite=True (--overwrite)"


class Identity(NamedTuple):
    """What cells must have in common to be stored together.

    Attributes:
        parts: The fingerprint of the code and settings.
        values: That of each swept value, by "key=label". A number's is empty.
        working_state: Parts that running changes, such as a cache. They do not count.
    """

    seed: str
    keys: list[str]
    parts: dict[str, str]
    values: dict[str, dict[str, str]]
    working_state: list[str]

    def changes_to(self, other: "Identity", *, seed_given: bool) -> list[str]:
        # An upgrade must not strand stored work.
        changed = differences(self.parts, other.parts, [*self.working_state, "rayabc"])
        for name in self.values.keys() & other.values.keys():
            changed += differences(self.values[name], other.values[name], self.working_state)
        if set(self.keys) != set(other.keys):
            changed.append(f"the swept keys (they were: {', '.join(self.keys) or 'none'})")
        if seed_given and self.seed != other.seed:
            changed.append(f"the seed (it was {self.seed})")
        return changed

    def continued_by(self, other: "Identity") -> "Identity":
        return self._replace(values=other.values | self.values)


class Store(contextlib.ExitStack):
    """The stored cells that belong with `identity`, locked against other runs while open.

    Attributes:
        result: The cells of earlier runs that ended.
        arms, cells: The arms and cells of those that did not.
    """

    def __init__(self, out: Any, identity: Identity, *, seed_given: bool, overwrite: bool) -> None:
        super().__init__()
        if out is not None and not isinstance(out, str | os.PathLike):
            raise InputError(f"out must be the path of a file, not {out!r}.")
        self.out: Any = out
        self.identity = identity
        self._seed_given, self._overwrite = seed_given, overwrite
        self.folder: Path | None = None
        self.result: xr.Dataset | None = None
        self.arms: dict[str, list[Any]] = {}
        self.cells: list[tuple[str, int, Record]] = []
        self._journal = Journal()
        self._has_work = False

    def __enter__(self) -> Self:
        if self.out is not None:
            try:
                self._open(Path(self.out).expanduser().resolve())
            except BaseException:
                self.close()
                raise
        return self

    def begin(self, arms: dict[str, list[Any]]) -> None:
        """Note what the cells to come belong to."""
        run = {"identity": self.identity._asdict(), "arms": arms, "replaces": self._overwrite}
        self._journal.add("run", json.dumps(run))

    def add(self, arm: str, replicate: int, record: Record) -> None:
        if not record.error:
            self._journal.add("cell", [arm, replicate, *record])
            self._has_work = True

    def finish(self, dataset: xr.Dataset, *, complete: bool) -> None:
        """Write the result. The work inside failed cells is kept for their next try."""
        if self.folder:
            if self.result is None or not dataset.identical(self.result):
                save(dataset, self.out)
            self._has_work = False
            self._clear(diaries=complete)

    def _open(self, path: Path) -> None:
        if path.is_dir():
            raise InputError(f"{self.out} is a folder. out must name a file, such as sweep.nc.")
        self.folder = path.with_name(f"{path.name}.resume")
        self._lock(self.folder)
        self.callback(self._tidy, self.folder)
        self._has_work = True  # until it is known that there is none
        self._journal = self.enter_context(FileJournal(self.folder / "cells"))
        runs = [json.loads(run) for run in self._journal.recall("run")]
        cells = self._journal.recall("cell")
        if not (runs and (cells or self._diaries())):
            runs, cells = [], []
        self._has_work = bool(runs)
        if runs:
            begun, replaces = Identity(**runs[-1]["identity"]), runs[-1]["replaces"]
            changed = begun.changes_to(self.identity, seed_given=self._seed_given)
            if self._overwrite and (changed or not replaces):
                runs, cells = [], []
            else:
                self._require_none(changed, f"An unfinished run in {self.out}.resume")
                self.identity, self._seed_given = begun.continued_by(self.identity), True
                self._overwrite = replaces
        if path.exists() and not self._overwrite:
            self._read_result()
        if not runs:
            self._has_work = False
            self._clear(diaries=self.result is None)
            self._journal = self.enter_context(FileJournal(self.folder / "cells"))
        self.arms = {label: values for run in runs for label, values in run["arms"].items()}
        self.cells = [(arm, replicate, Record(*record)) for arm, replicate, *record in cells]

    def _read_result(self) -> None:
        try:
            result = load(self.out)
        except StorageError as error:
            raise StorageError(f"{error} It is kept: {_ADVICE}.") from None
        if not is_sweep(result) or not _is_whole(result):
            raise CheckpointError(
                f"{self.out} is not a sweep that can go on. It is kept: {_ADVICE}."
            )
        stored = Identity(**json.loads(result.attrs["identity"]))
        changed = stored.changes_to(self.identity, seed_given=self._seed_given)
        if changed and not (result["status"].values == "ok").any():
            return
        self._require_none(changed, str(self.out))
        self.result, self.identity = result, stored.continued_by(self.identity)

    def _require_none(self, changed: list[str], holder: str) -> None:
        if changed:
            raise CheckpointError(
                f"{holder} holds cells from other code or settings. Changed: "
                f"{', '.join(changed[:8])}. It is kept: undo the change, {_ADVICE}."
            )

    def _lock(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            self.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The run that held the lock removes the folder as it ends.
            taken = not os.path.samestat(os.fstat(handle), folder.stat())
        except BlockingIOError:
            taken = True
        except OSError as error:
            raise StorageError(f"Cannot write {self.out}: {error.strerror}.") from None
        if taken:
            raise StorageError(f"Another run is writing {self.out}. Wait, or use another output.")

    def _diaries(self) -> list[Path]:
        return list(self.folder.glob(f"*{SUFFIX}")) if self.folder else []

    def _clear(self, *, diaries: bool) -> None:
        assert self.folder
        for file in [*(self._diaries() if diaries else ()), self.folder / "cells"]:
            file.unlink(missing_ok=True)

    def _tidy(self, folder: Path) -> None:
        with contextlib.suppress(OSError):
            if not self._has_work and not self._diaries():
                self._clear(diaries=False)
            folder.rmdir()


def _is_whole(result: xr.Dataset) -> bool:
    """Whether it is as a run left it, rather than a selection that was saved in its place."""
    return (
        "identity" in result.attrs
        and all(name in result for name in json.loads(result.attrs["cell_variables"]))
        and result["status"].dims == ("arm", "replicate")
        and result["replicate"].values.tolist() == list(range(result.sizes["replicate"]))
    )
