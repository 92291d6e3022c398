"""Generates small streams with known clusters. Each is a matrix of rows, and each row's true label."""

import numpy as np


def make_centers(cluster_count, feature_count, min_distance=10.0, seed=0):
    """Return random centers, of which the two nearest are `min_distance` apart."""
    points = np.random.default_rng(seed).normal(size=(cluster_count, feature_count))
    distances = (np.linalg.norm(a - b) for i, a in enumerate(points) for b in points[:i])
    return points * min_distance / min(distances)


def sample_clusters(centers, row_count, seed=0, shares=None):
    """Draw from unit Gaussians at `centers`, which have equal probabilities unless `shares` is given."""
    rng = np.random.default_rng(seed)
    true_labels = rng.choice(len(centers), row_count, p=shares)
    return np.asarray(centers)[true_labels] + rng.normal(size=(row_count, len(centers[0]))), true_labels


def make_blobs(row_count, feature_count=4, cluster_count=3, min_distance=10.0, seed=0):
    """Draw from unit Gaussians at random centers."""
    centers = make_centers(cluster_count, feature_count, min_distance, seed)
    return sample_clusters(centers, row_count, seed + 1)
