"""Each example, from the command line, recovers the values behind data that are simulated here.

The data come from plain simulators of other construction than the examples' own.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from typer.testing import CliRunner

import rayabc
from rayabc.cli.app import app

EXAMPLES = Path(__file__).parents[1] / "examples"


def ricker(rng, growth, capacity, process_sd, count_cv):
    population = [capacity]
    for _ in range(59):
        last = population[-1]
        population.append(last * np.exp(growth * (1 - last / capacity) + rng.normal(0, process_sd)))
    size = count_cv**-2
    return {"count": rng.negative_binomial(size, size / (size + np.array(population)))}


def sir(rng, r0, days_ill, first_cases):
    """Event by event."""
    susceptible, ill, now, daily = 763 - first_cases, first_cases, 0, []
    while len(daily) < 14:
        infection, recovery = r0 / days_ill * susceptible * ill / 763, ill / days_ill
        now += rng.exponential(1 / (infection + recovery)) if ill else 14
        daily += [ill] * (int(now) - len(daily))
        infected = rng.random() * (infection + recovery) < infection
        susceptible, ill = susceptible - infected, ill + (1 if infected else -1)
    return {"in_bed": daily[:14]}


def predator_prey(rng, prey_growth, predator_death, prey_balance, predator_balance, noise):
    def slopes(_, numbers):
        prey, predators = numbers
        return [
            prey_growth * prey * (1 - predators / predator_balance),
            predator_death * predators * (prey / prey_balance - 1),
        ]

    path = solve_ivp(slopes, (0, 20), [30, 8], t_eval=np.arange(21), rtol=1e-8).y
    return dict(zip(["hare", "lynx"], rng.lognormal(np.log(path), noise), strict=True))


@pytest.mark.parametrize(
    ("simulate", "truth", "well_known"),
    [
        (
            ricker,
            {"growth": 1.7, "capacity": 300, "process_sd": 0.25, "count_cv": 0.1},
            ["capacity"],
        ),
        (sir, {"r0": 3.5, "days_ill": 2.2, "first_cases": 3}, ["r0", "days_ill"]),
        (
            predator_prey,
            {
                "prey_growth": 0.6,
                "predator_death": 0.9,
                "prey_balance": 35,
                "predator_balance": 20,
                "noise": 0.2,
            },
            ["prey_growth", "predator_death", "prey_balance", "predator_balance"],
        ),
    ],
    ids=["ricker", "sir", "predator_prey"],
)
def test_an_example_recovers_its_truth(simulate, truth, well_known, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    data = pd.DataFrame(simulate(np.random.default_rng(1), **truth))
    data.to_csv(tmp_path / "data.csv", index=False)
    command = ["fit", EXAMPLES / f"{simulate.__name__}.py", "--data", tmp_path / "data.csv"]
    command += [f"--column={name}" for name in data]
    command += ["--out", tmp_path, "--seed", 1, "--max-simulations", 15_000, "--workers", 0]
    result = CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    summary = rayabc.summary(rayabc.load(tmp_path / "posterior.nc"))
    assert ((summary["mean"] - pd.Series(truth)).abs() < 3 * summary["sd"]).all(), summary
    assert (summary.width_ratio[well_known] < 0.35).all(), summary
