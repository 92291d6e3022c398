"""The steps of a Kafka commit, in order, and recovery from a failure of each."""

import pytest

from marginstream.io.kafka.clients.errors import RetriableError
from marginstream.pipeline.kafka.commit import CommitWriter
from tests.support import kafka
from tests.support.kafka import Topic, make_blob_records

pytestmark = [*kafka.MARKS, pytest.mark.parametrize("client", kafka.CLIENTS)]
EXACTLY_ONCE_STEPS = [
    "begin_transaction",
    "send model",
    "send rejected",
    "send clusters",
    "commit_transaction",
]
AT_LEAST_ONCE_STEPS = [
    *("commit_offsets", "send model", "flush"),
    *("send rejected", "send clusters", "flush", "commit_offsets"),
]


class CallRecorder:
    """Forwards method calls to `target`, and passes each one's name to `on_step` after it returns."""

    def __init__(self, target, on_step):
        self._target, self._on_step = target, on_step

    def __getattr__(self, name):
        def call_method(*args):
            getattr(self._target, name)(*args)
            self._on_step(f"send {args[0].split('.')[1]}" if name == "send" else name)

        return call_method


def run_with_failure(monkeypatch, options, failing_index):
    """Run a worker whose first commit with a model fails after the step at `failing_index`.

    Returns the topic, and the steps of that commit up to the failure.
    """
    topic, steps, write_commit = Topic(), [], CommitWriter.write_commit
    topic.produce_records([b"invalid", *make_blob_records(600)])

    def record_step(step):
        steps.append(step)
        if len(steps) > failing_index:
            raise RetriableError("injected failure")

    def write_failing_commit(writer, models, outputs, offsets):
        with monkeypatch.context() as patch:
            if models and not steps:
                patch.setattr(writer, "_producer", CallRecorder(writer._producer, record_step))
                patch.setattr(writer, "_member", CallRecorder(writer._member, record_step))
            write_commit(writer, models, outputs, offsets)

    monkeypatch.setattr(CommitWriter, "write_commit", write_failing_commit)
    stderr = topic.run_until_idle("-k", 4, "--truth", "true_label", "--no-refresh", *options)
    assert "injected failure; retrying from the last commit" in stderr
    return topic, steps


@pytest.mark.parametrize("failing_index", range(len(EXACTLY_ONCE_STEPS)), ids=EXACTLY_ONCE_STEPS)
def test_a_failure_after_any_step_of_a_transaction_neither_loses_nor_repeats(
    client, failing_index, monkeypatch
):
    topic, steps = run_with_failure(monkeypatch, ["--client", client], failing_index)
    assert steps == EXACTLY_ONCE_STEPS[: failing_index + 1]
    topic.assert_exactly_once()
    topic.assert_one_id_per_true_label()
    assert topic.read_saved_model().rows == 600


@pytest.mark.parametrize("failing_index", range(len(AT_LEAST_ONCE_STEPS)), ids=AT_LEAST_ONCE_STEPS)
def test_a_failure_after_any_step_of_an_at_least_once_commit_loses_nothing(
    client, failing_index, monkeypatch
):
    topic, steps = run_with_failure(monkeypatch, ["--client", client, "--at-least-once"], failing_index)
    assert steps == AT_LEAST_ONCE_STEPS[: failing_index + 1]
    assert topic.count_outputs().keys() == topic.produced_records.keys()
    topic.assert_one_id_per_true_label()
    assert topic.read_saved_model().rows == 600
