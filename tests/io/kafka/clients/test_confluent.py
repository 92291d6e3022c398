"""How the adapter classifies librdkafka's errors."""

import pytest
from confluent_kafka import Producer

from marginstream.io.kafka.clients import confluent
from marginstream.io.kafka.clients.errors import TransactionsUnsupportedError


def test_a_broker_without_transactions_is_recognized_by_its_error_code():
    """The broker is librdkafka's in-process mock, which the producer is told to treat as Kafka 0.9."""
    settings = {"api.version.request": False, "broker.version.fallback": "0.9.0", "log_level": 0}
    producer = Producer(settings | {"test.mock.num.brokers": 1, "transactional.id": "test"})
    with pytest.raises(TransactionsUnsupportedError):
        confluent._init_transactions(producer)
