import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import rayabc
from tests import known_posteriors as problems
from tests.known_posteriors import UNIT, model, noisy, weighted_moments

HERE = Path(__file__).parent
R = json.loads((HERE / "normal_table.json").read_text())
REGRESSIONS = [("loclinear", False), ("loclinear", True), ("ridge", False), ("nonlinear", True)]


def rejection(problem, rate=0.1, n=10_000):
    sampler = rayabc.Rejection(rate=rate, n_simulations=n)
    return rayabc.sample(problem.model, problem.observed, sampler, seed=1)


def recorded(posterior):
    return json.loads(posterior.attrs["adjustment"])


@pytest.fixture(scope="module")
def kept():
    rows = pd.read_csv(HERE / "normal_table.csv")
    table = rayabc.table(rows[R["parameters"]], rows[list(R["observed"])])
    return rayabc.nearest(table, R["observed"], rate=R["rate"])


def assert_equals_r(posterior, entry):
    expected = [R[entry]["mean"], R[entry]["sd"]]
    np.testing.assert_allclose(weighted_moments(posterior), expected, rtol=0, atol=1e-6)


def test_nearest_equals_r(kept):
    assert kept.sizes["particle"] == R["kept"]
    assert kept.tolerance == pytest.approx(R["tolerance"], abs=1e-9)
    assert_equals_r(kept, "rejection")


@pytest.mark.parametrize(
    ("entry", "options"),
    [
        ("loclinear", {"transform": None}),
        ("loclinear_heteroscedastic", {"transform": None, "heteroscedastic": True}),
        ("loclinear_log_sd", {"transform": {"sd": "log"}}),
    ],
)
def test_adjust_equals_r(kept, entry, options):
    assert_equals_r(rayabc.adjust(kept, "loclinear", **options), entry)


@pytest.mark.parametrize(("method", "heteroscedastic"), [("auto", None), *REGRESSIONS])
def test_a_wide_tolerance_is_mended(method, heteroscedastic):
    problem = problems.units_far_apart()
    wide = rejection(problem, rate=0.3)
    adjusted = rayabc.adjust(wide, method, heteroscedastic=heteroscedastic)
    mean, sd = weighted_moments(adjusted)
    assert (weighted_moments(wide)[1] > 2.5 * np.array(problem.sd)).all()
    assert (np.abs(mean - problem.mean) / sd < 4 / np.sqrt(adjusted.ess)).all()
    np.testing.assert_allclose(sd, problem.sd, rtol=0.08)
    np.testing.assert_allclose(adjusted.draws.std("draw"), sd, rtol=0.02)


def test_the_samplers_weights_are_kept():
    made = model({"x": stats.norm(0, 1)}, lambda x, rng: noisy(rng, 1, x), scale=None)
    weighted = rayabc.sample(made, 2.0, rayabc.Adaptive(1.0, ess=4000), seed=1)
    mean, sd = weighted_moments(rayabc.adjust(weighted, "loclinear"))
    assert mean == pytest.approx(1, abs=0.05) and sd == pytest.approx(0.5**0.5, rel=0.05)
    unweighted = weighted.assign(weight=xr.ones_like(weighted.weight))
    assert abs(weighted_moments(rayabc.adjust(unweighted, "loclinear"))[0] - 1) > 0.1


def test_a_chain_gains_no_ess():
    made = model({"x": stats.norm(0, 1)}, lambda x, rng: noisy(rng, 0.3, x), scale=None)
    chain = rayabc.sample(made, 0.0, rayabc.MCMC(0.8, n_iterations=1500), seed=1)
    adjusted = rayabc.adjust(chain, "loclinear")
    assert weighted_moments(adjusted)[1] == pytest.approx((1 + 0.3**-2) ** -0.5, rel=0.12)
    assert adjusted.ess < 1.1 * chain.ess < chain.sizes["draw"] / 3 and "trace" not in adjusted


def test_ess_is_the_realised_one():
    made = model({"x": stats.norm(0, 1)}, lambda x, rng: noisy(rng, 1, x, x, x, x), scale=None)
    table, errors = rayabc.simulate(made, 60_000, seed=1), []
    for start in range(0, 60_000, 400):
        part = rayabc.nearest(table.isel(simulation=slice(start, start + 400)), [1] * 4, rate=0.5)
        adjusted = rayabc.adjust(part, "loclinear")
        errors.append((weighted_moments(adjusted)[0] - 0.8) ** 2 / 0.2 * adjusted.ess.values)
    assert np.mean(errors) == pytest.approx(1, abs=3 * (2 / len(errors)) ** 0.5)


@pytest.mark.parametrize(("method", "heteroscedastic"), [("auto", None), *REGRESSIONS])
class TestEveryMethod:
    def adjusted(self, problem, method, heteroscedastic, rate=0.1):
        posterior = rejection(problem, rate)
        return rayabc.adjust(posterior, method, heteroscedastic=heteroscedastic)

    @pytest.mark.filterwarnings("ignore:This adjustment extrapolates")
    def test_mass_on_a_bound(self, method, heteroscedastic):
        draws = self.adjusted(problems.mass_on_a_bound(), method, heteroscedastic, 0.06).draws
        assert draws.min() >= 0 and (draws == 0).mean() < 0.01
        assert draws.mean() == pytest.approx(0.01923, abs=0.006)

    def test_constraint(self, method, heteroscedastic):
        a, b = self.adjusted(problems.binding_constraint(), method, heteroscedastic).draws.values.T
        assert (a < b).all()

    def test_dependent_prior(self, method, heteroscedastic):
        a, b = self.adjusted(problems.dependent(), method, heteroscedastic).draws.values.T
        assert (b >= 0).all() and (b <= a).all()

    def test_simplex(self, method, heteroscedastic):
        draws = self.adjusted(problems.simplex(), method, heteroscedastic).draws
        assert draws.min() > 0 and np.allclose(draws.sum("parameter"), 1)

    def test_whole_numbers(self, method, heteroscedastic):
        counts = self.adjusted(problems.integer_and_continuous(), method, heteroscedastic).draws[
            :, 0
        ]
        assert set(counts.values) <= set(range(1, 41))
        assert counts.std() == pytest.approx(1.5, rel=0.15)

    def test_no_draw_goes_where_simulations_fail(self, method, heteroscedastic):
        draws = self.adjusted(problems.failures(), method, heteroscedastic, rate=0.2).draws
        assert draws.max() < 0.501

    def test_summaries_without_noise(self, method, heteroscedastic):
        made = model({"x": UNIT}, lambda x, rng: np.column_stack([x, 2 * x]))
        problem = problems.Problem(made, [0.3, 0.6], 0.3, 0)
        draws = self.adjusted(problem, method, heteroscedastic).draws
        np.testing.assert_allclose(draws, 0.3, atol=1e-9 if method == "loclinear" else 1e-5)


def test_no_transform_lets_draws_leave_the_prior():
    posterior = rejection(problems.data_beyond_a_bound(), rate=0.3)
    assert rayabc.adjust(posterior, "loclinear", transform=None).draws.min() < 0
    assert rayabc.adjust(posterior, "loclinear").draws.min() >= 0


def test_auto_does_nothing_where_a_line_would_do_harm():
    made = model({"x": stats.uniform(-3, 6)}, lambda x, rng: noisy(rng, 1, 0 * x, 0 * x, 0 * x))
    posterior = rejection(problems.Problem(made, [0, 0, 0], 0, 0), rate=0.03)
    adjusted = rayabc.adjust(posterior)
    assert recorded(adjusted)["method"] == "none" and "held-out" in recorded(adjusted)["reason"]
    xr.testing.assert_equal(adjusted, posterior)


def test_auto_keeps_both_modes():
    adjusted = rayabc.adjust(rejection(problems.two_modes(), rate=0.05, n=40_000))
    assert (adjusted.draws > 0).mean() == pytest.approx(0.622, abs=0.045)
    assert np.abs(adjusted.draws).mean() == pytest.approx(2, abs=0.02)


def test_exact_matches_are_left_alone():
    exact = rayabc.sample(*problems.integer()[:2], rayabc.Rejection(0, n_draws=200), seed=1)
    assert "exactly" in recorded(rayabc.adjust(exact, "loclinear"))["reason"]


def test_data_out_of_reach_are_not_extrapolated_to():
    made = model({"x": UNIT}, lambda x, rng: noisy(rng, 0.05, x, x))
    posterior = rejection(problems.Problem(made, [0.1, 0.9], 0, 0))
    assert "outside" in recorded(rayabc.adjust(posterior))["reason"]
    with pytest.warns(rayabc.RayABCWarning, match="extrapolates"):
        rayabc.adjust(posterior, "loclinear")


def test_the_record_repeats_the_choice_and_survives_a_file(kept, tmp_path):
    before = kept.copy(deep=True)
    adjusted = rayabc.adjust(kept)
    assert recorded(adjusted)["method"] != "none"
    xr.testing.assert_identical(kept, before)
    rayabc.save(adjusted, tmp_path / "adjusted.nc")
    again = rayabc.adjust(rayabc.load(tmp_path / "adjusted.nc"), **recorded(adjusted)["requested"])
    xr.testing.assert_allclose(again, adjusted)
    xr.testing.assert_equal(rayabc.adjust(adjusted, "none").particles, kept.particles)


def test_a_constraint_from_another_process_needs_the_model():
    problem = problems.binding_constraint()
    posterior = rejection(problem)
    posterior["prior_lower"].attrs["support"] = "known to another process"
    with pytest.raises(rayabc.InputError, match="model=model"):
        rayabc.adjust(posterior)
    a, b = rayabc.adjust(posterior, "loclinear", model=problem.model).draws.values.T
    assert (a < b).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "spline"}, "method must be"),
        ({"heteroscedastic": "yes"}, "heteroscedastic must be"),
        ({"transform": "log"}, "transform must be"),
        ({"transform": {"nu": "log"}}, "names 'nu'"),
        ({"transform": {"mu": "log"}}, "positive prior"),
    ],
)
def test_bad_arguments(kept, options, message):
    with pytest.raises(rayabc.InputError, match=message):
        rayabc.adjust(kept, **options)


def test_too_few_particles(kept):
    few = kept.isel(particle=slice(5))
    with pytest.raises(rayabc.InputError, match="at least 6 particles"):
        rayabc.adjust(few, "loclinear")
    assert recorded(rayabc.adjust(few))["method"] == "none"
