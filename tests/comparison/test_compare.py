import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import rayabc
from rayabc.comparison.contest import Tally

pytestmark = pytest.mark.filterwarnings("error")

COUNTS = np.array([0, 1, 0, 2, 1, 3, 0, 1, 2, 1])


def sufficient(y):
    return {"total": y.sum(axis=-1), "log_factorials": special.gammaln(y + 1).sum(axis=-1)}


def count_models(summaries=sufficient, vectorized=True):
    def poisson(rate, rng):
        return rng.poisson(np.asarray(rate)[..., None], (*np.shape(rate), 10))

    def geometric(p, rng):
        return rng.geometric(np.asarray(p)[..., None], (*np.shape(p), 10)) - 1

    options = {"vectorized": vectorized, "scale": None}
    return {
        "poisson": rayabc.Model({"rate": stats.expon()}, poisson, summaries, **options),
        "geometric": rayabc.Model({"p": stats.uniform()}, geometric, summaries, **options),
    }


def normal(mean, sd=1.0, **options):
    """A model whose one summary is Normal(mean, sd) under its prior."""

    def simulator(z, rng):
        return mean + sd * z[:, None]

    return rayabc.Model({"z": stats.norm()}, simulator, vectorized=True, **options)


def assert_probability(result, name, expected):
    one = result.sel(model=name)
    assert abs(one.probability - expected) < 4 * one.probability_se


def test_a_known_bayes_factor():
    result = rayabc.compare(count_models(), COUNTS, tolerance=1e-9, seed=1)
    assert_probability(result, "poisson", 0.804)
    assert result.probability.sum() == pytest.approx(1)
    assert result.probability_se.max() < 0.007
    assert result.n_simulations < 3_000_000


def test_the_default_finds_the_exact_matches():
    result = rayabc.compare(count_models(), COUNTS, seed=1, max_simulations=400_000)
    assert result.n_simulations == 400_000
    assert_probability(result, "poisson", 0.804)


def test_summaries_that_suffice_within_each_model_do_not_between_them():
    models = count_models(lambda y: {"total": y.sum(axis=-1)})
    result = rayabc.compare(models, COUNTS, tolerance=0, seed=1)
    assert abs(result.probability[0] - 0.804) > 0.2
    assert np.diag(result.confusion).mean() < 0.7


def test_a_hopeless_model_stays_with_probability_zero():
    models = {"far": normal(1000), "near": normal(0)}
    result = rayabc.compare(models, [0.5], seed=1, max_simulations=20_000)
    assert result.probability.to_series().to_dict() == {"far": 0, "near": 1}
    assert 0 < result.probability_se[0] < 0.02
    np.testing.assert_array_equal(result.confusion, np.eye(2))


def test_a_model_that_always_fails_stays_and_is_warned_of():
    with pytest.warns(rayabc.RayABCWarning, match="Every simulation of 'broken' failed"):
        result = rayabc.compare({"broken": normal(np.nan), "sound": normal(0)}, [0.5], seed=1)
    assert result.probability.values.tolist() == [0, 1]
    assert result.n_failed == 50_000
    assert result.test_sets.values.tolist() == [0, 200]


def test_all_models_share_one_scale():
    result = rayabc.compare({"narrow": normal(0), "wide": normal(0, 10)}, [0.0], seed=1)
    assert_probability(result, "narrow", 10 / 11)  # a scale for each would give 1/2
    assert 1.5 < result.scale.item() < 5


def test_prior_probabilities_count():
    models, prior = {"a": normal(0), "b": normal(1), "c": normal(2)}, {"c": 6, "a": 1, "b": 3}
    result = rayabc.compare(models, [0.2], prior=prior, seed=1, max_simulations=300_000)
    odds = np.array([1, 3, 6]) * stats.norm.pdf(0.2, [0, 1, 2])
    for name, expected in zip(models, odds / odds.sum(), strict=True):
        assert_probability(result, name, expected)


def test_summaries_are_matched_by_name():
    models = count_models()
    swapped = models["geometric"].replace(summaries=lambda y: dict(reversed(sufficient(y).items())))
    options = {"seed": 1, "max_simulations": 5000}
    plain = rayabc.compare(models, COUNTS, **options)
    assert rayabc.compare(models | {"geometric": swapped}, COUNTS, **options).equals(plain)


@pytest.mark.parametrize("tolerance", [None, 0.3])
def test_the_standard_error_is_the_spread_between_runs(tolerance):
    models = {name: normal(mean, scale=None) for name, mean in {"a": 0, "b": 1, "c": 1.5}.items()}
    options = {"tolerance": tolerance, "max_simulations": 3000, "test_sets": 0}
    runs = [
        rayabc.compare(models, [0.0], prior={"a": 1, "b": 2, "c": 3}, seed=seed, **options)
        for seed in range(300)
    ]
    spread = np.std([run.probability.values for run in runs], axis=0)
    reported = np.mean([run.probability_se.values for run in runs], axis=0)
    np.testing.assert_allclose(reported, spread, rtol=3.5 / np.sqrt(2 * len(runs)))


@pytest.mark.parametrize("gap", [0, 1, 3])
def test_the_confusion_matrix_reaches_the_best_possible_rate(gap):
    result = rayabc.compare({"a": normal(0), "b": normal(gap)}, [0.0], seed=1, test_sets=600)
    np.testing.assert_allclose(result.confusion.sum("chosen_model"), 1)
    right = np.diag(result.confusion).mean()
    assert right == pytest.approx(stats.norm.cdf(gap / 2), abs=3.5 * np.sqrt(0.25 / 1200))


@pytest.mark.parametrize("vectorized", [True, False])
def test_the_pool_gives_the_same_numbers(pool, vectorized):
    models = count_models(vectorized=vectorized)
    options = {"seed": 1, "max_simulations": 60_000 if vectorized else 4000, "test_sets": 20}
    here, there = (rayabc.compare(models, COUNTS, pool=p, **options) for p in (None, pool))
    assert here.identical(there)


def test_a_checkpoint_keeps_finished_work_and_the_result_can_be_stored(tmp_path, monkeypatch):
    def fragile(z, rng):
        assert "BROKEN" not in os.environ
        return z[:, None]

    models = {"a": normal(0).replace(simulator=fragile), "b": normal(1)}
    first = rayabc.compare(models, [0.0], checkpoint=tmp_path / "work")
    monkeypatch.setenv("BROKEN", "1")
    assert rayabc.compare(models, [0.0], checkpoint=tmp_path / "work").identical(first)
    with pytest.raises(rayabc.CheckpointError, match="observed data"):
        rayabc.compare(models, [0.1], checkpoint=tmp_path / "work")
    rayabc.save(first, tmp_path / "choice.nc")
    assert rayabc.load(tmp_path / "choice.nc").equals(first)


def test_too_few_acceptances_warn_and_none_raise():
    models, options = {"a": normal(0), "b": normal(1)}, {"seed": 1, "max_simulations": 2000}
    with pytest.warns(rayabc.RayABCWarning, match="probabilities are rough"):
        rayabc.compare(models, [0.0], tolerance=0.005, **options)
    with pytest.raises(rayabc.NoPosteriorError, match="smallest distance"):
        rayabc.compare(models, [0.0], tolerance=0, **options)


def test_data_that_no_model_comes_near_are_warned_of():
    with pytest.warns(rayabc.RayABCWarning, match="None of these models"):
        rayabc.compare({"a": normal(0), "b": normal(1)}, [9.0], seed=1)


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (normal(1, scale=None), {}, "differ in their scale"),
        (normal(1, summaries=lambda y: 2 * y), {}, "differ in their summaries"),
        (normal(1, distance=lambda s, o: np.abs(s - o).sum(1)), {}, "differ in their distance"),
        ("a model", {}, "each with a rayabc.Model"),
        (normal(1), {"prior": {"a": 1}}, "probability for each"),
        (normal(1), {"tolerance": -1}, "tolerance must be at least 0"),
    ],
)
def test_models_that_cannot_be_compared_are_refused(other, options, message):
    with pytest.raises(rayabc.InputError, match=message):
        rayabc.compare({"a": normal(0), "b": other}, [0.5], **options)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.lists(st.integers(0, 9), min_size=1)), min_size=1),
    st.integers(1, 15),
)
def test_the_tally_keeps_the_nearest_with_their_ties(pieces, keep):
    tally = Tally(3, np.inf, keep)
    for index, distances in pieces:
        tally.add(index, np.array(distances, float))
    rows = sorted((distance, index) for index, distances in pieces for distance in distances)
    bound = rows[min(keep, len(rows)) - 1][0]
    expected = np.bincount([index for distance, index in rows if distance <= bound], minlength=3)
    np.testing.assert_array_equal(tally.accepted, expected)
