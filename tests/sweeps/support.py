"""Small pieces shared by the tests of sweeps."""

from dataclasses import dataclass
from pathlib import Path

from scipy import stats

import rayabc


@dataclass(frozen=True)
class Tally:
    """Notes what was run, from any process."""

    path: Path

    def note(self, *words):
        with self.path.open("a") as file:
            file.write(" ".join(map(str, words)) + "\n")

    def take(self):
        """The notes since the last call, sorted."""
        self.path.touch()
        lines = self.path.read_text().splitlines()
        self.path.write_text("")
        return sorted(lines)


def noisy(mu, rng):
    return rng.normal(mu, 1)


MODEL = rayabc.Model({"mu": stats.norm(0, 2)}, noisy, vectorized=True, scale=None, batch_size=100)


def cell_of(function, **settings):
    """The one cell of a sweep of `function`."""
    return rayabc.run(rayabc.experiment(function, **settings), seed=1).isel(arm=0, replicate=0)
