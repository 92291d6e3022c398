"""Files and pipes as a source of batches for the run loop."""

import logging
from collections.abc import Generator, Iterator
from dataclasses import fields, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from marginstream.io.batch import Batch
from marginstream.io.errors import InputError, format_list
from marginstream.io.files.blocks import Block
from marginstream.io.files.file_position import FilePosition
from marginstream.io.files.inference_sample import read_inference_sample
from marginstream.io.files.inputs import ReaderBlock, read_inputs
from marginstream.io.files.paths import Paths, format_path, get_file_status, is_pipe, validate_input_paths
from marginstream.io.files.read_plan import create_read_plan
from marginstream.io.files.readers.base import Reader
from marginstream.io.files.reject_rate import RejectRateGuard, create_strict_error
from marginstream.io.parsing import arrow
from marginstream.io.parsing.columns import ParsedRecords
from marginstream.io.schema.encoding import EncodedRows, encode_rows
from marginstream.io.schema.evolution import encode_with_schema_changes
from marginstream.io.schema.inference import infer_schema
from marginstream.io.schema.options import ReadOptions
from marginstream.io.schema.passthrough import add_result_columns
from marginstream.io.schema.reinference import SchemaReinference
from marginstream.io.schema.schema import Schema
from marginstream.io.state.input_schema import SavedReadOptions
from marginstream.io.state.positions import (
    FileSourcePosition,
    SavedFilePosition,
    SavedRejectCounts,
    SourcePosition,
)
from marginstream.io.state.structs import convert_fields

_MAX_LISTED_PATHS = 3  # In an error message; a shell pattern may expand to thousands.

_log = logging.getLogger("marginstream")


class ParsedPart(NamedTuple):
    """Parsed records, with the block that they are from and its reader."""

    reader: Reader
    block: Block
    fields: ParsedRecords


class FileSource:
    """An iterable of the batches in files, pipes or standard input (``-``).

    Parameters
    ----------
    paths
        The inputs, which are read in order. Their columns are matched by name.
    options
        Overrides for the detection of the format and the inference of the schema.
    position
        The position of an earlier batch. With the same files, reading resumes exactly after that batch. With
        new files after a finished run, only its schema is used.
    follow
        Whether to wait for more data at the end of the last file, and reopen it when it is rotated.
    schema
        The schema of a saved model, for files that are read from their start.
    """

    def __init__(
        self,
        paths: Paths,
        options: ReadOptions | None = None,
        position: SourcePosition | None = None,
        follow: bool = False,
        schema: Schema | None = None,
    ) -> None:
        self.options = options or ReadOptions()
        self._paths = validate_input_paths(paths)
        self._follow = follow
        saved = position if isinstance(position, FileSourcePosition) else None
        plan = create_read_plan(
            self._paths,
            convert_fields(saved.files, list[FilePosition]) if saved else [],
            is_finished=saved is None or saved.is_finished,
            follow=follow,
        )
        self.is_resumed = plan.is_resumed
        """Whether ``position`` is in these files, in which case the output is continued too."""
        self.is_unbounded = follow or any(map(is_pipe, self._paths))

        position_schema = Schema.from_saved(position.schema) if position and position.schema else None
        self.schema = position_schema if self.is_resumed else None
        """The current schema. It is None until the inference sample has been read."""
        self._model_schema = schema or position_schema
        self._reinference: SchemaReinference | None = None

        self._saved_options = convert_fields(self.options, SavedReadOptions)
        self._record_count = 0
        self._has_file_column = len(self._paths) > 1
        self._reject_guard = RejectRateGuard()
        if saved and self.is_resumed:
            _validate_same_options(saved.options, self._saved_options)
            self._record_count = saved.record_count
            self._has_file_column = saved.has_file_column
            self._reject_guard = convert_fields(saved.reject_counts, RejectRateGuard)

        self._completed_files = tuple(convert_fields(file, SavedFilePosition) for file in plan.completed)
        self._completed_bytes = sum(file.size_bytes for file in plan.completed)
        self._total_bytes: int | None = None
        if not self.is_unbounded:
            pending_bytes = sum(get_file_status(path).st_size for path, _ in plan.pending)
            self._total_bytes = self._completed_bytes + pending_bytes

        self._blocks = read_inputs(plan.pending, self.options, follow=follow)
        self._reader: Reader | None = None
        self._validated_reader: Reader | None = None
        self._expected_columns: list[str] = []

    @property
    def progress(self) -> tuple[int, int | None]:
        """The bytes read, and the total bytes or None if the source is unbounded."""
        return self._completed_bytes + (self._reader.bytes_read if self._reader else 0), self._total_bytes

    def close(self) -> None:
        self._blocks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Batch]:
        for part in self.read_parts():
            if part is None or self.schema is None:
                yield self._create_empty_batch(is_finished=False)
                continue
            if self._reinference is not None:
                self.schema = self._reinference.update_schema(part.fields, self.schema)
            for rows, schema, start, stop in encode_with_schema_changes(part.fields, self.schema):
                self.schema = schema
                if self.options.strict and rows.errors:
                    error = rows.errors[0]
                    if error.record_index > start:
                        valid_rows = encode_rows(part.fields.slice_records(start, error.record_index), schema)
                        yield self.create_batch(part, valid_rows, start, error.record_index)
                    raise create_strict_error(part.reader.create_reject(part.block, error))
                yield self.create_batch(part, rows, start, stop)
        yield self.create_final_batch()

    def read_parts(self) -> Iterator[ParsedPart | None]:
        """Infer `schema` if it is None, then yield the parsed records, or None while the source is idle."""
        blocks: Iterator[ReaderBlock] = self._blocks
        if self.schema is None:
            blocks = yield from self._infer_schema()
        for reader, block in blocks:
            if reader is not self._reader:
                self._switch_reader(reader)
            if block is not None and self.schema is not None:
                # With a schema the parser skips the ignored fields, but reinference needs them.
                needs_all_fields = self._reinference is not None and self._reinference.is_active
                parser_schema = None if needs_all_fields else self.schema
                for parsed in reader.parse_block(block, parser_schema, self.schema.name_resolver):
                    self._validate_columns(reader, parsed, self.schema)
                    yield ParsedPart(reader, block, parsed)
            elif self.is_unbounded:
                yield None

    def create_batch(self, part: ParsedPart, rows: EncodedRows, start: int, stop: int) -> Batch:
        """Return ``rows``, the records from ``start`` to ``stop``, as a batch, and advance the position."""
        reader, block, _ = part
        rejects = [reader.create_reject(block, error) for error in rows.errors]
        self._reject_guard.add_records(stop - start, rejects)
        row_numbers = rows.record_indices + (self._record_count + 1 - start)
        kept = self._add_location_columns(rows.kept, row_numbers, reader.name)
        self._record_count += stop - start
        reader.advance_position(block, stop)
        return Batch.from_encoded_rows(
            rows, kept, self._get_position(is_finished=False), rejects, self.schema
        )

    def create_final_batch(self) -> Batch:
        """Check the reject rate, and return the empty batch whose position marks the input as finished."""
        self._reject_guard.check_at_end(self._record_count)
        return self._create_empty_batch(is_finished=True)

    def _infer_schema(self) -> Generator[None, None, Iterator[ReaderBlock]]:
        """Set `schema`, yielding while the source is idle. Return all blocks, including the sampled ones."""
        known_names = list(self._model_schema.fields_by_name) if self._model_schema else []
        sample = yield from read_inference_sample(
            self._blocks, is_unbounded=self.is_unbounded, known_names=known_names
        )
        try:
            if not sample.parts:
                raise InputError("there are no rows of data")
            self.schema = infer_schema(
                sample.parts,
                self.options,
                has_all_fields=sample.has_all_fields,
                saved_schema=self._model_schema,
            )
        except InputError as error:
            names = ", ".join(map(format_path, self._paths[:_MAX_LISTED_PATHS]))
            ellipsis = ", ..." if len(self._paths) > _MAX_LISTED_PATHS else ""
            raise InputError(f"{names}{ellipsis}: {error}") from None
        if sample.is_timed_out and self._model_schema is None:
            self._reinference = SchemaReinference(self.options)
        return sample.all_blocks

    def _validate_columns(self, reader: Reader, parsed: ParsedRecords, schema: Schema) -> None:
        """Once per file, warn if it lacks some features of the first table, and raise if it lacks all."""
        if reader is self._validated_reader or not reader.has_fixed_columns:
            return
        self._validated_reader = reader
        if not self._expected_columns:
            self._expected_columns = [
                name for name, _ in schema.feature_fields if self._model_schema or name in parsed.columns
            ]
        absent_columns = [name for name in self._expected_columns if name not in parsed.columns]
        if not absent_columns:
            return
        names = format_list(map(repr, absent_columns))
        if absent_columns == self._expected_columns:
            raise InputError(f"{reader.name} has none of the earlier features: {names}")
        _log.warning("%s has no column %s; taken as missing", reader.name, names)

    def _switch_reader(self, reader: Reader) -> None:
        """Record the current file as completed, and make ``reader`` the current one."""
        if self._reader is not None:
            self._completed_bytes += self._reader.bytes_read
            self._reject_guard = RejectRateGuard()
            position = self._reader.position
            was_rotated = self._follow and position.path == reader.position.path
            if position.path and not was_rotated:
                position = replace(position, layout=None, previous_layout=None)
                self._completed_files = (*self._completed_files, convert_fields(position, SavedFilePosition))
        self._reader = reader

    def _add_location_columns(
        self, passthrough: pa.Table, row_numbers: arrow.Indices, file_name: str
    ) -> pa.Table:
        columns = {"row": arrow.from_numpy(row_numbers)}
        if self._has_file_column:
            columns["file"] = pa.repeat(arrow.make_scalar(file_name), len(row_numbers))
        return add_result_columns(passthrough, columns, prepend=True)

    def _create_empty_batch(self, *, is_finished: bool) -> Batch:
        position = self._get_position(is_finished=is_finished)
        if self.schema is None:
            return Batch((), np.empty((0, 0)), pa.table({}), position)
        rows = encode_rows(ParsedRecords({}, np.empty(0, np.int64), [], 0, 0), self.schema)
        kept = self._add_location_columns(rows.kept, rows.record_indices, "")
        return Batch.from_encoded_rows(rows, kept, position, (), self.schema)

    def _get_position(self, *, is_finished: bool) -> FileSourcePosition:
        files = self._completed_files
        if self._reader is not None:
            files = (*files, convert_fields(self._reader.position, SavedFilePosition))
        schema = self.schema or self._model_schema
        return FileSourcePosition(
            files=files,
            is_finished=is_finished or self.is_unbounded or not files,
            record_count=self._record_count,
            has_file_column=self._has_file_column,
            reject_counts=convert_fields(self._reject_guard, SavedRejectCounts),
            schema=None if schema is None else schema.saved,
            options=self._saved_options,
            partial_batch=None,
        )


def _validate_same_options(saved_options: SavedReadOptions, options: SavedReadOptions) -> None:
    """Raise `InputError` if an option other than ``strict`` differs from that of the resumed run."""
    for field in fields(ReadOptions):
        saved_value = getattr(saved_options, field.name)
        if field.name != "strict" and saved_value != getattr(options, field.name):
            option = "--" + field.name.replace("_", "-")
            text = ",".join(saved_value) if isinstance(saved_value, tuple) else saved_value
            saved_option = f"no {option}" if saved_value in (None, ()) else f"{option} {text}"
            raise InputError(
                f"the saved run read these files with {saved_option}; do the same, or use a new --state"
            )
