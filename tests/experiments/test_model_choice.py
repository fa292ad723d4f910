import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special

import rayabc
from rayabc.experiments import model_choice as study


def test_the_exact_probability_agrees_with_a_plain_monte_carlo_integral():
    counts, rng = np.random.default_rng(1).negative_binomial(8, 2 / 3, 50), np.random.default_rng(2)
    mean, size = (prior.rvs((40_000, 1), random_state=rng) for prior in (study.MEAN, study.SIZE))
    plain = np.exp((counts * np.log(mean) - mean).sum(axis=1)).mean()
    logs = special.gammaln(counts + size) - special.gammaln(size) + size * np.log(size)
    logs += counts * np.log(mean) - (counts + size) * np.log(size + mean)
    dispersed = np.exp(logs.sum(axis=1)).mean()
    expected = dispersed / (dispersed + plain)
    assert 0.1 < expected < 0.9
    assert study.exact_probability(counts) == pytest.approx(expected, abs=0.015)


def test_only_the_dispersion_tells_the_models_apart():
    results = rayabc.run(study.model_choice, seed=1, replicates=3, arms={"size": [np.inf, 3]})
    good, poor = (
        results.isel(arm=results.summaries == name)
        for name in ("mean and dispersion", "mean alone")
    )
    assert (good.difference < 4 * good.probability_se + 0.03).all()
    assert (abs(poor.probability - 0.5) < 4 * poor.probability_se).all()
    assert good.chosen_rightly.mean() > 0.8
    assert poor.chosen_rightly.mean() == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(6 * 120))
    assert [len(rayabc.plot.declared(results, n, ax=Figure())) for n in (0, 1)] == [1, 2]
