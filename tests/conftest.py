"""Keeps the tests away from the user's own Ray, and shares one pool among them."""

import os
import shutil
import signal
import tempfile

import pytest

import rayabc

# A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_home():
    # Directly under /tmp, because Ray's socket paths must be short.
    home = tempfile.mkdtemp(prefix="abc", dir="/tmp")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            patch.delenv(name)
        patch.setenv("HOME", home)
        patch.setenv("RAY_TMPDIR", home)
        yield home
    shutil.rmtree(home, ignore_errors=True)


@pytest.fixture(scope="session")
def pool(private_home):
    """Two workers on a real local Ray. A test that needs its own Ray runs a subprocess."""
    with rayabc.Pool(workers=2) as shared:
        yield shared
