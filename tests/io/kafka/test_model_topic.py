from contextlib import closing

import numpy as np
import pytest

from marginstream.io import InputError
from marginstream.io.kafka import model_messages
from marginstream.io.kafka.clients.connection import ConnectionOptions
from marginstream.io.kafka.clients.factory import create_client
from marginstream.io.kafka.model_messages import encode_model_messages
from marginstream.io.kafka.model_topic import ModelTopicReader
from marginstream.io.kafka.topics import Topics
from tests.support import kafka

pytestmark = kafka.MARKS
MANIFEST_FIELDS = {
    "learned_offsets": {},
    "label_offsets": {},
    "max_lookahead_records": 0,
    "initial_model_id": "",
}


def test_compaction_leaves_the_newest_models_and_one_for_each_recent_hour_and_day(monkeypatch):
    retained, log = [], {}
    for minute in range(0, 5 * 24 * 60, 10):
        monkeypatch.setattr(model_messages.time, "time", lambda now=minute * 60: now)
        manifest, messages = encode_model_messages(b"x" * 25, minute, retained, 10, **MANIFEST_FIELDS)
        retained = manifest.retained_models
        log |= dict(messages)
    hours = [entry.row_count / 60 for entry in retained]
    assert hours == pytest.approx([48, 72, 96, 117, 118, 119, 119.5, 119.667, 119.833], abs=0.001)
    remaining_keys = {key for key, value in log.items() if value is not None}
    assert remaining_keys == {
        f"{entry.version}/{part}".encode() for entry in retained for part in (0, 1, 2, "manifest")
    }


@pytest.mark.parametrize("client_name", kafka.CLIENTS)
def test_models_of_many_chunks_are_found_and_a_corrupt_one_is_refused(client_name):
    topic = kafka.Topic()
    models, retained, messages = [np.random.default_rng(seed).bytes(100_000) for seed in range(3)], [], []
    for data in models:
        manifest, model_parts = encode_model_messages(data, 1, retained, 1000, **MANIFEST_FIELDS)
        retained, messages = manifest.retained_models, messages + model_parts
    del messages[-50]
    topic.produce_records([value for _, value in messages], key=lambda index: messages[index][0])
    with (
        closing(create_client(ConnectionOptions([topic.address], client_name))) as client,
        closing(ModelTopicReader(client, Topics("input", model_topic=topic.name))) as reader,
    ):
        newest = reader.find_newest()
        with pytest.raises(
            InputError, match=r"model 3 .* is corrupt; continue with --from-model \(retained versions: 1, 2\)"
        ):
            newest.load_checkpoint()
        assert reader.find_version(2, newest).data == models[1]
        with pytest.raises(InputError, match="no model 9; retained versions: 1, 2, 3"):
            reader.find_version(9, newest)
