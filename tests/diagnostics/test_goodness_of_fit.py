import numpy as np
import pytest
from scipy import stats

import rayabc
from tests.diagnostics.cases import DATA, normal, rejected, shifted


def moments(y):
    return {"mean": y.mean(-1), "variance": y.var(-1), "lag": (np.diff(y) > 0).mean(-1)}


def counts(summaries=moments, **options):
    def simulator(rate, rng):
        return rng.poisson(rate[:, None], (len(rate), 40))

    return rayabc.Model(
        {"rate": stats.uniform(0, 12)}, simulator, summaries, vectorized=True, **options
    )


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (np.random.default_rng(1).negative_binomial(2, 0.3, 40), "variance is too high"),
        (np.random.default_rng(1).binomial(9, 0.9, 40), "variance is too low"),
    ],
)
@pytest.mark.parametrize("method", ["auto", "acceptance"])
def test_it_names_the_summary_and_the_direction(data, words, method):
    found = rayabc.goodness_of_fit(counts(), rejected(counts(), data), seed=1, method=method)
    assert found.p_value == (1 + (found.null >= found.statistic).sum()) / (found.null.size + 1)
    assert found.p_value <= 0.01 and found.null.size >= 199 and words in found.verdict
    assert found.off.sel(summary="variance") and not found.off.sel(summary="lag")


def extremes(y):
    return {"least": y.min(-1), "most": y.max(-1), "zeros": (y == 0).sum(-1), "n": 0 * y[..., 0]}


def heavy(mu, rng):
    return mu[:, None] + rng.standard_cauchy((len(mu), 3))


@pytest.mark.parametrize(
    "model",
    [
        counts(extremes),
        counts(None),
        rayabc.Model({"mu": stats.norm(0, 10)}, heavy, vectorized=True),
        normal(),
    ],
    ids=["tied and constant", "forty summaries", "heavy tails", "none to spare"],
)
def test_the_right_model_alarms_no_more_than_it_should(model):
    table, n = rayabc.simulate(model, 5000, seed=1), 80
    p = [
        rayabc.goodness_of_fit(
            model, rayabc.nearest(table, row, rate=0.01), seed=seed, max_simulations=1500
        ).p_value
        for seed, row in enumerate(rayabc.simulate(model, n, seed=2).summaries.values)
    ]
    assert (np.array(p) <= 0.05).sum() <= stats.binom(n, 0.05).ppf(0.999)


def test_data_beyond_the_priors_reach_alarm():
    model = shifted(prior=stats.uniform(0, 3))
    found = rayabc.goodness_of_fit(model, rejected(model, [9.0]), seed=1)
    assert found.p_value < 0.01 and "s0 is too high" in found.verdict


def test_a_broken_link_between_summaries_alarms_though_each_looks_right():
    def simulator(x, rng):
        shared = rng.normal(x, 1)
        return {"a": shared, "b": shared + rng.normal(0, 0.05)}

    model = rayabc.Model({"x": stats.norm(0, 3)}, simulator)
    found = rayabc.goodness_of_fit(model, rejected(model, {"a": 0.3, "b": -0.3}, n=5000), seed=1)
    assert found.p_value < 0.01 and (abs(found.deviation) < 1).all()
    assert "a is too high" in found.verdict or "b is too low" in found.verdict


def test_the_acceptance_statistic_is_the_tables_tolerance_under_any_distance():
    model = normal(distance=lambda simulated, observed: abs(simulated - observed).sum(axis=1))
    table = rayabc.simulate(model, 2000, seed=1)
    posterior = rayabc.nearest(table, [1, 0.3], rate=0.02, distance=model.distance)
    found = rayabc.goodness_of_fit(model, posterior, seed=1, method="acceptance", table=table)
    assert found.statistic == posterior.tolerance and found.n_simulations == found.null.size


def test_another_models_posterior_is_refused():
    posterior = rejected(normal(), DATA)
    wrong = {
        "has the parameters": shifted(),
        "gives the summaries": normal(moments),
        "outside the model's prior": normal(constraint=lambda mu: mu < -1),
    }
    for words, model in wrong.items():
        with pytest.raises(rayabc.InputError, match=words):
            rayabc.goodness_of_fit(model, posterior, seed=1)
