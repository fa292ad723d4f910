import warnings

import pytest
from matplotlib.figure import Figure

import rayabc
from rayabc.sweeps.discovery import built_in_names, find

SMALL = {"simulations": 8000, "iterations": 500, "particles": 50, "budget": 3000}
NAMED_FIGURES = {
    "exact_match": {"histogram"},
    "rejection": {"series", "scatter"},
    "step_size": {"traces"},
    "alpha": {"populations"},
    "calibration": {"ranks", "width"},
    "model_choice": {"confusion"},
}


@pytest.mark.parametrize("name", built_in_names())
def test_every_figure_of_a_built_in_study_has_something_to_show(name):
    (study,) = find(name)
    arms = {key: [value] for key, value in SMALL.items() if key in study.settable}
    with warnings.catch_warnings(action="ignore"):
        results = rayabc.run(study, seed=1, replicates=1, arms=arms)
    assert {figure["kind"] for figure in study.figures} >= NAMED_FIGURES.get(name, {"arms"})
    for number in range(len(study.figures)):
        for ax in rayabc.plot.declared(results, number, ax=Figure()):
            assert ax.has_data()
            assert ax.get_ylabel()
