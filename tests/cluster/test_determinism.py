"""One seed gives one sequence of ids, for any batch size, key order and thread count."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from marginstream import cluster, io
from tests.support.streams import make_blobs

ROW_COUNT, NAMES = 2400, list("abcde")
MODELS = {
    "without k": lambda: cluster.PAClusterer(),
    "linear": lambda: cluster.PAClusterer(3, kernel="linear"),
    "half-life": lambda: cluster.PAClusterer(3, half_life=400),
    "refreshed": lambda: cluster.MetricRefresher(cluster.PAClusterer(3)),
}
X, TRUE_LABELS = make_blobs(ROW_COUNT, 5, min_distance=4)
X[1400:] += 3
X[:, 0] += np.linspace(0, 8, ROW_COUNT)
X[np.random.default_rng(0).random(X.shape) < 0.01] = np.nan
LABELS = {
    False: [None] * ROW_COUNT,
    True: [None if row % 23 else int(label) for row, label in enumerate(TRUE_LABELS)],
}


@cache
def predict_in_one_batch(model_name, has_labels):
    return MODELS[model_name]().predict_learn_many(X, LABELS[has_labels], columns=NAMES).tolist()


@pytest.mark.parametrize("has_labels", LABELS)
@pytest.mark.parametrize("model_name", MODELS)
def test_dicts_in_any_key_order_give_the_ids_of_one_batch(model_name, has_labels):
    model, ids = MODELS[model_name](), []
    for row, (values, label) in enumerate(zip(X.tolist(), LABELS[has_labels], strict=True)):
        items = [(name, value) for name, value in zip(NAMES, values, strict=True) if value == value]
        x = dict(items[::-1] if row % 2 else items)
        ids.append(model.predict_one(x))
        model.learn_one(x, label=label)
    assert ids == predict_in_one_batch(model_name, has_labels)


@settings(max_examples=16)
@given(
    st.sampled_from(list(MODELS)),
    st.booleans(),
    st.lists(st.integers(0, ROW_COUNT), max_size=6),
    st.sampled_from(
        [
            (pickle.dumps, pickle.loads),
            (io.Checkpoint, lambda checkpoint: io.from_bytes(io.to_bytes(checkpoint)).model),
        ]
    ),
)
def test_any_batches_with_a_save_between_them_give_the_same_ids(
    model_name, has_labels, boundaries, serializer
):
    model, ids = MODELS[model_name](), []
    save, load = serializer
    for start, stop in pairwise([0, *sorted(boundaries), ROW_COUNT]):
        ids += model.predict_learn_many(X[start:stop], LABELS[has_labels][start:stop], columns=NAMES).tolist()
        model = load(save(model))
    assert ids == predict_in_one_batch(model_name, has_labels)


@pytest.mark.parametrize("row_count", [3, 300, 1500])
def test_read_only_methods_do_not_change_later_ids(row_count):
    model = MODELS["refreshed"]()
    ids = model.predict_learn_many(X[:row_count], columns=NAMES).tolist()
    model.predict_one({"a": 1e6, "unknown": 1}), model.novelty_many(X), model.describe(), model.stats()
    assert ids + model.predict_learn_many(X[row_count:]).tolist() == predict_in_one_batch("refreshed", False)


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_frame_columns_are_matched_by_name(frame_type):
    model, columns = MODELS["linear"](), dict(zip(NAMES, X.T, strict=True))
    ids = model.predict_learn_many(frame_type(columns)[:900]).tolist()
    ids += model.predict_learn_many(frame_type(dict(reversed(columns.items())))[900:]).tolist()
    assert ids == predict_in_one_batch("linear", False)


def test_ids_do_not_depend_on_the_thread_count():
    with threadpool_limits(1):
        model = MODELS["refreshed"]()
        assert model.predict_learn_many(X, columns=NAMES).tolist() == predict_in_one_batch("refreshed", False)
    with ThreadPoolExecutor(4) as pool:
        for ids in pool.map(model.predict_many, [X] * 8):
            assert (ids == model.predict_many(X)).all()


def test_single_row_scores_equal_batch_scores():
    model = MODELS["without k"]()
    model.learn_many(X, columns=NAMES)
    rows = [dict(zip(NAMES, values, strict=True)) for values in X[:40]]
    assert [model.margin_one(x) for x in rows] == model.margin_many(X[:40]).tolist()
    assert [model.novelty_one(x) for x in rows] == model.novelty_many(X[:40]).tolist()


def test_the_last_predicted_row_does_not_affect_learning():
    rows = np.nan_to_num(X)
    by_row, by_batch = MODELS["refreshed"](), MODELS["refreshed"]()
    for start in range(0, ROW_COUNT, 100):
        first, last = (dict(zip(NAMES, rows[row], strict=True)) for row in (start, start + 99))
        by_row.predict_one(last)
        by_row.learn_one(first)
        by_row.predict_one(last)
        by_row.learn_many(rows[start + 1 : start + 99], columns=NAMES)
        by_row.learn_one(last)
    by_batch.learn_many(rows, columns=NAMES)
    assert io.to_bytes(io.Checkpoint(by_row)) == io.to_bytes(io.Checkpoint(by_batch))
