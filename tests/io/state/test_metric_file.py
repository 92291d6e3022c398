import json

import numpy as np
import pytest

from marginstream import io
from marginstream.metric import Mahalanobis

HEADER = {"format": "marginstream-metric", "version": 1}
rng = np.random.default_rng(0)


@pytest.mark.parametrize(
    "metric",
    [
        Mahalanobis(rng.random(3) * 1e-100),
        Mahalanobis(components=rng.normal(size=(2, 3))),
        Mahalanobis(rng.random(2), rng.normal(size=(1, 2)), ("größe", 'say "a"\n')),
    ],
)
def test_a_metric_round_trips_exactly(metric, tmp_path):
    io.save_metric(metric, tmp_path / "m.json")
    assert io.load_metric(tmp_path / "m.json") == metric


def test_a_file_with_a_byte_order_mark_and_integer_scales_loads(tmp_path):
    text = json.dumps(HEADER | {"features": ["a", "b"], "scale": [1, 10]})
    (tmp_path / "m.json").write_text(text, encoding="utf-8-sig")
    assert io.load_metric(tmp_path / "m.json") == Mahalanobis(np.array([1, 10]), features=("a", "b"))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (None, "cannot read"),
        (b"a,b\n1,2\n", "malformed"),
        (b"\xff\x00", "decode"),
        (b'{"scale": [1]}', "format"),
        ({"version": 2, "scale": [1]}, "version"),
        ({"scales": [1]}, "unknown field"),
        ({"scale": ["1"]}, "scale"),
        ({"scale": [0, 0]}, "weight of 0"),
        ({"components": [[1, 2], [3]]}, "differ in length"),
        ({"scale": [1], "features": ["a", "b"]}, "same number"),
        ({}, "scale, components or both"),
    ],
)
def test_an_invalid_file_is_refused_with_its_name_and_the_cause(content, expected_message, tmp_path):
    path = tmp_path / "m.json"
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(HEADER | content).encode())
    with pytest.raises(io.InputError, match=rf"m\.json: .*{expected_message}"):
        io.load_metric(path)
