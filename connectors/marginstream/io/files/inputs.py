"""Opens the inputs in order, each with the reader for its format, and chains their blocks."""

import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from marginstream.io.errors import InputError
from marginstream.io.files import streams
from marginstream.io.files.blocks import Block
from marginstream.io.files.detection.encoding import PARQUET_SIGNATURE
from marginstream.io.files.detection.layout import Layout
from marginstream.io.files.file_position import FilePosition
from marginstream.io.files.paths import STDIN, is_pipe
from marginstream.io.files.readers.base import Reader, open_binary
from marginstream.io.files.readers.text import TextReader
from marginstream.io.schema.options import ReadOptions

ReaderBlock = tuple[Reader, Block | None]
"""A block and the reader that can parse it. The block is None if the reader has no new record yet."""


def read_inputs(
    inputs: Sequence[tuple[Path, FilePosition]], options: ReadOptions, *, follow: bool
) -> Generator[ReaderBlock]:
    """Yield the blocks of each input from its position on. Each reader is first yielded with None.

    With ``follow``, the last input is opened again whenever it is rotated, and the generator never ends.
    """
    previous_layout: Layout | None = None
    for input_number, (path, position) in enumerate(inputs, 1):
        is_followed = follow and input_number == len(inputs) and path != STDIN and not is_pipe(path)
        while True:
            if position.layout is None and position.previous_layout is None:
                position = replace(position, previous_layout=previous_layout)
            for reader, block in _read_input(path, position, options, is_followed):
                yield reader, block
            previous_layout = reader.position.layout or position.previous_layout
            if not is_followed:
                break
            position = FilePosition(position.name, position.path)
            while not path.exists():
                time.sleep(streams.IDLE_INTERVAL_SECONDS)
                yield reader, None


def _read_input(
    path: Path, position: FilePosition, options: ReadOptions, follow: bool
) -> Iterator[ReaderBlock]:
    if is_pipe(path):
        if options.format == "parquet":
            raise InputError("Parquet cannot be read from a pipe; name the file")
        yield from _attach_reader(TextReader(path, None, position, options, follow))
        return
    with open_binary(path) as file:
        prefix = file.peek(streams.SIGNATURE_BYTES)
        is_parquet = _is_parquet(path, prefix, options.format)
        if follow and (is_parquet or streams.is_compressed(prefix)):
            raise InputError(f"--follow needs plain text, and {position.name} is compressed or Parquet")
        if is_parquet:
            from marginstream.io.files.readers.parquet import ParquetReader

            yield from _attach_reader(ParquetReader(file, position))
        else:
            yield from _attach_reader(TextReader(path, file, position, options, follow))


def _is_parquet(path: Path, prefix: bytes, declared_format: str | None) -> bool:
    if path.suffix.lower() == ".parquet" and prefix.startswith(b"PAR1"):
        return True
    return declared_format == "parquet" if declared_format else prefix.startswith(PARQUET_SIGNATURE)


def _attach_reader(reader: Reader) -> Iterator[ReaderBlock]:
    yield reader, None
    for block in reader.read_blocks():
        yield reader, block
