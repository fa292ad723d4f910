import random
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import rayabc
from rayabc.limits import MAX_SUMMARIES

PRIOR = {"mu": stats.uniform(0, 4)}
Y = np.array([1.0, 2.5, 1.5, 3.0])
Z = np.array([7.0, 5.0, 6.0, 4.5])
Pair = namedtuple("Pair", "y z")
Reversed = namedtuple("Reversed", "z y")


def series(mu, rng):
    return rng.normal(np.expand_dims(mu, -1), 1, (*np.shape(mu), 4))


def two_series(mu, rng):
    return series(mu, rng), series(8 - mu, rng)


def fitted(simulator, observed, summaries=None, **options):
    model = rayabc.Model(PRIOR, simulator, summaries, **options)
    return rayabc.sample(model, observed, rayabc.Rejection(rate=0.2, n_simulations=60), seed=1)


def assert_same(one, other):
    np.testing.assert_allclose(np.sort(one.observed), np.sort(other.observed))
    np.testing.assert_allclose(one.distance, other.distance)


def labelled(y, z, order=("y", "z")):
    values = np.stack([{"y": y, "z": z}[name] for name in order], axis=-1)
    dims = ("run", "time", "kind")[-values.ndim :]
    return xr.DataArray(values, {"kind": list(order)}, dims)


def dataset(**parts):
    return xr.Dataset({k: (("run", "time")[-np.ndim(v) :], v) for k, v in parts.items()})


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(
    "observed",
    [list(Y), tuple(Y), pd.Series(Y), pd.Series(Y, list("abcd")), xr.DataArray(Y), Y[:, None]],
    ids=["list", "tuple", "Series", "labelled Series", "DataArray", "column"],
)
def test_one_series_in_any_container(observed, vectorized):
    options = {"vectorized": vectorized}
    assert_same(fitted(series, observed, **options), fitted(series, Y, **options))


@pytest.mark.parametrize("observed", [list(Y), pd.Series(Y), xr.DataArray(Y, {"t": range(4)})])
def test_observed_data_are_summarised_as_the_simulators_arrays_are(observed):
    """A Series would divide by n - 1, labels would align the differences to 0, a list repeat."""

    def summaries(y):
        return [np.std(y) if isinstance(y, list) else y.std(), np.sum(2 * y), np.ptp(y)]

    def steps(y):
        return np.sum(y[1:] - y[:-1])

    for function in (summaries, steps):
        np.testing.assert_allclose(fitted(series, observed, function).observed, function(Y))


def test_a_simulator_of_series_has_its_data_left_as_a_series():
    posterior = fitted(lambda mu, rng: pd.Series(series(mu, rng)), pd.Series(Y), lambda y: y.std())
    assert posterior.observed.item() == pytest.approx(Y.std(ddof=1))


def test_a_table_suits_a_simulator_of_arrays_or_of_mappings():
    frame = pd.DataFrame({"y": Y, "z": Z})
    posterior = fitted(
        lambda mu, rng: np.column_stack(two_series(mu, rng)), frame, lambda x: x.std(axis=0)
    )
    np.testing.assert_allclose(posterior.observed, [Y.std(), Z.std()])
    posterior = fitted(
        lambda mu, rng: dict(zip("yz", two_series(mu, rng), strict=True)),
        frame,
        lambda x: x["z"].std(),
    )
    assert posterior.observed.item() == pytest.approx(Z.std())


def test_plain_data_cost_no_extra_simulation():
    calls = []
    model = rayabc.Model(PRIOR, lambda mu: calls.append(mu), np.mean)
    for observed in (Y, list(Y), pd.Series(Y)):
        assert model.observe(observed).values == Y.mean()
    assert not calls


NAMED = {
    "dict": (lambda y, z: {"y": y, "z": z}, {"z": list(Z), "y": list(Y)}),
    "named tuple": (Pair, Reversed(Z, Y)),
    "table": (lambda y, z: {"y": y, "z": z}, pd.DataFrame({"z": Z, "y": Y})),
    "records": (lambda y, z: {"y": y, "z": z}, np.rec.fromarrays([Z, Y], names="z,y")),
    "Dataset": (lambda y, z: dataset(y=y, z=z), dataset(z=Z, y=Y)),
    "DataArray": (labelled, labelled(Y, Z, ("z", "y")).T),
    "nested": (lambda y, z: {"a": {"y": y, "z": z}}, {"a": pd.DataFrame({"z": Z, "y": Y})}),
}


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("kind", NAMED)
def test_names_are_matched_by_name(kind, vectorized):
    wrap, observed = NAMED[kind]
    posterior = fitted(lambda mu, rng: wrap(*two_series(mu, rng)), observed, vectorized=vectorized)
    plain = fitted(
        lambda mu, rng: np.concatenate(two_series(mu, rng), axis=-1),
        np.r_[Y, Z],
        vectorized=vectorized,
    )
    assert_same(posterior, plain)


@pytest.mark.parametrize(
    "summaries",
    [
        lambda x: x.mean(),
        lambda x: {"mean": x.mean(), "top": x.max()},
        lambda x: [x.mean(), x.max()],
        lambda x: x.agg(["mean", "max"]).T,
    ],
)
def test_labels_inside_summaries_are_matched_by_name(summaries):
    def simulator(mu, rng):
        return pd.DataFrame(dict(zip("yz", two_series(mu, rng), strict=True)))

    frame = pd.DataFrame({"y": Y, "z": Z})
    assert_same(
        fitted(simulator, frame[["z", "y"]], summaries), fitted(simulator, frame, summaries)
    )


def test_a_mapping_whose_order_varies():
    def simulator(mu, rng):
        return {"a": mu, "b": -mu} if mu > 2 else {"b": -mu, "a": mu}

    posterior = fitted(simulator, {"a": 2, "b": -2})
    np.testing.assert_array_equal(posterior.summaries, posterior.particles.values * [1, -1])


def test_a_scale_by_name():
    def simulator(mu):
        return {"a": mu, "b": mu}

    for scale in ({"b": 2, "a": 5}, pd.Series({"b": 2, "a": 5}), [5, 2]):
        assert fitted(simulator, {"a": 1, "b": 1}, scale=scale).scale.values.tolist() == [5, 2]
    for scale in ({"a": 1, "c": 1}, [1, 2, 3]):
        with pytest.raises(rayabc.InputError, match="summaries"):
            fitted(simulator, {"a": 1, "b": 1}, scale=scale)


def test_buffers_and_observed_data_are_not_shared():
    buffer, observed = np.zeros(2), np.array([1.0, 1.0])

    def simulator(mu):
        buffer[:] = mu
        return buffer

    def summaries(y):
        y *= 2
        return y

    posterior = fitted(simulator, observed, summaries)
    np.testing.assert_array_equal(posterior.summaries, posterior.particles.values * [2, 2])
    assert observed.tolist() == [1, 1]


@pytest.mark.parametrize("rarely", [0.0, 0.99])
def test_pythons_generator_follows_the_stream_however_rarely_it_is_used(rarely):
    def simulator(mu):
        if mu < 4 * rarely:
            return 0.0
        if random.random() < 0.3:
            raise ValueError
        return random.gauss(0, 1)

    model = rayabc.Model(PRIOR, simulator, on_error="reject")
    state = random.getstate()
    usual = rayabc.simulate(model, 3000, seed=1).summaries.values
    assert random.getstate() == state
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rayabc.simulation.streams._WATCHED_CALLS", np.inf)
        np.testing.assert_array_equal(usual, rayabc.simulate(model, 3000, seed=1).summaries)
    drawn = usual[np.isfinite(usual) & (usual != 0)]
    assert len(set(drawn)) == len(drawn) > 10


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"simulator": 3}, "simulator must be a function"),
        ({"simulator": lambda mu, sd, rng: 0}, "needs 'sd'"),
        ({"simulator": lambda rng: 0}, "has 'mu', which the simulator does not take"),
        ({"simulator": lambda mu, /: 0}, "by keyword"),
        ({"summaries": ["mean"]}, "summaries must be a function"),
        ({"distance": "euclidean"}, "distance must be a function"),
        ({"vectorized": "yes"}, "vectorized must be"),
        ({"scale": "sd"}, "scale must be one of"),
        ({"scale": [1, 0]}, "above 0"),
        ({"scale": {"a": np.nan}}, "scale of 'a'"),
        ({"on_error": "ignore"}, "on_error must be"),
        ({"on_timeout": None}, "on_timeout must be"),
        ({"timeout": 0}, "timeout must be above 0"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
    ],
)
def test_a_bad_argument_is_explained(changes, message):
    with pytest.raises(rayabc.InputError, match=message):
        rayabc.Model(**{"prior": PRIOR, "simulator": series} | changes)


@pytest.mark.parametrize(
    ("simulator", "observed", "message"),
    [
        (series, None, "must be real numbers"),
        (series, "counts.csv", "must be real numbers"),
        (series, [], "1 to 100,000 summaries, not 0"),
        (series, np.zeros(MAX_SUMMARIES + 1), "1 to 100,000 summaries"),
        (series, Y[:3], r"shape \(4,\), where shape \(3,\)"),
        (series, {"y": Y}, r"unnamed summaries .* where the summaries \['y'\]"),
        (series, np.ma.masked_less(Y, 1.2), "'s0' is nan"),
        (series, pd.Series([1, None, 2, 3], dtype="Int64"), "'s1' is nan"),
        (series, pd.DataFrame([[1, 2]], columns=["y", "y"]), "share a name"),
        (lambda mu: None, 1, "but got None"),
        (lambda mu: mu + 1j, 1, "must be real numbers"),
        (lambda mu: {"a": mu}, {"b": 1}, r"\['a'\], where the summaries \['b'\]"),
    ],
)
def test_bad_data_are_explained(simulator, observed, message):
    with pytest.raises(rayabc.InputError, match=message):
        fitted(simulator, observed)


def test_summaries_that_fail_on_the_observed_data():
    with pytest.raises(rayabc.InputError, match=r"IndexError.* on the observed data"):
        fitted(series, Y, lambda y: y[9])


def test_replace_keeps_the_rest():
    model = rayabc.Model(PRIOR, series, constraint=lambda mu: mu > 3, on_error="reject")
    scaled, free = model.replace(scale=None), model.replace(constraint=None)
    assert (scaled.scale, scaled.on_error, model.scale) == (None, "reject", "mad")
    assert rayabc.simulate(scaled, 50, seed=1).parameters.min() > 3
    assert rayabc.simulate(free, 50, seed=1).parameters.min() < 3
