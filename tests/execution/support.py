"""Small pieces shared by the tests of execution."""

import time
from dataclasses import dataclass
from typing import Any

from rayabc.execution.executor import Task

PATIENCE = 120  # Seconds. Reached only when something is broken.


@dataclass(frozen=True)
class Apply:
    function: Any

    def run(self, context, start, stop, deadline):
        return stop, self.function(context)


def task(function, context=None):
    return Task(Apply(function), context, 0, 1, 1.0)


def call(pool, function, context=None):
    return pool.submit(task(function, context)).result(PATIENCE).value


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
