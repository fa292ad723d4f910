"""The work inside long cells: a journal for each, until the cell is done."""

import hashlib
import threading
from collections import defaultdict
from pathlib import Path
from typing import Any, Self

from rayabc.storage.journal import FileJournal, Journal, unpack
from rayabc.sweeps.calls import Answers, Request

SUFFIX = ".cell"


class Diaries:
    """By a cell's address: its answered calls, and the work of the call under way.

    With no `folder`, nothing outlives this object. Any thread may use it.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._stored = {file.name for file in folder.glob(f"*{SUFFIX}")} if folder else set()
        self._answers: dict[str, Answers] = defaultdict(dict)
        self._open: dict[str, Journal] = {}
        self._lock = threading.RLock()
        self._closed = False

    @property
    def on_disk(self) -> bool:
        return self._folder is not None

    @property
    def empty(self) -> bool:
        return not (self._stored or self._answers)

    def answers(self, address: str) -> Answers:
        with self._lock:
            if address not in self._answers and _file_name(address) in self._stored:
                journal = self._journal(address)
                known = self._answers[address]
                for entry in journal.recall("begun"):
                    known |= {entry["number"]: None, **dict(entry["answers"])}
                known |= dict(journal.recall("answer"))
                self._release(address)
            return dict(self._answers.get(address, {}))

    def begin(self, address: str, request: Request) -> None:
        """Keep what came with a request, in one entry: part of it would be no use."""
        entry = {
            "number": request.number,
            "answers": list(request.answers.items()),
            "records": request.records,
        }
        with self._lock:
            self.add(address, "begun", entry)
            self._answers[address] |= {request.number: None, **request.answers}

    def journal(self, address: str, request: Request) -> Journal:
        """The checkpoint of a call that has begun."""
        with self._lock:
            stored = self._journal(address)
        entries = [entry for entry in stored.recall("begun") if entry["number"] == request.number]
        brought = entries[0]["records"] if entries else request.records
        return _CallJournal(self, address, f"{request.number} ", brought, stored)

    def answer(self, address: str, number: int, answer: bytes) -> None:
        with self._lock:
            self.add(address, "answer", [number, answer])
            self._answers[address][number] = answer
            self._release(address)

    def refuse(self, address: str, number: int, error: Exception) -> None:
        """An error is not stored, so that the next run tries again."""
        with self._lock:
            self._answers[address][number] = error
            self._release(address)

    def add(self, address: str, key: str, record: Any) -> None:
        with self._lock:
            self._journal(address).add(key, record)

    def close(self, address: str, *, discard: bool) -> None:
        with self._lock:
            self._release(address)
            self._answers.pop(address, None)
            if discard and self._folder and (name := _file_name(address)) in self._stored:
                self._stored.remove(name)
                (self._folder / name).unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            for address in list(self._open):
                self._release(address)

    def _journal(self, address: str) -> Journal:
        if self._closed or self._folder is None:
            return Journal()
        if address not in self._open:
            self._open[address] = FileJournal(self._folder / _file_name(address))
            self._stored.add(_file_name(address))
        return self._open[address]

    def _release(self, address: str) -> None:
        if journal := self._open.pop(address, None):
            journal.__exit__()


class _CallJournal(Journal):
    def __init__(
        self,
        diaries: Diaries,
        address: str,
        prefix: str,
        brought: dict[str, list[bytes]],
        stored: Journal,
    ) -> None:
        self._diaries, self._address, self._prefix = diaries, address, prefix
        self._brought, self._stored = brought, stored

    def recall(self, key: str) -> list[Any]:
        return [*map(unpack, self._brought.get(key, ())), *self._stored.recall(self._prefix + key)]

    def add(self, key: str, record: Any) -> None:
        self._diaries.add(self._address, self._prefix + key, record)


def _file_name(address: str) -> str:
    return hashlib.blake2b(address.encode(), digest_size=12).hexdigest() + SUFFIX
