"""An executable as a simulator."""

import hashlib
import inspect
import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rayabc import validation
from rayabc.errors import InputError, RayABCWarning

_PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)\}")
_ERROR_OUTPUT_SHOWN = 2000

Name = str | os.PathLike[str]


class ProgramError(RuntimeError):
    """The program failed, or its output cannot be read."""


class ProgramTimeout(ProgramError, TimeoutError):
    """The program ran past its time limit."""


class Program:
    """A simulator that runs `command` once per simulation, in a scratch folder, with no shell.

    In `Program(["Rscript", "grow.R", "{rate}", "{seed}"])`, `{rate}` stands for that parameter
    and `{seed}` for a number from 1 to 2**31 - 1 drawn from the simulation's generator. Words
    that name existing files are made absolute. `files` are copied into the scratch folder.

    The data are the numbers that the program prints, or that it writes to the file `output`.
    For any other format, `read` takes the path of that output and returns the data.
    """

    def __init__(
        self,
        command: Sequence[Name | float],
        *,
        output: str | None = None,
        read: Callable[[Path], Any] | None = None,
        files: Sequence[Name] = (),
        timeout: float = 3600,
    ) -> None:
        if os.name != "posix":
            raise InputError("Program needs Linux or macOS. On Windows, run it inside WSL.")
        if isinstance(command, str | os.PathLike) or not command:
            raise InputError(
                "command must be a list of words, such as ['Rscript', 'grow.R', '{rate}', "
                f"'{{seed}}'], not {command!r}. No shell is there to split it."
            )
        if output is not None and (Path(output).is_absolute() or ".." in Path(output).parts):
            raise InputError(f"output must name a file inside the scratch folder, not {output!r}.")
        if read is not None and not callable(read):
            raise InputError(f"read must be a function of a path, not {read!r}.")
        executable, *words = map(str, command)
        if (found := shutil.which(executable)) is None:
            raise InputError(f"{executable!r} is not an executable file, nor a program on PATH.")
        self.command = [os.path.abspath(found)] + [
            os.path.abspath(word) if word != output and os.path.isfile(word) else word
            for word in words
        ]
        listed = [files] if isinstance(files, str | os.PathLike) else files
        self.files = [os.path.abspath(file) for file in listed]
        for file in self.files:
            if not os.path.isfile(file):
                raise InputError(f"files lists {file}, which is not a file.")
        self.output, self.read = output, read
        self.timeout = validation.number("timeout", timeout, above=0)
        # Through these, a checkpoint notices that the program was edited.
        self.digests = [_digest(word) for word in self.command + self.files if os.path.isfile(word)]
        # The placeholders as arguments, so that a model checks them against its prior.
        names = dict.fromkeys([*_PLACEHOLDER.findall(" ".join(self.command[1:])), "rng"])
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY) for n in names if n != "seed"]
        )
        if not any("{seed}" in word for word in words):
            message = "The command has no {seed}, so its simulations may repeat or be unrepeatable."
            warnings.warn(message, RayABCWarning, stacklevel=2)

    def __repr__(self) -> str:
        return f"Program({self.command!r})"

    def __call__(self, /, *, rng: np.random.Generator, **parameters: Any) -> Any:
        self.__signature__.bind(rng=rng, **parameters)
        if any(np.ndim(value) for value in parameters.values()):
            raise InputError("A Program makes one simulation per call. Leave out vectorized=True.")
        values = {name: str(value) for name, value in parameters.items()}
        values["seed"] = str(rng.integers(1, 2**31))
        command = self.command[:1] + [
            _PLACEHOLDER.sub(lambda match: values[match[1]], word) for word in self.command[1:]
        ]
        with tempfile.TemporaryDirectory(prefix="rayabc-") as name:
            folder = Path(name)
            (folder / "work").mkdir()
            for file in self.files:
                shutil.copy(file, folder / "work")
            reply = _supervised(command, folder, self.timeout)
            if reply:
                kind = ProgramTimeout if reply.get("late") else ProgramError
                raise kind(_account(reply["fault"], command, folder))
            path = folder / "work" / self.output if self.output else folder / "stdout"
            if not path.is_file():
                raise ProgramError(_account(f"did not write {self.output}", command, folder))
            if self.read:
                return self.read(path)
            try:
                return _numbers(path)
            except ValueError as error:
                fault = f"gave no table of numbers ({error}); other formats need read="
                raise ProgramError(_account(fault, command, folder)) from None


def _digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _numbers(path: Path) -> np.ndarray:
    """Lines of numbers as an array, of one dimension if there is one line or one column."""
    lines = path.read_text(errors="replace").splitlines()
    rows = [
        [math.nan if word == "NA" else float(word) for word in re.split(r"\s*,\s*|\s+", line)]
        for line in map(str.strip, lines)
        if line and not line.startswith("#")
    ]
    if not rows:
        raise ValueError("it is empty")
    if len(set(map(len, rows))) > 1:
        raise ValueError("its lines differ in length")
    return np.atleast_1d(np.squeeze(rows))


def _account(fault: str, command: list[str], folder: Path) -> str:
    text = f"The program {fault}.\nCommand: {shlex.join(command)}"
    # Some programs, SLiM among them, report their errors on standard output.
    for stream, label in (("stderr", "Its error output"), ("stdout", "Its output")):
        with open(folder / stream, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _ERROR_OUTPUT_SHOWN))
            tail = file.read().decode(errors="replace").strip()
        if tail:
            shown = "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in tail)
            return f"{text}\n{label} ended with:\n{shown}"
    return text


class _Supervisor:
    """The caller's end of `supervisor.py`, which exits when this object or its process does."""

    def __init__(self) -> None:
        script = Path(__file__).with_name("supervisor.py")
        launcher = subprocess.Popen(
            [sys.executable, "-P", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd="/"
        )
        launcher.wait()
        assert launcher.stdin and launcher.stdout
        self.requests, self.replies = launcher.stdin, launcher.stdout

    def __del__(self) -> None:
        self.requests.close()
        self.replies.close()


_local = threading.local()
if os.name == "posix":  # A forked child must not hold its parent's pipe open, or share it.
    os.register_at_fork(after_in_child=lambda: vars(_local).clear())


def _supervised(command: list[str], folder: Path, timeout: float) -> dict[str, Any]:
    supervisor = vars(_local).pop("supervisor", None) or _Supervisor()
    request = {"command": command, "folder": str(folder), "env": {**os.environ}, "timeout": timeout}
    try:
        supervisor.requests.write(json.dumps(request).encode() + b"\n")
        supervisor.requests.flush()
        if not (reply := supervisor.replies.readline()):
            raise ProgramError("The process that supervises the program was ended from outside.")
    except BaseException:
        supervisor.requests.close()
        supervisor.replies.read()  # Returns once the program has been ended.
        raise
    _local.supervisor = supervisor
    return json.loads(reply)
