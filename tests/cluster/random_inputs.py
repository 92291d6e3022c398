"""Random inputs for the property tests that compare kernels with their naive twins."""

import numpy as np
from hypothesis import strategies as st

from marginstream.cluster.features.landmark_graph import LandmarkGraph

seeds = st.integers(0, 2**32 - 1)


def draw_float32(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def draw_edge_weights(rng, node_count):
    """Return a symmetric matrix of positive weights that span several orders of magnitude."""
    weights = rng.lognormal(sigma=2, size=(node_count, node_count))
    return weights + weights.T


def build_graph(points, max_landmarks, rng):
    points = points.astype(np.float32)
    return LandmarkGraph.from_points(points, np.eye(points.shape[1], dtype=np.float32), max_landmarks, rng)


def densify_code(graph):
    """Return Z, the sparse codes of the graph's rows as a matrix with shape (rows, landmarks)."""
    indices, values, _ = graph.code
    Z = np.zeros((len(indices), len(graph.landmarks)))
    np.add.at(Z, (np.arange(len(Z))[:, None], indices), values[:, : indices.shape[1]])
    return Z
