"""Writing tables as CSV, TSV, JSON Lines and Parquet, and resuming after a flush."""

import csv
import datetime
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginstream import io
from marginstream.io.output import text_format
from marginstream.io.output.table_writer import open_writer

TABLE = pa.table({"row": [1, 2], "note": ["plain", None], "margin": [0.25, 1.0]})
TEXTS = st.lists(st.none() | st.text() | st.text("=+-@\"',;\t\r\n\\ 1a\0"), min_size=1, max_size=8)


def read_cells(path, delimiter=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize(
    ("name", "decompress", "expected"),
    [
        ("a.csv", bytes, b"row,note,margin\n1,plain,0.25\n2,,1.0\n"),
        ("A.TSV", bytes, b"row\tnote\tmargin\n1\tplain\t0.25\n2\t\t1.0\n"),
        ("a.csv.gz", gzip.decompress, b"row,note,margin\n1,plain,0.25\n2,,1.0\n"),
        ("a.jsonl", bytes, b'{"row":1,"note":"plain","margin":0.25}\n{"row":2,"note":null,"margin":1.0}\n'),
    ],
)
def test_the_suffix_selects_the_format(tmp_path, name, decompress, expected):
    io.write_table(TABLE, tmp_path / name)
    assert decompress((tmp_path / name).read_bytes()) == expected


def test_parquet_keeps_types_and_leaves_no_temporary_file(tmp_path):
    io.write_table(TABLE, tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet") == TABLE
    assert list(tmp_path.iterdir()) == [tmp_path / "a.parquet"]


def test_an_unknown_suffix_raises(tmp_path):
    with pytest.raises(io.InputError, match=r"\.csv"):
        io.write_table(TABLE, tmp_path / "a.xlsx")


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", '=A1,"x"'])
def test_a_formula_is_escaped_in_cells_and_in_the_header(tmp_path, text):
    io.write_table(pa.table({"row": [1], text: [text]}), tmp_path / "a.csv")
    assert read_cells(tmp_path / "a.csv") == [["row", f"'{text}"], ["1", f"'{text}"]]


@pytest.mark.parametrize("text", ["-5.2", "+3", "-1,5", "-1e-9", "-", "a=b", " x"])
def test_numbers_and_ordinary_text_are_not_escaped(tmp_path, text):
    io.write_table(pa.table({"row": [1], "note": [text]}), tmp_path / "a.csv")
    assert read_cells(tmp_path / "a.csv")[1] == ["1", text]


@given(TEXTS, st.sampled_from(",\t"))
def test_any_text_round_trips_through_csv(texts, delimiter):
    table = pa.table({"row": range(len(texts) + 1), "note": ["sliced off", *texts]}).slice(1)
    lines = text_format.format_delimited_rows(table, delimiter, "\n").to_pylist()
    for text, (_, cell) in zip(texts, csv.reader(lines, delimiter=delimiter), strict=True):
        assert cell in (text or "", f"'{text}")
        assert not cell.startswith(("=", "@", "\t", "\r"))


@given(TEXTS, st.text())
def test_any_text_round_trips_through_json(texts, name):
    lines = text_format.format_json_rows(pa.table({name: texts})).to_pylist()
    assert [json.loads(line) for line in lines] == [{name: text} for text in texts]


@given(st.lists(st.floats() | st.integers(0, 10_000).map(lambda n: n / 10_000), min_size=1, max_size=4))
def test_any_number_round_trips_through_json_or_is_null(numbers):
    lines = text_format.format_json_rows(pa.table({"x": numbers})).to_pylist()
    assert [json.loads(line)["x"] for line in lines] == [
        x if abs(x) < float("inf") else None for x in numbers
    ]


def test_json_output_supports_dates_booleans_and_lists():
    table = pa.table({"day": [datetime.date(2024, 2, 1)], "on": [True], "v": [[1.5, float("nan")]]})
    assert json.loads(text_format.format_json_rows(table)[0].as_py()) == {
        "day": "2024-02-01",
        "on": True,
        "v": [1.5, None],
    }


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.csv.zst", "a.parquet"])
def test_a_writer_resumes_at_a_flushed_position_and_discards_later_rows(tmp_path, name):
    def write_tables(path, position, *tables):
        writer = open_writer(path)
        writer.seek(position)
        positions = []
        for table in tables:
            writer.write(table)
            positions.append(writer.flush(durable=True))
        writer.close()
        return positions

    expected_path, resumed_path = tmp_path / name, tmp_path / f"resumed-{name}"
    write_tables(expected_path, None, TABLE, TABLE.slice(1))
    position, _ = write_tables(resumed_path, None, TABLE, TABLE)
    write_tables(resumed_path, position, TABLE.slice(1))
    assert resumed_path.read_bytes() == expected_path.read_bytes()


def test_overwriting_an_input_is_detected_through_links_and_relative_paths(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("x\n1\n")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for name in ("in.csv", "soft.csv", "hard.csv", f"../{tmp_path.name}/in.csv"):
        with pytest.raises(io.InputError, match="would overwrite"):
            io.validate_output_path(tmp_path / name, [source])
