"""Decoding JSON messages to features, as the Kafka worker does."""

import json
import math
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginstream.io.errors import InputError, RejectKind
from marginstream.io.parsing import arrow, limits, numbers
from marginstream.io.schema.decoder import RecordDecoder
from marginstream.io.schema.options import ReadOptions
from tests.support.reading import format_jsonl, make_noise, round_trip_schema, to_records

SAMPLE_MESSAGES = (
    format_jsonl({"id": range(1000), "x": make_noise(1000), "c": [*"ab"] * 500}).encode().splitlines()
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "x", "c", "", "\ud800"]), inner)
    ),
    max_leaves=6,
)


def create_decoder(**options):
    """Return a decoder with the schema of SAMPLE_MESSAGES."""
    decoder = RecordDecoder(ReadOptions(**options))
    decoder.infer_schema(SAMPLE_MESSAGES)
    return decoder


def test_an_invalid_message_affects_no_other():
    rows = create_decoder().decode(
        [
            b"",
            SAMPLE_MESSAGES[0],
            SAMPLE_MESSAGES[1] + SAMPLE_MESSAGES[2],
            None,
            b"\xff",
            b'{"x": NaN, "c": "b"}',
            b'{"x": [1]}',
        ]
    )
    assert rows.record_indices.tolist() == [1, 5]
    assert [error.record_index for error in rows.errors] == [0, 2, 3, 4, 6]
    np.testing.assert_array_equal(rows.values, [[make_noise(1)[0], 1, 0], [np.nan, 0, 1]])


@pytest.mark.parametrize("is_in_sample", [True, False])
def test_a_message_of_another_type_is_rejected_and_adds_no_feature(is_in_sample):
    foreign_messages = [b'{"id": 5, "beat": 1}', b'{"x": {"a": 1}, "c": "a"}', b'{"v": [1, 2]}']
    rows = (RecordDecoder(ReadOptions()) if is_in_sample else create_decoder()).decode(
        foreign_messages + SAMPLE_MESSAGES
    )
    assert rows.columns == ("x", "c=a", "c=b")
    assert [(error.record_index, error.column) for error in rows.errors] == [(0, None), (1, "x"), (2, None)]


def test_decoded_objects_are_encoded_like_json():
    timestamp = datetime(2024, 1, 2, tzinfo=UTC)
    rows = RecordDecoder(ReadOptions()).decode(
        [{"at": timestamp, "p": {"v": [1, 2.5]}}, {"at": timestamp, "p": {"v": [1]}}]
    )
    assert (rows.columns, rows.values.tolist()) == (("p.v[0]", "p.v[1]"), [[1, 2.5]])
    assert rows.timestamps[0] == np.datetime64("2024-01-02")
    assert rows.errors == [
        (1, "p.v", "the value is not an array of 2 finite numbers", RejectKind.NOT_A_NUMBER)
    ]


def test_a_follower_decodes_with_the_leaders_schema_and_never_changes_it():
    leader, messages = create_decoder(), [b'{"x": 1.5, "c": "z", "y": 2}']
    follower = RecordDecoder(ReadOptions(), round_trip_schema(leader.schema))
    assert follower.decode(messages, evolve_schema=False).values.tolist() == [[1.5, 0, 0]]
    assert follower.schema == leader.schema
    assert leader.decode(messages).columns == ("x", "c=a", "c=b", "c=z", "y")
    follower.schema = round_trip_schema(leader.schema)
    assert follower.decode(messages, evolve_schema=False).values.tolist() == [[1.5, 0, 0, 1, 2]]


def test_the_label_and_ignore_options_apply_to_late_fields():
    decoder = create_decoder(label="verdict", ignore=("debug",))
    rows = decoder.decode([b'{"x": 1, "verdict": 3, "debug": {"n": 5}}', SAMPLE_MESSAGES[0]])
    assert (rows.labels, rows.columns) == (["3", None], ("x", "c=a", "c=b"))
    assert "--label names 'verdict'" in decoder.schema.warnings[0]


def test_passthrough_fields_keep_their_json_types():
    record = {"id": 2**63 + 1, "user_id": "17", "on": True, "v": [1.5, 2], "x": -0.25}
    decoder = RecordDecoder(ReadOptions(keep=("all",)))
    assert to_records(decoder.decode([json.dumps(record).encode()]).kept) == [record]
    mismatched_rows = decoder.decode([b'{"id": "A7", "x": 1}'], evolve_schema=False)
    assert to_records(mismatched_rows.kept) == [dict.fromkeys(record) | {"id": "A7", "x": 1}]


def test_dynamic_keys_stop_at_the_late_field_limit():
    decoder = create_decoder()
    rows = decoder.decode(
        [json.dumps({"x": 1} | {f"k{n}-{m}": 1 for m in range(90)}).encode() for n in range(9)]
    )
    assert len(rows) == 9
    assert len(rows.columns) == 3 + limits.MAX_LATE_FIELDS
    assert "new fields" in decoder.schema.warnings[0]


def test_inference_from_only_invalid_messages_reports_the_reason():
    with pytest.raises(InputError, match="not valid JSON"):
        RecordDecoder(ReadOptions()).infer_schema([b"1,2,3"])


@given(
    st.lists(JSON_VALUES.map(lambda value: json.dumps(value).encode()) | st.binary(max_size=9), max_size=8)
)
def test_every_message_is_a_row_or_an_error(messages):
    rows = create_decoder().decode(messages)
    error_indices = [error.record_index for error in rows.errors]
    assert sorted(rows.record_indices.tolist() + error_indices) == list(range(len(messages)))
    assert not np.isinf(rows.values).any()


@given(st.lists(st.text("0129.,-+e naif()", max_size=7), max_size=5), st.sampled_from([".", ",", ""]))
def test_vectorized_number_parsing_equals_parsing_each_cell(texts, decimal_mark):
    def drop_sign_of_infinity(values):
        return [abs(value) if math.isinf(value) else value for value in values]

    expected = [numbers.parse_number(text, decimal_mark) for text in texts]
    actual = numbers.parse_numbers(arrow.from_strings(texts), decimal_mark).tolist()
    np.testing.assert_array_equal(drop_sign_of_infinity(actual), drop_sign_of_infinity(expected))
