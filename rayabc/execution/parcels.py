"""Pickling each context and work once, and sending it to each worker once."""

import hashlib
import threading
from collections import OrderedDict
from typing import Any

from rayabc.execution import pickling

MOST_PARCELS = 128
MOST_BYTES = 256 * 2**20


class Parcel:
    """A pickled object, known by its content."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.key = hashlib.sha256(data).digest()[:16]
        self.stored: Any = None  # Its reference in Ray's object store, once it is there.


class Recent:
    """Keys in order of use, bounded in number and in bytes. The last two always stay."""

    def __init__(self) -> None:
        self._sizes: OrderedDict[Any, int] = OrderedDict()
        self._total = 0

    def touch(self, key: Any, size: int) -> bool:
        """Mark `key` as just used, and say whether it is new."""
        if key in self._sizes:
            self._sizes.move_to_end(key)
            return False
        self._sizes[key] = size
        self._total += size
        return True

    def trim(self) -> list[Any]:
        """Drop the oldest keys that no longer fit, and return them."""
        dropped = []
        while len(self._sizes) > (2 if self._total > MOST_BYTES else MOST_PARCELS):
            key, size = self._sizes.popitem(last=False)
            self._total -= size
            dropped.append(key)
        return dropped


class Packer:
    """Remembers recent objects by identity. It holds on to them, so that no id is reused."""

    def __init__(self, *, same_machine: bool) -> None:
        self._same_machine = same_machine
        self._lock = threading.Lock()
        self._recent = Recent()
        self._packed: dict[int, tuple[Any, Parcel]] = {}

    def pack(self, value: Any, *, is_context: bool) -> Parcel:
        with self._lock:
            if id(value) not in self._packed:
                data = pickling.dump(value, same_machine=is_context and self._same_machine)
                self._packed[id(value)] = value, Parcel(data)
            _, parcel = self._packed[id(value)]
            self._recent.touch(id(value), len(parcel.data))
            for key in self._recent.trim():
                del self._packed[key]
            return parcel
