"""Which calls continue a checkpoint, and which are refused."""

import warnings

import pytest
from scipy import stats

import rayabc
from tests.execution.runs import SAMPLERS, assert_same

UNIT = stats.norm(0, 1)
HUNGRY = SAMPLERS | {"SyntheticLikelihood": rayabc.SyntheticLikelihood(ess=1000, repeats=10)}


def make_simulator(noise=0.3):
    def simulator(a, b, rng):
        simulator.calls += 1
        return [a + rng.normal(0, noise), b + rng.normal(0, 1)]

    simulator.calls = 0
    return simulator


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "run.checkpoint"


def sample(path, observed=(0.5, 0), sampler=None, model=(), **options):
    arguments = {"prior": {"a": UNIT, "b": UNIT}, "simulator": make_simulator(), **dict(model)}
    sampler = sampler or rayabc.SMC(0.5, 50)
    options = {"seed": 1, "checkpoint": path} | options
    return rayabc.sample(rayabc.Model(**arguments), observed, sampler, **options)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"observed": (0.6, 0)}, "observed data"),
        ({"seed": 2}, r"seed \(it was 1\)"),
        ({"sampler": rayabc.SMC(0.5, 51)}, "sampler.n_particles"),
        ({"sampler": rayabc.Adaptive(0.5)}, "sampler"),
        ({"max_simulations": 5000}, "max_simulations"),
        ({"model": {"simulator": make_simulator(0.4)}}, "simulator.noise"),
        ({"model": {"prior": {"a": UNIT, "b": stats.norm(0, 2)}}}, "prior"),
        ({"model": {"prior": {"b": UNIT, "a": UNIT}}}, "prior"),
        ({"model": {"constraint": lambda a, b: a < b}}, "constraint"),
        ({"model": {"scale": None}}, "scale"),
        ({"model": {"on_error": "reject"}}, "on_error"),
    ],
)
def test_a_change_is_named_and_the_checkpoint_is_kept(change, named, path):
    first = sample(path)
    kept = path.read_bytes()
    with pytest.raises(rayabc.CheckpointError, match=f"Changed: {named}"):
        sample(path, **change)
    assert path.read_bytes() == kept
    assert_same(sample(path), first)


def test_without_a_seed_the_stored_one_is_taken(path):
    first, second = (sample(path, seed=None) for _ in range(2))
    assert first.seed == second.seed
    assert_same(second, first)


def test_what_the_run_itself_changes_is_no_edit(path):
    simulator = make_simulator()
    first, second = (sample(path, model={"simulator": simulator}) for _ in range(2))
    assert_same(second, first)
    assert simulator.calls == first.n_simulations


@pytest.mark.parametrize("name", HUNGRY)
def test_a_larger_budget_carries_on(name, path):
    simulator = make_simulator()
    options = {"sampler": HUNGRY[name], "model": {"simulator": simulator}}
    with warnings.catch_warnings(action="ignore"):
        first = sample(path, max_simulations=2000, **options)
        second = sample(path, max_simulations=8000, **options)
        made = simulator.calls
        assert_same(sample(path, max_simulations=8000, **options), second)
    assert first.n_simulations <= 2000
    assert first.n_simulations < second.n_simulations <= 8000
    assert made == simulator.calls <= 1.05 * second.n_simulations


def test_a_checkpoint_must_be_a_path():
    with pytest.raises(rayabc.InputError, match="must be a path"):
        sample(True)
