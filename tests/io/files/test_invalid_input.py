"""An invalid row is rejected and affects no other; an invalid file, or one over a limit, is an error."""

import gzip
import json
import subprocess
import sys
from compression import zstd

import numpy as np
import pytest

from marginstream.io.errors import InputError
from marginstream.io.files.source import FileSource
from marginstream.io.parsing import limits
from marginstream.io.schema.options import ReadOptions
from tests.support.reading import (
    flatten_batches,
    format_csv,
    format_jsonl,
    make_noise,
    parse_table,
    read_batches,
    write_file,
)

COLUMNS = {
    "id": [f"r{n}" for n in range(1500)],
    "x": make_noise(1500),
    "y": make_noise(1500, 1),
    "c": [*"ab"] * 750,
}
INVALID_CSV_ROWS = {
    "q,about 3,1.5,z": ("x", "'about 3' is not a number"),
    "q,1.5,inf,z": ("y", "the value is infinite"),
    "q,1e999,1,z": ("x", "the value is infinite"),
    "q,1.5": (None, "the row has 2 cells, but the table has 4 columns"),
    "q,1,5,2.5,z": (None, "the row has 5 cells, but the table has 4 columns"),
    '"q,1.5,2.5,z': (None, "a quote is never closed"),
    'q,1.5,2.5,"z': (None, "a quote is never closed"),
    "q,NA,,": (None, "every feature is missing"),
    "id,x,y,c": ("x", "'x' is not a number"),
    "Total,9.5,3.5,": (None, "it is a row of totals"),
}
INVALID_JSON_ROWS = {
    '{"x": "high", "y": 1, "c": "z"}': ("x", "'high' is not a number"),
    '{"x": 1.5, "y": -Infinity}': ("y", "the value is infinite"),
    '{"x": 1.5, "y"': (None, "the record is not valid JSON: Expecting ':' delimiter"),
    '{"x": 1}{"x": 2}': (None, "the record is not valid JSON: Extra data"),
    "17": (None, "the record is not a JSON object"),
    "{}": (None, "every feature is missing"),
    '{"x":' * 40 + "1" + "}" * 40: (None, "the record is nested more than 32 levels deep"),
    '{"x":' + "[" * 9999 + "]" * 9999 + "}": (None, "the record is nested more than 32 levels deep"),
}


@pytest.mark.parametrize("line_number", [5, 1400])
@pytest.mark.parametrize("invalid_row", [*INVALID_CSV_ROWS, *INVALID_JSON_ROWS], ids=lambda row: row[:30])
def test_an_invalid_row_is_rejected_verbatim_and_affects_no_other(tmp_path, invalid_row, line_number):
    lines = (format_csv if invalid_row in INVALID_CSV_ROWS else format_jsonl)(COLUMNS).splitlines(
        keepends=True
    )
    expected_rows, _ = flatten_batches(read_batches(write_file(tmp_path / "valid", "".join(lines))))
    lines.insert(line_number - 1, invalid_row + "\n")
    rows, [reject] = flatten_batches(read_batches(write_file(tmp_path / "invalid", "".join(lines))))
    assert (reject.line, reject.column, reject.reason) == (
        line_number,
        *(INVALID_CSV_ROWS | INVALID_JSON_ROWS)[invalid_row],
    )
    assert reject.raw == invalid_row.encode()
    assert [(features, kept["id"]) for features, kept, _ in rows] == [
        (features, kept["id"]) for features, kept, _ in expected_rows
    ]
    assert rows[-1][1]["row"] == 1501


def test_two_unclosed_quotes_do_not_merge_the_rows_between_them(tmp_path):
    batch = parse_table(tmp_path, 'id,x,y\na,1.5,2\n"b,2.5,3\nc,3.5,4\nd",4.5,5\ne,5.5,6\nf,6.5,1\n')
    assert batch.kept["id"].to_pylist() == ["a", "c", 'd"', "e", "f"]
    assert [reject.line for reject in batch.rejects] == [3]


def test_strict_yields_the_rows_before_the_first_invalid_one_and_raises(tmp_path):
    path = write_file(tmp_path / "in.csv", "x,y\n1.5,2\n2.5,7\nbad,1\n3.5,4\n4.5,3\n")
    source = iter(FileSource(path, ReadOptions(strict=True)))
    assert len(next(source)) == 2
    with pytest.raises(InputError, match="line 4, column 'x': 'bad' is not a number"):
        next(source)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("{},5,2,5", "--delimiter"),
        ("{}.5,1.5,2.5", "--delimiter"),
        ("1.5;{}", "--delimiter|--ignore"),
        ("{}.5,broken", "--ignore"),
        ("{}.5,cancelled", "--ignore"),
    ],
)
def test_a_file_of_mostly_invalid_rows_stops_early_with_a_likely_cause(tmp_path, row, cause):
    valid_rows = format_csv({"x": make_noise(100), "y": make_noise(100, 1)})
    path = write_file(
        tmp_path / "in.csv", valid_rows + "".join(row.format(n * n) + "\n" for n in range(5000))
    )
    with pytest.raises(InputError, match=f"of the first 1,250 rows cannot be used.*({cause})"):
        read_batches(path)


def test_a_majority_of_empty_rows_does_not_stop_the_run(tmp_path):
    batch = parse_table(tmp_path, format_csv({"x": make_noise(20), "y": make_noise(20, 1)}) + "NA,NA\n" * 500)
    assert (len(batch), len(batch.rejects)) == (20, 500)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of data"),
        ("\n \n", "no rows of data"),
        ("a,b,c\n", "no rows of data"),
        ('{"a":{"0":1.5,"1":2},"b":{"0":3,"1":4}}', "columns, not records"),
        (
            "".join(f'{{"x": 1, "k{n}": 1}}\n' for n in range(600)),
            "600 keys each occur in at most 1% of the first records",
        ),
        (json.dumps({"v": [0] * limits.MAX_JSON_VALUES}), "more than 100,000 values"),
        ("[]", "no rows of data"),
        ("id,date\n5,2024-01-01\n", "no field can be a feature: 'id' .an id.*--features"),
        (b"PK\x03\x04" + bytes(99), "zip archive or an Excel workbook"),
        (b"PAR1\x15" + bytes(99), "cannot be read as Parquet"),
        (np.random.default_rng(0).bytes(5000), "not text"),
        (gzip.compress(format_csv(COLUMNS).encode())[:-99], "truncated or corrupt"),
        (zstd.compress(format_csv(COLUMNS).encode())[:-99], "truncated or corrupt"),
        (",".join(["1.5"] * (limits.MAX_FEATURES + 1)), "more than 20,000 columns"),
        (json.dumps({"v": [0] * (limits.MAX_FEATURES + 1)}), "20,001 features; the limit is 20,000"),
        (json.dumps(dict.fromkeys(range(limits.MAX_FEATURES + 1), 1)), "more than 20,000 fields"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_the_error_for_an_invalid_file_has_its_name_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"in\.csv.*{message}"):
        parse_table(tmp_path, content)


def test_an_invalid_path_raises_before_any_file_is_read(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: no such file"):
        FileSource([write_file(tmp_path / "a.csv", "x\n1.5\n"), tmp_path / "gone.csv"])
    with pytest.raises(InputError, match="is a directory"):
        FileSource(tmp_path)


def test_ten_thousand_features_are_within_the_limits(tmp_path):
    values = make_noise(60_000).reshape(6, -1)
    batch = parse_table(tmp_path, format_csv({f"f{n}": column for n, column in enumerate(values.T)}))
    np.testing.assert_array_equal(batch.values, values)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_an_oversized_record_raises_in_bounded_memory(tmp_path):
    prefixes = [b"", b"x,y\n" + b"1.5,2\n" * 99, b'[{"a": "', b'{"a": 1}\n']
    for index, (prefix, filler) in enumerate(zip(prefixes, [b"1,", b"9", b"x", b"[["], strict=True)):
        write_file(tmp_path / f"{index}.gz", gzip.compress(prefix) + gzip.compress(filler * (1 << 20)) * 2000)
    code = """if True:
        import sys
        from marginstream.io.files.source import FileSource
        for path in sys.argv[1:]:
            try:
                list(FileSource(path))
            except ValueError as error:
                print(error)
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    output = subprocess.check_output([sys.executable, "-c", code, *tmp_path.iterdir()], text=True)
    *errors, peak_kb = output.splitlines()
    assert ["longer than 8 MiB" in error for error in errors] == [True] * 4
    assert int(peak_kb) < 300_000
