"""An append-only record of finished work. It holds data only, so opening one runs no code.

After a header line, each entry is its length, its CRC-32, and a MessagePack pair of a key and a
record. Records are made of numbers, text, lists, mappings with text keys, and NumPy arrays.
"""

import contextlib
import fcntl
import os
import shutil
import struct
import time
import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import msgpack
import numpy as np

from rayabc.errors import CheckpointError, RayABCWarning, StorageError
from rayabc.version import FORMAT_VERSION

_MAGIC = b"rayabc checkpoint, format_version "
_FRAME = struct.Struct("<QI")
_SYNC_SECONDS = 2.0


class Journal:
    """Keeps nothing. A subclass that keeps what is added lets a run go on where it stopped."""

    def recall(self, key: str) -> list[Any]:
        """The records that earlier runs added under `key`, oldest first."""
        return []

    def add(self, key: str, record: Any) -> None:
        pass

    def remember(self, key: str, decide: Callable[[], Any]) -> Any:
        """What an earlier run decided, or else a new decision. None is not a decision."""
        if earlier := self.recall(key):
            return earlier[0]
        if (decision := decide()) is not None:
            self.add(key, decision)
        return decision

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class FileJournal(Journal):
    """A journal on disk, locked while it is open."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._records: dict[str, list[Any]] = defaultdict(list)
        self._synced = time.monotonic()
        with self._explained(), contextlib.ExitStack() as on_failure:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = on_failure.enter_context(self.path.open("a+b", buffering=0))
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._read()
            on_failure.pop_all()

    def recall(self, key: str) -> list[Any]:
        return self._records.get(key, [])

    def add(self, key: str, record: Any) -> None:
        payload = pack([key, record])
        with self._explained():
            self._append(_FRAME.pack(len(payload), zlib.crc32(payload)) + payload)
            if time.monotonic() - self._synced > _SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()

    def __exit__(self, *_: object) -> None:
        with self._explained(), self._file:
            os.fsync(self._file.fileno())

    def _append(self, data: bytes) -> None:
        end = self._file.seek(0, os.SEEK_END)
        try:
            while data:
                data = data[self._file.write(data) :]
        except BaseException:
            self._file.truncate(end)
            raise

    def _read(self) -> None:
        header = b"%s%d\n" % (_MAGIC, FORMAT_VERSION)
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            first = file.readline(100)
            if first != header:
                self._begin(first, header)
                return
            good = file.tell()
            while len(frame := file.read(_FRAME.size)) == _FRAME.size:
                length, checksum = _FRAME.unpack(frame)
                payload = file.read(min(length, size))
                if not length or len(payload) != length or zlib.crc32(payload) != checksum:
                    break
                try:
                    key, record = unpack(payload)
                    self._records[key].append(record)
                except (TypeError, ValueError):
                    raise self._foreign() from None
                good = file.tell()
            if file.tell() < size:
                self._keep_damaged_copy()
        self._file.truncate(good)

    def _begin(self, found: bytes, header: bytes) -> None:
        if header.startswith(found):
            self._file.truncate(0)
            self._append(header)
        elif found.startswith(_MAGIC):
            raise CheckpointError(f"{self.path} is from a newer rayabc. Upgrade to continue it.")
        else:
            raise self._foreign()

    def _foreign(self) -> CheckpointError:
        return CheckpointError(f"{self.path} is not a rayabc checkpoint. It is left as it was.")

    def _keep_damaged_copy(self) -> None:
        copy = shutil.copyfile(self.path, f"{self.path}.damaged")
        warnings.warn(
            f"{self.path} is damaged before its end. The work after the damage is done again, "
            f"and the file as it was is kept as {copy}.",
            RayABCWarning,
            stacklevel=2,
        )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            raise StorageError(f"Another run is using {self.path}.") from None
        except OSError as error:
            raise StorageError(
                f"Cannot write the checkpoint {self.path}: {error.strerror}. "
                "What it already holds is safe."
            ) from None


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_pack_numpy)


def unpack(payload: bytes) -> Any:
    return msgpack.unpackb(payload, ext_hook=_unpack_array)


def _pack_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise TypeError(f"A journal cannot hold {value!r:.100}.")
    return msgpack.ExtType(1, msgpack.packb([value.dtype.str, value.shape, value.tobytes()]))


def _unpack_array(_code: int, payload: bytes) -> np.ndarray:
    dtype, shape, content = msgpack.unpackb(payload)
    return np.frombuffer(bytearray(content), dtype).reshape(shape)
