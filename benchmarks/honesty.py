"""Every sampler's realised and reported ESS on `ricker_chaotic`, at the working tolerance.

python -m benchmarks.honesty [RUNS] [SAMPLER...]
"""

import sys
import warnings

import pandas as pd

import rayabc
from benchmarks import problems
from benchmarks.realised import honesty, realised_ess, stacked
from benchmarks.suite import one_run
from rayabc.execution.scheduler import map_indices

SAMPLERS = {
    "Adaptive": rayabc.Adaptive,
    "SMC": rayabc.SMC,
    "MCMC": rayabc.MCMC,
    "Rejection": lambda tolerance: rayabc.Rejection(tolerance, n_draws=200),
}


def main(n=1000, *names):
    ricker, rows = problems.problem("ricker_chaotic"), {}
    truth = ricker.mean, ricker.sd
    warnings.simplefilter("ignore", rayabc.RayABCWarning)
    with rayabc.Pool() as pool:
        for name in names or SAMPLERS:
            count = int(n) // (3 if name == "MCMC" else 1)  # its runs take longest
            runs = stacked(map_indices(one_run, ("ricker_chaotic", SAMPLERS[name]), count, pool))
            columns = {
                "runs": [count] * 2,
                "ESS per 1000": 1000 * realised_ess(runs, *truth) / runs.simulations.mean(),
                "reported / realised": honesty(runs, *truth),
                "sd / true": runs.sd.mean(axis=0) / ricker.sd,
            }
            rows[name] = pd.DataFrame(columns, index=ricker.model.prior.names)
    print(pd.concat(rows).round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
