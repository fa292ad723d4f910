"""A process that runs programs for `rayabc.Program`, and outlives its caller to clean up.

It reads one JSON request per line and answers each with one line. When its input closes, however
the caller ended, it ends the program and all that the program started, and removes its folder.
It is run as a script and imports nothing of rayabc, so that it starts quickly.
"""

import contextlib
import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

MAX_OUTPUT_BYTES = 1_000_000_000
_PR_SET_CHILD_SUBREAPER = 36


def serve() -> None:
    if os.fork():  # Leave the caller's family, which Ray kills along with a worker.
        os._exit(0)
    os.setsid()
    if sys.platform == "linux":  # Adopt the program's orphans, even those of another session.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    alarm, ring = os.pipe()
    os.set_blocking(ring, False)
    signal.set_wakeup_fd(ring)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    folder = None
    try:
        for line in sys.stdin:
            request = json.loads(line)
            folder = Path(request["folder"])
            reply = _run(request["command"], folder, request["env"], request["timeout"], alarm)
            os.write(sys.stdout.fileno(), json.dumps(reply).encode() + b"\n")
    except BrokenPipeError:
        pass
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)


def _run(
    command: list[str], folder: Path, env: dict[str, str], timeout: float, alarm: int
) -> dict[str, Any]:
    with open(folder / "stdout", "wb") as out, open(folder / "stderr", "wb") as err:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder / "work",
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            return {"fault": f"could not be started: {error}"}
        deadline = time.monotonic() + timeout
        try:
            while process.poll() is None:
                if (left := deadline - time.monotonic()) <= 0:
                    return {"fault": f"ran past its time limit of {timeout:g} s", "late": True}
                if out.tell() + err.tell() > MAX_OUTPUT_BYTES:
                    return {"fault": f"printed more than {MAX_OUTPUT_BYTES // 10**6:,} MB"}
                ready = select.select([alarm, sys.stdin], [], [], min(left, 0.1))[0]
                if sys.stdin in ready:  # No request comes during a run, so the caller is gone.
                    sys.exit()
                if ready:
                    os.read(alarm, 4096)
        finally:
            _end_family(process)
    if process.returncode < 0:
        return {"fault": f"was ended by a signal ({signal.strsignal(-process.returncode)})"}
    return {"fault": f"exited with status {process.returncode}"} if process.returncode else {}


def _end_family(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    with contextlib.suppress(ChildProcessError):  # Raised once no child is left.
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                import psutil

                for orphan in psutil.Process().children(recursive=True):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        orphan.kill()


if __name__ == "__main__":
    serve()
