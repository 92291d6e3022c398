"""The fitness functions and their kernels, against naive versions written from the formulas."""

from itertools import combinations, product
from math import dist, exp, log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import homogeneity_score
from sklearn.metrics.cluster import contingency_matrix, pair_confusion_matrix

from marginstream.metric import INDICES, KMeansFitness, Mahalanobis, MapFitness, SelfOrganizingMap
from marginstream.metric.fitness.kmeans import _choose_initial_centers
from marginstream.metric.fitness.som import _find_best_matching_units


def find_naive_best_units(rows, prototypes):
    return [min(range(len(prototypes)), key=lambda unit: dist(row, prototypes[unit])) for row in rows]


def train_naive_som(rows, prototypes, shape, radii):
    grid = list(product(*map(range, shape)))
    for radius in radii:
        best_units = find_naive_best_units(rows, prototypes)
        weights = [
            [exp(-(dist(unit, grid[best]) ** 2) / (2 * radius**2)) for best in best_units] for unit in grid
        ]
        prototypes = [np.average(rows, axis=0, weights=unit_weights) for unit_weights in weights]
    return np.array(prototypes), find_naive_best_units(rows, prototypes)


def choose_naive_initial_centers(points, uniform_variates):
    """k-means++: the first center is uniform, and each later one has a probability proportional to D(x)^2."""
    centers = []
    for variate in uniform_variates:
        weights = [min((dist(point, center) ** 2 for center in centers), default=1) for point in points]
        centers.append(points[np.searchsorted(np.cumsum(weights), variate * sum(weights))])
    return np.array(centers)


def compute_naive_indices(class_ids, best_units, shape, sigma):
    grid = list(product(*map(range, shape)))
    rows, classes, units = list(zip(class_ids, best_units, strict=True)), set(class_ids), range(len(grid))
    h = [[exp(-dist(a, b) / sigma) for b in grid] for a in grid]
    n = {(s, i): sum(h[i][j] for c, j in rows if c == s) for s in classes for i in units}
    unit_sizes = [sum(n[s, i] for s in classes) for i in units]
    class_sizes = {s: list(class_ids).count(s) for s in classes}

    def compute_f(precision, recall):
        return 2 * precision * recall / (precision + recall)

    pairs = [(a == b, h[i][j]) for (a, i), (b, j) in combinations(rows, 2)]
    true_positives = sum(weight for is_same_class, weight in pairs if is_same_class)
    same_class_pairs, same_cluster_pairs = np.sum(pairs, axis=0)
    entropy = -sum(n[s, i] * log(n[s, i] / unit_sizes[i]) for s, i in n) / sum(unit_sizes)
    best_f = {
        s: max(compute_f(n[s, i] / unit_sizes[i], n[s, i] / class_sizes[s]) for i in units) for s in classes
    }
    return {
        "wcf": sum(class_sizes[s] / len(rows) * best_f[s] for s in classes),
        "purity": sum(max(n[s, i] for s in classes) for i in units) / sum(unit_sizes),
        "entropy": 1 - entropy / log(len(classes)),
        "pairwise": compute_f(true_positives / same_cluster_pairs, true_positives / same_class_pairs),
    }


def compute_f1(true_mask, predicted_mask):
    return 2 * (true_mask & predicted_mask).sum() / (true_mask.sum() + predicted_mask.sum())


def make_blobs(seed=0):
    """Three classes that lie apart in the first two features, and two features of noise."""
    rng = np.random.default_rng(seed)
    y = np.arange(60) % 3
    return np.hstack([8 * np.eye(3)[y, :2], np.zeros((60, 2))]) + rng.normal(size=(60, 4)), y


@pytest.mark.parametrize("feature_count", [1, 3, 19])
def test_the_compiled_best_matching_units_equal_the_naive_ones(feature_count):
    """Small integers are exact in float32 and give ties, which the lowest index must win."""
    rng = np.random.default_rng(0)
    rows, prototypes = (rng.integers(-3, 4, (count, feature_count)).astype(float) for count in (101, 9))
    best_units = np.full(len(rows), -1, np.int32)
    _find_best_matching_units(np.ascontiguousarray(rows.T / 4, np.float32), prototypes, 4.0, best_units)
    assert best_units.tolist() == ((rows[:, None] - prototypes) ** 2).sum(axis=2).argmin(axis=1).tolist()


@pytest.mark.parametrize(("shape", "feature_count"), [((3, 3), 4), ((2, 5), 1), ((1, 1), 2), ((4, 4), 19)])
def test_the_compiled_som_equals_the_naive_one(shape, feature_count):
    rows = np.random.default_rng(0).normal(size=(53, feature_count))
    prototypes = rows[: shape[0] * shape[1]].copy()
    som = SelfOrganizingMap(shape, epochs=5)
    expected_prototypes, expected_units = train_naive_som(rows, prototypes, shape, som.radii)
    assert som.train(rows, prototypes).tolist() == expected_units
    assert prototypes == pytest.approx(expected_prototypes)


@pytest.mark.parametrize(("point_count", "feature_count"), [(1, 2), (4, 1), (200, 7)])
def test_the_compiled_k_means_plus_plus_equals_the_naive_one(point_count, feature_count):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(point_count, feature_count))
    for variates in [*rng.random((20, 6)), np.zeros(3), np.full(3, 1 - 1e-9)]:
        assert np.array_equal(
            _choose_initial_centers(points, variates), choose_naive_initial_centers(points, variates)
        )


def test_a_som_with_radius_zero_equals_k_means():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    expected = KMeans(4, init=rows[:4], n_init=1, tol=0).fit(rows).labels_
    assert np.array_equal(
        SelfOrganizingMap((1, 4), 100, final_radius=0).train(rows, rows[:4].copy()), expected
    )


@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("sigma", [0.3, 1.0, 4.0])
def test_the_map_fitness_equals_the_naive_index_of_the_naive_som(index, sigma):
    metric = Mahalanobis(np.array([0.3, 0.2, 1.0, 1.0]))
    fitness = MapFitness(*make_blobs(), index, side=3, sigma=sigma, epochs=3)
    points = metric.transform(fitness.rows)
    _, best_units = train_naive_som(points, points[fitness.initial_row_indices], (3, 3), fitness.som.radii)
    assert fitness(metric) == pytest.approx(
        compute_naive_indices(fitness.class_ids, best_units, (3, 3), sigma)[index]
    )


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), max_size=40))
def test_each_index_tends_to_the_unsmoothed_one_as_sigma_tends_to_zero(rows):
    classes, units = np.array([(0, 0), (0, 0), (1, 1), *rows]).T
    counts = contingency_matrix(classes, units).astype(float)
    neighborhood = np.exp(-SelfOrganizingMap((1, counts.shape[1])).grid_distances / 0.01)
    class_fractions = counts.sum(axis=1) / len(classes)
    best_f = [max(compute_f1(classes == s, units == u) for u in set(units)) for s in np.unique(classes)]
    (_, false_positives), (false_negatives, true_positives) = pair_confusion_matrix(classes, units)
    entropy = (1 - homogeneity_score(classes, units)) * -(class_fractions @ np.log(class_fractions))
    assert {name: index(counts, neighborhood) for name, index in INDICES.items()} == pytest.approx(
        {
            "wcf": class_fractions @ best_f,
            "purity": counts.max(axis=0).sum() / len(classes),
            "entropy": 1 - entropy / log(len(counts)),
            "pairwise": 2 * true_positives / (2 * true_positives + false_positives + false_negatives),
        },
        abs=1e-9,
    )


@pytest.mark.parametrize("fitness_class", [MapFitness, KMeansFitness])
@pytest.mark.parametrize("index", INDICES)
def test_the_fitness_prefers_informative_features_and_is_scale_invariant(fitness_class, index):
    fitness = fitness_class(*make_blobs(), index)
    informative, noise_only, zero = (
        Mahalanobis(np.array(scale)) for scale in ([1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0])
    )
    assert 1 >= fitness(informative) > max(fitness(noise_only), fitness(zero)) + 0.1
    assert (
        fitness(informative)
        == fitness(informative.rescale_features(2.0**200))
        == fitness(informative.rescale_features(2.0**-200))
    )
