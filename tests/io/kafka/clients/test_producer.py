import time
from contextlib import closing

import numpy as np
import pytest

from marginstream.io.kafka.clients.connection import ConnectionOptions
from marginstream.io.kafka.clients.errors import RetriableError
from marginstream.io.kafka.clients.factory import create_client
from tests.support import kafka
from tests.support.command import wait_until

pytestmark = kafka.MARKS


@pytest.mark.parametrize("client_name", kafka.CLIENTS)
def test_keys_and_values_of_any_length_arrive_intact_and_in_order(client_name):
    topic, random = kafka.Topic(), np.random.default_rng(0)
    lengths = [*range(140), *range(8160, 8200), 100_000, *[1] * 20_000, *random.integers(300, size=5000)]
    values = [random.bytes(length) for length in lengths]
    keys = [
        None if length < 0 else random.bytes(length) for length in random.integers(-20, 70, size=len(values))
    ]
    keys[200:20_000] = [None] * 19_800
    with (
        closing(create_client(ConnectionOptions([topic.address], client_name))) as client,
        closing(client.create_producer(None)) as producer,
    ):
        for span in (slice(0, 3), slice(3, 1000), slice(1000, None)):
            producer.send(topic.name, 0, keys[span], values[span])
        producer.flush()
    assert [(m.offset(), m.key(), m.value()) for m in topic.read_messages()] == list(
        zip(range(len(keys)), keys, values, strict=True)
    )


@pytest.mark.parametrize("client_name", kafka.CLIENTS)
def test_a_fenced_producer_with_an_open_transaction_does_not_fence_its_successor(client_name):
    topic = kafka.Topic()

    def send_and_flush(producer, value):
        producer.send(topic.name, 0, [None], [value])
        producer.flush()

    with (
        closing(create_client(ConnectionOptions([topic.address], client_name))) as client,
        closing(client.create_group_member(topic.group, topic.name)) as member,
        closing(client.create_producer(topic.name)) as old,
    ):
        wait_until(lambda: member.poll(0.2) or member.assignment)
        old.begin_transaction()
        send_and_flush(old, b"old")
        with closing(client.create_producer(topic.name)) as new:
            new.begin_transaction()
            send_and_flush(new, b"new")
            with pytest.raises(RetriableError):
                send_and_flush(old, b"late")
            time.sleep(1)  # Time for the old one to bump its epoch, if it tries.
            new.commit_transaction({(topic.name, 0): 0}, member.assignment)
    wait_until(topic.read_messages)
    assert [message.value() for message in topic.read_messages()] == [b"new"]
