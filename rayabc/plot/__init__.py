"""Matplotlib figures of results.

Each function draws on `ax` and returns the axes that it used. `ax` may be one Axes for each panel,
or an empty Figure or SubFigure to fill. None makes a new pyplot figure.
"""

from rayabc.plot.checks import ceiling, fit_test, predictive, ranks
from rayabc.plot.choice import confusion, probabilities
from rayabc.plot.kinds import declared
from rayabc.plot.posteriors import marginals, pairs
from rayabc.plot.runs import populations, rounds, traces
from rayabc.plot.sweeps import arms, width

__all__ = [
    "arms",
    "ceiling",
    "confusion",
    "declared",
    "fit_test",
    "marginals",
    "pairs",
    "populations",
    "predictive",
    "probabilities",
    "ranks",
    "rounds",
    "traces",
    "width",
]
