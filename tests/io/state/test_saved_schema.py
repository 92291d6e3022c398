"""The saved format has fixed keys, and loading checks each of them."""

import dataclasses
import json
from pathlib import Path
from typing import get_args, get_type_hints

import msgspec
import numpy as np
import pytest
from msgspec import inspect

from marginstream import io
from marginstream.io.files.detection.layout import Layout
from marginstream.io.files.file_position import FilePosition
from marginstream.io.files.reject_rate import RejectRateGuard
from marginstream.io.parsing.timestamps import TimestampFormat
from marginstream.io.schema.schema import Field
from marginstream.io.state import container, input_schema, positions
from marginstream.io.state.format import SavedCheckpoint, decode_manifest, encode_manifest
from marginstream.io.state.manifest import Manifest, ModelEntry
from tests.support.command import run_cli, write_blobs

KEYS_FILE = Path(__file__).with_name("format_2_keys.txt")
MANIFEST = Manifest([ModelEntry(3, 1.5e9, 700, 2)], "digest", {0: 700, 1: 5}, {0: 9}, 500, "")
# These objects have data as keys. The model's keys are checked by `cluster.deserialize_model`.
OPEN_OBJECTS = {"model", "cluster_sizes", "event_counts", "event_times"}


def describe_type(info, path, object_paths, lines):
    """Return the JSON type of ``info``, and append a ``path: type`` line for each key below it."""

    def describe_child(child, child_path=path):
        return describe_type(child, child_path, object_paths, lines)

    match info:
        case inspect.StructType() if info.cls in object_paths:
            return f"same as {object_paths[info.cls]}"
        case inspect.StructType():
            assert info.forbid_unknown_fields
            object_paths[info.cls] = path = path + (f"({info.tag_field}={info.tag})" if info.tag else "")
            for field in info.fields:
                assert field.required
                key_path = f"{path}.{field.encode_name}"
                lines.append(f"{key_path}: {describe_child(field.type, key_path)}")
            return "object"
        case inspect.UnionType():
            return " | ".join(dict.fromkeys(map(describe_child, info.types)))
        case inspect.CollectionType():
            return f"list[{describe_child(info.item_type, f'{path}[]')}]"
        case inspect.TupleType():
            return f"[{', '.join(map(describe_child, info.item_types))}]"
        case inspect.DictType():
            return f"map[{describe_child(info.key_type)}, {describe_child(info.value_type)}]"
        case inspect.LiteralType():
            return " | ".join(map(json.dumps, info.values))
        case inspect.CustomType():
            return info.cls.__name__
    return type(info).__name__.removesuffix("Type").lower().replace("none", "null")


def describe_format():
    lines = []
    for name, struct in {"header": container.Header, "tree": SavedCheckpoint, "manifest": Manifest}.items():
        describe_type(inspect.type_info(struct), name, {}, lines)
    return sorted(lines, key=lambda line: line.partition(":")[0])


def test_the_keys_and_types_of_format_2_are_unchanged():
    assert container.FORMAT_VERSION == 2
    assert describe_format() == KEYS_FILE.read_text().splitlines()


@pytest.mark.parametrize(
    ("runtime_class", "saved_struct"),
    [
        (io.Schema, input_schema.SavedSchema),
        (Field, input_schema.SavedField),
        (TimestampFormat, input_schema.SavedTimestampFormat),
        (io.ReadOptions, input_schema.SavedReadOptions),
        (Layout, positions.SavedLayout),
        (FilePosition, positions.SavedFilePosition),
        (RejectRateGuard, positions.SavedRejectCounts),
    ],
)
def test_every_field_of_a_runtime_class_is_saved(runtime_class, saved_struct):
    assert {field.name for field in dataclasses.fields(runtime_class)} == set(saved_struct.__struct_fields__)


def test_every_field_role_and_layout_format_can_be_saved():
    for runtime_class, saved_struct, name in [
        (Field, input_schema.SavedField, "role"),
        (Layout, positions.SavedLayout, "format"),
    ]:
        assert get_args(get_type_hints(runtime_class)[name]) == get_args(get_type_hints(saved_struct)[name])


@pytest.fixture(scope="module")
def state_bytes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("replay")
    source = write_blobs(directory / "in.csv", 800, invalid_row_interval=100)
    outputs = ["-o", directory / "out.csv", "--report", directory / "report.html"]
    exit_code, stderr = run_cli("replay", source, "--truth", "kind", "--state", directory / "state", *outputs)
    assert exit_code == 0, stderr
    return (directory / "state" / "state.bin").read_bytes()


@pytest.fixture
def tree(state_bytes):
    _, header_json, array_bytes = container.split_container(state_bytes, "the state")
    return container.restore_tree(json.loads(header_json), array_bytes)


def walk_objects(node, path="$"):
    """Yield each JSON object that has fixed keys, with its path."""
    if isinstance(node, list):
        for index, item in enumerate(node):
            yield from walk_objects(item, f"{path}[{index}]")
    elif isinstance(node, dict):
        yield path, node
        for key in node.keys() - OPEN_OBJECTS:
            yield from walk_objects(node[key], f"{path}.{key}")


def get_load_error(tree):
    with pytest.raises(io.InputError, match=r"^state\.bin does not follow the saved format") as raised:
        io.from_bytes(container.pack_tree(tree), "state.bin")
    return str(raised.value)


def test_a_loaded_checkpoint_is_saved_as_the_same_bytes(state_bytes):
    checkpoint = io.from_bytes(state_bytes)
    assert all(
        [checkpoint.source, checkpoint.sink.rejects, checkpoint.notes.history, checkpoint.notes.output]
    )
    assert io.to_bytes(checkpoint) == state_bytes


def test_a_missing_key_is_refused_with_its_path(tree):
    for path, node in list(walk_objects(tree)):
        for key in list(node):
            value = node.pop(key)
            message = get_load_error(tree)
            assert f"`{key}`" in message
            assert path == "$" or f"`{path}`" in message
            node[key] = value


def test_an_unknown_key_is_refused_with_its_path(tree):
    for path, node in list(walk_objects(tree)):
        node["surplus"] = 1
        message = get_load_error(tree)
        assert "unknown field `surplus`" in message
        assert path == "$" or f"`{path}`" in message
        del node["surplus"]


def test_a_value_of_the_wrong_type_is_refused_with_its_path(tree):
    for path, node in list(walk_objects(tree)):
        for key, value in list(node.items()):
            node[key] = "1" if isinstance(value, int | float) else 1.5
            assert f"`{path}.{key}`" in get_load_error(tree)
            node[key] = value


@pytest.mark.parametrize("corrupt", [lambda array: array[1:], lambda array: array.astype(np.float64)])
def test_an_array_of_the_wrong_shape_or_dtype_is_refused_with_its_path(tree, corrupt):
    history = tree["notes"]["history"]
    history["score_bins"] = corrupt(history["score_bins"])
    message = get_load_error(tree)
    assert "`score_bins`" in message
    assert "`$.notes.history`" in message


def test_a_manifest_round_trips_with_its_format_version():
    data = encode_manifest(MANIFEST)
    assert json.loads(data)["format_version"] == 2
    assert decode_manifest(data, "the manifest") == MANIFEST


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"surplus": 1}, "unknown field `surplus`"),
        ({"retained_models": [{"version": 1}]}, r"missing required field `saved_at` .*retained_models\[0\]"),
        ({"retained_models": []}, r"length >= 1 - at `\$\.retained_models`"),
        ({"learned_offsets": {"0": "7"}}, r"got `str` - at `\$\.learned_offsets"),
        ({"format_version": "2"}, r"`\$\.format_version`"),
        ({"format_version": 3}, "newer marginstream"),
    ],
)
def test_an_invalid_manifest_is_refused_with_the_cause(changes, message):
    data = msgspec.json.encode(json.loads(encode_manifest(MANIFEST)) | changes)
    with pytest.raises(io.InputError, match=f"^the manifest .*{message}"):
        decode_manifest(data, "the manifest")
