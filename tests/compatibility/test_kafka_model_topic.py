"""A consumer group continues from a model topic that holds format 1 chunks and manifests."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.compatibility import kafka_topics
from tests.compatibility.snapshot import assert_matches, run_cli, snapshot_inspect, unpack_sample
from tests.support import kafka

pytestmark = kafka.MARKS


@pytest.fixture
def brokers():
    return kafka.get_shared_broker().address


@pytest.fixture
def recorded():
    return unpack_sample("kafka")


@pytest.fixture
def topic(brokers, recorded):
    """An empty input topic, whose group's model topic has the sample's messages."""
    topic, messages = kafka_topics.create_input_topic(brokers), []
    for path in sorted(Path("messages").iterdir()):
        _, version, key_suffix, extension = path.name.split(".")
        messages.append((f"{version}/{key_suffix}", None if extension == "tombstone" else path.read_bytes()))
    kafka_topics.produce_messages(brokers, kafka_topics.create_model_topic(brokers, topic), messages)
    return topic


def test_inspect_shows_the_newest_and_the_oldest_retained_model(brokers, topic, recorded):
    arguments = "--topic", topic, "--brokers", brokers
    assert_matches(snapshot_inspect(*arguments)["restored"], recorded["inspect"]["restored"])
    oldest = recorded["inspect_oldest"]["restored"]
    assert_matches(snapshot_inspect(*arguments, "--model", oldest["model"])["restored"], oldest)


def test_a_group_continues_from_the_offsets_in_the_manifest(brokers, topic, recorded):
    """The group has committed results for 100 records that its model has not learned, as after a crash.

    The arguments repeat a ``--from-model`` that the group has already applied and that is no longer retained.
    """
    before, records = recorded["inspect"]["restored"], pd.read_csv("records.csv").to_dict("records")
    committed_count, label_count = before["rows"] + 100, recorded["label_count"]
    # The class cat has no name yet. It would get the wrong one if the earlier labels were learned again.
    cats = [record for record in records if record["class"] == "cat"]
    names = ["stale"] * label_count + ["cat"] * 8
    labels = [{"label": name, "record": record} for name, record in zip(names, cats, strict=False)]
    kafka_topics.produce_records(brokers, f"{topic}.labels", labels)
    kafka_topics.produce_records(brokers, topic, records)
    offsets = {(topic, 0): committed_count // 2, (topic, 1): committed_count // 2}
    offsets[f"{topic}.labels", 0] = label_count
    kafka_topics.commit_offsets(brokers, f"marginstream-{topic}", offsets)

    run_cli("kafka", topic, "--brokers", brokers, "--labels", f"{topic}.labels", *recorded["arguments"])

    messages = kafka_topics.read_messages(brokers, f"{topic}.clusters")
    results = pd.DataFrame(json.loads(message.value()) for message in messages)
    assert sorted(2 * results["offset"] + results["partition"]) == list(range(committed_count, len(records)))
    assert (results["cluster"] == results["class"].map({"ant": 0, "cat": 1, "bee": 2})).mean() >= 0.98
    assert results["model_version"].min() >= before["model"]

    after = snapshot_inspect("--topic", topic, "--brokers", brokers)["restored"]
    assert (after["rows"], after["features"]) == (len(records), before["features"])
    assert {c["id"]: c["name"] for c in after["clusters"]} == {0: "ant", 1: "cat", 2: "bee"}
    assert after["model"] > before["model"]
    assert after["kept"][0] == before["kept"][0]
