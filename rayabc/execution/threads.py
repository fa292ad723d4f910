"""How many threads the numerical libraries may use."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

import threadpoolctl


def thread_variables(threads: int) -> dict[str, str]:
    libraries = ("OMP", "OPENBLAS", "MKL", "NUMBA")
    return {f"{library}_NUM_THREADS": str(threads) for library in libraries}


def one_thread() -> AbstractContextManager[Any]:
    """Threads would change the order of sums, so that workers and this process disagreed."""
    return _libraries(len(sys.modules)).limit(limits=1, user_api="blas")


@lru_cache(maxsize=1)
def _libraries(_modules_loaded: int) -> threadpoolctl.ThreadpoolController:
    """The search takes milliseconds, and only an import can change what it finds."""
    return threadpoolctl.ThreadpoolController()
