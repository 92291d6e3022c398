import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from marginstream import io
from marginstream.pipeline.observers.scores import MAX_CLASSES, StreamScores, compute_adjusted_rand_index


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 4)), min_size=1, max_size=30))
def test_the_adjusted_rand_index_matches_scikit_learn(pairs):
    first, second = zip(*pairs, strict=True)
    assert compute_adjusted_rand_index(first, second) == pytest.approx(adjusted_rand_score(first, second))


@given(st.lists(st.integers(0, 3200), max_size=5))
def test_scores_do_not_depend_on_batch_boundaries_or_resumption(split_indices):
    rng = np.random.default_rng(0)
    true_labels = rng.integers(4, size=3200)
    true_labels[1000:1500] = 1  # A window with one class is not scored.
    ids = np.where(rng.random(3200) < 0.7, true_labels, rng.integers(6, size=3200))
    scores = StreamScores()
    for classes, clusters in zip(
        np.split(true_labels, sorted(split_indices)), np.split(ids, sorted(split_indices)), strict=True
    ):
        scores = StreamScores(scores.to_notes())
        scores.add_rows(pa.array(classes), clusters)
    window_aris = [
        adjusted_rand_score(true_labels[i : i + 500], ids[i : i + 500]) for i in (500, 1500, 2000, 2500)
    ]
    assert scores.window_ari == pytest.approx(np.mean(window_aris))
    assert scores.stream_ari == pytest.approx(adjusted_rand_score(true_labels[500:], ids[500:]))


def test_a_short_stream_is_scored_from_its_first_row_except_rows_without_a_class():
    scores = StreamScores()
    scores.add_rows(pa.array(["a", "a", None, "b", "b", ""]), np.array([1, 1, 1, 0, 0, 0]))
    assert (scores.stream_ari, scores.window_ari, scores.has_skipped_warm_up) == (1.0, None, False)


def test_a_column_of_ids_is_refused():
    with pytest.raises(io.InputError, match="--truth"):
        StreamScores().add_rows(pa.array(range(MAX_CLASSES + 1)), np.zeros(MAX_CLASSES + 1, np.int64))
