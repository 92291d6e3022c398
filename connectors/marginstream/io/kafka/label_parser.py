"""Parses a message of the labels topic: a label, with its record or that record's partition and offset."""

import json
from typing import Any, NamedTuple

import msgspec

from marginstream.io.kafka.clients.records import Records
from marginstream.io.kafka.decoding import TopicDecoder
from marginstream.io.kafka.record_lookup import RecordLookup


class InvalidLabelError(Exception):
    """A label message cannot be used. The error's text becomes the reason of its reject."""


class LabelledRow(NamedTuple):
    features: dict[str, float]
    label: str


def parse_label_message(
    message: Records, label_field: str, decoder: TopicDecoder, lookup: RecordLookup
) -> LabelledRow:
    """Parse the one record in ``message``, or raise `InvalidLabelError`.

    ``lookup`` fetches an input record that the message refers to by partition and offset.
    """
    try:
        fields = json.loads(_deserialize_value(decoder, message))
    except (ValueError, RecursionError) as error:
        raise InvalidLabelError(f"not JSON: {error}") from None
    label = fields.get(label_field) if isinstance(fields, dict) else None
    if not isinstance(label, str | int | float) or label == "":
        raise InvalidLabelError(f"expected an object with a string or a number in {label_field!r}")
    record: Any = fields.get("record", fields)
    if "record" not in fields and "partition" in fields and "offset" in fields:
        record = _deserialize_value(decoder, _find_record(lookup, fields["partition"], fields["offset"]))
    elif not isinstance(record, dict):
        raise InvalidLabelError("'record' must be an object")
    rows = decoder.decode_record(record)
    if rows.errors:
        raise InvalidLabelError(f"its record cannot be used: {rows.errors[0].reason}")
    features = dict(zip(rows.columns, rows.values[0].tolist(), strict=True))
    return LabelledRow(features, label if isinstance(label, str) else msgspec.json.encode(label).decode())


def _deserialize_value(decoder: TopicDecoder, record: Records) -> bytes:
    (value,), failures = decoder.deserialize_values(record)
    if value is None:
        raise InvalidLabelError(failures.get(0, "its record is a tombstone"))
    return value


def _find_record(lookup: RecordLookup, partition: object, offset: object) -> Records:
    if type(partition) is not int or type(offset) is not int:
        raise InvalidLabelError("'partition' and 'offset' must be integers")
    if not 0 <= partition < lookup.partition_count:
        raise InvalidLabelError(f"{lookup.topic} has no partition {partition}")
    record = lookup.find_record(partition, offset)
    if not len(record):
        raise InvalidLabelError(f"{lookup.topic} has no record at partition {partition}, offset {offset}")
    return record
