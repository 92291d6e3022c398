"""The container format. Run as a script, this writes a sample that every later release must load."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from marginstream import cluster, io
from marginstream.io.state import container
from marginstream.io.state.container import FORMAT_VERSION

SAMPLE_DIRECTORY = Path(__file__).with_name("saved")
CENTERS = np.array([[0.0, 0.0], [10.0, 0.0], [0.0, 10.0]])


def make_rows(row_count, seed):
    rng = np.random.default_rng(seed)
    true_labels = rng.integers(len(CENTERS), size=row_count)
    return CENTERS[true_labels] + rng.normal(size=(row_count, 2)), true_labels


def train_model():
    X, true_labels = make_rows(1500, seed=0)
    model = cluster.MetricRefresher(cluster.PAClusterer(3, seed=0))
    model.learn_many(
        X, ["abc"[label] if i % 20 == 0 else None for i, label in enumerate(true_labels)], columns=["x", "y"]
    )
    return model


def predict_center_ids(model):
    return model.assign_many(CENTERS, columns=["x", "y"], learn=False).cluster.tolist()


@pytest.fixture(scope="module")
def model():
    return train_model()


@pytest.fixture(scope="module")
def saved_bytes(model):
    return io.to_bytes(io.Checkpoint(model))


@pytest.mark.parametrize("name", ["model.bin", "."])
def test_a_loaded_model_continues_exactly_like_the_saved_one(tmp_path, name):
    model = train_model()
    io.save(model, tmp_path / name)
    X, _ = make_rows(3000, seed=1)
    loaded = io.load(str(tmp_path / name)).assign_many(X, columns=["x", "y"])
    np.testing.assert_equal(tuple(loaded), tuple(model.assign_many(X, columns=["x", "y"])))


@given(
    st.recursive(
        st.none()
        | st.integers()
        | st.floats()
        | st.text()
        | arrays.arrays(
            arrays.integer_dtypes() | arrays.floating_dtypes() | arrays.boolean_dtypes(),
            arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
        ),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
        max_leaves=6,
    )
)
def test_any_tree_of_json_values_and_arrays_round_trips(tree):
    _, header_json, array_bytes = container.split_container(container.pack_tree({"key": tree}), "the state")
    np.testing.assert_equal(container.restore_tree(json.loads(header_json), array_bytes), {"key": tree})


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_any_corruption_is_refused(saved_bytes, relative_offset, xor_mask, is_truncated):
    offset = int(relative_offset * len(saved_bytes))
    corrupted = saved_bytes[:offset]
    if not is_truncated:
        corrupted += bytes([saved_bytes[offset] ^ xor_mask]) + saved_bytes[offset + 1 :]
    with pytest.raises(io.InputError, match=r"damaged|newer"):
        io.from_bytes(corrupted)


def test_a_newer_format_is_refused(saved_bytes):
    with pytest.raises(io.InputError, match="newer"):
        io.from_bytes(saved_bytes[:8] + struct.pack("<I", FORMAT_VERSION + 1) + saved_bytes[12:])


def test_objects_are_never_pickled():
    with pytest.raises(TypeError, match="numeric"):
        container.pack_tree({"key": np.array([object()])})


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(io.InputError, match="no saved model"):
        io.load(tmp_path)


@pytest.mark.parametrize("sample", sorted(SAMPLE_DIRECTORY.glob("*.bin")), ids=lambda path: path.stem)
def test_a_model_saved_by_an_earlier_release_keeps_its_ids_while_it_learns(sample):
    model = io.load(sample)
    expected = json.loads(sample.with_suffix(".json").read_text())
    assert predict_center_ids(model) == expected
    model.learn_many(make_rows(3000, seed=1)[0], columns=["x", "y"])
    assert predict_center_ids(model) == expected


if __name__ == "__main__":
    SAMPLE_DIRECTORY.mkdir(exist_ok=True)
    sample = SAMPLE_DIRECTORY / f"format-{FORMAT_VERSION}.bin"
    io.save(train_model(), sample)
    sample.with_suffix(".json").write_text(f"{predict_center_ids(io.load(sample))}\n")
