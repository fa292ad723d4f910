"""`rayabc.fit` on five sbibm tasks, with 10,000 simulations, scored by the paper's classifier.

The score is the accuracy with which a classifier tells our draws from the true posterior's, so
0.5 is perfect. Observations and reference draws are read from sbibm's wheel, which pip fetches.
"""

import argparse
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import rayabc
from benchmarks.peer_envs import FOLDER
from benchmarks.sbibm_tasks import TASKS, counted_model

SIMULATIONS = DRAWS = 10_000
# Lueckmann et al. (2021), SMC-ABC with 100,000 simulations.
PUBLISHED = dict(zip(TASKS, (0.663, 0.673, 0.794, 0.613, 0.963), strict=True))


def wheel() -> Path:
    path = FOLDER / "sbibm-1.1.0-py2.py3-none-any.whl"
    if not path.exists():
        command = ["pip", "download", "--quiet", "--no-deps", "--dest", FOLDER, "sbibm==1.1.0"]
        subprocess.run([sys.executable, "-m", *command], check=True)
    return path


def observation(task, number):
    """The observed data and draws from their true posterior."""
    folder = f"sbibm/tasks/{task}/files/num_observation_{number}"
    with zipfile.ZipFile(wheel()) as files:
        data = pd.read_csv(files.open(f"{folder}/observation.csv"))
        draws = files.open(f"{folder}/reference_posterior_samples.csv.bz2")
        return data.to_numpy()[0], pd.read_csv(draws, compression="bz2").to_numpy()


def labelled(reference, draws):
    rows = (np.vstack([reference, draws]) - reference.mean(axis=0)) / reference.std(axis=0, ddof=1)
    return rows.astype(np.float32), np.repeat([0, 1], [len(reference), len(draws)])


def paper_score(reference, draws):
    """Two hidden layers of ten units a parameter, under five-fold cross-validation."""
    width = 10 * reference.shape[1]
    network = MLPClassifier((width, width), max_iter=10_000, random_state=1)
    folds = KFold(5, shuffle=True, random_state=1)
    return cross_val_score(network, *labelled(reference, draws), cv=folds).mean()


def quick_score(reference, draws):
    """A stand-in that takes a second: the better of a quadratic and a neighbours classifier."""
    rows, labels = labelled(reference, draws)
    held = np.arange(len(rows)) % 4 == 0
    classifiers = QuadraticDiscriminantAnalysis(), KNeighborsClassifier(51)
    fits = [classifier.fit(rows[~held], labels[~held]) for classifier in classifiers]
    return max(fit.score(rows[held], labels[held]) for fit in fits)


def measure(task, number, score, seed):
    model, calls = counted_model(TASKS[task])
    data, reference = observation(task, number)
    began = time.process_time()
    posterior = rayabc.fit(model, data, seed=seed + number, max_simulations=SIMULATIONS)
    cpu_seconds = time.process_time() - began
    return {
        "task": task,
        "observation": number,
        "score": score(reference, posterior["draws"].values[:DRAWS]),
        "simulations": sum(calls),
        "cpu_seconds": cpu_seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    parser.add_argument("--observations", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="score by a cheap stand-in")
    options = parser.parse_args()
    score, rows = quick_score if options.quick else paper_score, []
    with threadpool_limits(1):
        for task in options.tasks:
            for number in options.observations:
                rows.append(measure(task, number, score, options.seed))
                print(f"{task} {number}: {rows[-1]['score']:.3f}", file=sys.stderr)
    table = pd.DataFrame(rows).groupby("task", sort=False)
    table = table.agg(
        score=("score", "mean"),
        worst=("score", "max"),
        simulations=("simulations", "max"),
        cpu_seconds=("cpu_seconds", "mean"),
    )
    print(table.assign(smc_abc_100_000=pd.Series(PUBLISHED)).round(3).to_string())


if __name__ == "__main__":
    main()
