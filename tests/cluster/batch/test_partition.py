"""A partition's loss and local search, against naive versions that recompute the loss for each move."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.batch.partition import MAX_PASSES, MIN_GAIN, Partition
from tests.cluster.random_inputs import seeds

ROW_COUNT = 30


def draw_features(rng):
    """Return centered features F for which ``F F'`` has eigenvalues from 0 to 1."""
    points = rng.normal(size=(ROW_COUNT, 5))
    return (np.linalg.qr(points - points.mean(axis=0))[0] * rng.uniform(0.5, 1, 5)).astype(
        np.float32, order="C"
    )


def compute_naive_loss(features, labels, k):
    """Return ``k - 1 - tr(Y' F F' Y)``, where Y has each cluster's indicator with length 1."""
    indicators = np.eye(k)[labels]
    indicators /= np.sqrt(indicators.sum(axis=0).clip(1))
    return k - 1 - ((features.T @ indicators) ** 2).sum()


def search_naively(features, labels, items, k, balance):
    """Return the labels after each of `items`, a mask of rows, has repeatedly taken its best move."""

    def score_move(moved):
        loss, sizes = compute_naive_loss(features, labels, k), np.bincount(labels, minlength=k)
        log_size_gain = np.log(np.bincount(moved, minlength=k) / sizes).sum()
        return loss - compute_naive_loss(features, moved, k) + 2 * balance / k * loss * log_size_gain

    for _ in range(MAX_PASSES):
        for is_in_item in items:
            source, empty_clusters = labels[is_in_item][0], np.setdiff1d(range(k), labels)
            if source not in labels[~is_in_item]:
                continue
            if len(empty_clusters):
                labels = np.where(is_in_item, empty_clusters[0], labels)
            else:
                best = max((np.where(is_in_item, target, labels) for target in range(k)), key=score_move)
                labels = best if score_move(best) > MIN_GAIN else labels
    return labels


@given(seeds, st.integers(2, 5), st.sampled_from([0.0, 0.25, 0.6]), st.booleans(), st.booleans())
def test_local_search_makes_the_moves_of_the_naive_one(seed, k, balance, has_empty_cluster, moves_groups):
    rng = np.random.default_rng(seed)
    features, labels = draw_features(rng), rng.integers(k - has_empty_cluster, size=ROW_COUNT)
    groups = rng.integers(6, size=ROW_COUNT) if moves_groups else np.arange(ROW_COUNT)
    cells = sorted(set(zip(groups, labels, strict=True)))
    items = [(groups == group) & (labels == label) for group, label in cells]
    expected = search_naively(features, labels, items, k, balance)

    initial = Partition.from_labels(features, labels, k)
    result = initial.move_groups(groups, balance) if moves_groups else initial.move_rows(balance)
    np.testing.assert_array_equal(result.labels, expected)
    for partition, partition_labels in ((initial, labels), (result, expected)):
        np.testing.assert_allclose(partition.sums, np.eye(k)[partition_labels].T @ features, atol=1e-5)
        np.testing.assert_array_equal(partition.sizes, np.bincount(partition_labels, minlength=k))
        assert partition.loss == pytest.approx(
            compute_naive_loss(features, partition_labels, k) / (k - 1), abs=1e-5
        )
