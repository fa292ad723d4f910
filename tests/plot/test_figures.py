import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import rayabc
from rayabc import plot
from rayabc.plot.canvas import plain
from tests.plot import support
from tests.plot.support import DOLLARS, HIDDEN, MARKUP, NAMES, shown

pytestmark = pytest.mark.filterwarnings("error")


def checks():
    rng = np.random.default_rng(0)
    variables = {
        "rank": (("replicate", "parameter"), rng.integers(20, size=(400, 2))),
        "width_ratio": ("parameter", [0.25, 0.99]),
        "null": ("set", rng.chisquare(4, 199)),
        "statistic": 60.0,
        "p_value": 0.005,
        "predictive": (("set", "summary"), rng.normal(size=(199, 3))),
        "observed": ("summary", [0.0, -9, 1]),
        "off": ("summary", [False, True, False]),
        "deviation": ("summary", [0.0, -9, 1]),
        "rejection_rate": 0.005,
        "oracle_rate": 0.05,
    }
    return xr.Dataset(variables, {"parameter": [DOLLARS, MARKUP], "summary": NAMES})


@pytest.mark.parametrize(
    ("draw", "result", "texts"),
    [
        (plot.marginals, support.smc, [DOLLARS, MARKUP, "prior"]),
        (plot.pairs, support.smc, [DOLLARS, MARKUP]),
        (plot.populations, support.smc, [DOLLARS, MARKUP, "tolerance 0.3"]),
        (plot.rounds, support.smc, ["tolerance", "simulations"]),
        (plot.traces, support.mcmc, [DOLLARS, MARKUP, "chain 1"]),
        (plot.ranks, checks, [DOLLARS, "width ratio 0.25", "width ratio 0.99"]),
        (plot.fit_test, checks, ["p = 0.005"]),
        (plot.predictive, checks, [*NAMES, "finds it too low"]),
        (plot.ceiling, checks, ["the prior", "the posterior"]),
        (plot.probabilities, support.comparison, NAMES),
        (plot.confusion, support.comparison, NAMES),
        (plot.width, support.sweep, [*NAMES, "prior sd"]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_every_figure_is_labelled_and_shows_names_as_typed(draw, result, texts):
    figure = Figure()
    axes = np.ravel(draw(result(), ax=figure))
    assert all(ax.figure is figure for ax in axes)
    assert draw is plot.pairs or all(ax.get_xlabel() and ax.get_ylabel() for ax in axes)
    visible = shown(figure)
    assert [text for text in texts if text not in visible] == []
    with pytest.raises(rayabc.InputError, match=f"plot.{draw.__name__} needs"):
        draw(xr.Dataset())


def test_a_legend_keeps_a_name_that_starts_with_an_underscore():
    ax = Figure().subplots()
    (returned,) = plot.arms(support.sweep().isel(arm=[0, 1]), {HIDDEN: HIDDEN, "b": HIDDEN}, ax=ax)
    assert returned is ax
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [HIDDEN, "b"]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.text("$\\_^{}%&<>ab", min_size=1, max_size=12))
def test_any_name_is_drawn_as_typed(name):
    figure = Figure()
    figure.text(0, 0, plain(name))
    assert shown(figure) == name


def test_without_axes_a_pyplot_figure_is_made_and_given_axes_must_fit():
    figure = plot.marginals(support.smc(), [MARKUP])[0].figure
    assert pyplot.gcf() is figure
    pyplot.close(figure)
    with pytest.raises(rayabc.InputError, match="needs 2 Matplotlib axes"):
        plot.marginals(support.smc(), ax=Figure().subplots())
    with pytest.raises(rayabc.InputError, match="Cannot choose"):
        plot.marginals(support.smc(), ["absent"])


def test_a_marginal_uses_the_weights_and_the_true_prior():
    posterior = support.smc()
    tilted = posterior.assign(weight=posterior.weight * (posterior.particles[:, 0] > 1))
    (ax,) = plot.marginals(tilted, [DOLLARS], ax=Figure())
    heights, edges, _ = ax.patches[0].get_data()
    assert edges[0] > 1
    assert heights @ np.diff(edges) == pytest.approx(1, abs=0.01)
    x, density = ax.lines[0].get_data()
    np.testing.assert_allclose(density[abs(x) < 2], stats.norm.pdf(x[abs(x) < 2]), rtol=0.08)


def test_a_prior_known_only_from_a_sample_is_drawn_without_spikes():
    rows = pd.DataFrame({"x": np.random.default_rng(0).random(1000)})
    (ax,) = plot.marginals(rayabc.table(rows, rows.rename(columns={"x": "s"})), ax=Figure())
    np.testing.assert_allclose(ax.lines[0].get_ydata()[1:-1], 1, atol=0.25)


@pytest.mark.parametrize(
    ("prior", "scale", "unit"),
    [
        (stats.loguniform(1e-6, 100), "log", "density per decade"),
        (stats.randint(1, 31), "linear", "probability"),
        (stats.randint(0, 10**6), "linear", "density"),
        (stats.bernoulli(0.3), "linear", "probability"),
        (stats.cauchy(), "linear", "density"),
        (stats.uniform(1e9, 1e-3), "linear", "density"),
        (stats.uniform(0, 1e-30), "linear", "density"),
    ],
)
def test_each_prior_gets_an_axis_that_shows_it(prior, scale, unit):
    model = rayabc.Model({"x": prior}, lambda x, rng: rng.random((len(x), 1)), vectorized=True)
    (ax,) = plot.marginals(rayabc.simulate(model, 2000, seed=1), ax=Figure())
    assert (ax.get_xscale(), ax.get_ylabel()) == (scale, unit)
    place = np.log if scale == "log" else np.asarray
    (left, right), (low, high) = place(ax.get_xlim()), place(prior.ppf([0.1, 0.9]))
    assert left < low < high < right
    assert high - low > (right - left) / 12


@pytest.mark.parametrize("draw", [plot.marginals, plot.pairs])
def test_a_posterior_of_one_particle_can_be_drawn(draw):
    posterior = support.smc().isel(particle=[0])
    ax = np.ravel(draw(posterior, ax=Figure()))[0]
    left, right = ax.get_xlim()
    assert left < posterior.particles[0, 0] < right


def test_shares_of_a_count_get_bins_that_hold_equally_many_of_their_values():
    shares = np.repeat(np.arange(48) / 50, 10)
    result = xr.Dataset({"predictive": (("set", "summary"), shares[:, None]), "observed": 0.5})
    (ax,) = plot.predictive(result.assign_coords(summary=["share"]), ax=Figure())
    heights = ax.patches[0].get_data().values
    np.testing.assert_allclose(heights, 50 / 48)


def test_the_rank_band_is_binomial():
    ax = plot.ranks(checks(), ax=Figure())[0]
    band, bars = ax.patches
    assert (band.get_y(), band.get_y() + band.get_height()) == (12, 29)
    np.testing.assert_array_equal(bars.get_data().values, np.bincount(checks()["rank"][:, 0]))


def test_an_observed_value_far_from_the_simulations_stays_in_view():
    assert plot.fit_test(checks(), ax=Figure()).get_xlim()[1] > 60
    assert plot.predictive(checks(), [MARKUP], ax=Figure())[0].get_xlim()[0] < -9


def test_arms_show_means_and_standard_errors_without_the_failed_cells():
    (ax,) = plot.arms(support.sweep(failing=True), HIDDEN, ax=Figure())
    assert (ax.get_xlabel(), ax.get_xscale()) == ("rate", "log")
    line, _, (bars,) = ax.containers[0]
    np.testing.assert_allclose(line.get_xydata(), [[0.01, 1.51], [0.1, 1.6], [1, 2.5]])
    lengths = [np.ptp(segment[:, 1]) for segment in bars.get_segments()]
    np.testing.assert_allclose(lengths, 2 * stats.sem(range(4)))
    assert np.isnan(ax.containers[2][0].get_ydata().astype(float)).all()


def test_bars_start_at_zero_and_a_variable_can_bring_its_own_error():
    means = support.sweep()[HIDDEN].mean("replicate").isel(arm=[0, 3, 6])
    results = xr.Dataset({"y": means + 100, "y_se": means * 0 + 2})
    (ax,) = plot.arms(results, "y", bars=True, lines={"goal": 120}, ax=Figure())
    assert ax.get_ylim()[0] == 0
    assert ax.get_ylim()[1] > 120
    assert [bar.get_height() for bar in ax.patches] == [101.51] * 3
    assert np.ptp(ax.collections[0].get_segments()[0][:, 1]) == pytest.approx(4)


def test_the_width_is_drawn_under_the_priors():
    for ax in plot.width(support.sweep(), ax=Figure()):
        assert ax.lines[-1].get_ydata()[0] == pytest.approx(2)
        assert ax.get_ylim()[0] == 0


ARRAYS = {
    "histogram": {"values": "cloud"},
    "series": {"y": "cloud"},
    "scatter": {"values": "cloud", "truth": 0, "box": {DOLLARS: [-3, 3], MARKUP: [-3, 3]}},
    "traces": {"values": "cloud", "centre": 0, "sd": 1},
    "populations": {"values": "rounds"},
    "ranks": {"rank": "rank", "width": "width"},
    "confusion": {"values": "shares"},
}


@pytest.fixture(scope="module")
def arrays():
    @rayabc.experiment(arms={"box": ["(1, 2)", "(1, 3)"]}, replicates=2)
    def cells(cell, box):
        assert box == "(1, 3)", "the first arm fails"
        names = {"parameter": [DOLLARS, MARKUP]}
        rounds = xr.DataArray(cell.rng.normal(size=(2, 30, 2)), names, ("round", "row", *names))
        return {
            "rounds": rounds,
            "cloud": rounds[0],
            "rank": xr.DataArray(cell.rng.integers(20, size=2), names),
            "width": xr.DataArray([0.5, 1], names),
            "shares": (("true", "chosen"), np.eye(2)),
        }

    with warnings.catch_warnings(action="ignore"):
        return rayabc.run(cells, seed=1)


@pytest.mark.parametrize("kind", ARRAYS)
def test_declared_figures_have_a_panel_for_each_arm_even_a_failed_one(arrays, kind):
    axes = plot.declared(arrays, {"kind": kind, **ARRAYS[kind]}, ax=Figure())
    titles = {ax.get_title().replace("\n", " ") for ax in axes}
    assert all(any(f"box = {box}" in title for title in titles) for box in ("(1, 2)", "(1, 3)"))
    assert axes[-1].has_data()


@pytest.mark.parametrize(
    ("figure", "message"),
    [
        ({"kind": "pie"}, "must be one of"),
        ({"kind": "arms", "y": "absent"}, "a variable 'absent'"),
        ({"kind": "arms", "y": "width", "colour": "red"}, "misdeclared.*colour"),
        ({"kind": "arms", "y": "status"}, "does not hold numbers"),
        ({"kind": "arms", "y": "rounds"}, "over 24 panels"),
        ({"kind": "series", "y": "width"}, "needs 1 dimension"),
        ({"kind": "series", "y": "cloud", "where": {"box": "other"}}, "no box of other"),
        (7, "at most"),
    ],
)
def test_a_wrong_declaration_says_what_is_wrong(arrays, figure, message):
    with pytest.raises(rayabc.InputError, match=message):
        plot.declared(arrays, figure, ax=Figure())
