"""Reads delimited text, JSON Lines and JSON arrays."""

import io
import logging
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pyarrow as pa

from marginstream.io.errors import InputError
from marginstream.io.files import streams
from marginstream.io.files.blocks import Block, find_line_ends
from marginstream.io.files.detection import layout as layout_detection
from marginstream.io.files.detection.encoding import detect_encoding
from marginstream.io.files.detection.layout import MAX_SAMPLE_LINES, MIN_SAMPLE_LINES, Layout
from marginstream.io.files.file_position import FilePosition, create_input_changed_error
from marginstream.io.files.readers.base import Reader, open_binary
from marginstream.io.files.readers.delimited import DelimitedParser
from marginstream.io.files.readers.splitting import split_records
from marginstream.io.parsing import arrow, limits
from marginstream.io.parsing.columns import ParsedRecords
from marginstream.io.parsing.json_records import parse_messages
from marginstream.io.parsing.names import NameResolver
from marginstream.io.schema.options import ReadOptions
from marginstream.io.schema.schema import Schema

# How long an unbounded source's first line waits for more lines from which to detect the layout.
LAYOUT_TIMEOUT_SECONDS = 0.5
# Wide tables get larger blocks, because each column of a block has a fixed cost.
MIN_BLOCK_BYTES_PER_COLUMN = 8 << 10
# A chunk of very short records would otherwise take far more memory than its size.
_MAX_BLOCK_RECORDS = 1 << 16

_log = logging.getLogger("marginstream")


class TextReader(Reader):
    """Decompresses and transcodes a file or pipe, detects its layout, and splits it into records."""

    def __init__(
        self,
        path: Path,
        file: io.BufferedReader | None,
        position: FilePosition,
        options: ReadOptions,
        follow: bool,
    ) -> None:
        super().__init__(file, position)
        self._options = options
        self._is_unbounded = follow or file is None
        self._parser: DelimitedParser | None = None
        if file is None:
            self._chunks = streams.read_pipe(lambda: open_binary(path), self.name)
        else:
            self._chunks = streams.follow_file(file, path) if follow else streams.read_file(file, self.name)

    def read_blocks(self) -> Iterator[Block | None]:
        with closing(self._chunks):
            chunks = self._read_chunks()
            sample = b""
            if self.position.layout is None:
                sample = yield from self._read_layout_sample(chunks)
            if (layout := self.position.layout) is not None:
                self.has_fixed_columns = layout.format == "delimited"
                utf8_chunks = streams.transcode_to_utf8(chain([sample], chunks), layout.encoding)
                yield from self._split_chunks(streams.skip_bytes(utf8_chunks, self.position.offset), layout)

    def parse_block(
        self, block: Block, schema: Schema | None, name_resolver: NameResolver
    ) -> Iterator[ParsedRecords]:
        layout = self.position.layout
        records = _ensure_utf8(block.records)
        if layout is None or layout.format != "delimited":
            return parse_messages(
                records.to_pylist(), name_resolver, schema.typed_decoder if schema else None
            )
        if self._parser is None:
            self._parser = DelimitedParser(layout, name_resolver.resolve_column_names(layout.column_names))
        return iter([self._parser.parse_records(records, schema)])

    def get_raw_record(self, block: Block, record_index: int) -> bytes:
        return block.records[record_index].as_py().rstrip(b"\r\n")

    def advance_position(self, block: Block, record_count: int) -> None:
        if (layout := self.position.layout) is not None:
            last_record = block.records[record_count - 1].as_py()
            is_terminated = last_record.endswith((b"\n", b"\r"))
            last_line_number = int(block.line_numbers[record_count - 1]) + len(last_record.splitlines()) - 1
            self.position = replace(
                self.position,
                line_number=last_line_number + 1 if is_terminated else last_line_number,
                is_unterminated=not is_terminated and layout.format in ("delimited", "json_lines"),
            )
        super().advance_position(block, record_count)

    def _read_chunks(self) -> Iterator[bytes]:
        """Yield the input's chunks, and keep `bytes_read` and the checksum up to date."""
        for chunk in self._chunks:
            if chunk:
                self.bytes_read = self._file.tell() if self._file else self.bytes_read + len(chunk)
                self._extend_checksum(self.bytes_read)
            yield chunk

    def _read_layout_sample(self, chunks: Iterator[bytes]) -> Generator[None, None, bytes]:
        """Read until `position` has a layout or the input ends, and return the bytes read.

        An unbounded source yields after each chunk.
        """
        sample = b""
        timeout_seconds = 0 if self.position.previous_layout else LAYOUT_TIMEOUT_SECONDS
        deadline = None
        for chunk in chain(chunks, [None]):
            is_final = chunk is None
            sample += chunk or b""
            line_count = sample.count(b"\n") or sample.count(b"\r")
            is_full = len(sample) > limits.MAX_RECORD_BYTES or (
                len(sample) >= layout_detection.SAMPLE_BYTES and line_count > MIN_SAMPLE_LINES
            )
            if self._is_unbounded and sample and deadline is None:
                deadline = time.monotonic() + timeout_seconds
            is_timed_out = deadline is not None and time.monotonic() >= deadline
            if sample and (is_final or is_full or is_timed_out):
                if layout := self._detect_layout(sample, is_final):
                    self._set_layout(layout)
                    break
                if line_count > 2 * MAX_SAMPLE_LINES:
                    raise InputError(f"{self.name} has no row of data in its first {MAX_SAMPLE_LINES} lines")
            if self._is_unbounded:
                yield None
        return sample

    def _detect_layout(self, sample: bytes, is_final: bool) -> Layout | None:
        """Return the layout, or None if ``sample`` has no record yet."""
        try:
            encoding = self._options.encoding or detect_encoding(sample, layout_detection.SAMPLE_BYTES)
            text = next(streams.transcode_to_utf8([sample], encoding))
            layout = layout_detection.detect_layout(
                text, encoding, self._options, self.position.previous_layout, is_final=is_final
            )
        except (InputError, UnicodeError) as error:
            raise InputError(f"{self.name}: {error}") from None
        if layout is None and len(sample) > limits.MAX_RECORD_BYTES:
            raise self._create_oversized_error(len(find_line_ends(text, is_final=False)) + 1)
        return layout

    def _set_layout(self, layout: Layout) -> None:
        """Store ``layout`` in `position`, and advance that to the first record unless it is already past."""
        if layout.skipped_row_count:
            _log.info(
                "%s: the data starts at line %d, below a title or remarks.",
                self.name,
                layout.data_line_number,
            )
        offset, line_number = max(
            (layout.data_offset, layout.data_line_number), (self.position.offset, self.position.line_number)
        )
        self.position = replace(
            self.position, layout=layout, previous_layout=None, offset=offset, line_number=line_number
        )

    def _split_chunks(self, chunks: Iterator[bytes], layout: Layout) -> Iterator[Block | None]:
        """Yield the complete records in UTF-8 ``chunks``, which start at `position`."""
        offset, line_number = self.position.offset, self.position.line_number
        expects_terminator = self.position.is_unterminated
        min_block_bytes = 0
        if not self._is_unbounded:
            min_block_bytes = min(MIN_BLOCK_BYTES_PER_COLUMN * layout.cell_count, limits.MAX_RECORD_BYTES)
        buffer = b""
        for chunk in chain(chunks, [None]):
            is_final = chunk is None
            buffer += chunk or b""
            if expects_terminator and buffer:
                if not buffer.startswith((b"\r", b"\n")):  # The saved run's last line has been extended.
                    raise create_input_changed_error(self.position)
                expects_terminator = False
            if not is_final and (not chunk or len(buffer) < min_block_bytes):
                yield None
                continue
            result = split_records(buffer, layout, offset, line_number, is_final=is_final)
            for start in range(0, len(result.block), _MAX_BLOCK_RECORDS):
                yield result.block[start : start + _MAX_BLOCK_RECORDS]
            if result.oversized_line_number is not None:
                raise self._create_oversized_error(result.oversized_line_number)
            if not len(result.block):
                yield None
            buffer = buffer[result.consumed_bytes :]
            offset += result.consumed_bytes
            line_number = result.next_line_number

    def _create_oversized_error(self, line_number: int) -> InputError:
        limit_mib = limits.MAX_RECORD_BYTES >> 20
        return InputError(
            f"{self.name}, line {line_number}: the record is longer than {limit_mib} MiB, which is the limit"
        )


def _ensure_utf8(records: pa.Array) -> pa.Array:
    """Return the records as valid UTF-8, decoding an invalid one as cp1252.

    This handles a Windows file whose first non-ASCII character comes after the layout sample.
    """
    with suppress(pa.ArrowInvalid):
        records.cast(pa.string())
        return records
    texts = []
    for record in records.to_pylist():
        try:
            texts.append(record.decode())
        except UnicodeDecodeError:
            texts.append(record.decode("cp1252", errors="replace"))
    return arrow.from_strings(texts).view(pa.binary())
