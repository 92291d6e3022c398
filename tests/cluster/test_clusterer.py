"""`PAClusterer`, through its river and scikit-learn interfaces."""

import pickle

import numpy as np
import pytest
from river import checks, metrics, preprocessing
from sklearn.metrics import adjusted_rand_score

from marginstream import cluster
from tests.support.streams import make_blobs, sample_clusters


def train_model(X, k=3, **settings):
    model = cluster.PAClusterer(k, **settings)
    model.learn_many(X, columns=[f"f{i}" for i in range(X.shape[1])])
    return model


@pytest.mark.parametrize("model", [cluster.PAClusterer(), cluster.MetricRefresher(cluster.PAClusterer(3))])
def test_river_estimator_checks_pass(model):
    checks.check_estimator(model)


def test_it_works_as_the_last_step_of_a_river_pipeline_and_receives_labels():
    X, true_labels = make_blobs(1500)
    model, score = preprocessing.StandardScaler() | cluster.PAClusterer(3), metrics.AdjustedRand()
    for row, (values, true_label) in enumerate(zip(X, true_labels, strict=True)):
        x = dict(enumerate(values))
        if row >= 700:
            score.update(true_label, model.predict_one(x))
        model.learn_one(x, label=None if row % 30 else "abc"[true_label])
    assert score.get() > 0.99
    assert {c.name for c in model[-1].describe().clusters} == set("abc")


@pytest.mark.parametrize("first_batch_rows", [60, 1000])
def test_partial_fit_and_predict_work_like_those_of_minibatch_kmeans(first_batch_rows):
    X, true_labels = make_blobs(2000, 8)
    model = cluster.PAClusterer(3)
    ids = np.concatenate(
        [model.partial_fit(batch).labels_ for batch in np.split(X, [first_batch_rows, 1500])]
    )
    assert adjusted_rand_score(true_labels, ids) > 0.99
    assert (model.predict(X) == ids).mean() > 0.99


def test_a_description_is_in_the_datas_own_units():
    X, true_labels = sample_clusters([[0, 0, 0], [0, 12, 0]], 3000, shares=[0.75, 0.25])
    model = train_model(X * [1, 100, 1] + 5000, 2)
    smallest = min(model.describe().clusters, key=lambda c: c.rows)
    assert (smallest.rows, smallest.share) == (true_labels.sum(), pytest.approx(0.25, abs=0.04))
    assert model.centers[smallest.id] == pytest.approx({"f0": 5000, "f1": 6200, "f2": 5000}, rel=0.005)
    assert (smallest.traits[0].feature, smallest.traits[0].effect > 1) == ("f1", True)
    assert {model.predict_one(x) for x in smallest.typical} == {smallest.id}


@pytest.mark.parametrize("row_count", [0, 20, 900])
@pytest.mark.parametrize("value", ["7", b"7", np.inf, -np.inf, [1.0], 1j, 10**400])
@pytest.mark.parametrize("key", ["f1", "new"])
def test_an_invalid_value_is_rejected_with_its_key_and_leaves_the_model_unchanged(row_count, value, key):
    model = train_model(make_blobs(row_count, 2)[0])
    model.predict_one({"f0": 0, "f1": 0})
    before, x = pickle.dumps(model), {"f0": 1.0, key: value}
    with pytest.raises(ValueError, match=key):
        model.learn_one(x)
    with pytest.raises(ValueError, match=key):
        model.predict_one(x)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        ([1.0, 2.0], None, "one row per record"),
        ([[1.0, 2.0, 3.0]], None, "the 2 features learned"),
        ([[1.0, 2.0], [3.0, np.inf]], ["a", "b"], "'f1' is infinite in row 1"),
        ([[1.0, 2.0]], ["a", "b"], "one entry for each"),
        (np.zeros((1001, 2)), range(1001), "distinct labels"),
    ],
)
def test_an_invalid_batch_is_rejected_atomically(X, labels, message):
    model = train_model(make_blobs(600, 2)[0])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.learn_many(X, labels)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_clusters", 0), ("n_clusters", 2.5), ("kernel", "rbf"), ("C", -1), ("balance", 2), ("half_life", 0)],
)
def test_an_invalid_parameter_is_named_in_the_error(name, value):
    with pytest.raises(ValueError, match=f"{name} must .* got {value!r}"):
        cluster.PAClusterer(**{name: value})


def test_a_feature_that_appears_late_is_used():
    X, true_labels = sample_clusters([[0, 0], [0, 12]], 4000)
    model = cluster.PAClusterer(2)
    for row, (a, b) in enumerate(X):
        model.learn_one({"a": a, "b": b} if row >= 1000 else {"a": a})
    assert adjusted_rand_score(true_labels, model.predict_many(X, columns=["a", "b"])) == 1


@pytest.mark.parametrize("kernel", ["gaussian", "linear"])
@pytest.mark.parametrize("k", [None, 1, 5])
@pytest.mark.parametrize(
    "X", [np.ones((1, 3)), np.eye(3), np.full((900, 2), 7.0), np.full((900, 2), np.nan)], ids=np.shape
)
def test_too_few_or_identical_rows_get_valid_predictions(X, k, kernel):
    model = train_model(X, k, kernel=kernel)
    assignment = model.assign_many(X, learn=False)
    assert 1 <= len(set(assignment.cluster)) <= min(k or 3, len(np.unique(np.nan_to_num(X), axis=0)))
    assert all(((scores >= 0) & (scores <= 1)).all() for scores in (assignment.margin, assignment.novelty))
    assert model.describe().rows == len(X)


def test_memory_does_not_grow_with_the_stream():
    X, true_labels = make_blobs(50_000)
    model, sizes = cluster.PAClusterer(3), []
    for _ in range(8):
        model.learn_many(X, np.where(np.arange(len(X)) % 50, None, true_labels))
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes) < 1.2 * sizes[1]
