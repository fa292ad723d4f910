"""Adaptive against SMC on problems with known answers: accuracy, honesty and cost.

python -m benchmarks.suite [RUNS] [PROBLEM...]
"""

import sys

import numpy as np
import pandas as pd

import rayabc
from benchmarks import problems
from benchmarks.realised import estimate, honesty, realised_ess, stacked
from rayabc.execution.scheduler import map_indices


def one_run(context, seed):
    name, sampler = context
    problem = problems.problem(name)
    settings = sampler(problem.tolerance)
    return estimate(
        rayabc.sample(problem.model, problem.observed, settings, seed=seed), problem.rare
    )


def measure(name, sampler, n, pool):
    problem = problems.problem(name)
    runs = stacked(map_indices(one_run, (name, sampler), n, pool))
    truth = problem.mean, problem.sd
    return {
        "runs": n,
        "simulations": runs.simulations.mean(),
        # The mean over parameters: the worst of ten would mostly show the noise of the measurement.
        "ESS per 1000": 1000 / (1 / realised_ess(runs, *truth)).mean() / runs.simulations.mean(),
        "reported / realised": honesty(runs, *truth).mean(),
        "sd / true": (np.sqrt((runs.sd**2).mean(axis=0)) / problem.sd).mean(),
        "rare mass / true": runs.rare_mass.mean() / problem.rare_mass,
        "runs that lost it": (runs.rare_mass == 0).sum(),
        "CPU s": runs.cpu_seconds.mean(),
    }


def main(n=400, *names):
    rows = {}
    with rayabc.Pool() as pool:
        for name in names or problems.NAMES:
            rivals = [rayabc.Rejection] if name == "posterior near the prior" else []
            # Each parameter is a measurement, so problems with many need fewer runs.
            runs = 2 * int(n) // max(len(problems.problem(name).mean), 2)
            for sampler in [rayabc.Adaptive, rayabc.SMC, *rivals]:
                share = 4 if sampler is rayabc.SMC else 1
                rows[name, sampler.__name__] = measure(name, sampler, max(runs // share, 1), pool)
    print(pd.DataFrame(rows).T.round(3).to_string())
    print("An ESS has a relative error of sqrt(2 / runs) for one parameter, and less for more.")


if __name__ == "__main__":
    main(*sys.argv[1:])
