"""Cluster ids while clusters appear, become inactive, split and merge."""

import numpy as np
import pytest

from marginstream import cluster
from tests.cluster.scenarios import A, B, C, D, find_events, learn_clusters, predict_ids
from tests.support.streams import sample_clusters


@pytest.mark.parametrize("k", [3, None])
def test_a_long_run_of_one_class_preserves_the_ids_of_the_others(k):
    model = cluster.PAClusterer(k)
    learn_clusters(model, [A, B, C], 3000, seed=0)
    before = predict_ids(model, A, B, C)
    learn_clusters(model, [A], 40_000, seed=1)
    learn_clusters(model, [A, B, C], 2000, seed=2)
    assert predict_ids(model, A, B, C) == before
    assert sorted(before) == [0, 1, 2]


@pytest.mark.parametrize("k", [4, None])
def test_alternating_clusters_keep_their_ids_and_stop_raising_drift_events(k):
    model, id_tuples = cluster.PAClusterer(k), set()
    for period in range(16):
        learn_clusters(model, [A, B] if period % 2 else [C, D], 2500, seed=period)
        if period >= 3:
            id_tuples.add(tuple(predict_ids(model, A, B, C, D)))
    [stable_ids] = id_tuples
    assert len(set(stable_ids)) == 4
    assert all(event.row < 15_000 for event in find_events(model, "drift"))


@pytest.mark.parametrize("row_count", [3000, 7000, 50_000])
def test_without_k_an_inactive_cluster_retires_within_2400_rows_at_any_stream_length(row_count):
    model = cluster.PAClusterer()
    learn_clusters(model, [A, B, C], row_count, seed=0)
    learn_clusters(model, [A, B], 2400, seed=1)
    assert [event.cluster for event in find_events(model, "retired")] == predict_ids(model, C)


def test_without_k_a_new_cluster_never_gets_a_retired_id():
    model = cluster.PAClusterer()
    learn_clusters(model, [A, B, C], 4000, seed=0)
    a, b, c = predict_ids(model, A, B, C)
    learn_clusters(model, [A, B], 12_000, seed=1)
    assert c not in model.predict_learn_many(sample_clusters([A, B, D], 4000, seed=2)[0])
    assert predict_ids(model, A, B, D) == [a, b, 3]
    assert [event.cluster for event in find_events(model, "retired")] == [c]
    assert [event.cluster for event in find_events(model, "born")] == [3]
    assert set(model.centers) == {a, b, 3}


@pytest.mark.parametrize("seed", range(8))
def test_a_cluster_that_jumps_regains_its_id_and_the_drift_event_names_the_feature(seed):
    model = cluster.PAClusterer(3, seed=seed)
    learn_clusters(model, [A, B, C], 4000, seed=2 * seed)
    before = predict_ids(model, A, B, C)
    X, true_labels = sample_clusters([A, B, D], 6000, 2 * seed + 1)
    assert (model.predict_learn_many(X) == np.take(before, true_labels))[500:].mean() > 0.999
    [drift] = find_events(model, "drift")
    assert max(drift.features, key=drift.features.get) == 3


def test_with_k_given_a_new_cluster_reuses_an_inactive_id_and_logs_an_event():
    model = cluster.PAClusterer(3)
    learn_clusters(model, [A, B, C], 4000, seed=0)
    before = predict_ids(model, A, B, C)
    learn_clusters(model, [A, B], 8000, seed=2)
    learn_clusters(model, [A, B, D], 6000, seed=1)
    assert predict_ids(model, A, B, D) == before
    assert [event.cluster for event in find_events(model, "reused")] == before[2:]


def test_a_cluster_that_splits_and_merges_again_is_reported():
    X, true_labels = sample_clusters([A, B, B], 24_000)
    X[:, 4] += np.interp(np.arange(len(X)), [3000, 9000, 12_000, 18_000], [0, 12, 12, 0]) * (true_labels == 2)
    model = cluster.PAClusterer()
    model.learn_many(X[:12_000])
    assert len(model.centers) == 3
    assert any(event.kind in ("split", "born") and 4 in event.features for event in model.events)
    model.learn_many(X[12_000:])
    assert len(model.centers) == 2
    assert find_events(model, "merged") or find_events(model, "retired")
