"""Environments of their own for the libraries that we compare with."""

import subprocess
import sys
import venv
from pathlib import Path

FOLDER = Path(__file__).parent.parent / ".peers"
REQUIREMENTS = {
    # With what our compiled Ricker simulator needs, so that pyABC can use it too.
    "pyabc": ["pyabc==0.13.*", "numba", "lazy-loader"],
    "elfi": ["elfi==0.8.8"],
}


def python_for(peer: str) -> Path:
    """The interpreter of the peer's environment, which is made on first use."""
    folder = FOLDER / peer
    python, ready = folder / "bin" / "python", folder / "ready"
    if not ready.exists():
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]], check=True)
        ready.touch()
    return python
