"""The messages of the compacted model topic: chunks keyed ``VERSION/INDEX``, then ``VERSION/manifest``."""

import hashlib
import time
from collections.abc import Sequence

from marginstream.io.kafka.clients.protocols import PartitionOffsets
from marginstream.io.state.format import encode_manifest
from marginstream.io.state.manifest import Manifest, ModelEntry

# The topic retains this many of the newest models, and the first model of as many recent hours and days.
RETAINED_MODEL_COUNT = 3
_RETENTION_PERIOD_SECONDS = (3600, 86400)
MANIFEST_KEY_SUFFIX = b"manifest"

Message = tuple[bytes, bytes | None]
"""A key and a value. A value of None is a tombstone."""


def encode_model_messages(
    data: bytes,
    row_count: int,
    previous_models: Sequence[ModelEntry],
    chunk_bytes: int,
    *,
    learned_offsets: PartitionOffsets,
    label_offsets: PartitionOffsets,
    max_lookahead_records: int,
    initial_model_id: str,
) -> tuple[Manifest, list[Message]]:
    """Encode the serialized checkpoint ``data`` as the version after ``previous_models``.

    Returns its manifest, which holds the keyword arguments, and the messages: the chunks, the manifest, and
    tombstones for the models that are no longer retained.
    """
    chunks = [data[start : start + chunk_bytes] for start in range(0, len(data), chunk_bytes)]
    version = previous_models[-1].version + 1 if previous_models else 1
    entries = [*previous_models, ModelEntry(version, time.time(), row_count, len(chunks))]
    retained = _select_retained_models(entries)
    manifest = Manifest(
        retained_models=retained,
        sha256=hashlib.sha256(data).hexdigest(),
        learned_offsets=learned_offsets,
        label_offsets=label_offsets,
        max_lookahead_records=max_lookahead_records,
        initial_model_id=initial_model_id,
    )
    values = [*chunks, encode_manifest(manifest)]
    messages: list[Message] = list(zip(_list_keys(entries[-1]), values, strict=True))
    messages += [(key, None) for entry in entries if entry not in retained for key in _list_keys(entry)]
    return manifest, messages


def list_chunk_keys(entry: ModelEntry) -> list[bytes]:
    return [b"%d/%d" % (entry.version, index) for index in range(entry.chunk_count)]


def _list_keys(entry: ModelEntry) -> list[bytes]:
    return [*list_chunk_keys(entry), b"%d/%b" % (entry.version, MANIFEST_KEY_SUFFIX)]


def _select_retained_models(entries: list[ModelEntry]) -> list[ModelEntry]:
    """Apply the retention policy to ``entries``. Both they and the result are ordered oldest first."""
    retained = set(entries[-RETAINED_MODEL_COUNT:])
    for period_seconds in _RETENTION_PERIOD_SECONDS:
        first_by_period = {entry.saved_at // period_seconds: entry for entry in reversed(entries)}
        retained.update(list(first_by_period.values())[:RETAINED_MODEL_COUNT])
    return [entry for entry in entries if entry in retained]
