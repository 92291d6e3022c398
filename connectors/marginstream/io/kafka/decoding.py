"""Decodes a topic's records into the run loop's batches."""

from __future__ import annotations

from itertools import filterfalse, islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from marginstream.io.errors import InputError
from marginstream.io.kafka.avro import AvroDeserializer
from marginstream.io.kafka.clients.records import Records
from marginstream.io.kafka.schema_registry import has_wire_format_header
from marginstream.io.kafka.topic_batch import RejectedMessage, TopicBatch
from marginstream.io.parsing.arrow import from_numpy
from marginstream.io.parsing.json_records import load_record, parse_messages
from marginstream.io.parsing.limits import INFERENCE_SAMPLE_ROWS
from marginstream.io.parsing.names import NameResolver
from marginstream.io.schema.decoder import RecordDecoder
from marginstream.io.schema.encoding import EncodedRows
from marginstream.io.schema.inference import infer_schema
from marginstream.io.schema.passthrough import add_result_columns
from marginstream.io.schema.schema import Schema
from marginstream.io.state.input_schema import SavedReadOptions
from marginstream.io.state.positions import KafkaSourcePosition, SourcePosition
from marginstream.io.state.structs import convert_fields

if TYPE_CHECKING:
    from marginstream.io.schema.options import ReadOptions

_AVRO_HINT = "looks like Avro; pass --schema-registry URL"
_NO_ROWS = EncodedRows((), np.empty((0, 0)), pa.table({}), np.empty(0, np.int64), [])

_RecordErrors = dict[int, tuple[str, str | None]]
"""The reason and the column, by the index of a record that yields no row."""


class TopicDecoder:
    """Decodes the records of ``topic`` under a schema that is inferred from them or restored.

    ``saved_position`` comes from `to_position` or from a replay. The fields of its schema keep their roles.
    """

    def __init__(
        self,
        topic: str,
        options: ReadOptions,
        deserializer: AvroDeserializer | None,
        saved_position: SourcePosition | None = None,
    ) -> None:
        self._topic, self._deserializer = topic, deserializer
        saved_schema = saved_position.schema if saved_position else None
        self._decoder = RecordDecoder(options, Schema.from_saved(saved_schema) if saved_schema else None)
        self._current_options = convert_fields(options, SavedReadOptions)
        self._inference_options = saved_position.options if saved_position else None

    @property
    def schema(self) -> Schema | None:
        """None before inference. Every change makes it a new object."""
        return self._decoder.schema

    def to_position(self) -> KafkaSourcePosition:
        """Return the schema and the options under which it was inferred, to save with the model."""
        assert self.schema is not None
        return KafkaSourcePosition(self.schema.saved, self._inference_options)

    def deserialize_values(self, records: Records) -> tuple[list[bytes | None], dict[int, str]]:
        """Return each record's value as JSON, and the reasons for failures by index.

        The value is None for a tombstone and for a failure.
        """
        values, failures = records.value.tolist(), {}
        if self._deserializer:
            for index, value in enumerate(values):
                if value and has_wire_format_header(value):
                    try:
                        values[index] = self._deserializer.to_json(value)
                    except InputError:  # The registry refused the login, so the record is not at fault.
                        raise
                    except ValueError as error:
                        values[index], failures[index] = None, str(error)
        return values, failures

    def infer_schema(self, records: Records) -> None:
        """Infer `schema` from the records that are JSON objects. Without any, leave it unchanged.

        Raises `InputError` if they have no usable feature, or are Avro and there is no deserializer.
        """
        values = [value for value in self.deserialize_values(records)[0] if value is not None]
        if json_objects := list(islice(filterfalse(_find_json_error, values), INFERENCE_SAMPLE_ROWS)):
            sample = list(parse_messages(json_objects, NameResolver()))
            self._decoder.schema = infer_schema(
                sample, self._decoder.options, has_all_fields=False, saved_schema=self.schema
            )
            self._inference_options = self._current_options
        elif values and all(map(has_wire_format_header, values)):
            raise InputError(f"{self._topic} {_AVRO_HINT}")

    def decode_record(self, record: bytes | dict[str, object]) -> EncodedRows:
        """Decode one JSON record under the current schema, into one row or one error."""
        return self._decoder.decode([record], evolve_schema=False)

    def decode_batch(
        self, records: Records, output_mask: NDArray[np.bool_] | None = None, *, evolve_schema: bool
    ) -> TopicBatch:
        """Decode ``records``. With ``evolve_schema``, new fields and categories first change the schema.

        Only the records in ``output_mask`` get a result, are rejected or count as tombstones. None means all.
        """
        if self.schema is not None and self._inference_options != self._current_options:
            self.infer_schema(records)  # Applies a changed option, such as --keep or --label.
        rows, errors = self._decode_rows(records, evolve_schema)
        is_skipped = np.ones(len(records), bool) if output_mask is None else output_mask.copy()
        is_skipped[rows.record_indices] = False
        rejected = self._build_rejected_messages(records, np.flatnonzero(is_skipped).tolist(), errors)
        decoded = records if len(rows.record_indices) == len(records) else records[rows.record_indices]
        row_mask = None if output_mask is None else output_mask[rows.record_indices]
        has_timestamps = rows.timestamps is not None
        return TopicBatch(
            columns=rows.columns,
            values=rows.values,
            kept=_prepend_partition_and_offset(rows.kept, decoded),
            position=None,
            labels=rows.labels,
            true_labels=rows.true_labels,
            timestamps=rows.timestamps if has_timestamps else decoded.timestamp_ms.astype("datetime64[ms]"),
            rejects=[message.to_reject() for message in rejected],
            schema=self.schema,
            output_mask=row_mask,
            output_records=decoded if row_mask is None else decoded[row_mask],
            rejected_messages=rejected,
            tombstone_count=int(is_skipped.sum()) - len(rejected),
        )

    def _decode_rows(self, records: Records, evolve_schema: bool) -> tuple[EncodedRows, _RecordErrors]:
        values, failures = self.deserialize_values(records)
        errors: _RecordErrors
        if self.schema is None or not len(records):
            rows = _NO_ROWS
            errors = {index: (_find_json_error(value) or "", None) for index, value in enumerate(values)}
        else:
            rows = self._decoder.decode(values, evolve_schema=evolve_schema)
            errors = {error.record_index: (error.reason, error.column) for error in rows.errors}
        return rows, errors | {index: (reason, None) for index, reason in failures.items()}

    def _build_rejected_messages(
        self, records: Records, indices: list[int], errors: _RecordErrors
    ) -> list[RejectedMessage]:
        """Return a message for each record at ``indices`` that is not a tombstone."""
        messages = []
        for index in indices:
            if (value := records.value[index]) is not None:
                reason, column = errors[index]
                if not self._deserializer and has_wire_format_header(value):
                    reason = _AVRO_HINT
                messages.append(RejectedMessage.from_record(self._topic, records, index, reason, column))
        return messages


def _find_json_error(value: bytes | None) -> str | None:
    """Return why ``value`` is not a JSON object, or None if it is one."""
    try:
        load_record(value)
    except ValueError as error:
        return str(error)
    return None


def _prepend_partition_and_offset(passthrough: pa.Table, records: Records) -> pa.Table:
    columns = {"partition": from_numpy(records.partition), "offset": from_numpy(records.offset)}
    return add_result_columns(passthrough, columns, prepend=True, reserved_names=["model_version"])
