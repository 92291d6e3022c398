"""Reads a file, a pipe or a followed file as chunks of bytes. An idle source yields empty chunks."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import queue
import threading
import time
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from marginstream.io.errors import InputError

Chunks = Generator[bytes]

CHUNK_BYTES = 1 << 20  # Large enough to amortize a call, and small enough to stay in the CPU cache.
SIGNATURE_BYTES = 8  # Covers the magic bytes of every supported format.
IDLE_INTERVAL_SECONDS = 0.05  # How often an idle source yields, so that the run loop can commit or stop.
_POLL_INTERVAL_SECONDS = 0.01  # For a followed file; a tenth of the target latency of a row.
_TAIL_BYTES = 256  # The last bytes of a followed file are read again, to detect that it was rewritten.
_MAX_QUEUED_CHUNKS = 16  # Bounds the memory of a pipe that is written faster than it is processed.

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    b"\x04\x22\x4d\x18": lambda file: pa.CompressedInputStream(file, "lz4"),
}


def is_compressed(prefix: bytes) -> bool:
    """Return whether the first bytes of a file are the signature of a supported compression format."""
    return prefix.startswith(tuple(_DECOMPRESSORS))


def read_file(file: io.BufferedReader, name: str, *, allow_short_reads: bool = False) -> Chunks:
    """Yield the decompressed content. With ``allow_short_reads``, do not wait for a chunk to be full."""
    prefix = file.peek(SIGNATURE_BYTES)
    decompressor = next(
        (opener for magic, opener in _DECOMPRESSORS.items() if prefix.startswith(magic)), None
    )
    stream = file if decompressor is None else decompressor(file)
    try:
        read_chunk = (
            stream.read1 if allow_short_reads and isinstance(stream, io.BufferedIOBase) else stream.read
        )
        while chunk := read_chunk(CHUNK_BYTES):
            yield chunk
    except (EOFError, OSError, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        if decompressor is None:
            raise
        raise InputError(f"{name} is truncated or corrupt: {error}") from None


def read_pipe(open_pipe: Callable[[], io.BufferedReader], name: str) -> Chunks:
    """Yield the decompressed content. A thread reads it, because a decompressor has no non-blocking read."""
    items: queue.Queue[bytes | Exception | None] = queue.Queue(_MAX_QUEUED_CHUNKS)  # None is EOF.
    closed_event = threading.Event()

    def enqueue_item(item: bytes | Exception | None) -> bool:
        """Block until ``item`` is queued. Return False if the generator is closed first."""
        while not closed_event.is_set():
            with suppress(queue.Full):
                items.put(item, timeout=IDLE_INTERVAL_SECONDS)
                return True
        return False

    def produce_items() -> None:
        try:
            with open_pipe() as pipe:
                for chunk in read_file(pipe, name, allow_short_reads=True):
                    if not enqueue_item(chunk):
                        return
                enqueue_item(None)
        except Exception as error:
            enqueue_item(error)

    threading.Thread(target=produce_items, name="pipe reader", daemon=True).start()
    try:
        while True:
            # Wait for the first item only, then add those that are already queued.
            chunk = bytearray()
            item: bytes | Exception | None = b""
            with suppress(queue.Empty):
                while len(chunk) < CHUNK_BYTES:
                    item = items.get(block=not chunk, timeout=IDLE_INTERVAL_SECONDS)
                    if not isinstance(item, bytes):
                        break
                    chunk += item
            yield bytes(chunk)
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
    finally:
        closed_event.set()


def follow_file(file: io.BufferedReader, path: Path) -> Chunks:
    """Yield the content and poll for more, until the file is truncated or a non-empty one replaces it."""
    descriptor = file.fileno()
    offset = poll_count = 0
    tail = b""
    while True:
        # Checking before the read ensures that the last lines of the old file are not lost.
        is_replaced = _is_replaced(descriptor, path)
        data = os.pread(descriptor, len(tail) + CHUNK_BYTES, offset - len(tail))
        if not data.startswith(tail):
            return
        if chunk := data[len(tail) :]:
            offset, tail = offset + len(chunk), data[-_TAIL_BYTES:]
            file.seek(offset)  # The reader measures its progress with file.tell().
            yield chunk
        elif is_replaced:
            return
        else:
            time.sleep(_POLL_INTERVAL_SECONDS)
            poll_count += 1
            if poll_count % round(IDLE_INTERVAL_SECONDS / _POLL_INTERVAL_SECONDS) == 0:
                yield b""


def _is_replaced(descriptor: int, path: Path) -> bool:
    try:
        status = path.stat()
    except FileNotFoundError:
        return False
    return status.st_size > 0 and not os.path.samestat(status, os.fstat(descriptor))


def transcode_to_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Yield the chunks as UTF-8. UTF-8 is not validated; invalid bytes of another encoding are replaced."""
    if encoding == "utf-8":
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    for chunk in chunks:
        yield decoder.decode(chunk).encode(errors="replace")
    yield decoder.decode(b"", final=True).encode(errors="replace")


def skip_bytes(chunks: Iterable[bytes], byte_count: int) -> Iterator[bytes]:
    """Yield the chunks without their first ``byte_count`` bytes in total."""
    for chunk in chunks:
        yield chunk[byte_count:]
        byte_count = max(0, byte_count - len(chunk))
