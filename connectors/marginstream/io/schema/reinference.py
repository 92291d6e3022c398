"""Infers the schema again as rows arrive, for an unbounded source whose inference sample timed out."""

from contextlib import suppress
from dataclasses import replace

from marginstream.io.errors import InputError
from marginstream.io.parsing import limits
from marginstream.io.parsing.columns import ParsedRecords
from marginstream.io.schema.inference import infer_schema
from marginstream.io.schema.options import ReadOptions
from marginstream.io.schema.schema import Schema

_SAMPLE_GROWTH_FACTOR = 3  # Reaches a full sample from one row in seven inferences.


class SchemaReinference:
    """Buffers rows, and infers the schema each time the sample has tripled, until the sample is full."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._parts: list[ParsedRecords] = []
        self._row_count = 0
        self._cell_count = 0
        self.is_active = True
        """Whether it still needs rows."""

    def update_schema(self, part: ParsedRecords, schema: Schema) -> Schema:
        """Add ``part`` to the sample, and return the schema with which to encode it."""
        if schema.sampled_row_count >= limits.INFERENCE_SAMPLE_ROWS or self._cell_count > limits.MAX_CELLS:
            self._parts, self.is_active = [], False
        if not self.is_active or not len(part):
            return schema
        self._parts.append(part)
        self._row_count += len(part)
        self._cell_count += len(part) * len(schema.feature_names)
        if self._row_count < min(
            _SAMPLE_GROWTH_FACTOR * schema.sampled_row_count, limits.INFERENCE_SAMPLE_ROWS
        ):
            return schema
        with suppress(InputError):
            inferred = infer_schema(self._parts, self._options, has_all_fields=False)
            if inferred.sampled_row_count > schema.sampled_row_count:
                # The passthrough fields cannot change, because output has been written with them.
                return replace(
                    inferred, passthrough_names=schema.passthrough_names, literal_names=schema.literal_names
                )
        return replace(schema, sampled_row_count=self._row_count)
