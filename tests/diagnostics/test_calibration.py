import numpy as np
import pytest
import xarray as xr
from scipy import signal, stats

import rayabc
from rayabc.diagnostics.procedure import Procedure
from rayabc.diagnostics.ranking import FALSE_ALARMS, independent_draws, rank_of, shape_of
from tests.diagnostics.cases import DATA, Exact, mean_alone, normal, rejected, shifted


def assert_calibrated(found):
    assert found.p_calibrated > FALSE_ALARMS, found.verdict
    assert (abs(found.coverage - 0.9) < 4 * (0.09 / found.sizes["replicate"]) ** 0.5).all()


@pytest.mark.parametrize("sampler", [Exact(n=19), Exact(n=4), Exact(n=300, proposal_width=2.5)])
def test_an_exact_sampler_passes_with_few_draws_or_uneven_weights(sampler):
    found = rayabc.calibration(shifted(), sampler, replicates=300, seed=1)
    assert found["rank"].shape == (300, 1) and set(found["rank"].values.flat) == set(range(20))
    assert_calibrated(found)
    assert abs(found.width_ratio / 0.5**0.5 - 1) < (0.15 if sampler.n == 4 else 0.04)


@pytest.mark.parametrize(
    ("sampler", "words"),
    [
        (Exact(width=0.65), "overconfident"),
        (Exact(shift=0.5), "biased high"),
        (Exact(shift=-0.5), "biased low"),
        (Exact(proposal_width=1.6, weighted=False), "too wide"),
    ],
)
def test_a_wrong_sampler_fails(sampler, words):
    found = rayabc.calibration(shifted(), sampler, replicates=200, seed=1)
    assert found.p_flat < 0.01 and found.p_calibrated < 1e-3 and f"x0: {words}" in found.verdict


def test_ties_are_broken_fairly():
    prior = {"n": stats.randint(0, 3)}
    model = rayabc.Model(prior, lambda n, rng: rng.binomial(n, 0.7), scale=None)
    assert_calibrated(
        rayabc.calibration(model, rayabc.Rejection(0, n_draws=19), replicates=150, seed=1)
    )


def test_chains_are_thinned():
    rng, ranks = np.random.default_rng(1), []
    # Chains of AR(1) steps that are worth about 12 draws in all.
    for _ in range(1500):
        steps = signal.lfilter([(1 - 0.96**2) ** 0.5], [1, -0.96], rng.normal(size=(2, 500)))
        trace, kept = steps[..., None], steps[:, 200:].reshape(-1, 1)
        arrays = {"trace": trace, "particles": kept, "draws": kept}
        arrays |= {"weight": np.ones(600), "ess": np.array([12.0])}
        chains = xr.Dataset(
            {k: ([f"{k}{i}" for i in range(v.ndim)], v) for k, v in arrays.items()},
            attrs={"burn_in": 200},
        )
        truth = rng.normal(size=1)
        ranks.append(
            [*rank_of(truth, independent_draws(chains, rng), rng), (kept[:19] < truth).sum()]
        )
    assert shape_of(np.array(ranks)).fault.tolist() == ["", "overconfident"]


@pytest.mark.parametrize(
    "sampler",
    [rayabc.MCMC(0.3, n_iterations=500, chains=2), rayabc.SMC(0.3, 60), rayabc.Adaptive(0.3, 60)],
    ids=lambda sampler: type(sampler).__name__,
)
def test_the_real_samplers_pass(sampler):
    model = shifted(prior=stats.uniform(-2, 4))
    assert_calibrated(rayabc.calibration(model, sampler, replicates=50, seed=1))


@pytest.mark.parametrize(("parameters", "replicates"), [(1, 400), (40, 400), (40, 30)])
def test_many_parameters_raise_no_more_false_alarms(parameters, replicates):
    rng, n = np.random.default_rng(1), 700
    shapes = [shape_of(rng.integers(20, size=(replicates, parameters))) for _ in range(n)]
    alarms = np.mean([any(shape.fault) for shape in shapes])
    assert alarms < FALSE_ALARMS + 3 * (FALSE_ALARMS / n) ** 0.5


def test_the_prior_is_calibrated_and_said_to_be_useless():
    sampler = rayabc.Rejection(rate=0.05, n_simulations=1000)
    found = rayabc.calibration(normal(mean_alone), sampler, replicates=100, seed=1)
    assert found.p_flat.sel(parameter="sd") > 0.01
    assert abs(found.width_ratio.sel(parameter="sd") - 1) < 0.04
    mu, sd = found.verdict.splitlines()[1:]
    assert "next to nothing" in sd and "next to nothing" not in mu


def test_adjustment_is_audited():
    model, loose = shifted(prior=stats.norm(0, 10)), rayabc.Rejection(rate=0.5, n_simulations=600)

    def audit(adjust):
        return rayabc.calibration(model, loose, adjust=adjust, replicates=100, seed=1)

    assert "too wide" in audit(None).verdict
    mended = audit("loclinear")
    assert_calibrated(mended)
    assert abs(mended.width_ratio / 101**-0.5 - 1) < 0.05
    assert (
        "biased high"
        in audit(lambda p: p.assign(particles=p.particles + 5, draws=p.draws + 5)).verdict
    )


def test_the_automatic_recipe_is_audited():
    model = shifted(prior=stats.norm(0, 10))
    found = rayabc.calibration(model, rayabc.fit, replicates=8, seed=1, simulations_per_fit=1500)
    assert_calibrated(found)
    assert found.procedure == "Auto" and abs(found.width_ratio / 101**-0.5 - 1) < 0.1


def test_a_function_can_be_the_procedure():
    table = rayabc.simulate(shifted(), 5000, seed=1)

    def reversed_sign(model, observed, seed):
        return rayabc.nearest(table, -observed.values, rate=0.02)

    found = rayabc.calibration(shifted(), reversed_sign, replicates=100, seed=1)
    assert "overconfident" in found.verdict


def test_a_stored_posterior_gives_its_procedure_back(tmp_path):
    rayabc.save(rayabc.adjust(rejected(normal(), DATA), "ridge"), tmp_path / "p.nc")
    procedure = Procedure.behind(rayabc.load(tmp_path / "p.nc"))
    assert procedure.sampler == rayabc.Rejection(rate=0.01, n_simulations=20_000)
    assert procedure.adjust["method"] == "ridge" and procedure.budget == 20_000


@pytest.mark.parametrize("ess", [40, 4000])
def test_the_automatic_recipe_is_lightened_whatever_its_ess(ess):
    assert Procedure(rayabc.Auto(), 100_000, None).lighter(ess).budget == 10_000


def test_failed_simulations_and_fits_keep_the_ranks_flat():
    def simulator(x, rng):
        return np.where(rng.random(len(x)) < x, np.nan, rng.normal(x, 0.2))

    model = rayabc.Model({"x": stats.uniform()}, simulator, vectorized=True, scale=None)
    found = rayabc.calibration(model, rayabc.Rejection(0.02, n_simulations=200), seed=1)
    assert_calibrated(found)
    assert found.n_unfitted == 400 - found.sizes["replicate"] > 0 and found.n_failed > 0


def test_a_budget_leaves_fewer_replicates():
    sampler = rayabc.Rejection(rate=0.1, n_simulations=300)
    with pytest.warns(rayabc.RayABCWarning, match="only 33 of 400"):
        found = rayabc.calibration(shifted(), sampler, seed=1, max_simulations=10_000)
    assert found.n_simulations == 33 * 301


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sampler": rayabc.Adaptive}, "must be a sampler"),
        ({"adjust": "lasso"}, "adjust must be one of"),
        ({"replicates": 0}, "replicates"),
        ({"max_simulations": 1000}, "One fit may take 100,000"),
        ({"sampler": rayabc.Rejection(0, n_simulations=50)}, "none came within the tolerance"),
    ],
)
def test_bad_input_is_refused(options, words):
    with pytest.raises(rayabc.InputError, match=words):
        rayabc.calibration(shifted(), seed=1, **options)
