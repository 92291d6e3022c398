import json
import shutil
import subprocess

import numpy as np
import pytest

from tests.support import kafka
from tests.support.command import get_usage_error, run_cli, write_blobs
from tests.support.kafka import Topic, make_blob_records

pytestmark = kafka.MARKS
MODEL_OPTIONS = ["-k", 4, "--truth", "true_label"]
INVALID_VALUES = [b"not json", b"", b"12", b"\xff\xfe\x00", b'{"at": {"x": "high"}}', b"{" * 5000]


@pytest.mark.parametrize("client", kafka.CLIENTS)
def test_every_record_gets_a_result_or_is_rejected_unchanged(client):
    topic = Topic(3)
    records = [
        {
            "id": f"r{i:05}",
            "at": {"x": r["x"]},
            "v": [r["y"], -r["y"]],
            "true_label": r["true_label"],
            "offset": i % 7,
        }
        for i, r in enumerate(make_blob_records(1200))
    ]
    records[700:700] = [*INVALID_VALUES, None, None]
    topic.produce_records(records, lambda index, _: index % 3, lambda index: b"key%d" % index)
    stderr = topic.run_until_idle(
        *MODEL_OPTIONS, "--keep", "id,offset", "--ignore", "offset", "--client", client
    )

    topic.assert_exactly_once()
    topic.assert_one_id_per_true_label()
    for message in topic.read_messages(".clusters"):
        result = json.loads(message.value())
        record = topic.produced_records[result["partition"], result["offset"]]
        assert list(result) == [
            "partition",
            "offset",
            "id",
            "input_offset",
            "cluster",
            "margin",
            "novelty",
            "model_version",
        ]
        assert (result["id"], result["input_offset"]) == (record["id"], record["offset"])
        assert message.key() == b"key%d" % (result["offset"] * 3 + result["partition"])
        assert message.partition() == result["partition"]
    rejects = topic.read_rejects()
    assert {r["key"]: r["value"] for r in rejects} == {
        b"key%d" % (700 + i): v for i, v in enumerate(INVALID_VALUES)
    }
    assert all(reject["reason"] for reject in rejects)
    assert "at.x" in [reject.get("column") for reject in rejects]
    assert "Tombstones skipped: 2" in stderr


def test_a_topic_may_start_with_only_invalid_records_and_use_every_codec():
    topic = Topic()
    topic.produce_records([b"garbage"] * 600 + [None] * 600)
    for seed, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        topic.produce_records(make_blob_records(300, seed), compression_type=codec)
    topic.run_until_idle(*MODEL_OPTIONS)
    topic.assert_exactly_once()
    assert len(topic.read_results()) == 1200


@pytest.mark.parametrize("client", kafka.CLIENTS)
def test_a_model_and_records_above_the_message_limit_do_not_stop_the_worker(client):
    topic, random = Topic(), np.random.default_rng(0)
    low_limit = {"max_message_bytes": 100_000}
    Topic(name=f"{topic.name}.model.{topic.group}", cleanup_policy="compact", **low_limit)
    for suffix in (".clusters", ".rejected"):
        Topic(name=topic.name + suffix, **low_limit)

    def make_wide_records(seed):
        return [
            r | {"v": (r["x"] + random.normal(size=60)).tolist(), "note": ""}
            for r in make_blob_records(600, seed)
        ]

    oversized = random.bytes(400_000)
    topic.produce_records(
        [*make_wide_records(0), oversized, make_wide_records(1)[0] | {"note": oversized.hex()}, b"small"]
    )
    for seed in (2, 3):
        topic.run_until_idle(*MODEL_OPTIONS, "--keep", "note", "--client", client)
        topic.assert_exactly_once()
        topic.produce_records(make_wide_records(seed))
    assert [(r["value"], "omitted" in r) for r in topic.read_rejects() if r["offset"] != "601"] == [
        (b"", True),
        (b"small", False),
    ]
    assert sum(len(message) for message in topic.read_messages(f".model.{topic.group}")) > 200_000


def test_drift_goes_to_the_events_topic():
    topic = Topic()
    topic.produce_records(
        make_blob_records(3000) + [r | {"x": r["x"] + 40} for r in make_blob_records(3000, 1)]
    )
    topic.run_until_idle(*MODEL_OPTIONS)
    events = [json.loads(message.value()) for message in topic.read_messages(".events")]
    drift = next(event for event in events if event["kind"] == "drift")
    assert 3000 <= drift["row"] < 5000
    assert next(iter(drift["features"])) == "x"
    assert drift["time"] and drift["group"] == topic.group


@pytest.mark.parametrize("client", kafka.CLIENTS)
def test_late_labels_name_the_clusters(client):
    topic, labels, names = Topic(2), Topic(2), ["ant", "bee", "cat", "dog"]
    topic.produce_records(make_blob_records(1000), lambda index, _: index % 2)
    options = [*MODEL_OPTIONS, "--labels", labels.name, "--client", client]
    topic.run_until_idle(*options)
    by_offset = [
        {"label": names[r["true_label"]], "partition": p, "offset": o}
        for (p, o), r in topic.produced_records.items()
        if r["true_label"] < 2
    ]
    by_record = [
        {"label": names[r["true_label"]], "record": r}
        for r in make_blob_records(40, 1)
        if r["true_label"] == 2
    ]
    flat = [r | {"label": "dog"} for r in make_blob_records(40, 2) if r["true_label"] == 3]
    invalid = [b"?", {"partition": 0, "offset": 1}, {"label": "ant", "partition": 0, "offset": 10**30}]
    labels.produce_records(by_offset[::20] + by_record + flat + invalid, lambda index, _: index % 2)
    assert f"Late labels learned: {len(by_offset[::20] + by_record + flat)}" in topic.run_until_idle(*options)

    topic.produce_records(make_blob_records(3000, 3))
    assert "Late labels" not in topic.run_until_idle(*options)
    last = [result for result in topic.read_results() if result["offset"] >= 3000]
    assert (
        np.mean([r["name"] == names[topic.produced_records[0, r["offset"]]["true_label"]] for r in last])
        > 0.98
    )
    assert [reject["topic"] for reject in topic.read_rejects()] == [labels.name] * 3


def test_kcat_can_write_the_input_and_read_the_output():
    if not shutil.which("kcat"):
        pytest.skip("kcat is not installed")
    topic = Topic()
    kcat = ["kcat", "-q", "-b", topic.address, "-K", "|", "-t"]
    lines = "".join(
        f"key{index}|{json.dumps(record)}\n" for index, record in enumerate(make_blob_records(600))
    )
    subprocess.run([*kcat, topic.name, "-P"], input=lines, text=True, check=True)
    topic.run_until_idle(*MODEL_OPTIONS)
    output = subprocess.check_output([*kcat, f"{topic.name}.clusters", "-C", "-e"], text=True)
    pairs = [line.split("|") for line in output.splitlines()]
    assert [(key, json.loads(value)["offset"]) for key, value in pairs] == [
        (f"key{i}", i) for i in range(600)
    ]


@pytest.mark.parametrize("client", kafka.CLIENTS)
def test_publish_writes_a_file_to_a_new_topic(client, tmp_path):
    topic, file = Topic(), write_blobs(tmp_path / "blobs.csv", 200, invalid_row_interval=100)
    publish = ["publish", file, f"{topic.name}.new", "--brokers", topic.address, "--client", client]
    assert "--key names 'kid'" in get_usage_error(*publish, "--key", "kid")
    assert not topic.has_topic(".new")
    exit_code, stderr = run_cli(*publish, "--key", "kind", "--partitions", 3, "--rate", 500)

    assert exit_code == 0 and "Published 198 records" in stderr and "line 101" in stderr
    published = topic.read_messages(".new")
    rows = [line.split(",") for line in file.read_text().splitlines()[1:] if "many" not in line]
    assert sorted((r["x"], r["y"], r["kind"]) for r in (json.loads(m.value()) for m in published)) == sorted(
        (float(x), float(y), label) for x, y, label, _ in rows
    )
    assert len({(message.key(), message.partition()) for message in published}) == 3
    assert np.ptp([message.timestamp()[1] for message in published]) >= 350
