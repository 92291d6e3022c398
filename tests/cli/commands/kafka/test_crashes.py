import signal
import time

import pytest

from marginstream.pipeline.kafka.commit import CommitWriter
from tests.support import kafka
from tests.support.command import run_cli
from tests.support.crashes import run_worker_group
from tests.support.kafka import Topic, get_shared_broker, make_blob_records

pytestmark = kafka.MARKS


@pytest.mark.parametrize("client", kafka.CLIENTS)
def test_delivery_is_exactly_once_while_workers_join_crash_pause_and_leave(client):
    with run_worker_group(Topic(4), "--client", client) as workers:
        for _ in range(3):
            workers.start_worker()
        workers.wait_until_stable()
        workers.kill_worker(workers.find_leader(), seed=1)
        workers.start_worker()
        workers.wait_until_stable()

        paused_worker = workers.find_leader()
        paused_worker.send_signal(signal.SIGSTOP)
        log_length = len(paused_worker.read_stderr())
        time.sleep(0.5)
        workers.wait_until_stable()
        paused_worker.send_signal(signal.SIGCONT)
        workers.wait_for_log(paused_worker, "Reading", start_index=log_length)

        workers.kill_worker(
            next(worker for worker in workers.processes if worker is not workers.find_leader()), seed=2
        )
        workers.stop_worker(workers.find_leader())


def test_delivery_is_exactly_once_through_a_broker_restart():
    broker = get_shared_broker()
    with run_worker_group(Topic(4)) as first, run_worker_group(Topic(4), "--client", "confluent") as second:
        for workers in (first, second, first, second):
            workers.start_worker()
        first.wait_until_stable()
        second.wait_until_stable()
        broker.stop()
        broker.start()
        first.wait_until_stable()
        second.wait_until_stable()


@pytest.mark.parametrize("client", kafka.CLIENTS)
@pytest.mark.parametrize("mode", [[], ["--at-least-once"]], ids=["exactly", "at-least"])
def test_a_crash_between_output_and_offsets_loses_no_result_and_no_learning(client, mode, monkeypatch):
    topic, options = Topic(), ["-k", 4, "--truth", "true_label", "--client", client, *mode]
    topic.produce_records(make_blob_records(600))
    write_commit = CommitWriter.write_commit

    def crash_before_offsets(writer, models, outputs, offsets):
        if sum(offsets.values()) == len(topic.produced_records) == 600:
            topic.produce_records(make_blob_records(400, 1))
        elif sum(offsets.values()) > 600:
            writer._producer.commit_transaction = lambda *_: writer._producer.flush() or 1 / 0
            writer._member.commit_offsets = lambda committed: 1 / (committed != offsets)
            writer._producer.close = lambda: None  # As after SIGKILL, the transaction stays open.
        write_commit(writer, models, outputs, offsets)

    with monkeypatch.context() as patch:
        patch.setattr(CommitWriter, "write_commit", crash_before_offsets)
        assert "ZeroDivisionError" in run_cli(*topic.build_arguments(*options)).stderr
    assert (len(topic.read_results()) > 600) == bool(mode)
    topic.run_until_idle(*options)
    assert topic.count_outputs().keys() == topic.produced_records.keys()
    assert (max(topic.count_outputs().values()) > 1) == bool(mode)
    assert topic.read_saved_model().rows == len(topic.produced_records)
    topic.assert_one_id_per_true_label()
