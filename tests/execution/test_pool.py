import os
import signal
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import rayabc
from rayabc.execution import dispatcher, parcels
from rayabc.execution.executor import Task
from rayabc.simulation import setting
from tests.execution.support import call, task, until


@pytest.fixture
def single(pool):
    """One more worker, on the Ray that the shared pool keeps running."""
    with rayabc.Pool(workers=1) as own:
        yield own


def test_tasks_run_side_by_side_in_long_lived_workers(pool, tmp_path):
    def meet(_):
        (tmp_path / str(os.getpid())).touch()
        until(lambda: len(list(tmp_path.iterdir())) == 2)
        return os.getpid()

    pids = {future.result().value for future in [pool.submit(task(meet)) for _ in range(6)]}
    assert len(pids) == 2
    assert os.getpid() not in pids
    assert pool.workers == pool.ready == 2


def test_tasks_are_taken_in_order(single):
    futures = [single.submit(task(lambda _: time.monotonic())) for _ in range(30)]
    times = [future.result().value for future in futures]
    assert times == sorted(times)


def test_many_threads_can_submit(pool):
    with ThreadPoolExecutor(8) as threads:
        squares = threads.map(lambda n: call(pool, lambda x: x * x, n), range(300))
    assert list(squares) == [n * n for n in range(300)]


def test_a_worker_knows_its_setting_and_uses_one_thread(pool):
    def look(_):
        import scipy.linalg  # noqa: F401
        import threadpoolctl

        return setting.current(), {i["num_threads"] for i in threadpoolctl.threadpool_info()}

    found, threads = call(pool, look)
    assert (found.on_worker, found.isolated, found.enclosed) == (True, False, True)
    assert threads == {1}


@pytest.mark.parametrize("size", [3, 500_000])
def test_arrays_are_writable_both_ways(pool, size):
    def double(array):
        array *= 2
        return array

    result = call(pool, double, np.arange(size))
    result += 1
    assert result[-1] == 2 * size - 1


def test_a_context_is_pickled_once_and_unpickled_once_for_each_worker(pool, tmp_path):
    def note(word):
        with open(tmp_path / "log", "a") as log:
            log.write(word)

    class Counted:
        def __reduce__(self):
            note("p")
            return note, ("u",)

    context = Counted()
    for future in [pool.submit(task(lambda _: time.sleep(0.01), context)) for _ in range(20)]:
        future.result()
    assert (tmp_path / "log").read_text() in ("pu", "puu")


def test_a_forgotten_context_is_sent_again(single, monkeypatch):
    monkeypatch.setattr(parcels, "MOST_PARCELS", 4)
    contexts = [[n] for n in range(6)] * 2
    assert [call(single, sum, context) for context in contexts] == [*range(6)] * 2


def test_the_cache_is_bounded_in_bytes_but_keeps_what_is_in_use():
    recent = parcels.Recent()
    for key in "abc":
        assert recent.touch(key, parcels.MOST_BYTES)
    assert not recent.touch("a", parcels.MOST_BYTES)
    assert recent.trim() == ["b"]


def test_results_come_back_as_the_users_own_class(pool):
    @dataclass
    class Point:
        x: int

    method = Point.__eq__
    assert call(pool, lambda _: Point(3)) == Point(3)
    assert Point.__eq__ is method
    assert call(pool, lambda n: lambda: n + 1, 4)() == 5


def test_prints_reach_the_driver(pool, capsys):
    call(pool, print, "from the simulator")
    assert capsys.readouterr().out == "from the simulator\n"


def test_local_workers_follow_the_working_directory(pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert call(pool, lambda _: os.getcwd(), object()) == str(tmp_path)


class Fussy(Exception):
    def __init__(self, code, *, lock=None):
        super().__init__(f"code {code}")
        self.lock = lock


@pytest.mark.parametrize(
    "make",
    [
        lambda: KeyError("k"),
        lambda: FileNotFoundError(2, "No such file", "a.csv"),
        lambda: Fussy(7),
        lambda: Fussy(7, lock=threading.Lock()),
        lambda: SystemExit(3),
        lambda: rayabc.SimulationError("bad", {"x": 1.0}, 5),
    ],
)
def test_an_exception_keeps_its_type_and_gains_the_traceback(pool, make):
    def misbehave(_):
        raise make()

    error, expected = pool.submit(task(misbehave)).exception(), make()
    assert (type(error), str(error)) == (type(expected), str(expected))
    assert getattr(error, "parameters", None) == getattr(expected, "parameters", None)
    assert "in misbehave" in error.__notes__[-1]


def test_what_cannot_be_pickled_is_named(pool, tmp_path):
    guard = threading.Lock()
    with pytest.raises(rayabc.InputError, match=r"_thread\.lock.*variable 'guard'"):
        pool.submit(task(lambda _: guard))
    with open(tmp_path / "log", "w") as log, pytest.raises(rayabc.InputError, match="item 'out'"):
        pool.submit(task(len, {"out": log}))
    with pytest.raises(rayabc.InputError, match=r"send back a generator.*item 'rows'"):
        call(pool, lambda _: {"rows": (n for n in [1])})


def test_a_lost_task_runs_again_before_later_ones(single, tmp_path):
    def die_once(_):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return time.monotonic(), setting.current().isolated

    first, second = [f.result() for f in [single.submit(task(die_once)) for _ in range(2)]]
    assert (first.retries, second.retries) == (1, 0)
    assert first.value < second.value
    assert not first.value[1]


def test_a_task_lost_twice_isolates_its_context(single):
    def crash(_):
        if not setting.current().isolated:
            os._exit(1)

    def isolated(_):
        return setting.current().isolated

    assert single.submit(task(crash, "suspect")).result().retries == 2
    assert call(single, isolated, "suspect")
    assert not call(single, isolated, "innocent")


def test_retries_end_and_the_pool_goes_on(single, monkeypatch):
    monkeypatch.setattr(dispatcher, "MOST_LOSSES", 2)
    with pytest.raises(rayabc.WorkerError, match="took down 2 workers"):
        call(single, os._exit, 1)
    assert call(single, abs, -1) == 1


def test_abandon_drops_a_waiting_task_and_ends_a_running_one(single, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatcher, "GRACE_SECONDS", 0.1)
    pid = call(single, lambda _: os.getpid())
    running = single.submit(task(time.sleep, 600))
    waiting = single.submit(task(lambda _: (tmp_path / "ran").touch()))
    until(running.running)
    single.abandon(waiting)
    single.abandon(running)
    assert call(single, lambda _: os.getpid()) != pid
    assert waiting.cancelled()
    assert isinstance(running.exception(), CancelledError)
    assert not (tmp_path / "ran").exists()


def test_closing_fails_open_tasks_and_spares_other_pools(pool):
    other = rayabc.Pool(workers=os.cpu_count() + 1 if os.cpu_count() < 4 else 2)
    assert other.wait().ready == other.workers
    future = other.submit(task(time.sleep, 600))
    other.close()
    assert isinstance(future.exception(), rayabc.WorkerError)
    with pytest.raises(rayabc.WorkerError, match="closed"):
        other.submit(task(abs, 1))
    assert call(pool, abs, -2) == 2


def test_workers_that_cannot_start_give_an_error(pool, monkeypatch):
    from rayabc.execution import crew

    monkeypatch.setitem(crew.sys.modules, "only_on_the_driver", os)
    monkeypatch.setattr(crew, "PRELOADED", ["only_on_the_driver"])
    monkeypatch.setattr(crew, "FAILED_STARTS", 0)
    with rayabc.Pool(1) as broken, pytest.raises(rayabc.WorkerError, match="only_on_the_driver"):
        call(broken, abs, 1)


def test_what_the_machine_lacks_is_refused(pool):
    with pytest.raises(rayabc.InputError, match="licence=1 each do not fit"):
        rayabc.Pool(resources={"licence": 1}).wait()
    with pytest.raises(rayabc.InputError, match="cannot also use"):
        rayabc.Pool(address="127.0.0.1:1").wait()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"workers": -1}, "workers must be at least 0"),
        ({"workers": 1.5}, "whole number"),
        ({"workers": 0, "address": "auto"}, "cannot have an address"),
        ({"address": 6379}, "address must be"),
        ({"cpus": 0}, "cpus must be at least"),
        ({"gpus": 1.5}, "whole number"),
        ({"memory": 4}, "in bytes"),
        ({"resources": {"CPU": 1}}, "custom resource"),
        ({"resources": ["a"]}, "must map"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(rayabc.InputError, match=message):
        rayabc.Pool(**arguments)


def test_the_deadline_and_range_reach_the_work(pool):
    class Echo:
        def run(self, context, start, stop, deadline):
            return start + 1, (context, stop, deadline - time.monotonic())

    done = pool.submit(Task(Echo(), "c", 5, 9, 1000.0)).result()
    assert (done.reached, *done.value[:2]) == (6, "c", 9)
    assert 900 < done.value[2] <= 1000
