"""A run yields the same rows for any block size, and when it resumes from any position."""

import gzip
import json
import shutil
from compression import zstd

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginstream.io.errors import InputError
from marginstream.io.files.source import FileSource
from marginstream.io.schema.schema import Schema
from tests.support.reading import (
    flatten_batches,
    format_csv,
    format_jsonl,
    make_noise,
    read_batches,
    use_small_blocks,
    write_file,
)

SAMPLE_COLUMNS = {
    "id": [f"r{n}" for n in range(40)],
    "x": make_noise(40),
    "n": (make_noise(40, 1) * 9).astype(int),
    "kind": [*"ab"] * 20,
    "same": ["one"] * 40,
    "later": [""] * 40,
    "tag": ["", "p"] * 20,
}
CELLS = st.sampled_from([
    '', 'NA', '1', '-2.5', '1e3', ' 4 ', '+5', '.5', 'nan', 'inf', '-999', 'true', 'a', 'B', 'new',
    'é', '\ufeff1', '"1,234"', '"a\nb"', '"x\r\ny ""z"""', '"', '5"', ' "a,b"', '""', '2024-01-01',
    '[1]', '\x00', 'Total', '1_0',
])  # fmt: skip
CSV_ROWS = st.lists(CELLS, min_size=7, max_size=7).map(",".join) | st.lists(CELLS, max_size=9).map(",".join)
ROWS_WITH_VALID_NUMBERS = st.lists(CELLS, min_size=5, max_size=5).map(
    lambda cells: ",".join([cells[0], "1.5", "2", *cells[1:]])
)
LATE_CSV_ROWS = st.lists(
    st.tuples(CSV_ROWS | ROWS_WITH_VALID_NUMBERS, st.sampled_from(["\n", "\r\n", "\r"])), max_size=25
)
KEYS = st.sampled_from(["id", "x", "X", "n", "kind", "same", "later", "tag", "p", "q", "p.q", "kind=a"])
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["a", "new", "7", "", '}"\\'])
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=3
)
LATE_JSON_RECORDS = st.lists(st.dictionaries(KEYS, VALUES, max_size=4), max_size=20)


def assert_same_rows_for_any_block_size_and_position(paths, block_bytes):
    with use_small_blocks(1 << 20):
        expected = flatten_batches(read_batches(paths, label="tag"))
    with use_small_blocks(block_bytes):
        batches = read_batches(paths, label="tag")
        assert flatten_batches(batches) == expected
        for stop in range(1, len(batches) + 1, max(1, len(batches) // 5)):
            resumed_batches = read_batches(paths, batches[stop - 1].position, label="tag")
            assert flatten_batches(batches[:stop] + resumed_batches) == expected
    return expected


@given(late_rows=LATE_CSV_ROWS, block_bytes=st.integers(5, 200))
def test_delimited_rows_do_not_depend_on_block_boundaries_or_restarts(
    tmp_path_factory, late_rows, block_bytes
):
    content = format_csv(SAMPLE_COLUMNS) + "".join(map("".join, late_rows))
    rows, _ = assert_same_rows_for_any_block_size_and_position(
        write_file(tmp_path_factory.mktemp("csv") / "in", content), block_bytes
    )
    assert len(rows) >= 40


@given(late_rows=LATE_JSON_RECORDS, block_bytes=st.integers(20, 400), is_array=st.booleans())
def test_json_rows_do_not_depend_on_block_boundaries_or_restarts(
    tmp_path_factory, late_rows, block_bytes, is_array
):
    records = [*map(json.loads, format_jsonl(SAMPLE_COLUMNS).splitlines()), *late_rows]
    content = json.dumps(records, indent=1) if is_array else "\n".join(map(json.dumps, records))
    rows, rejects = assert_same_rows_for_any_block_size_and_position(
        write_file(tmp_path_factory.mktemp("json") / "in", content), block_bytes
    )
    assert len(rows) + len(rejects) == len(records)


def test_a_run_resumes_in_compressed_encoded_and_parquet_files(tmp_path):
    content = format_csv(SAMPLE_COLUMNS) + "é,bad,1,a,one,,\nz,1.5,2,c,two,3,q\n"
    paths = [
        write_file(tmp_path / "a.gz", gzip.compress(content.encode())),
        write_file(tmp_path / "b.zst", zstd.compress(content.encode("utf-16"))),
        write_file(tmp_path / "c.csv", content.split("\n", 1)[1]),
        tmp_path / "d.parquet",
    ]
    pq.write_table(pa.table(SAMPLE_COLUMNS), paths[-1], row_group_size=15)
    with use_small_blocks(400):
        batches = read_batches(paths)
        for stop, batch in enumerate(batches, 1):
            assert flatten_batches(batches[:stop] + read_batches(paths, batch.position)) == flatten_batches(
                batches
            )
    assert tuple(map(len, flatten_batches(batches))) == (163, 3)


@pytest.fixture
def path(tmp_path):
    return write_file(
        tmp_path / "in.csv",
        format_csv({"x": make_noise(3000), "y": make_noise(3000, 1), "c": [*"abc"] * 1000}),
    )


@pytest.mark.parametrize(
    "modify_content",
    [lambda data: data.replace(b"1", b"2", 1), lambda data: data[:-5], lambda data: data[:-2] + b"z\n"],
    ids=["read part", "truncated", "unread part"],
)
@pytest.mark.parametrize("batch_index", [0, -1])
def test_resuming_in_a_changed_file_raises(path, modify_content, batch_index):
    position = read_batches(path)[batch_index].position
    write_file(path, modify_content(path.read_bytes()))
    with pytest.raises(InputError, match=r"in\.csv has changed"):
        FileSource(path, position=position)


def test_rows_added_to_a_finished_file_are_read_once(path):
    position = read_batches(path)[-1].position
    assert flatten_batches(read_batches(path, position)) == ([], [])
    write_file(path, path.read_text() + "1.5,2.5,a\nbad,1,a\n")
    [(_, kept, _)], [reject] = flatten_batches(read_batches(path, position))
    assert (kept, reject.line) == ({"row": 3001}, 3003)


def test_completed_files_are_skipped_when_the_path_list_changes(path, tmp_path):
    second, third = (write_file(tmp_path / name, "x,y,c\n1.5,2,a\n") for name in ("b.csv", "c.csv"))
    position = read_batches([path, second])[-1].position
    rows, _ = flatten_batches(read_batches([third, second, path], position))
    assert [kept for _, kept, _ in rows] == [{"row": 3002, "file": str(third)}]
    assert flatten_batches(read_batches(path, read_batches(path, position)[-1].position)) == ([], [])


def test_extending_an_unterminated_last_line_counts_as_a_change(path):
    position = read_batches(write_file(path, "x,y\n1.5,2.5"))[-1].position
    assert len(flatten_batches(read_batches(write_file(path, "x,y\n1.5,2.5\n3,4\n"), position))[0]) == 1
    with pytest.raises(InputError, match="has changed"):
        read_batches(write_file(path, "x,y\n1.5,2.55\n"), position)


def test_a_moved_file_resumes_but_another_does_not(path, tmp_path):
    first_batch, *later_batches = read_batches(path)
    moved_path = shutil.move(path, tmp_path / "moved.csv")
    assert flatten_batches(read_batches(moved_path, first_batch.position)) == flatten_batches(later_batches)
    with pytest.raises(InputError, match=r"stopped in the middle of .*in\.csv"):
        read_batches(write_file(tmp_path / "other.csv", "x,y\n1.5,2\n"), first_batch.position)


def test_options_that_conflict_with_the_position_raise(path):
    with pytest.raises(InputError, match="read these files with --ignore y"):
        read_batches(path, read_batches(path, ignore=("y",))[0].position)


def test_a_saved_schema_applies_to_a_new_file(path, tmp_path):
    *_, last_batch = read_batches(path)
    new_path = write_file(tmp_path / "new.csv", "C;Y;X\nb;1;10\nb;2;20\nd;3;30\n")
    source = FileSource(new_path, position=last_batch.position)
    rows, _ = flatten_batches(source)
    assert not source.is_resumed
    assert rows[0][:2] == ([("x", 10), ("y", 1), ("c=a", 0), ("c=b", 1), ("c=c", 0)], {"row": 1})
    assert rows[2][0][-1] == ("c=d", 1)
    assert (
        flatten_batches(FileSource(new_path, schema=Schema.from_saved(last_batch.position.schema)))[0] == rows
    )
    with pytest.raises(InputError, match="none of the saved model's features: 'x'"):
        read_batches(write_file(new_path, "p,q\n1.5,2\n"), last_batch.position)


def test_progress_ends_at_the_size_of_all_files(path, tmp_path):
    compressed_path = write_file(tmp_path / "b.gz", gzip.compress(path.read_bytes()))
    source = FileSource([path, compressed_path])
    list(source)
    assert source.progress == (path.stat().st_size + compressed_path.stat().st_size,) * 2
