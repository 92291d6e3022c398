"""Decodes JSON messages to features, by the same rules as a file, for sources such as Kafka."""

from collections.abc import Sequence

from marginstream.io.parsing import limits
from marginstream.io.parsing.json_records import Message, parse_messages
from marginstream.io.parsing.names import NameResolver
from marginstream.io.schema.encoding import EncodedRows, concatenate_rows, encode_rows
from marginstream.io.schema.evolution import encode_with_schema_changes
from marginstream.io.schema.inference import infer_schema
from marginstream.io.schema.options import ReadOptions
from marginstream.io.schema.reinference import SchemaReinference
from marginstream.io.schema.schema import Schema

_MAX_SAMPLE_MESSAGES = 2 * limits.INFERENCE_SAMPLE_ROWS  # Fills the sample even if half are invalid.


class RecordDecoder:
    """Decodes messages with ``schema``, or else with a schema that it infers from the first messages.

    >>> decoder = RecordDecoder(ReadOptions())
    >>> rows = decoder.decode([b'{"id": 7, "at": {"x": 1.5}, "v": [2, NaN]}', b"{oops"])
    >>> rows.columns, rows.values.tolist(), decoder.schema.passthrough_names, rows.errors[0].record_index
    (('at.x', 'v[0]', 'v[1]'), [[1.5, 2.0, nan]], ('id',), 1)
    """

    def __init__(self, options: ReadOptions, schema: Schema | None = None) -> None:
        self.options = options
        self.schema = schema
        self._reinference = SchemaReinference(options)

    def infer_schema(self, messages: Sequence[Message]) -> Schema:
        """Infer, store and return the schema of ``messages``. Raise `InputError` if they have no feature."""
        sample = list(parse_messages(messages[:_MAX_SAMPLE_MESSAGES], NameResolver()))
        self.schema = infer_schema(sample, self.options, has_all_fields=False)
        return self.schema

    def decode(self, messages: Sequence[Message], *, evolve_schema: bool = True) -> EncodedRows:
        """Return a row for each valid message, and an error for each other one.

        With ``evolve_schema``, new fields and values update `schema` first, and all rows use the result.
        """
        schema = self.schema or self.infer_schema(messages)
        parts = list(parse_messages(messages, schema.name_resolver, schema.typed_decoder))
        if evolve_schema:
            encoded_parts = []
            for part in parts:
                schema = self._reinference.update_schema(part, schema)
                for segment in encode_with_schema_changes(part, schema):
                    encoded_parts.append(segment.rows)
                    schema = segment.schema
            if schema is self.schema and encoded_parts:
                return concatenate_rows(encoded_parts)
            self.schema = schema
        return concatenate_rows([encode_rows(part, schema) for part in parts])
