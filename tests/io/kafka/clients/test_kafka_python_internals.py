"""These tests fail if a release of kafka-python moves a private attribute that the adapter uses."""

import ast
import inspect
import logging
import socket
from contextlib import closing
from operator import attrgetter

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors

from marginstream.io.kafka.clients import kafka_python, record_format
from marginstream.io.kafka.clients import kafka_python_internals as internals
from tests.support import kafka
from tests.support.broker import USER

pytestmark = kafka.MARKS


@pytest.fixture
def topic():
    return kafka.Topic()


def list_private_attributes(module):
    """Return the private attributes that `module` accesses on any object other than ``self``."""
    return {
        node.attr
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and ast.unparse(node.value) != "self"
    }


def test_only_one_module_uses_private_attributes_and_this_file_covers_them_all():
    assert list_private_attributes(kafka_python) == list_private_attributes(record_format) == set()
    assert list_private_attributes(internals) == {
        *("_sender", "_can_split", "_transaction_manager", "_supports_epoch_bump", "_coordinator"),
        *("_accumulator", "_tp_lock", "_batches", "_closed"),
        *("_builder", "_batch_size", "_buffer", "_num_records", "_last_offset"),
    }


@pytest.mark.parametrize(
    ("override", "owner_name", "method_name"),
    [
        (internals.disable_batch_splitting, "_sender", "_can_split"),
        (internals.disable_epoch_bump, "_transaction_manager", "_supports_epoch_bump"),
    ],
)
def test_an_overridden_method_exists_and_the_client_calls_it(topic, override, owner_name, method_name):
    """An assignment to a method that has moved would succeed, and have no effect."""
    with closing(KafkaProducer(bootstrap_servers=topic.address, transactional_id=topic.name)) as producer:
        owner = getattr(producer, owner_name)
        assert inspect.ismethod(getattr(owner, method_name))
        assert f"self.{method_name}(" in inspect.getsource(type(owner))
        override(producer)
        assert getattr(owner, method_name)() is False


def test_force_close_stops_the_sender_thread(topic):
    with closing(KafkaProducer(bootstrap_servers=topic.address)) as producer:
        internals.force_close_sender(producer)
        producer._sender.join(30)
        assert not producer._sender.is_alive()


def test_request_rejoin_marks_the_coordinator(topic):
    with closing(KafkaConsumer(bootstrap_servers=topic.address, group_id=topic.group)) as consumer:
        consumer._coordinator.rejoin_needed = False
        internals.request_rejoin(consumer)
        assert consumer._coordinator.rejoin_needed


def test_send_many_appends_to_the_open_record_batch(topic):
    values = [b"%d" % index for index in range(100)]
    with closing(KafkaProducer(bootstrap_servers=topic.address, linger_ms=60_000)) as producer:
        producer.send(topic.name, b"first", partition=0)
        builder = producer._accumulator._batches[TopicPartition(topic.name, 0)][-1].records._builder
        get_counters = attrgetter("_num_records", "_last_offset")
        assert get_counters(builder) == (1, 0)
        assert len(internals.send_many(producer, topic.name, 0, [None] * 100, values)) == 1
        assert get_counters(builder) == (101, 100)
        producer.flush()
    assert [message.value() for message in topic.read_messages()] == [b"first", *values]


@pytest.fixture
def bootstrap_handler(monkeypatch):
    handler = internals.BootstrapLogHandler(uses_sasl=True)
    monkeypatch.setattr(logging.getLogger("kafka"), "handlers", [handler])
    return handler


def test_the_bootstrap_log_yields_the_connection_error(bootstrap_handler):
    with socket.socket() as bound_socket, pytest.raises(errors.KafkaTimeoutError):
        bound_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound_socket.getsockname()[1]}"
        KafkaAdminClient(bootstrap_servers=address, bootstrap_timeout_ms=500)
    assert isinstance(bootstrap_handler.last_error, errors.KafkaConnectionError)


def test_the_bootstrap_log_reveals_a_refused_login(bootstrap_handler):
    with pytest.raises(errors.SaslAuthenticationFailedError):
        KafkaAdminClient(
            bootstrap_servers=kafka.get_shared_broker().listeners["SASLCLEAR"],
            security_protocol="SASL_PLAINTEXT",
            sasl_mechanism="PLAIN",
            sasl_plain_username=USER,
            sasl_plain_password="wrong",
        )
    assert bootstrap_handler.last_error is not None
