"""Creates the topics that a worker writes, and validates those that exist."""

import time
from typing import NamedTuple

from marginstream.io.errors import InputError
from marginstream.io.kafka.clients.defaults import MAX_MESSAGE_BYTES, REQUEST_TIMEOUT_SECONDS
from marginstream.io.kafka.clients.errors import RetriableError
from marginstream.io.kafka.clients.protocols import Client
from marginstream.io.kafka.topics import Topics

_MODEL_TOPIC_CONFIG = {
    "cleanup.policy": "compact",
    # Only closed segments are compacted.
    "segment.bytes": str(16 << 20),
    "segment.ms": "3600000",
    # A follower that is up to this far behind the leader still finds the models for its records.
    "min.compaction.lag.ms": "300000",
    "delete.retention.ms": "3600000",
}
# A rejected record is as large as the input record, plus its headers.
_LARGE_MESSAGE_CONFIG = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}


class TopicSpec(NamedTuple):
    """A topic to create if it is missing."""

    name: str
    partition_count: int
    config: dict[str, str]

    def __str__(self) -> str:
        plural = "s" if self.partition_count > 1 else ""
        policy = " and cleanup.policy=compact" if "cleanup.policy" in self.config else ""
        return f"{self.name} with {self.partition_count} partition{plural}{policy}"


def list_output_specs(topics: Topics, input_partition_count: int) -> list[TopicSpec]:
    """Return the specification of every topic that a worker writes."""
    return [
        TopicSpec(topics.output, input_partition_count, _LARGE_MESSAGE_CONFIG),
        TopicSpec(topics.rejected, 1, _LARGE_MESSAGE_CONFIG),
        TopicSpec(topics.events, 1, {}),
        TopicSpec(topics.model_topic, 1, _MODEL_TOPIC_CONFIG),
    ]


def count_input_partitions(client: Client, topics: Topics) -> int:
    """Raises `InputError` if the input topic does not exist."""
    if partition_count := client.get_partition_count(topics.topic):
        return partition_count
    raise InputError(
        f"there is no topic {topics.topic}; check its name, or create it with 'marginstream publish'"
    )


def provision_topics(client: Client, topics: Topics) -> None:
    """Create missing output topics. Raises `InputError` for a missing input or an uncompacted model topic."""
    specs = list_output_specs(topics, count_input_partitions(client, topics))
    if topics.labels and not client.get_partition_count(topics.labels):
        raise InputError(f"there is no topic {topics.labels}; create it, or omit --labels")
    create_missing_topics(client, specs)
    policy = client.get_topic_config(topics.model_topic).get("cleanup.policy", "compact")
    if policy != "compact":
        raise InputError(
            f"the topic {topics.model_topic} has cleanup.policy={policy}, so retention would delete "
            "the model; set it to compact"
        )


def create_missing_topics(client: Client, specs: list[TopicSpec]) -> None:
    """Create the topics that do not exist, and wait until they are in the cluster's metadata."""
    missing = [spec for spec in specs if not client.get_partition_count(spec.name)]
    for index, spec in enumerate(missing):
        try:
            _create_topic(client, spec)
        except InputError as error:
            names = ", ".join(remaining.name for remaining in missing[index:])
            raise InputError(
                f"Kafka refused to create {spec.name} ({str(error).rstrip('.')}): grant Create on Topic "
                f"{names}, or create them yourself: {'; '.join(map(str, missing[index:]))}"
            ) from None
    deadline = time.monotonic() + REQUEST_TIMEOUT_SECONDS
    while not all(client.get_partition_count(spec.name) for spec in missing):
        if time.monotonic() > deadline:
            raise RetriableError(
                f"a created topic is not in the cluster's metadata after {REQUEST_TIMEOUT_SECONDS:.0f} s"
            )
        time.sleep(0.05)


def _create_topic(client: Client, spec: TopicSpec) -> None:
    try:
        client.create_topic(spec.name, spec.partition_count, spec.config)
    except InputError:  # Hosted clusters restrict the settings that a topic may have.
        essential_config = {name: value for name, value in spec.config.items() if name == "cleanup.policy"}
        client.create_topic(spec.name, spec.partition_count, essential_config)
