"""A client call that never returns must not block a worker."""

import threading
from unittest.mock import Mock

import pytest

from marginstream.io.kafka.clients import confluent, errors, protocols


@pytest.mark.parametrize(
    ("step", "request_name"),
    [("send_offsets_to_transaction", "TxnOffsetCommit"), ("commit_transaction", "EndTxn")],
)
def test_a_transaction_that_ignores_its_timeout_is_abandoned(step, request_name, monkeypatch):
    monkeypatch.setattr(confluent, "_ABORT_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(confluent, "_TIMEOUT_GRACE_SECONDS", 0.1)
    released, library_producer = threading.Event(), Mock(**{"flush.return_value": 0})
    for method_name in (step, "abort_transaction"):
        getattr(library_producer, method_name).side_effect = lambda *_: released.wait()
    producer = confluent._Producer(library_producer, [], 0.1)
    producer.begin_transaction()
    with pytest.raises(errors.RetriableError, match=f"{request_name} timed out"):
        producer.commit_transaction({("readings", 0): 1}, protocols.PartitionAssignment(frozenset([0]), None))
    producer.close()
    released.set()
