import numpy as np

import rayabc
from rayabc import seeds


def test_a_key_names_one_stream_and_no_other():
    keys = [(), (0,), (1,), (0, 0), (0, 1), (1, 0), ("a",), ("b",), ("a", 0), ("0",)]
    assert len({seeds.derive(seed, *key) for seed in (0, 1, 2**64) for key in keys}) == 30


def test_a_drawn_seed_ignores_the_users_global_generator():
    drawn = set()
    for _ in range(2):
        np.random.seed(0)
        drawn.add(seeds.resolve(None))
    assert len(drawn) == 2


def test_seedless_runs_in_a_cell_follow_the_sweeps_seed(pool):
    @rayabc.experiment(replicates=2)
    def seedless(cell):
        problem = rayabc.models.load("heights")
        runs = (rayabc.sample(*problem, max_simulations=500) for _ in range(2))
        return {"means": ("run", [run.draws.mean() for run in runs])}

    here, there = (rayabc.run(seedless, seed=1, pool=where).means for where in (None, pool))
    assert here.equals(there)
    assert np.unique(here).size == 4
