"""Semi-supervised clustering: sparse labels select the partition and name its clusters."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from marginstream import cluster
from tests.support.streams import make_blobs, sample_clusters

# The widest gap splits both classes, so only labels can identify the intended partition.
CORNERS = [[0, 0, 0], [0, 9, 0], [9, 0, 9], [9, 9, 9]]


def subsample_labels(classes, interval=30):
    return [None if row % interval else label for row, label in enumerate(classes.tolist())]


@pytest.mark.parametrize("error_rate", [0, 0.1])
def test_labels_select_the_partition_even_when_some_are_wrong(error_rate):
    X, corners = sample_clusters(CORNERS, 9000)
    classes = corners % 2
    noisy_classes = classes ^ (np.random.default_rng(1).random(len(X)) < error_rate)
    supervised_ids = cluster.MetricRefresher(cluster.PAClusterer(2)).predict_learn_many(
        X, subsample_labels(noisy_classes)
    )
    assert adjusted_rand_score(classes[5000:], supervised_ids[5000:]) > 0.9
    assert adjusted_rand_score(classes[5000:], cluster.PAClusterer(2).predict_learn_many(X)[5000:]) < 0.1


@pytest.mark.parametrize("k", [3, None])
def test_a_label_first_seen_late_names_its_cluster_and_keeps_its_id(k):
    X, true_labels = make_blobs(8000)
    names = np.array(["ant", "bee", "cat"])[true_labels]
    labels = [
        None if name == "cat" and row < 4000 else name for row, name in enumerate(subsample_labels(names))
    ]
    assignment = cluster.PAClusterer(k).assign_many(X, labels)
    assert set(assignment.name[2000:4000][true_labels[2000:4000] == 2]) == {None}
    assert (assignment.name[6000:] == names[6000:]).mean() > 0.99
    assert adjusted_rand_score(true_labels[500:], assignment.cluster[500:]) > 0.99


def test_more_classes_than_clusters_stay_within_k():
    X, true_labels = make_blobs(5000, cluster_count=6)
    assignment = cluster.PAClusterer(3).assign_many(X, subsample_labels(true_labels))
    assert set(assignment.cluster) == {0, 1, 2}
    assert len(set(assignment.name[-500:]) - {None}) == 3


def test_late_labels_are_learned_without_counting_as_rows():
    X, corners = sample_clusters(CORNERS, 4000)
    model = cluster.PAClusterer(2)
    model.learn_many(X)
    for values, corner in zip(X[:120], corners[:120] % 2, strict=True):
        model.learn_label(dict(enumerate(values)), ["low", "high"][corner])
    assert model.rows == 4000
    assert model.assign_many(CORNERS, learn=False).name.tolist() == ["low", "high", "low", "high"]
