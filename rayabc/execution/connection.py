"""The one connection to Ray that a process can have, shared by its pools."""

import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from urllib.parse import urlsplit

import ray

from rayabc.errors import InputError, RayABCError, WorkerError
from rayabc.execution import local_ray

REACH_SECONDS = 5


class _Keeper(threading.Thread):
    """Holds a connection open.

    Ray's processes die with the thread that started them, and on the main thread Ray would
    take over SIGTERM. So it gets a thread of its own.
    """

    def __init__(self, connection: AbstractContextManager[None]) -> None:
        super().__init__(name="rayabc-ray", daemon=True)
        self._connection = connection
        self.opened: Future[None] = Future()
        self.unwanted = threading.Event()
        self.users = 0

    def run(self) -> None:
        try:
            with self._connection:
                self.opened.set_result(None)
                self.unwanted.wait()
        except Exception as error:
            if self.opened.done():
                raise
            self.opened.set_exception(error)


_lock = threading.Lock()
_keeper: _Keeper | None = None


@contextmanager
def connected(address: str | None, local_cpus: int) -> Iterator[None]:
    """Use the Ray that is there, else join `address`, else start one. Undo only what was done."""
    global _keeper
    with _lock:
        if ray.is_initialized():
            _check_same_ray(address)
        else:
            _keeper = _open(address, local_cpus)
        keeper = _keeper
        if keeper:
            keeper.users += 1
    try:
        yield
    finally:
        with _lock:
            if keeper:
                keeper.users -= 1
            if keeper and not keeper.users:
                keeper.unwanted.set()
                keeper.join()
                _keeper = None


def _open(address: str | None, local_cpus: int) -> _Keeper:
    local = address in (None, "local")
    keeper = _Keeper(local_ray.running(local_cpus) if local else _joined(str(address)))
    keeper.start()
    try:
        keeper.opened.result()
    except RayABCError:
        raise
    except Exception as error:
        action = "start a local Ray" if local else f"join the Ray cluster at {address!r}"
        raise WorkerError(f"Could not {action}: {error}") from error
    return keeper


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if address != "auto":
        _check_reachable(address)
    try:
        local_ray.connect(address)
        yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself goes on trying a wrong address for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if "://" in address or not host or not port:
        raise InputError(
            f"The Ray address must be 'auto' or the head's HOST:PORT, not {address!r}. A pool "
            "runs on a node of its cluster; from elsewhere, use `ray job submit` or `ray exec`."
        )
    try:
        socket.create_connection((host, port), REACH_SECONDS).close()
    except OSError as error:
        raise WorkerError(f"No Ray cluster answers at {address}: {error}.") from None


def _check_same_ray(address: str | None) -> None:
    if address is None:
        return
    present = ray.get_runtime_context().gcs_address
    if local_ray.is_local():
        same = address in ("local", present) or (address == "auto" and _keeper is None)
    else:
        same = address == "auto" or address.rpartition(":")[2] == present.rpartition(":")[2]
    if not same:
        raise InputError(
            f"This process is connected to the Ray at {present}, so it cannot also use "
            f"{address!r}. Close the other pools, or call ray.shutdown(), first."
        )
