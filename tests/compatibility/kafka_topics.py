"""Creates, writes and reads the topics of the Kafka sample with a plain client."""

import json
import uuid
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

PARTITION_COUNT = 2
# Long enough for a broker on a loaded machine.
TIMEOUT_SECONDS = 60


def create_input_topic(brokers):
    """Create a new topic and ``TOPIC.labels``, and return the name of the first."""
    topic = f"sample{uuid.uuid4().hex[:8]}"
    _create_topic(brokers, NewTopic(topic, PARTITION_COUNT))
    _create_topic(brokers, NewTopic(f"{topic}.labels", 1))
    return topic


def create_model_topic(brokers, topic, max_message_bytes=1_000_000):
    """Create the model topic of the default group of `topic`, and return its name."""
    name = f"{topic}.model.marginstream-{topic}"
    config = {"cleanup.policy": "compact", "max.message.bytes": str(max_message_bytes)}
    _create_topic(brokers, NewTopic(name, 1, config=config))
    return name


def produce_records(brokers, topic, records):
    """Write dicts as JSON, round-robin from partition 0."""
    produce_messages(brokers, topic, [(None, json.dumps(record)) for record in records])


def produce_messages(brokers, topic, messages):
    """Write (key, value) pairs, round-robin from partition 0."""
    producer, errors = Producer(_get_settings(brokers) | {"enable.idempotence": True}), []
    partition_count = len(producer.list_topics(topic, TIMEOUT_SECONDS).topics[topic].partitions)
    for index, (key, value) in enumerate(messages):
        producer.produce(
            topic, value, key, index % partition_count, on_delivery=lambda error, _: errors.append(error)
        )
    assert producer.flush(TIMEOUT_SECONDS) == 0
    assert not any(errors), errors


def commit_offsets(brokers, group, offsets):
    """Commit `offsets`, which are keyed by (topic, partition), for `group`."""
    with closing(Consumer(_get_settings(brokers) | {"group.id": group})) as consumer:
        consumer.commit(
            offsets=[TopicPartition(*key, offset) for key, offset in offsets.items()], asynchronous=False
        )


def read_messages(brokers, topic):
    """All committed messages of `topic`."""
    settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
    messages = []
    with closing(Consumer(_get_settings(brokers) | settings)) as consumer:
        unfinished = set(consumer.list_topics(topic, TIMEOUT_SECONDS).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])
        while unfinished:
            message = consumer.poll(TIMEOUT_SECONDS)
            assert message is not None, f"reading {topic} timed out after {TIMEOUT_SECONDS} s"
            if not message.error():
                messages.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
            else:
                raise KafkaException(message.error())
    return messages


def _create_topic(brokers, specification):
    admin = AdminClient(_get_settings(brokers))
    admin.create_topics([specification])[specification.topic].result(TIMEOUT_SECONDS)


def _get_settings(brokers):
    return {"bootstrap.servers": brokers, "log_level": 0}
