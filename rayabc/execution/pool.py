"""Long-lived Ray actors, on this machine or on a cluster."""

import atexit
import math
import os
import threading
import time
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, NoReturn, Self

from rayabc import validation
from rayabc.errors import InputError, WorkerError
from rayabc.execution.executor import Done, Executor, InProcess, Task
from rayabc.execution.needs import Needs
from rayabc.execution.parcels import Packer
from rayabc.limits import MAX_WORKERS
from rayabc.simulation import setting

if TYPE_CHECKING:
    from rayabc.execution.dispatcher import Dispatcher


class Pool(Executor):
    """Workers for simulations. Use it in `with`, or let it start on first use and `close` it.

    Args:
        workers: How many. By default one for each core, or on a cluster as many as the work can
            use and the autoscaler will give. 0 runs everything in this process, without Ray.
        address: The cluster to join: "auto" or its head's "HOST:PORT". By default the Ray that
            this process is connected to, else `RAY_ADDRESS`, else a new local Ray.
        cpus: CPUs for each worker, and so the threads that its numerical libraries use.
        memory: Bytes to reserve for each worker.
        gpus: GPUs for each worker.
        resources: Ray custom resources for each worker.
    """

    def __init__(
        self,
        workers: int | None = None,
        *,
        address: str | None = None,
        cpus: float = 1,
        memory: float | None = None,
        gpus: float = 0,
        resources: Mapping[str, float] | None = None,
    ) -> None:
        if workers is not None:
            workers = validation.count("workers", workers, least=0, most=MAX_WORKERS)
        if address is not None and not (isinstance(address, str) and address):
            raise InputError(f"address must be 'auto' or 'HOST:PORT', not {address!r}.")
        if workers == 0 and address is not None:
            raise InputError("workers=0 runs in this process, so it cannot have an address.")
        self._workers, self._address = workers, address
        self._needs = Needs.checked(cpus, memory, gpus, resources)
        self._lock = threading.Lock()
        self._dispatcher: Dispatcher | None = None
        self._packer: Packer | None = None
        self._closed = False

    @property
    def in_process(self) -> bool:
        return self._workers == 0

    @property
    def workers(self) -> int:
        """Workers that are running or about to. At least 1, unless the pool is in process."""
        return 0 if self.in_process else self._started().crew.size

    @property
    def ready(self) -> int:
        """Workers that have started and are not known to be lost."""
        return 0 if self.in_process else self._started().crew.ready

    def start(self) -> None:
        """Start Ray or join it, and ask for workers, without waiting for them."""
        if not self.in_process:
            self._started()

    def wait(self, workers: int | None = None, timeout: float = math.inf) -> Self:
        """Start, and return once that many workers are ready; by default `self.workers`."""
        deadline = time.monotonic() + validation.number("timeout", timeout, least=0)
        if workers is not None:
            most = math.inf if self._workers is None else self._workers
            workers = validation.count("workers", workers, least=0, most=most)
        while self.ready < (wanted := self.workers if workers is None else workers):
            if time.monotonic() > deadline:
                raise WorkerError(f"{self.ready} of {wanted} workers are ready after {timeout} s.")
            self._started().awaited_until = time.monotonic() + 1
            time.sleep(0.02)
        return self

    def submit(self, task: Task) -> Future[Done]:
        if self.in_process:
            return InProcess().submit(task)
        from rayabc.execution.dispatcher import Job

        dispatcher = self._started()
        with self._lock:
            packer = self._packer = self._packer or Packer(same_machine=dispatcher.crew.local)
        context = packer.pack(task.context, is_context=True)
        job = Job(task, context, packer.pack(task.work, is_context=False), Future(), self)
        dispatcher.submit(job)
        return job.future

    def abandon(self, future: Future[Done]) -> None:
        if self._dispatcher:
            self._dispatcher.abandon(future)

    def close(self) -> None:
        """End the workers, and Ray too if pools started it and this is the last of them."""
        with self._lock:
            dispatcher, self._dispatcher, self._packer = self._dispatcher, None, None
            self._closed = True
        if dispatcher:
            _finish(dispatcher)

    def _started(self) -> "Dispatcher":
        with self._lock:
            if self._closed:
                raise WorkerError("The pool is closed.")
            dispatcher = self._dispatcher = self._dispatcher or self._launch()
        dispatcher.opened.result()
        if dispatcher.failure:
            raise dispatcher.failure
        return dispatcher

    def _launch(self) -> "Dispatcher":
        if setting.current().on_worker:
            raise InputError("A Pool cannot be started inside another pool's worker.")
        import ray

        from rayabc.execution.dispatcher import Dispatcher

        inherited = None if ray.is_initialized() else os.environ.get("RAY_ADDRESS") or None
        dispatcher = Dispatcher(self._workers, self._address or inherited, self._needs)
        dispatcher.start()
        weakref.finalize(self, dispatcher.stop).atexit = False
        # Registered after Ray's own exit handler, and so run before it.
        atexit.register(_finish_if_alive, weakref.ref(dispatcher))
        return dispatcher

    def __enter__(self) -> Self:
        self._closed = False
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *details: Any) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a pool belongs to the process that made it")

    def __repr__(self) -> str:
        address = f", address={self._address!r}" if self._address else ""
        return f"Pool(workers={self._workers}{address})"


def _finish(dispatcher: "Dispatcher") -> None:
    dispatcher.stop()
    if dispatcher is not threading.current_thread():
        dispatcher.join()


def _finish_if_alive(reference: "weakref.ref[Dispatcher]") -> None:
    if dispatcher := reference():
        _finish(dispatcher)
