"""Schema inference and evolution: field roles, timestamps, missing-value codes and options."""

import numpy as np
import pytest

from marginstream.io.errors import InputError
from marginstream.io.parsing import limits
from tests.support.reading import (
    flatten_batches,
    format_csv,
    format_jsonl,
    make_noise,
    parse_table,
    read_batches,
    round_trip_schema,
    write_file,
)

ROW_COUNT = 200
RANDOM = np.random.default_rng(3)
ROW_INDICES = np.arange(ROW_COUNT)
DAYS = np.datetime64("2024-01-01") + ROW_INDICES


def sample_values(*values):
    return [values[index] for index in RANDOM.integers(len(values), size=ROW_COUNT)]


ROLE_CASES = [
    ("n", ROW_INDICES + 17, "id"),
    ("n", 1000 - 10 * ROW_INDICES, "id"),
    ("n", np.cumsum(sample_values(1, 1, 1, 4)), "id"),
    ("n", RANDOM.permutation(ROW_COUNT), "id"),
    ("n", ROW_INDICES % 50, "id"),
    ("seq", np.cumsum(sample_values(3, 50, 900)), "id"),
    ("customerId", sample_values(5, 17, 23), "id"),
    ("sensor_id", sample_values("a", "b"), "id"),
    ("code", [f"{n:05}" for n in RANDOM.integers(20_000, size=ROW_COUNT)], "id"),
    ("ref", [RANDOM.bytes(8).hex() for _ in ROW_INDICES], "id"),
    ("device", sample_values("123e4567-e89b-12d3-a456-426614174000", "9f" * 16), "id"),
    ("ticket", [f"PC {n}" if n % 4 == 0 else str(n * 7919 % 9001) for n in ROW_INDICES], "id"),
    ("when", DAYS.astype(str), "time"),
    ("when", [day.strftime("%d %b %Y") for day in DAYS.tolist()], "time"),
    ("when", [day.strftime("%a %d %b %Y 10:00:00 GMT") for day in DAYS.tolist()], "time"),
    ("when", [int(day.strftime("%Y%m%d")) for day in DAYS.tolist()], "time"),
    ("when", 1.7e9 + np.cumsum(RANDOM.random(ROW_COUNT)), "time"),
    ("when", 1_700_000_000_000 + ROW_INDICES * 40 + RANDOM.integers(200, size=ROW_COUNT), "time"),
    ("created_at", RANDOM.integers(1_600_000_000, 1_700_000_000, size=ROW_COUNT), "time"),
    ("t", ROW_INDICES / 100, "time"),
    ("Time (s)", np.cumsum(RANDOM.random(ROW_COUNT)), "time"),
    ("dteday", 45_000 + ROW_INDICES // 24, "time"),
    ("year", sample_values(2019, 2020), "time"),
    ("month", sample_values("jan", "feb"), "time"),
    ("label", sample_values(0, 1, 2), "class"),
    ("Class", sample_values("good", "bad"), "class"),
    ("depth", np.sort(make_noise(ROW_COUNT)), "number"),
    ("weight", np.sort(RANDOM.integers(40, 120, size=ROW_COUNT)), "number"),
    ("odometer", np.cumsum(RANDOM.integers(5, 90, size=ROW_COUNT)), "number"),
    ("T", np.sort(make_noise(ROW_COUNT)) + 20, "number"),
    ("level", np.linspace(0, 1, ROW_COUNT), "number"),
    ("far", 1e9 + ROW_INDICES + make_noise(ROW_COUNT), "number"),
    ("revenue", RANDOM.integers(1_200_000_000, 1_800_000_000, size=ROW_COUNT), "number"),
    ("response_time", RANDOM.random(ROW_COUNT), "number"),
    ("hr", RANDOM.integers(55, 140, size=ROW_COUNT), "number"),
    ("min", sample_values(1, 5, 9), "number"),
    ("NO", RANDOM.integers(90, size=ROW_COUNT), "number"),
    ("uv_index", sample_values(0, 3, 7), "number"),
    ("target", make_noise(ROW_COUNT), "number"),
    ("fixed", [7] * ROW_COUNT, "number"),
    ("on", sample_values(True, False), "number"),
    ("mass", [f"{value} kg" for value in make_noise(ROW_COUNT)], "number"),
    ("colour", sample_values("red", "green", "none"), "category"),
    ("rooms", sample_values("1", "2", "3", "4+"), "category"),
    ("drive", sample_values("2wd", "4wd"), "category"),
    ("site", ["north"] * ROW_COUNT, "constant"),
    ("city", [f"town{n}" for n in RANDOM.integers(60, size=ROW_COUNT)], "other"),
    ("comment", [f"it went well enough on day {n}" for n in ROW_INDICES], "other"),
]


@pytest.mark.parametrize(
    ("name", "cells", "role"), ROLE_CASES, ids=[f"{name}-{role}" for name, _, role in ROLE_CASES]
)
def test_the_role_is_inferred_equally_from_csv_and_json(tmp_path, name, cells, role):
    columns = {"x": make_noise(ROW_COUNT, 9), name: cells}
    from_csv, from_json = (
        parse_table(tmp_path, format_columns(columns)) for format_columns in (format_csv, format_jsonl)
    )
    assert from_csv.schema.fields_by_name[name].role == role
    assert (name in from_csv.kept.column_names) == (role in ("id", "time", "class"))
    assert from_csv.schema.fields == from_json.schema.fields
    np.testing.assert_array_equal(from_csv.values, from_json.values)
    assert round_trip_schema(from_csv.schema) == from_csv.schema


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        (
            {"at": ["2024-03-10T18:00:00+05:30", "oops"] + ["2024-03-10T12:30:00Z"] * 18},
            {},
            "2024-03-10T12:30",
        ),
        ({"Date": ["10/03/2004", "13/03/2004"], "Time": ["18.00.00"] * 2}, {}, "2004-03-10T18:00"),
        ({"Date": ["3/10/2004 6:30 PM", "3/11/2004 1:00 AM"]}, {}, "2004-03-10T18:30"),
        ({"Date": ["01/02/2024"] * 2}, {"date_order": "dmy"}, "2024-02-01"),
        ({"year": [2010], "month": [3], "day": [2], "hour": [5], "min": [7]}, {}, "2010-03-02T05:07"),
        ({"ts": [1_700_000_000_500]}, {}, "2023-11-14T22:13:20.5"),
        ({"date": [45_292.5]}, {}, "2024-01-01T12:00"),
        ({"date": ["2020-01-01"], "seen": ["2021-06-01"]}, {"time": "SEEN"}, "2021-06-01"),
    ],
)
def test_timestamps_are_parsed_in_the_detected_format(tmp_path, columns, options, expected):
    row_count = len(next(iter(columns.values())))
    batch = parse_table(tmp_path, format_csv({**columns, "x": make_noise(row_count)}), **options)
    assert batch.columns == ("x",)
    assert batch.timestamps[0] == np.datetime64(expected)


def test_an_ambiguous_date_order_is_a_warning_and_yields_no_timestamps(tmp_path):
    batch = parse_table(tmp_path, "date,x\n01/02/2024,1.5\n01/02/2024,2.5\n")
    assert batch.timestamps is None
    assert "--date-order" in batch.schema.warnings[0]


def test_detected_and_explicit_missing_codes_become_nan(tmp_path):
    columns = {name: (make_noise(1500, seed) * 5).tolist() for seed, name in enumerate("abc")}
    columns["wide"] = [*range(-300, 300, 2)] * 5
    columns["a"][3] = columns["a"][8] = columns["b"][1400] = -200
    columns["c"][1450] = -9999
    batch = parse_table(tmp_path, format_csv(columns))
    assert np.argwhere(np.isnan(batch.values)).tolist() == [[3, 0], [8, 0], [1400, 1], [1450, 2]]
    assert dict(batch.schema.feature_fields)["c"] == "a number; -200 means missing; -9999 means missing"
    assert not np.isnan(parse_table(tmp_path, format_csv(columns), missing=("none",)).values).any()
    explicit = parse_table(tmp_path, "a,b\n-1,1.5\nerr,2.5\n3,-1\n", missing=("-1", "err"))
    assert np.isnan(explicit.values).tolist() == [[True, False], [True, False], [False, True]]


def test_a_schema_change_takes_effect_at_the_row_that_causes_it(tmp_path):
    sample_columns = {
        "integer": (make_noise(1300) * 9).astype(int),
        "empty": [""] * 1300,
        "site": ["n"] * 1300,
        "c": [*"ab"] * 650,
    }
    path = write_file(tmp_path / "in.csv", format_csv(sample_columns) + "1.5,,n,a\n2,7.5,s,z\n3,,n,\n")
    *_, first, second, third = (dict(features) for features, _, _ in flatten_batches(read_batches(path))[0])
    assert first == {"integer": 1.5, "c=a": 1, "c=b": 0}
    assert second == {"integer": 2, "empty": 7.5, "site=n": 0, "site=s": 1, "c=a": 0, "c=b": 0, "c=z": 1}
    assert third == {
        "integer": 3,
        "empty": None,
        "site=n": 1,
        "site=s": 0,
        "c=a": None,
        "c=b": None,
        "c=z": None,
    }
    table = parse_table(tmp_path, path.read_text())
    assert table.values[0, table.columns.index("site=n")] == 1


def test_a_constant_text_field_can_become_numeric(tmp_path):
    batch = parse_table(
        tmp_path, format_csv({"x": make_noise(1303), "y": ["warming"] * 1300 + [2.5, "warming", 3]})
    )
    np.testing.assert_array_equal(batch.values[-4:, 1], [np.nan, 2.5, np.nan, 3])
    assert not batch.rejects


def test_late_categories_stop_at_the_category_limit(tmp_path):
    late_values = [f"w{n}" for n in range(100)]
    columns = {"x": make_noise(1400), "c": [*"ab"] * 650 + late_values, "note": [""] * 1300 + late_values}
    batch = parse_table(tmp_path, format_csv(columns))
    assert len(batch.columns) == 1 + limits.MAX_CATEGORY_VALUES
    assert batch.schema.ignored_fields == [("note", "text with too many different values")]


TABLE = "id,Temp,hum,kind,y,row\n1,1.5,7,a,1.0,x\n2,2.5,3,b,,x\n3,0.5,4,a, 1 ,x\n4,9.5,4,b,NA,x\n"


def test_options_name_fields_in_any_letter_case(tmp_path):
    batch = parse_table(
        tmp_path, TABLE, features=("temp", "ID"), label="Y", truth="kind", keep=("row", "temp")
    )
    assert batch.columns == ("id", "Temp")
    assert batch.labels == ["1", None, "1", None]
    assert batch.true_labels.to_pylist() == [*"abab"]
    assert batch.kept.to_pylist()[0] == {"row": 1, "input_row": "x", "Temp": "1.5"}
    assert parse_table(tmp_path, TABLE, ignore=("hum", "kind", "y"), keep=("none",)).columns == ("Temp",)
    assert parse_table(tmp_path, TABLE, keep=("all",)).kept.num_columns == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": "knd"}, "--truth names 'knd'.*did you mean 'kind'"),
        ({"features": ("zzz",)}, "--features names 'zzz'.*there are 'id', 'Temp'"),
        ({"ignore": ("zzz",)}, "--ignore names 'zzz'"),
        ({"keep": ("zzz",)}, "--keep names 'zzz'"),
        ({"features": ("y",), "label": "y"}, "never features"),
        ({"decimal": ";"}, "--decimal must be"),
        ({"encoding": "base64"}, "--encoding 'base64' is unknown"),
    ],
)
def test_the_error_for_an_invalid_option_names_it(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        parse_table(tmp_path, TABLE, **options)
