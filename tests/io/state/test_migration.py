"""Cases of format 1 that are easier to write than to record. tests/compatibility has recorded samples."""

import json

import msgspec
import pytest

from marginstream.io.state.format import decode_manifest
from marginstream.io.state.manifest import Manifest, ModelEntry
from marginstream.io.state.migration import migrate_checkpoint
from marginstream.io.state.positions import KafkaSourcePosition

FORMAT_1_FIELD = {
    "role": "id",
    "values": [],
    "codes": [],
    "watch_codes": False,
    "unit": "",
    "size": 0,
    "late": False,
}
FORMAT_1_SCHEMA = {
    "fields": [
        FORMAT_1_FIELD | {"name": "step", "reason": "it counts the rows"},
        FORMAT_1_FIELD | {"name": "id", "reason": "an id, by its name"},
    ],
    **dict.fromkeys(["kept", "literal", "ignore", "missing"], ()),
    **dict.fromkeys(["label", "truth", "clock", "features"]),
    "head": 2,
    "rows": 1000,
}


@pytest.mark.parametrize(
    ("notes", "limit_reached"),
    [([], False), (["more than 200 new fields appeared after the first rows; the rest are left out"], True)],
)
def test_message_texts_of_format_1_become_flags(notes, limit_reached):
    source = {"input": {"choice": FORMAT_1_SCHEMA | {"notes": notes}, "options": None}}
    tree = migrate_checkpoint({"model": None, "source": source, "sink": None, "notes": {}}, version=1)
    schema = msgspec.convert(tree["source"], KafkaSourcePosition).schema
    assert [field.is_row_counter for field in schema.fields] == [True, False]
    assert schema.late_field_limit_reached is limit_reached


def test_every_field_of_a_format_1_manifest_is_restored():
    manifest = {
        "kept": [{"number": 3, "time": 1.5e9, "rows": 700, "chunks": 2}],
        "sha256": "digest",
        "learned": {"0": 700, "1": 5},
        "labels": {"0": 9},
        "slack": 500,
        "origin": "2",
    }
    assert decode_manifest(json.dumps(manifest).encode(), "the manifest") == Manifest(
        retained_models=[ModelEntry(version=3, saved_at=1.5e9, row_count=700, chunk_count=2)],
        sha256="digest",
        learned_offsets={0: 700, 1: 5},
        label_offsets={0: 9},
        max_lookahead_records=500,
        initial_model_id="2",
    )
