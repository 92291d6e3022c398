import json
import time
from datetime import UTC, datetime

import pytest
from confluent_kafka import Producer, TopicPartition

from tests.support import kafka
from tests.support.command import get_usage_error, run_cli
from tests.support.kafka import Topic, make_blob_records

pytestmark = kafka.MARKS
MODEL_OPTIONS = ["-k", 4, "--truth", "true_label"]


@pytest.mark.parametrize("client", kafka.CLIENTS)
def test_offsets_lost_to_retention_are_an_error_until_skipped(client):
    topic, options = Topic(), [*MODEL_OPTIONS, "--client", client]
    topic.produce_records(make_blob_records(600))
    topic.run_until_idle(*options)
    topic.produce_records(make_blob_records(600, 1))
    for future in topic.admin.delete_records([TopicPartition(topic.name, 0, 900)]).values():
        future.result()
    line = get_usage_error(*topic.build_arguments(*options))
    assert "offsets 600 to 899 were deleted" in line and "--skip-lost" in line
    topic.run_until_idle(*options, "--skip-lost")
    assert [result["offset"] for result in topic.read_results()] == [*range(600), *range(900, 1200)]
    topic.assert_one_id_per_true_label()


def test_from_applies_to_a_new_group_only():
    topic = Topic()
    topic.produce_records(make_blob_records(600))
    topic.run_until_idle(*MODEL_OPTIONS, "--from", "latest")
    topic.produce_records(make_blob_records(700, 1))
    topic.run_until_idle(*MODEL_OPTIONS, "--from", "latest")
    assert [result["offset"] for result in topic.read_results()] == list(range(600, 1300))

    topic.admin.delete_consumer_groups([topic.group])[topic.group].result()
    assert "offsets have expired or were deleted" in get_usage_error(*topic.build_arguments(*MODEL_OPTIONS))
    time.sleep(0.2)
    start_time = datetime.now(UTC).isoformat()
    topic.produce_records(make_blob_records(50, 2), rate=10_000)
    topic.run_until_idle(*MODEL_OPTIONS, "--from", start_time)
    assert [result["offset"] for result in topic.read_results()] == list(range(600, 1350))
    assert "-k 4" in get_usage_error(*topic.build_arguments("-k", 5))


def test_from_model_takes_a_replays_state_or_a_retained_model_once(tmp_path):
    file, state = tmp_path / "history.jsonl", tmp_path / "state"
    file.write_text("".join(json.dumps(record) + "\n" for record in make_blob_records(1000)))
    assert (
        run_cli("replay", file, *MODEL_OPTIONS, "--state", state, "-o", tmp_path / "out.jsonl").exit_code == 0
    )
    replayed = [json.loads(line)["cluster"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    topic = Topic()
    topic.produce_records(make_blob_records(1000))
    assert "--frozen needs a model" in get_usage_error(*topic.build_arguments("--frozen"))
    topic.run_until_idle("--from-model", state, "--frozen")
    assert sum(r["cluster"] == id_ for r, id_ in zip(topic.read_results(), replayed, strict=True)) > 990
    assert topic.read_saved_model().rows == 1000

    for from_model, row_count in ((state, 1100), (state, 1200), (1, 1100), (1, 1200)):
        topic.produce_records(make_blob_records(100, row_count))
        topic.run_until_idle("--from-model", from_model)
        assert topic.read_saved_model().rows == row_count
    topic.assert_exactly_once()
    topic.assert_one_id_per_true_label()
    assert "has no model 99; retained versions: 1, " in get_usage_error(
        *topic.build_arguments("--from-model", 99)
    )


@pytest.mark.parametrize("client", kafka.CLIENTS)
def test_aborted_input_is_never_read_and_leaves_no_lag(client):
    topic = Topic(2)
    producer = Producer({"bootstrap.servers": topic.address, "transactional.id": topic.name})
    producer.init_transactions()
    for end_transaction in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        for index, record in enumerate(make_blob_records(600)):
            producer.produce(topic.name, json.dumps(record), partition=index % 2)
        producer.flush()
        end_transaction()
    topic.run_until_idle(*MODEL_OPTIONS, "--client", client)
    assert sorted(result["offset"] for result in topic.read_results()) == sorted([*range(300)] * 2)
    consumer = topic.create_consumer(**{"group.id": topic.group})
    assert [key.offset for key in consumer.committed([TopicPartition(topic.name, p) for p in (0, 1)])] == [
        602,
        602,
    ]


def test_a_model_topic_that_would_lose_the_model_is_refused():
    topic = Topic()
    Topic(name=f"{topic.name}.model.{topic.group}")
    assert "cleanup.policy=delete" in get_usage_error(*topic.build_arguments())


def test_an_unknown_field_is_refused_before_any_record_is_consumed():
    topic = Topic()
    topic.produce_records(make_blob_records(600))
    assert "'z'" in get_usage_error(*topic.build_arguments("--features", "x,z"))
    topic.run_until_idle(*MODEL_OPTIONS)
    assert len(topic.read_results()) == 600
