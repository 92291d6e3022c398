"""Pipes and followed files. The tests request each batch themselves, so none depends on timing."""

import gzip
import os
import threading

import pytest

from marginstream.io.files.readers import text
from marginstream.io.files.source import FileSource
from marginstream.io.schema import sample_buffer
from tests.support.reading import flatten_batches, format_csv, make_noise, read_batches, write_file

MAX_BATCH_COUNT = 400  # The timeout for an expected row: 20 seconds of idle batches.


@pytest.fixture
def zero_timeouts(monkeypatch):
    monkeypatch.setattr(sample_buffer, "TIMEOUT_SECONDS", 0.0)
    monkeypatch.setattr(text, "LAYOUT_TIMEOUT_SECONDS", 0.0)


def append_text(path, content):
    with path.open("a") as file:
        file.write(content)


def read_until_row_count(batch_iterator, row_count=1):
    batches = []
    for _, batch in zip(range(MAX_BATCH_COUNT), batch_iterator, strict=False):
        batches.append(batch)
        if sum(map(len, batches)) >= row_count:
            return batches
    raise AssertionError(f"fewer than {row_count} rows in {MAX_BATCH_COUNT} batches")


def read_values(batch_iterator, row_count=1):
    rows, rejects = flatten_batches(read_until_row_count(batch_iterator, row_count))
    assert not rejects
    return [[value for _, value in features] for features, _, _ in rows]


def is_idle(batch_iterator):
    return flatten_batches([next(batch_iterator), next(batch_iterator), next(batch_iterator)]) == ([], [])


@pytest.mark.usefixtures("zero_timeouts")
def test_a_slow_pipe_yields_each_row_as_soon_as_it_is_complete(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with FileSource(path) as source:
        batch_iterator = iter(source)
        assert source.is_unbounded and is_idle(batch_iterator)
        with path.open("wb", buffering=0) as pipe:
            pipe.write(b"id,x,y\n")
            assert is_idle(batch_iterator)
            pipe.write(b"a,1.5,2\nb,3.")
            assert read_values(batch_iterator) == [[1.5, 2]]
            assert is_idle(batch_iterator)
            pipe.write(b'25,4\n"c\n')
            assert read_values(batch_iterator) == [[3.25, 4]]
            pipe.write(b'd",5,6\ne,7,8')
            assert read_values(batch_iterator) == [[5, 6]]
        assert read_values(batch_iterator) == [[7, 8]]


def test_a_fast_compressed_pipe_reads_like_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sample_buffer, "TIMEOUT_SECONDS", 600.0)
    path = write_file(
        tmp_path / "in.csv",
        format_csv({"n": range(3000), "x": make_noise(3000), "c": [*"ab"] * 1499 + [*"cd"]}),
    )
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=write_file, args=(pipe, gzip.compress(path.read_bytes())), daemon=True).start()
    assert flatten_batches(read_batches(pipe)) == flatten_batches(read_batches(path))


@pytest.mark.usefixtures("zero_timeouts")
def test_a_followed_file_is_read_through_rotation_and_truncation(tmp_path):
    path = write_file(tmp_path / "log.csv", "x,y\n1.5,2\n")
    with FileSource(path, follow=True) as source:
        batch_iterator = iter(source)
        assert read_values(batch_iterator) == [[1.5, 2]]
        append_text(path, "3.5,")
        assert is_idle(batch_iterator)
        rotated_path = path.rename(tmp_path / "log.csv.1")
        assert is_idle(batch_iterator)
        append_text(rotated_path, "4\n")
        write_file(path, "Y,X\n6,5.5\n")
        assert read_values(batch_iterator, 2) == [[3.5, 4], [5.5, 6]]
        # Truncate the file and write past its old length, without a header.
        write_file(path, "8,7.5\n10,9.5\n1,0.5\n")
        assert read_values(batch_iterator, 3) == [[7.5, 8], [9.5, 10], [0.5, 1]]


@pytest.mark.usefixtures("zero_timeouts")
def test_a_file_rotated_between_two_runs_loses_no_row(tmp_path):
    path = write_file(tmp_path / "log.csv", "x,y\n1.5,2\n")
    with FileSource(path, follow=True) as source:
        position = read_until_row_count(iter(source))[-1].position
    append_text(path, "3.5,4\n")
    path.rename(tmp_path / "log.1.csv")
    write_file(path, "5.5,6\n")
    with FileSource(path, position=position, follow=True) as source:
        batches = read_until_row_count(iter(source), 2)
    assert read_values(iter(batches), 2) == [[3.5, 4], [5.5, 6]]
    append_text(path, "7.5,8\n")
    for stop, batch in enumerate(batches, 1):
        with FileSource(path, position=batch.position, follow=True) as source:
            resumed_batches = read_until_row_count(iter(source), 3 - sum(map(len, batches[:stop])))
        assert read_values(iter(batches[:stop] + resumed_batches), 3) == [[3.5, 4], [5.5, 6], [7.5, 8]]


@pytest.mark.usefixtures("zero_timeouts")
def test_a_schema_inferred_from_few_rows_is_inferred_again(tmp_path):
    header, first_row, *other_rows = format_csv({"n": range(50), "x": make_noise(50)}).splitlines(
        keepends=True
    )
    path = write_file(tmp_path / "log.csv", header + first_row)
    with FileSource(path, follow=True) as source:
        batch_iterator = iter(source)
        before = read_until_row_count(batch_iterator)[-1]
        append_text(path, "".join(other_rows))
        after = read_until_row_count(batch_iterator)[-1]
    assert (before.columns, after.columns) == (("n", "x"), ("x",))
    assert before.kept.schema == after.kept.schema
