import csv
import sys

import numpy as np
import pytest
from scipy import stats

import rayabc
from rayabc.results.posterior import Sample, posterior_dataset

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:arviz")


def weighted_posterior(seed, name="x", n=2000):
    """A standard normal, reached by importance sampling from Normal(1, 1.2)."""
    rng = np.random.default_rng(seed)
    x = rng.normal(1, 1.2, (n, 1))
    weight = np.exp(stats.norm.logpdf(x[:, 0]) - stats.norm.logpdf(x[:, 0], 1, 1.2))
    sample = Sample(x, x, np.zeros(n), 0.0, weight=weight)
    return posterior_dataset(sample, [name], ["s"], np.zeros(1), np.ones(1), rng, {})


def test_a_plain_mean_of_the_frame_is_the_posterior_mean():
    posterior = weighted_posterior(1)
    frame, error = rayabc.to_pandas(posterior), posterior.ess.item() ** -0.5
    assert abs(frame.x.mean()) < 4 * error < abs(posterior.particles.mean())
    frame.iloc[:] = 9
    assert posterior.draws.max() < 9


def test_discrete_parameters_become_integers():
    model = rayabc.Model({"n": stats.randint(1, 9), "p": stats.uniform()}, lambda n, p: n * p)
    posterior = rayabc.sample(model, 2, rayabc.Rejection(rate=0.1, n_simulations=300), seed=1)
    assert [kind.kind for kind in rayabc.to_pandas(posterior).dtypes] == ["i", "f"]


@pytest.mark.parametrize(
    ("name", "written"),
    [("x", "x"), ("β", "β"), ('a,"b', 'a,"b'), ("=1+1", "'=1+1"), ("@a", "'@a")],
)
def test_csv_holds_the_exact_draws_under_names_that_stay_text(tmp_path, name, written):
    posterior, path = weighted_posterior(1, name, 50), tmp_path / "new" / "draws.csv"
    rayabc.to_csv(posterior, path)
    assert next(csv.reader(path.read_text("utf-8-sig").splitlines())) == [written]
    assert np.array_equal(np.loadtxt(path, skiprows=1, encoding="utf-8"), posterior.draws[:, 0])


def test_arviz_reports_the_ess_that_its_draws_really_have():
    az = pytest.importorskip("arviz")
    posteriors = [weighted_posterior(seed, n=600) for seed in range(200)]
    converted = [rayabc.to_arviz(posterior) for posterior in posteriors]
    realised = 1 / np.mean([float(data.posterior["x"].mean()) ** 2 for data in converted])
    reported = np.mean([float(az.ess(data, method="mean")["x"]) for data in converted[:30]])
    margin = 3 * np.sqrt(2 / len(posteriors))
    assert reported / realised == pytest.approx(1, abs=margin)
    assert reported < np.mean([posterior.ess for posterior in posteriors])
    assert az.ess(posteriors[0].draws.values.reshape(4, -1)) > 2 * realised


def test_arviz_summarises_plots_and_stores_it(tmp_path):
    az = pytest.importorskip("arviz")
    import matplotlib.pyplot as plt

    data = rayabc.to_arviz(weighted_posterior(1))
    row = az.summary(data, round_to=6).loc["x"]
    assert abs(row["mean"]) < 4 * row["mcse_mean"]
    assert abs(row["sd"] - 1) < 4 * row["mcse_sd"]
    assert row["r_hat"] < 1.03
    az.plot_trace(data)
    assert plt.gcf().axes[0].lines
    plt.close("all")
    data.to_netcdf(tmp_path / "arviz.nc")
    assert az.from_netcdf(tmp_path / "arviz.nc").posterior["x"].equals(data.posterior["x"])


def test_arviz_gets_chains_without_burn_in():
    az = pytest.importorskip("arviz")
    model, observed = rayabc.models.load("heights")
    posterior = rayabc.sample(model, observed, rayabc.MCMC(0.3, n_iterations=3000), seed=1)
    data = rayabc.to_arviz(posterior)
    assert data.posterior["mu"].shape == (4, 2700)
    assert float(data.posterior["mu"].mean()) == pytest.approx(rayabc.summary(posterior)["mean"].mu)
    assert float(az.ess(data, method="mean")["mu"]) == pytest.approx(posterior.ess.item(), rel=0.1)


def test_without_arviz_the_error_has_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ImportError, match=r"pip install 'rayabc\[arviz\]'"):
        rayabc.to_arviz(weighted_posterior(1))


@pytest.mark.parametrize("convert", [rayabc.to_pandas, rayabc.to_arviz])
def test_only_a_posterior_converts(convert):
    with pytest.raises(rayabc.InputError, match="needs a posterior"):
        convert("posterior.nc")
