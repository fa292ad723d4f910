"""Starting and stopping a Ray that stays on this machine. Every use of Ray's internals is here."""

import logging
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import ray
from ray import _raylet
from ray._private import node, ray_constants, services, utils, worker

from rayabc.execution.threads import thread_variables

LONGEST_TEMP_ROOT = 24  # Ray puts sockets below it, and their paths end at about 100 bytes.
_AGENT_PORTS = ("METRICS_AGENT", "METRICS_EXPORT", "DASHBOARD_AGENT_LISTEN", "RUNTIME_ENV_AGENT")
_IDLE = "import os, time\nparent = os.getppid()\nwhile os.getppid() == parent > 1: time.sleep(0.3)"

DRIVER_VARIABLES = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Else `uv run` uploads the working directory.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
}
LOCAL_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback only, and no look-up of our address.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_worker_niceness": "0",  # At Ray's 15, any other busy program all but stops the workers.
    **thread_variables(1),
}


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _skip(*args: Any, **kwargs: Any) -> None:
    """Stands in for a part of Ray that is not wanted."""


def connect(address: str, **options: Any) -> None:
    """`ray.init`, uploading nothing and printing nothing."""
    with (
        _variables(DRIVER_VARIABLES),
        _replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        # Ray would print a stack dump on SIGTERM, and a page on every worker that dies.
        _replaced(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        _replaced(worker, "listen_error_messages", _skip),
    ):
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)


def _make_token() -> None:
    """Ray would make the same file on first use, but not silently."""
    file = Path.home() / ".ray" / "auth_token"
    if file.exists() or {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & set(os.environ):
        return
    with suppress(OSError):  # Another process was first, or Ray will say what is wrong.
        file.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
            print(secrets.token_hex(32), end="", file=draft, flush=True)
            os.link(draft.name, file)


def _without_agents() -> AbstractContextManager[None]:
    """The raylet's agents serve the dashboard and runtime environments, which a pool does not use.

    The raylet waits seconds for them, and on a busy machine gives up. Idle processes stand in.
    """
    start, idle = services.start_ray_process, shlex.join([sys.executable, "-IS", "-c", _IDLE])

    def start_process(command: list[str], *arguments: Any, **options: Any) -> Any:
        flags = dict(word.partition("=")[::2] for word in command)
        if agents := [flag for flag in flags if flag.endswith("_agent_command")]:
            command = [word for word in command if not word.startswith(tuple(agents))]
            command += [f"{flag}={idle}" for flag in agents]
            for port in _AGENT_PORTS:
                name = getattr(_raylet, f"{port}_PORT_NAME")
                place = flags["--session_dir"], flags["--node_id"]
                _raylet.persist_port(*place, name, -1)  # type: ignore[attr-defined]
        return start(command, *arguments, **options)

    return _replaced(services, "start_ray_process", start_process)


def _with_a_steadfast_gcs() -> AbstractContextManager[None]:
    """Batch systems send SIGTERM to every process. Ray's control server would stop answering some
    time before it exits, and a call made meanwhile hangs for a minute and then ends the driver.
    """
    start = node.Node.start_gcs_server

    def start_deaf(self: node.Node) -> None:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # A child inherits it.
        try:
            start(self)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    return _replaced(node.Node, "start_gcs_server", start_deaf)


@contextmanager
def running(cpus: int) -> Iterator[None]:
    """A Ray of our own. Linux ends its processes when the calling thread ends."""
    _make_token()
    root = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    usable = len(os.fsencode(root)) <= LONGEST_TEMP_ROOT and os.path.isdir(root)
    folder = tempfile.mkdtemp(prefix="ray", dir=root if usable else "/tmp")
    try:
        with ExitStack() as stack:
            stack.enter_context(_variables(LOCAL_VARIABLES))
            stack.enter_context(_replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))
            # The API server asks cloud metadata addresses where it is. The rest only cost time.
            for part in ("start_api_server", "start_monitor", "start_log_monitor"):
                stack.enter_context(_replaced(node.Node, part, _skip))
            # This imports a web server, only to tell the agents whether there is one.
            stack.enter_context(_replaced(utils, "get_dashboard_dependency_error", _skip))
            stack.enter_context(_without_agents())
            stack.enter_context(_with_a_steadfast_gcs())
            connect("local", num_cpus=cpus, include_dashboard=False, _temp_dir=folder)
        with _swept_if_killed(folder):
            yield
    finally:
        _stop()
        shutil.rmtree(folder, ignore_errors=True)


def _descendants(own: Any) -> list[psutil.Process]:
    found = []
    for _, process in own.live_processes():
        with suppress(psutil.Error):
            found += psutil.Process(process.pid).children(recursive=True)
    return found


@contextmanager
def _swept_if_killed(folder: str) -> Iterator[None]:
    """Ray's logs would outlive a killed driver for good."""
    # `read` returns when this process ends, and the pipe with it.
    command = ["/bin/sh", "-c", 'read _; sleep 1; rm -rf "$0"', folder]
    silent: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **silent) as sh:
        try:
            yield
        finally:
            sh.kill()


def _stop() -> None:
    """Shut down without the seconds of grace, and take along whatever the workers started."""
    kill_all = node.Node.kill_all_processes

    def kill_now(self: node.Node, **_: Any) -> None:
        descendants = _descendants(self)
        kill_all(self, check_alive=False, allow_graceful=False, wait=True)
        for descendant in descendants:
            with suppress(psutil.Error):
                descendant.kill()

    with _replaced(node.Node, "kill_all_processes", kill_now):
        ray.shutdown()


def is_local() -> bool:
    """Whether this process started the Ray that it is connected to."""
    return worker._global_node is not None and worker._global_node.is_head()


def has_died() -> bool:
    """Whether a local Ray has lost a process that it cannot do without."""
    vital = (ray_constants.PROCESS_TYPE_RAYLET, ray_constants.PROCESS_TYPE_GCS_SERVER)
    own = worker._global_node
    return own is not None and any(kind in vital for kind, _ in own.dead_processes())


def session_folder() -> str:
    """Where this node's Ray keeps its files. A local Ray's is removed when it ends."""
    assert worker._global_node
    return worker._global_node.get_session_dir_path()


def cpu_quota() -> float:
    return utils.get_num_cpus(override_docker_cpu_warning=True)
