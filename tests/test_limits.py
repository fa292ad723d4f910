"""Past each stated limit comes a refusal, and not an attempt that eats the machine's memory."""

import subprocess
import sys

SCRIPT = """
import resource

import numpy as np
from scipy import stats

import rayabc

model, observed = rayabc.models.load("heights")
rayabc.sample(model, observed, max_simulations=2000)
with open("huge.csv", "wb") as file:
    file.truncate(50 * 2**30)
wide = rayabc.Model({"x": stats.norm()}, lambda x: np.zeros(10**7))
sweep = rayabc.experiment(arms={"a": range(2000)})(lambda cell, a, b=0: {"x": a})
cases = {
    "parameters": lambda: rayabc.Model({f"x{i}": stats.norm for i in range(10**5)}, print),
    "summaries": lambda: rayabc.sample(wide, np.zeros(10**7)),
    "draws": lambda: rayabc.sample(model, observed, rayabc.Rejection(rate=1, n_simulations=10**12)),
    "particles": lambda: rayabc.SMC(0.1, n_particles=10**10),
    "ess": lambda: rayabc.Adaptive(0.1, ess=10**12),
    "iterations": lambda: rayabc.sample(model, observed, rayabc.MCMC(0.1, n_iterations=10**11)),
    "table": lambda: rayabc.simulate(model, 10**12),
    "replicates": lambda: rayabc.run(sweep, replicates=10**9),
    "arms": lambda: rayabc.run(sweep, arms={"b": range(10**10)}),
    "calibration": lambda: rayabc.calibration(model, rayabc.Adaptive(0.1), replicates=10**12),
    "predictions": lambda: rayabc.predict(model, rayabc.sample(model, observed), 10**12),
    "file": lambda: rayabc.read_data("huge.csv", "count"),
}
import psutil
cap = psutil.Process().memory_info().vms + 1500 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name, case in cases.items():
    try:
        case()
    except rayabc.InputError:
        continue
    raise SystemExit(f"{name} was not refused")
"""


def test_each_limit_is_refused_under_a_memory_cap(tmp_path):
    ran = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert ran.returncode == 0, ran.stderr
