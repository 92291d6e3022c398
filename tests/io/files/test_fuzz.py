"""Any bytes yield rows and rejects or an InputError: never another exception or a silently dropped row."""

import csv
import io
import json
from contextlib import suppress

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from marginstream.io.errors import InputError
from marginstream.io.files.table import read_records
from tests.support.reading import flatten_batches, make_noise, parse_table, read_batches, write_file

TOKENS = st.sampled_from([
    ',', ',', ';', '\t', '|', ' ', '\n', '\n', '\r', '"', '"', '[', ']', '{', '}', ':', '#', '-', '.',
    '\\', '\x00', 'é', '1', '2.5', '3,5', '1,234', 'a', 'id', 'time', 'year', 'NA', 'true', '1e999',
    '2024-01-31', '1/2/24', '12:30', '1700000000', 'sep=', '{"a":', 'Total', '\ufeff', '5%', 'label',
    '[1,2]',
])  # fmt: skip
SEED_FILES = [
    b"title\n\nid,time,x,c\n1,2024-01-01 10:00,1.5,a\n2,2024-01-02 11:00,2.5,b\n3,2024-01-03 12:00,NA,a\n",
    b'year;month;day;"x\ny"\r\n2020;1;2;1.234,5\r\n2020;1;3;7,25\r\n',
    b'{"ts": 1700000000, "p": {"x": 1.5}, "v": [1, 2]}\n{"ts": 1700000001, "p": {"x": NaN}, "v": [3, 4]}\n',
    b'[{"a": 1, "b": "}"},\n {"a": 2.5, "b": "\\""}]',
    "a b\n1.5 2\n3 4\n".encode("utf-16"),
]


@st.composite
def mutate_seed_file(draw):
    data = bytearray(draw(st.sampled_from(SEED_FILES)))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 4))] = draw(TOKENS.map(str.encode) | st.binary(max_size=2))
    return bytes(data)


@settings(max_examples=300)
@example(data=b"\0,1")
@example(data=b";\0,id")
@given(data=st.lists(TOKENS, max_size=40).map(lambda tokens: "".join(tokens).encode()) | mutate_seed_file())
def test_any_bytes_are_read_or_raise_input_error(tmp_path_factory, data):
    path = write_file(tmp_path_factory.getbasetemp() / "fuzz", data)
    with suppress(InputError):
        json.dumps([record for record in read_records(path) if isinstance(record, dict)])
    with suppress(InputError):
        batches = read_batches(path)
        rows, rejects = flatten_batches(batches)
        assert not any(np.isinf(batch.values).any() for batch in batches)
        assert len(rows) + len(rejects) == batches[-1].position.record_count


@settings(max_examples=100)
@given(
    texts=st.lists(st.text('ab1 ,;\t"\n\r|é', max_size=8), min_size=1, max_size=12),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_output_of_the_csv_module_round_trips(tmp_path_factory, texts, delimiter, quoting):
    texts = ["first", *texts, "last"]
    values = make_noise(2 * len(texts)).reshape(-1, 2)
    csv_file = io.StringIO()
    rows = [[x, text, y] for text, (x, y) in zip(texts, values.tolist(), strict=True)]
    csv.writer(csv_file, delimiter=delimiter, quoting=quoting).writerows([["x", "id", "y"], *rows])
    batch = parse_table(
        tmp_path_factory.getbasetemp(), csv_file.getvalue(), features=("x", "y"), keep=("id",)
    )
    np.testing.assert_array_equal(batch.values, values)
    assert batch.kept["id"].to_pylist() == texts
