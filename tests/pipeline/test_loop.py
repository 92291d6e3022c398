from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marginstream import cluster, io
from marginstream.pipeline import labeller
from marginstream.pipeline.loop import Loop
from marginstream.pipeline.observers.base import Observer
from marginstream.pipeline.observers.run_summary import RunSummary

rng = np.random.default_rng(0)
TRUE_LABELS = rng.integers(3, size=1500)
X = 10 * np.eye(3)[TRUE_LABELS] + rng.normal(size=(1500, 3))
COLUMNS = ("a", "b", "c")


class ArraySource:
    """Yields `X` from `start_row`, split at `boundaries`. A position is the index of the next row."""

    def __init__(self, boundaries, start_row, is_unbounded):
        self.boundaries = [0, *sorted(boundaries), len(X)]
        self.start_row, self.is_unbounded = start_row, is_unbounded

    def read_batches(self):
        for start, stop in pairwise(self.boundaries):
            if start >= self.start_row:
                yield io.Batch(COLUMNS, X[start:stop], pa.table({"row": range(start, stop)}), stop)


class MemoryStorage:
    """A sink and a committer. It raises OSError once, when `failing_step` is reached for the n-th time."""

    def __init__(self, failing_step=None, occurrence=0):
        self.failing_step, self.occurrence = failing_step, occurrence
        self.rows, self.flushed_count, self.steps = [], 0, []
        self.state, self.source_position, self.sink_position = None, 0, 0

    def record_step(self, step):
        self.steps.append(step)
        if step == self.failing_step and self.steps.count(step) == self.occurrence:
            raise OSError

    def write(self, results):
        self.rows += results.to_table(include_names=False).to_pylist()
        self.record_step("write")

    def prepare_commit(self):
        self.record_step("prepare_commit")
        self.flushed_count = len(self.rows)
        return self.flushed_count

    def commit(self, progress, output):
        assert progress.source_position == output == self.flushed_count
        self.record_step("commit")
        self.source_position, self.sink_position = progress.source_position, output
        self.state = io.to_bytes(io.Checkpoint(progress.model, notes=progress.notes))
        self.record_step("committed")


def build_loop(storage, boundaries=range(100, 1500, 100), is_unbounded=False, **options):
    """Return a loop that resumes from the last commit in `storage`, and commits after every batch."""
    start = io.from_bytes(storage.state) if storage.state else io.Checkpoint(cluster.PAClusterer(3))
    del storage.rows[storage.sink_position :]
    source = ArraySource(boundaries, storage.source_position, is_unbounded)
    return Loop(start.model, source, storage, storage, start.notes, commit_interval_seconds=0, **options)


@pytest.fixture(scope="module")
def expected_rows():
    """The output of an uninterrupted run over a single batch."""
    storage = MemoryStorage()
    build_loop(storage, []).run()
    return storage.rows


def test_the_warm_up_rows_get_final_ids_and_are_learned_once():
    storage = MemoryStorage()
    assert build_loop(storage).run().rows == len(X)
    assert len({(label, row["cluster"]) for label, row in zip(TRUE_LABELS, storage.rows, strict=True)}) == 3


@settings(max_examples=10)
@given(st.lists(st.integers(0, len(X)) | st.integers(498, 502), max_size=6))
def test_results_do_not_depend_on_the_batch_boundaries(expected_rows, boundaries):
    storage = MemoryStorage()
    build_loop(storage, boundaries).run()
    assert storage.rows == expected_rows


def test_a_commit_prepares_the_output_then_commits_then_notifies_the_observers():
    storage = MemoryStorage()

    class StepRecorder(Observer):
        def on_commit(self):
            storage.record_step("on_commit")

    replace(build_loop(storage, [1000], observers=[StepRecorder()]), commit_interval_seconds=np.inf).run()
    assert storage.steps == ["write", "write", "prepare_commit", "commit", "committed", "on_commit"]


@pytest.mark.parametrize("occurrence", [1, 7])
@pytest.mark.parametrize("step", ["write", "prepare_commit", "commit", "committed"])
def test_a_failure_at_any_step_of_a_commit_loses_nothing(expected_rows, step, occurrence):
    storage, summary = MemoryStorage(step, occurrence), RunSummary()
    with pytest.raises(OSError):
        build_loop(storage, observers=[RunSummary()]).run()
    build_loop(storage, observers=[summary]).run()
    assert storage.rows == expected_rows
    assert summary.row_count == len(X)


def test_an_observer_of_a_restarted_loop_counts_the_repeated_rows_once(expected_rows):
    storage, summary = MemoryStorage("commit", 3), RunSummary()
    with pytest.raises(OSError):
        build_loop(storage, observers=[summary]).run()
    build_loop(storage, observers=[summary]).run()
    assert storage.rows == expected_rows
    assert summary.row_count == len(X)


@pytest.mark.parametrize(("is_unbounded", "expected_count"), [(False, 0), (True, 100)])
def test_a_stop_in_the_warm_up_labels_only_rows_that_cannot_be_read_again(is_unbounded, expected_count):
    storage = MemoryStorage()
    loop = build_loop(storage, is_unbounded=is_unbounded)
    loop.stop_event.set()
    loop.run()
    assert len(storage.rows) == storage.flushed_count == expected_count


def test_the_warm_up_of_an_unbounded_source_times_out(monkeypatch):
    monkeypatch.setattr(labeller, "WARM_UP_TIMEOUT_SECONDS", 0)
    storage = MemoryStorage("committed", 1)
    with pytest.raises(OSError):
        build_loop(storage, is_unbounded=True).run()
    assert storage.flushed_count == 100


def test_update_model_can_replace_the_model_and_should_learn_can_freeze_it():
    trained, storage = build_loop(MemoryStorage()).run(), MemoryStorage()
    assert build_loop(storage, update_model=lambda: trained, should_learn=lambda: False).run().rows == len(X)
    expected = trained.assign_many(X, columns=COLUMNS, learn=False).cluster
    assert [row["cluster"] for row in storage.rows] == expected.tolist()
