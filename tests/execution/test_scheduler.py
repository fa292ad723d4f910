"""The scheduler on workers that live in simulated time, so that no real clock is involved."""

import heapq
import itertools
import queue
import warnings
from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import rayabc
from rayabc.execution import scheduler
from rayabc.execution.executor import Executor, perform
from rayabc.execution.scheduler import Each, Scheduler, map_indices
from rayabc.samplers import smc_lookahead
from rayabc.storage.journal import FileJournal, Journal, pack, unpack
from tests.execution.runs import assert_same

ROUND_TRIP = 0.002


class Simulated(Executor):
    """A task takes as long as its work has asked to `sleep`."""

    def __init__(self, size):
        self.size, self.now, self.slept, self.tasks = size, 0.0, 0.0, []
        self._waiting, self._running, self._order = deque(), [], itertools.count()

    @property
    def workers(self):
        return self.size

    def sleep(self, seconds):
        self.slept += seconds

    def submit(self, task):
        self._waiting.append((task, future := Future()))
        self._hand_out()
        return future

    def abandon(self, future):
        future.cancel()

    def _hand_out(self):
        while self._waiting and len(self._running) < self.size:
            task, future = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                with mock.patch("time.monotonic", lambda: self.slept):
                    done = perform(task)
                end = self.now + done.seconds + ROUND_TRIP
                heapq.heappush(self._running, (end, next(self._order), future, done))
                self.tasks.append(replace(task, stop=done.reached))

    def clock(self):
        """Makes time pass whenever the scheduler waits."""

        class Completions(queue.Queue):
            def get(inbox, timeout=None):
                while inbox.empty():
                    self.now, _, future, done = heapq.heappop(self._running)
                    self._hand_out()
                    future.set_result(done)
                return super().get()

        fake = SimpleNamespace(SimpleQueue=Completions, Empty=queue.Empty)
        return mock.patch.object(scheduler, "queue", fake)


def uneven_model(sleep, slow_edge=False):
    def simulator(a, b, rng):
        sleep(0.02 + (a > 4) if slow_edge else 0.05 * rng.lognormal(-0.5, 1))
        return rng.normal([a, b], 0.5)

    return rayabc.Model(dict.fromkeys("ab", stats.uniform(-5, 10)), simulator, scale=None)


@pytest.mark.parametrize("sampler", [rayabc.SMC(0.7), rayabc.Adaptive(0.7, 500)])
def test_32_workers_spend_most_of_a_run_on_needed_work(sampler):
    needed, workers = [], Simulated(32)
    alone = rayabc.sample(uneven_model(needed.append), [0, 0], sampler, seed=1)
    with workers.clock():
        found = rayabc.sample(uneven_model(workers.sleep), [0, 0], sampler, seed=1, pool=workers)
    assert_same(found, alone)
    assert len(needed) == found.n_simulations
    assert 0.85 < sum(needed) / (32 * workers.now) < 1


@pytest.mark.parametrize("seed", range(4))
def test_wrong_guesses_change_no_number_and_no_resumed_run(seed):
    def sample(sleep, **options):
        sampler = rayabc.SMC(0.5, 30, alpha=0.6)
        with warnings.catch_warnings(action="ignore"):
            model = uneven_model(sleep)
            return rayabc.sample(model, [0, 0], sampler, seed=seed, max_simulations=2500, **options)

    class Kept(Journal):
        def recall(self, key):
            return [unpack(record) for name, record in entries if name == key]

        def add(self, key, record):
            entries.append((key, pack(record)))

    workers, entries, repeated = Simulated(32), [], []
    with workers.clock():
        found = sample(workers.sleep, pool=workers, checkpoint=Kept())
    begun = [key for key, _ in entries if key.startswith("plan round")]
    assert len(begun) > found.sizes["round"], "some guesses were wrong"
    assert_same(found, sample(abs))
    assert_same(found, sample(repeated.append, checkpoint=Kept()))
    assert not repeated
    del entries[len(entries) // 2 :]
    assert_same(found, sample(abs, checkpoint=Kept()))


def test_looking_ahead_fills_the_ends_of_rounds(monkeypatch):
    def seconds():
        workers = Simulated(32)
        with workers.clock():
            model = uneven_model(workers.sleep, slow_edge=True)
            rayabc.sample(model, [0, 0], rayabc.SMC(1.5, 150, alpha=0.6), seed=1, pool=workers)
        return workers.now

    ahead = seconds()
    monkeypatch.setattr(smc_lookahead, "_MOST_EXPECTED_HITS", -np.inf)
    assert ahead < 0.9 * seconds()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from([0, 0.001, 0.1, 5]), max_size=200), st.integers(1, 9))
def test_every_unit_is_done_once_and_read_in_order(durations, size):
    workers = Simulated(size)
    with workers.clock():
        read = map_indices(
            lambda d, i: workers.sleep(d[i]) or i, durations, len(durations), workers
        )
        assert list(read) == list(range(len(durations)))
    assert sum(task.stop - task.start for task in workers.tasks) == len(durations)


def test_a_stuck_task_does_not_let_the_others_spend_the_budget():
    workers = Simulated(4)
    work = Each(lambda _, index: workers.sleep(0.01 if index else 3600))
    with workers.clock(), Scheduler(workers, None) as served:
        next(served.read(served.open("key", work, 10**6, horizon=100)))
    assert max(task.stop for task in workers.tasks) < 300


def test_a_resumed_stream_runs_only_the_gaps(tmp_path):
    workers = Simulated(2)
    with FileJournal(tmp_path / "journal") as journal:
        for start, stop in ((7, 9), (0, 3)):
            journal.add("key", [start, stop, list(range(start, stop))])
    with (
        FileJournal(tmp_path / "journal") as journal,
        workers.clock(),
        Scheduler(workers, None, journal) as served,
    ):
        pieces = list(served.read(served.open("key", Each(lambda _, index: index), 10)))
    assert [value for piece in pieces for value in piece.value] == list(range(10))
    assert sorted(i for task in workers.tasks for i in range(task.start, task.stop)) == [
        3,
        4,
        5,
        6,
        9,
    ]
    assert all(task.seconds <= 1 for task in workers.tasks), "what a fault may cost"
