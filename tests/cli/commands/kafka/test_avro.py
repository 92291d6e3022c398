import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest

from tests.support import kafka
from tests.support.command import get_usage_error
from tests.support.kafka import Topic, make_blob_records

pytestmark = kafka.MARKS
POINT = {"type": "record", "name": "Point", "fields": [{"name": "x", "type": ["null", "double"]}]}
READING = {
    "type": "record",
    "name": "Reading",
    "fields": [
        {"name": "at", "type": "Point"},
        {"name": "v", "type": {"type": "array", "items": "float"}},
        {"name": "true_label", "type": "int"},
        {"name": "taken", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ],
}
RESPONSES = {
    "/schemas/types": ["AVRO"],
    "/schemas/ids/7": {
        "schema": json.dumps(READING),
        "references": [{"name": "Point", "subject": "point", "version": 1}],
    },
    "/subjects/point/versions/1": {"schema": json.dumps(POINT)},
    "/schemas/ids/8": {"schema": "message M {}", "schemaType": "PROTOBUF"},
}


@pytest.fixture
def registry():
    """A mock registry that requires a login. The first request for a schema fails."""
    failing_paths = ["/schemas/ids/7"]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            code = 200 if self.path in RESPONSES else 404
            if self.headers["Authorization"] != "Basic YWxpY2U6c2VjcmV0":
                code = 401
            elif self.path in failing_paths:
                code = 503
                failing_paths.clear()
            self.send_response(code)
            self.end_headers()
            self.wfile.write(json.dumps(RESPONSES.get(self.path)).encode())

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def encode_avro(index, record):
    named_schemas, buffer = {}, io.BytesIO()
    fastavro.parse_schema(POINT, named_schemas)
    fields = {
        "at": {"x": record["x"]},
        "v": [record["y"]],
        "true_label": record["true_label"],
        "taken": 1_700_000_000_000 + index * 1000,
    }
    fastavro.schemaless_writer(buffer, fastavro.parse_schema(READING, named_schemas), fields)
    return b"\0\0\0\0\7" + buffer.getvalue()


def test_avro_records_are_clustered_and_corrupt_ones_rejected(registry, closed_port, monkeypatch):
    topic, records = Topic(), make_blob_records(600)
    valid = [encode_avro(*pair) for pair in enumerate(records)]
    invalid = [
        valid[0][:-4],
        valid[0] + b"more",
        b"\0\0\0\0\x08body",
        b"\0\0\0\0\x09body",
        b"\0\0\0\0\7\0" + b"\xfe" * 8 + b"\1",
    ]
    topic.produce_records(valid + invalid)
    assert "looks like Avro; pass --schema-registry" in get_usage_error(*topic.build_arguments())
    assert "MARGINSTREAM_REGISTRY_LOGIN" in get_usage_error(
        *topic.build_arguments("--schema-registry", registry)
    )
    assert "no response from the schema registry" in get_usage_error(
        *topic.build_arguments("--schema-registry", f"http://{closed_port}")
    )

    monkeypatch.setenv("MARGINSTREAM_REGISTRY_LOGIN", "alice:secret")
    assert "returned HTTP 503; retrying" in topic.run_until_idle(
        "-k", 4, "--truth", "true_label", "--schema-registry", registry
    )
    topic.assert_exactly_once()
    topic.produced_records = {(0, offset): record for offset, record in enumerate(records)}
    topic.assert_one_id_per_true_label()
    assert topic.read_results()[0]["taken"] == "2023-11-14T22:13:20Z"
    rejects = topic.read_rejects()
    assert [reject["value"] for reject in rejects] == invalid
    assert [reject["reason"] for reject in rejects[2:4]] == [
        "schema 8 is PROTOBUF, not Avro",
        "the schema registry has no schema 9",
    ]
