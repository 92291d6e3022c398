import os
import time
from concurrent.futures import BrokenExecutor
from types import SimpleNamespace

import pytest

from marginstream import cluster
from marginstream.io.state.notes import EMPTY_NOTES
from marginstream.pipeline.observers.refresh_executor import RefreshExecutor
from tests.support.command import TIMEOUT_SECONDS, wait_until


@pytest.fixture
def model():
    return cluster.MetricRefresher(cluster.PAClusterer(2))


def receive_row(executor, model, idle_seconds=0.0):
    """Report a batch of one row that arrived `idle_seconds` from now."""
    executor.on_batch(SimpleNamespace(batch=[0], received_at=time.monotonic() + idle_seconds), model)


def runs_inline(model):
    return model.executor.submit(os.getpid).result(TIMEOUT_SECONDS) == os.getpid()


@pytest.mark.parametrize("is_unbounded", [False, True])
def test_searches_move_to_a_process_only_after_an_unbounded_source_was_idle(model, is_unbounded):
    durations = []
    with RefreshExecutor(is_unbounded=is_unbounded, record_duration=durations.append) as executor:
        receive_row(executor, model, idle_seconds=60)  # The wait for the first row does not count.
        assert runs_inline(model)
        receive_row(executor, model, idle_seconds=2)
        assert runs_inline(model) != is_unbounded
        wait_until(lambda: len(durations) == 2)


def test_an_inline_search_that_raises_is_timed_and_returns_its_exception(model):
    durations = []
    executor = RefreshExecutor(is_unbounded=False, record_duration=durations.append)
    executor.on_start(model, EMPTY_NOTES)
    assert isinstance(model.executor.submit(int, "x").exception(timeout=0), ValueError)
    assert len(durations) == 1


def test_a_process_that_dies_is_replaced_and_a_busy_one_is_killed_at_shutdown(model):
    with RefreshExecutor(is_unbounded=True) as executor:
        receive_row(executor, model)
        receive_row(executor, model, idle_seconds=2)
        assert not runs_inline(model)
        with pytest.raises(BrokenExecutor):
            executor.submit(os._exit, 1).result(TIMEOUT_SECONDS)
        pid = executor.submit(os.getpid).result(TIMEOUT_SECONDS)
        assert pid != os.getpid()
        executor.submit(time.sleep, 3600)
    with pytest.raises(ProcessLookupError):
        wait_until(lambda: os.kill(pid, 0))  # Raises once the killed process is reaped.
