import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from scipy import stats

import rayabc
from rayabc.program import Program, ProgramError, ProgramTimeout

# Starts a child in its own group and one that leaves the session, notes who they are, and waits.
SPAWNER = """
sleep 60 & first=$!
if command -v setsid >/dev/null; then setsid sleep 60 & fi
echo $$ $first $! $PPID $PWD > "$1.part"; mv "$1.part" "$1"
echo 1; sleep "$2"
"""
NOISY_C = r"""
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int successes = 0;
    srand48(atol(argv[2]));
    for (int i = 0; i < 4; i++) successes += drand48() < atof(argv[1]);
    printf("%d\n", successes);
}
"""


def shell(script, *words, **options):
    return Program(["sh", "-c", script, "sh", *words, "{seed}"], **options)


def run(program, **parameters):
    return program(rng=np.random.default_rng(1), **parameters)


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_nothing_left(note):
    *family, _, folder = note.read_text().split()
    assert not any(map(alive, family))
    assert not os.path.exists(folder)


def test_parameters_arrive_exactly_and_the_seed_follows_the_generator():
    program = pickle.loads(pickle.dumps(shell('echo "$@"', "{x}", "{n}")))
    x, n, seed = run(program, x=np.float64(1 / 3), n=np.int64(7))
    assert (x, n) == (1 / 3, 7)
    assert seed == run(program, x=0, n=0)[2] != program(x=0, n=0, rng=np.random.default_rng(2))[2]


def test_no_shell_reads_the_words():
    word = "a b; $HOME `id` *"
    assert run(Program(["echo", word, "{seed}"], read=lambda p: p.read_text())).startswith(word)


def test_each_run_has_a_fresh_folder_with_its_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "start.txt").write_text("1, 2\n")
    (tmp_path / "out.csv").write_text("the user's own")
    (tmp_path / "go.sh").write_text('echo "3 NA" >> start.txt; cp start.txt "$1"')
    program = Program(["sh", "go.sh", "out.csv", "{seed}"], output="out.csv", files=["start.txt"])
    with ThreadPoolExecutor(2) as threads:
        for data in threads.map(run, [program] * 4):
            np.testing.assert_array_equal(data, [[1, 2], [3, np.nan]])
    assert (tmp_path / "out.csv").read_text() == "the user's own"


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("echo rate too high >&2; exit 3", {}, "status 3(.|\n)*with:\nrate too high"),
        ("kill -SEGV $$", {}, "signal"),
        ("echo hello", {}, "no table of numbers.*hello"),
        ("echo 1,,2", {}, "no table of numbers"),
        ("echo 1 2; echo 3", {}, "differ in length"),
        ("true", {}, "it is empty"),
        ("true", {"output": "out.txt"}, "did not write out.txt"),
    ],
)
def test_failures_say_what_happened(script, options, message):
    with pytest.raises(ProgramError, match=message):
        run(shell(script, **options))


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("sh go.sh {seed}", {}, "list of words"),
        (["no-such-program", "{seed}"], {}, "not an executable"),
        (["sh", "{seed}"], {"output": "../x"}, "inside the scratch folder"),
        (["sh", "{seed}"], {"files": ["absent.txt"]}, "absent.txt"),
        (["sh", "{seed}"], {"timeout": 0}, "timeout"),
    ],
)
def test_mistakes_are_refused_at_once(command, options, message):
    with pytest.raises(rayabc.InputError, match=message):
        Program(command, **options)


def test_a_command_without_a_seed_warns():
    with pytest.warns(rayabc.RayABCWarning, match="seed"):
        Program(["echo", "{x}"])


def test_children_end_with_the_program(tmp_path):
    assert run(shell(SPAWNER, tmp_path / "note", 0)) == [1]
    assert_nothing_left(tmp_path / "note")


def test_children_end_at_the_time_limit(tmp_path):
    with pytest.raises(ProgramTimeout, match="time limit of 1 s"):
        run(shell(SPAWNER, tmp_path / "note", 60, timeout=1))
    assert_nothing_left(tmp_path / "note")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_children_end_with_the_caller(tmp_path, ending):
    note = tmp_path / "note"
    script = (
        "import sys, signal, numpy, rayabc;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "rayabc.Program(sys.argv[1:])(rng=numpy.random.default_rng())"
    )
    command = shell(SPAWNER, note, 60).command
    with subprocess.Popen([sys.executable, "-c", script, *command]) as caller:
        wait_for(note.exists)
        caller.send_signal(ending)
    supervisor = note.read_text().split()[3]
    wait_for(lambda: not alive(supervisor))
    assert_nothing_left(note)


def test_a_model_checks_the_placeholders_against_its_prior():
    with pytest.raises(rayabc.InputError, match="rate"):
        rayabc.Model({"rate": stats.uniform()}, shell("echo 1", "{rat}"))


def test_running_late_is_never_rejected_in_silence():
    program = shell("sleep 60", "{p}", timeout=0.05)
    model = rayabc.Model({"p": stats.uniform()}, program, on_error="reject")
    with pytest.raises(rayabc.SimulationError, match="time limit"):
        rayabc.simulate(model, 3, seed=1)


def test_a_checkpoint_notices_an_edited_program(tmp_path):
    def sample(text):
        (tmp_path / "go.sh").write_text(text)
        program = Program(["sh", tmp_path / "go.sh", "{p}", "{seed}"])
        model = rayabc.Model({"p": stats.uniform()}, program, scale=None)
        sampler = rayabc.Rejection(rate=0.5, n_simulations=20)
        return rayabc.sample(model, [0.5], sampler, seed=1, checkpoint=tmp_path / "checkpoint")

    assert sample("echo $1").draws.equals(sample("echo $1").draws)
    with pytest.raises(rayabc.CheckpointError):
        sample("echo -$1")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_compiled_program_gives_the_exact_posterior_here_and_on_ray(tmp_path, pool):
    (tmp_path / "seeds.c").write_text(NOISY_C)
    subprocess.run(["cc", "seeds.c", "-o", "seeds"], cwd=tmp_path, check=True)
    program = Program([tmp_path / "seeds", "{p}", "{seed}"])
    model = rayabc.Model({"p": stats.uniform()}, program, scale=None)
    sampler = rayabc.Rejection(tolerance=0, n_draws=150)
    posterior = rayabc.sample(model, [3], sampler, seed=1)
    assert stats.kstest(posterior.draws.values[:, 0], stats.beta(4, 2).cdf).pvalue > 1e-3
    assert rayabc.sample(model, [3], sampler, seed=1, pool=pool).draws.equals(posterior.draws)
