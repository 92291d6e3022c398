"""A table has the same features in every supported format, dialect, encoding and compression."""

import bz2
import gzip
import json
import lzma
import subprocess
import sys
from compression import zstd
from datetime import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from marginstream.io.errors import InputError, Reject
from marginstream.io.files.table import read_records, read_table
from tests.support.reading import (
    flatten_batches,
    format_csv,
    make_noise,
    parse_table,
    read_batches,
    write_file,
)

NAMES = ("größe", "price", "delta")
VALUES = np.column_stack(
    [make_noise(40).clip(-3) + 5, np.abs(make_noise(40, 1)) * 3000, make_noise(40, 2)]
).round(2)
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in VALUES.tolist()]


def format_table(delimiter=",", format_number=str, names=NAMES, end="\n", prefix="", suffix=""):
    """Return VALUES as delimited text, with ``prefix`` and ``suffix`` around the cells of each line."""
    rows = [map(format_number, row) for row in VALUES.tolist()]
    return "".join(prefix + delimiter.join(row) + suffix + end for row in [names, *rows] if row)


def format_decimal_comma(value):
    return str(value).replace(".", ",")


PLAIN_CSV = format_table()
HEADER, BODY = PLAIN_CSV.split("\n", 1)
VARIANTS_WITH_NAMES = {
    "semicolons": format_table(";"),
    "tabs": format_table("\t"),
    "doubled tabs": format_table("\t").replace("\t-", "\t\t-", 3),
    "pipes": format_table("|"),
    "spaces": format_table(" "),
    "aligned with spaces": format_table(" ", lambda value: f"{value:10}", prefix="  ", suffix=" "),
    "spaces and decimal commas": format_table(" ", format_decimal_comma),
    "space after comma": format_table(", "),
    "space before quote": format_table(", ", lambda value: f'"{value}"'),
    "decimal commas": format_table(";", format_decimal_comma),
    "quoted decimal commas": format_table(",", lambda value: f'"{format_decimal_comma(value)}"'),
    "thousands commas": format_table(",", lambda value: f'"{value:,}"'),
    "thousands points": format_table(";", lambda value: f"{value:,}".translate(str.maketrans(".,", ",."))),
    "thousands spaces": format_table(
        ";", lambda value: format_decimal_comma(f"{value:_}").replace("_", "\u00a0")
    ),
    "parenthesized negatives": format_table(",", lambda value: f"({-value})" if value < 0 else str(value)),
    "currency": format_table(",", lambda value: f"${value}"),
    "exponents": format_table(",", lambda value: f"{value:.6E}"),
    "crlf": format_table(end="\r\n"),
    "cr": format_table(end="\r"),
    "no final line terminator": PLAIN_CSV.rstrip(),
    "empty rows": format_table(end="\n\n,,\n  \n"),
    "trailing delimiters": format_table(suffix=",,"),
    "title": "Sales, March\n\n" + PLAIN_CSV,
    "padded title": "Sales 2024,,\n,,\n" + PLAIN_CSV,
    "title with commas": "Plant A, line B, export\n" + PLAIN_CSV,
    "table above the table": "lat,lon,height,zone\n52.1,4.3,10,1\n\n" + PLAIN_CSV,
    "settings above the table": "Device,A7,on\nRate,fast,on\n\n" + PLAIN_CSV,
    "title and spaces": "Sensor export today\n" + format_table(" "),
    "spaces and tabs": format_table("\t").replace("\t", "  ").replace("  -", "\t-"),
    "wrapped json array": json.dumps({"count": 40, "page": {"n": 1}, "data": RECORDS}, indent=1),
    "concatenated json objects": "".join(map(json.dumps, RECORDS)),
    "comments": "# made 2024-01-31\n# by: a, b\n" + PLAIN_CSV,
    "numpy header": "# " + format_table(" "),
    "sep line": "sep=;\n" + format_table(";"),
    "group row": "Details,Values,\n" + PLAIN_CSV,
    "units row": f"{HEADER}\ncm,USD,-\n{BODY}",
    "spaces in names": format_table(names=[f" {name} " for name in NAMES]),
    "utf-8 bom": PLAIN_CSV.encode("utf-8-sig"),
    "utf-16": format_table("\t", end="\r\n").encode("utf-16"),
    "utf-16 without bom": PLAIN_CSV.encode("utf-16-le"),
    "cp1252": PLAIN_CSV.encode("cp1252"),
    "gzip": gzip.compress(PLAIN_CSV.encode()),
    "gzip in two members": gzip.compress(PLAIN_CSV[:99].encode()) + gzip.compress(PLAIN_CSV[99:].encode()),
    "zstd": zstd.compress(PLAIN_CSV.encode()),
    "bzip2": bz2.compress(PLAIN_CSV.encode()),
    "xz": lzma.compress(PLAIN_CSV.encode()),
    "json lines": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "json array": json.dumps(RECORDS),
    "indented json array": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "indented json objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "json numbers as text": json.dumps([{k: str(v) for k, v in record.items()} for record in RECORDS]),
}
VARIANTS_WITHOUT_NAMES = {
    "no header": BODY,
    "no header and decimal commas": format_table(";", format_decimal_comma, names=()),
    "no header and trailing delimiters": format_table(names=(), suffix=","),
    "title and no header": "Sales of March\n" + BODY,
    "numbered header": "0,1,2\n" + BODY,
    "repeated names": "a,a,a\n" + BODY,
    "json arrays": json.dumps(VALUES.tolist()),
    "json arrays by line": "".join(f"{row}\n" for row in VALUES.tolist()),
}


@pytest.mark.parametrize("variant", [*VARIANTS_WITH_NAMES, *VARIANTS_WITHOUT_NAMES])
def test_every_variant_yields_the_same_values(tmp_path, variant):
    batch = parse_table(tmp_path, (VARIANTS_WITH_NAMES | VARIANTS_WITHOUT_NAMES)[variant])
    np.testing.assert_array_equal(batch.values, VALUES)
    assert not batch.rejects
    assert batch.kept["row"].to_pylist() == list(range(1, 41))
    assert batch.columns == NAMES if variant in VARIANTS_WITH_NAMES else len(set(batch.columns)) == 3


@pytest.mark.parametrize(("header_prefix", "delimiter"), [("", ","), ('"",', ","), (",", ","), ("", " ")])
def test_row_names_of_r_and_pandas_are_passed_through_and_shift_no_column(tmp_path, header_prefix, delimiter):
    header, *rows = format_table(delimiter).splitlines()
    batch = parse_table(
        tmp_path,
        f"{header_prefix}{header}\n"
        + "".join(f'"{index}"{delimiter}{row}\n' for index, row in enumerate(rows)),
    )
    assert batch.columns == NAMES
    assert batch.kept["row_name"].to_pylist() == list(map(str, range(40)))


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1252", "Müller café"),
        ("cp1251", "Иванов Сергей"),
        ("cp932", "東京の温度センサー"),
        ("utf-16", "😀"),
    ],
)
def test_passthrough_text_is_decoded_from_the_detected_encoding(tmp_path, encoding, word):
    content = format_csv({"id": [f"{word} {n}" for n in range(40)], "x": make_noise(40)}).encode(encoding)
    assert parse_table(tmp_path, content).kept["id"][7].as_py() == f"{word} 7"


def test_other_delimiters_inside_a_cell_do_not_affect_detection(tmp_path):
    batch = parse_table(
        tmp_path, format_csv({"x": make_noise(40), "y": make_noise(40, 1), "id": ["a;b;c|d"] * 40})
    )
    assert (batch.columns, batch.kept["id"][0].as_py()) == (("x", "y"), "a;b;c|d")


@pytest.mark.parametrize("cell", ["[1.0, -2.5e-05, 3]", "[ 1.  -2.5e-05\n 3. ]"])
def test_an_embedding_in_one_cell_is_a_vector(tmp_path, cell):
    assert parse_table(tmp_path, f'id,v\n1,"{cell}"\n2,"{cell}"\n').values.tolist() == [[1, -2.5e-5, 3]] * 2


def test_a_cp1252_character_after_the_layout_sample_is_decoded(tmp_path):
    content = format_csv({"id": ["a" * 200] * 2000 + ["café"], "x": make_noise(2001)}).encode("cp1252")
    assert parse_table(tmp_path, content).kept["id"][-1].as_py() == "café"


def test_quoted_newlines_stay_in_their_cell_and_count_as_lines(tmp_path):
    batch = parse_table(tmp_path, 'id,x,y\n"a\nb, ""c""",1.5,2\n5" disk,2.5,7\nd,bad,1\ne,3.5,1\nf,4.5,0\n')
    assert batch.kept["id"].to_pylist() == ['a\nb, "c"', '5" disk', "e", "f"]
    assert [(reject.line, reject.column) for reject in batch.rejects] == [(5, "x")]


@pytest.mark.parametrize("token", ["", "NA", "?", "null", "NaN", "n/a", " None ", "#N/A"])
def test_a_row_with_a_missing_value_is_not_rejected(tmp_path, token):
    batch = parse_table(tmp_path, f"a,b\n{token},2.5\n3.5,{token}\n1.5,0.5\n")
    np.testing.assert_array_equal(batch.values, [[np.nan, 2.5], [3.5, np.nan], [1.5, 0.5]])


@pytest.mark.parametrize(("mark", "expected"), [(".", 1234), (",", 1.234)])
def test_an_ambiguous_decimal_mark_requires_the_decimal_option(tmp_path, mark, expected):
    content = "a;b\n1,234;7\n950;3\n2,500;4\n"
    with pytest.raises(InputError, match=r"'1,234'.*--decimal"):
        parse_table(tmp_path, content)
    assert parse_table(tmp_path, content, decimal=mark).values[0, 0] == expected


def test_options_override_what_is_detected(tmp_path):
    assert parse_table(tmp_path, "5:7\n1.5:9\n2.5:4\n", delimiter=":", header=True).columns == ("5", "7")
    assert len(parse_table(tmp_path, "a,1\nb,2\na,7\n", header=False)) == 3
    assert parse_table(tmp_path, "ą\n1.5\n".encode("iso8859-2"), encoding="iso8859-2").columns == ("ą",)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,b\n1,2\n", [[1, 2]]),
        ("1.5,2\n", [[1.5, 2]]),
        ("a\n1,5\n1,7\n2\n2,25\n", [[1.5], [1.7], [2], [2.25]]),
        ("a,b\n1e-300,1e300\n-1e300,5e-324\n", [[1e-300, 1e300], [-1e300, 5e-324]]),
        ("a,b\n" + "3,4\n" * 20, [[3, 4]] * 20),
        ("a\n" + "".join(f"{n}\n" for n in range(20)), [[n] for n in range(20)]),
        ("country,2019,2020\nA,5.5,1\nB,2.5,3\nC,1,9\n", [[5.5, 1], [2.5, 3], [1, 9]]),
    ],
)
def test_minimal_tables_and_extreme_values_are_read_exactly(tmp_path, content, expected):
    assert parse_table(tmp_path, content).values.tolist() == expected


def test_parquet_supports_nested_fields_vectors_and_timestamps(tmp_path):
    columns = {
        "at": [datetime(2024, 5, 1, hour) for hour in range(4)],
        "pos": [{"x": 1.5}, {"x": 2.5}, None, {"x": float("inf")}],
        "v": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0]],
        "cost": [Decimal("1.25"), None, Decimal("3.00"), None],
        "on": [True, False, None, True],
        "kind": pa.array(["a", "b", "a", "a"]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    batch = read_table(tmp_path / "t.parquet")
    assert batch.columns == ("pos.x", "v[0]", "v[1]", "cost", "on", "kind=a", "kind=b")
    assert batch.values[0].tolist() == [1.5, 1, 2, 1.25, 1, 1, 0]
    assert batch.timestamps[2] == np.datetime64("2024-05-01T02:00")
    assert [(reject.line, reject.column) for reject in batch.rejects] == [(4, "pos.x")]


def test_several_files_are_matched_by_name_and_read_like_one(tmp_path):
    reordered_rows = [f"{c};{a};{b}".replace(".", ",") for a, b, c in VALUES[10:20].tolist()]
    parts = [
        "\n".join(PLAIN_CSV.splitlines()[:6]),
        "\n".join(PLAIN_CSV.splitlines()[6:11]),
        "",
        "\n".join(["DELTA; Größe;Price", *reordered_rows]),
        json.dumps([{key.title(): value for key, value in record.items()} for record in RECORDS[20:]]),
    ]
    paths = [write_file(tmp_path / f"{n}.txt", part) for n, part in enumerate(parts)]
    rows, _ = flatten_batches(read_batches(paths))
    assert [dict(features) for features, _, _ in rows] == RECORDS
    assert rows[-1][1] == {"row": 40, "file": str(paths[-1])}


def test_a_later_file_may_lack_some_features_but_not_all(tmp_path, caplog):
    first = write_file(tmp_path / "a.csv", PLAIN_CSV)
    batch = read_table([first, write_file(tmp_path / "b.csv", "price\n1.5\n")])
    np.testing.assert_array_equal(batch.values[-1], [np.nan, 1.5, np.nan])
    assert "b.csv has no column 'größe', 'delta'" in caplog.text
    with pytest.raises(InputError, match=r"c\.csv has none of the earlier features"):
        read_table([first, write_file(tmp_path / "c.csv", "p,q\n1.5,2\n")])


def test_records_for_publishing_have_json_types(tmp_path):
    path = write_file(tmp_path / "in.csv", "id;n;x;on;note\n007;1;1,5;true;hi\n012;NA;2;false;\n1;2\n")
    first, second, third = read_records(path)
    assert first == {"id": "007", "n": 1, "x": 1.5, "on": True, "note": "hi"}
    assert second == {"id": "012", "n": None, "x": 2, "on": False, "note": None}
    assert isinstance(third, Reject)
    assert list(read_records(write_file(path, '[{"a": {"b": [1]}, "c": "7"}]'))) == [
        {"a": {"b": [1]}, "c": "7"}
    ]


def test_reading_a_plain_file_imports_no_slow_library(tmp_path):
    path = write_file(
        tmp_path / "in.csv", format_csv({"date": ["2024-01-01"] * 9, "c": [*"aabbaabbb"], "x": make_noise(9)})
    )
    code = (
        "import sys; from marginstream.io.files.source import FileSource; list(FileSource(sys.argv[1]));"
        "print({'pandas', 'clevercsv', 'charset_normalizer', 'pyarrow.parquet'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == "set()"
