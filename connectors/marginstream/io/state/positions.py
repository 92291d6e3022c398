"""Where sources and sinks resume, with everything that they need to continue identically."""

from typing import Literal

from marginstream.io.state.input_schema import SavedReadOptions, SavedSchema
from marginstream.io.state.structs import SavedStruct


class SavedLayout(SavedStruct, frozen=True):
    """The saved form of `io.files.detection.layout.Layout`."""

    format: Literal["delimited", "json_lines", "json_objects", "json_arrays"]
    encoding: str
    data_offset: int
    data_line_number: int
    delimiter: str
    column_names: tuple[str, ...]
    decimal_marks: tuple[str, ...]
    cell_count: int
    skipped_row_count: int
    reject_totals_rows: bool


class SavedFilePosition(SavedStruct, frozen=True):
    """The saved form of `io.files.file_position.FilePosition`."""

    name: str
    path: str
    size_bytes: int
    checksum_length: int
    checksum: int
    offset: int
    line_number: int
    is_unterminated: bool
    layout: SavedLayout | None
    previous_layout: SavedLayout | None


class SavedRejectCounts(SavedStruct, frozen=True):
    """The saved form of `io.files.reject_rate.RejectRateGuard`."""

    record_count: int
    invalid_count: int
    empty_count: int


class FileSourcePosition(SavedStruct, frozen=True, tag="files"):
    """The position of a `FileSource` after a batch."""

    files: tuple[SavedFilePosition, ...]
    """The files that were opened, in order. Only the last can have unread records."""
    is_finished: bool
    """Whether the next run may read other files instead of continuing these."""
    record_count: int
    """Records read from all files, including rejected ones."""
    has_file_column: bool
    """Whether the output names each row's input file."""
    reject_counts: SavedRejectCounts
    """The counts of the last file."""
    schema: SavedSchema | None
    """None until the first records have arrived."""
    options: SavedReadOptions
    partial_batch: PartialBatch | None
    """Set if the run loop has processed only the first rows of the batch."""


class KafkaSourcePosition(SavedStruct, frozen=True, tag="kafka"):
    """How a Kafka worker decodes records. The offsets are in the consumer group and the manifest."""

    schema: SavedSchema
    options: SavedReadOptions | None
    """The options under which ``schema`` was inferred."""


SourcePosition = FileSourcePosition | KafkaSourcePosition


class PartialBatch(SavedStruct, frozen=True):
    """To resume inside a batch, reopen the source at ``start`` and skip ``processed_row_count`` rows."""

    start: SourcePosition | None
    """None is the start of the input."""
    processed_row_count: int


class OutputFilePosition(SavedStruct, frozen=True):
    """The committed prefix of an output file. Its length is 0 for a pipe or a device."""

    size_bytes: int
    crc32: int


class TextWriterPosition(SavedStruct, frozen=True, tag="text"):
    file: OutputFilePosition
    column_names: tuple[str, ...] | None
    """None before the first write."""


class ParquetWriterPosition(SavedStruct, frozen=True, tag="parquet"):
    row_count: int


WriterPosition = TextWriterPosition | ParquetWriterPosition


class RejectFilePosition(SavedStruct, frozen=True):
    file: OutputFilePosition
    file_name: str


class SinkPosition(SavedStruct, frozen=True):
    """The position of a `FileSink` after a flush."""

    results: WriterPosition | None
    """None if the run writes no results."""
    rejects: RejectFilePosition | None
    """None if no record was rejected."""
