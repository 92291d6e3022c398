"""Serializes checkpoints and Kafka manifests, and validates them on load. See docs/state.md."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np

from marginstream import cluster
from marginstream.io.errors import InputError
from marginstream.io.state import container, migration
from marginstream.io.state.checkpoint import Checkpoint
from marginstream.io.state.manifest import Manifest
from marginstream.io.state.notes import Notes
from marginstream.io.state.positions import SinkPosition, SourcePosition
from marginstream.io.state.structs import SavedStruct


class SavedCheckpoint(SavedStruct, frozen=True):
    model: dict[str, Any]
    """The result of `cluster.serialize_model`. `cluster.deserialize_model` validates it."""
    source: SourcePosition | None
    sink: SinkPosition | None
    notes: Notes


def to_bytes(checkpoint: Checkpoint) -> bytes:
    """Serialize a checkpoint. ``to_bytes(Checkpoint(model))`` holds only a model."""
    saved = SavedCheckpoint({}, checkpoint.source, checkpoint.sink, checkpoint.notes)
    tree = msgspec.to_builtins(saved, str_keys=True, builtin_types=[np.ndarray])
    return container.pack_tree(tree | {"model": cluster.serialize_model(checkpoint.model)})


def from_bytes(data: bytes, origin: str = "the state") -> Checkpoint:
    """Load a checkpoint of this or an earlier format, or raise an `InputError` that names ``origin``."""
    version, header_json, array_bytes = container.split_container(data, origin)
    with _translate_load_errors(origin):
        header = migration.migrate_header(json.loads(header_json), version)
        tree = migration.migrate_checkpoint(container.restore_tree(header, array_bytes), version)
        saved = msgspec.convert(tree, SavedCheckpoint, str_keys=True)
        return Checkpoint(cluster.deserialize_model(saved.model), saved.source, saved.sink, saved.notes)


def encode_manifest(manifest: Manifest) -> bytes:
    """Serialize a manifest as a JSON object that also has the key ``format_version``."""
    return msgspec.json.encode({"format_version": container.FORMAT_VERSION} | msgspec.to_builtins(manifest))


def decode_manifest(data: bytes, origin: str) -> Manifest:
    """Load a manifest of this or an earlier format, or raise an `InputError` that names ``origin``."""
    with _translate_load_errors(origin):
        document = msgspec.json.decode(data, type=dict[str, Any])
        version = document.pop("format_version", migration.UNVERSIONED_MANIFEST_FORMAT)
        if type(version) is not int:
            raise msgspec.ValidationError(f"Expected `int`, got {version!r} - at `$.format_version`")
        container.validate_format_version(version, origin)
        return msgspec.convert(migration.migrate_manifest(document, version), Manifest, str_keys=True)


@contextmanager
def _translate_load_errors(origin: str) -> Iterator[None]:
    """Raise an `InputError` that names ``origin`` for data that does not follow the format."""
    try:
        yield
    except InputError:
        raise
    except msgspec.DecodeError as error:
        raise InputError(f"{origin} does not follow the saved format: {error}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{origin} holds no model that this marginstream can use: {error!r}") from error
