"""Small pieces shared by the tests of execution."""

import os
import signal
import subprocess
import sys
import textwrap
import time
import zlib
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from rayabc.execution.executor import Task

ROOT = Path(__file__).parents[2]
PATIENCE = 180  # Seconds. Reached only when something is broken.


@dataclass(frozen=True)
class Apply:
    function: Any

    def run(self, context, start, stop, deadline):
        return stop, self.function(context)


def task(function, context=None):
    return Task(Apply(function), context, 0, 1, 1.0)


def call(pool, function, context=None):
    return pool.submit(task(function, context)).result(PATIENCE).value


def until(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


@contextmanager
def started(code, folder, *arguments, prefix=(), **variables):
    """A user's script, running in a process group of its own, as a shell would start it."""
    script = f"script{zlib.crc32(code.encode())}.py"
    if not (folder / script).exists():  # Another process may be reading it.
        write_files(folder, {script: code})
    process = psutil.Popen(
        [*prefix, sys.executable, "-u", script, *map(str, arguments)],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT), **variables},
        text=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A test run in the background of a shell would pass on its deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finish(process, status=0):
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, f"{out}\n{err}"
    return out, err


def run(code, folder, *arguments, **options):
    with started(code, folder, *arguments, **options) as process:
        return finish(process)


def expect(process, line):
    found = process.stdout.readline().strip()
    assert found == line, found or process.stderr.read()
