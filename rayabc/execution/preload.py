"""Import heavy libraries as a process of our own starts."""

import gc
import importlib
import sys
from collections.abc import Iterable


def preload(modules: Iterable[str]) -> None:
    """What they define lives for good, so the garbage collector need never look at it.

    That saves a fifth of the time of importing them, and most of the time of exiting.
    """
    if missing := [module for module in modules if module not in sys.modules]:
        gc.disable()
        try:
            for module in missing:
                importlib.import_module(module)
            gc.freeze()
        finally:
            gc.enable()
