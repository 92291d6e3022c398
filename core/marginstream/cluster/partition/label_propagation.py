"""Propagates labels over the landmarks by Gaussian process regression, with the clusters in its kernel."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..features.landmark_graph import LandmarkGraph
from ..numeric.arrays import Float64Array, IntArray

CLUSTER_KERNEL_WEIGHTS = (0.1, 3.0)  # Candidates for the same-cluster kernel's weight. The graph's is 1.
LABEL_HALF_LIVES = (np.inf, 30.0, 5.0)  # Candidates, in labels per class.
DIFFUSION = 0.98  # The damping factor of the graph kernel. Nearer to 1, a label spreads further.
NOISE_VARIANCE = 0.5  # Of a label, so that one wrong label moves a boundary only a little.
VALIDATION_HALF_LIFE = 10.0  # In labels per class, for a label's weight in choosing among the candidates.
NARROW_KERNEL_WIDTH = 0.1  # Squared, relative to the wide kernel's. It separates classes that touch.


class Propagation(NamedTuple):
    scores: Float64Array
    """Shape (landmarks, classes)."""
    prequential_classes: IntArray
    """Each labelled row's class, as predicted from the labels before it."""
    validation_weights: Float64Array
    """Each labelled row's weight in an error rate. They favor new labels, and sum to 1."""


def propagate_labels(
    graph: LandmarkGraph, membership: Float64Array, phi: Float64Array, classes: IntArray
) -> Propagation:
    """Fit each candidate kernel, and return the one with the lowest prequential loss.

    `membership` has shape (landmarks, clusters), and `phi` (labelled rows, landmarks), oldest row first.
    """
    targets = np.eye(classes.max() + 1)[classes]
    ages = np.arange(len(phi))[::-1] / targets.shape[1]
    validation_weights = 0.5 ** (ages / VALIDATION_HALF_LIFE)
    validation_weights /= validation_weights.sum()
    graph_cross, cluster_cross = _compute_graph_kernel(graph) @ phi.T, membership @ (phi @ membership).T
    graph_gram, cluster_gram, lags = phi @ graph_cross, phi @ cluster_cross, np.abs(ages - ages[:, None])
    candidates = []
    for half_life in LABEL_HALF_LIVES:
        decay = np.exp2(lags * (-1 / half_life))
        for cluster_weight in CLUSTER_KERNEL_WEIGHTS:
            covariance = (graph_gram + cluster_weight * cluster_gram) * decay + NOISE_VARIANCE * np.eye(
                len(phi)
            )
            lower = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
            whitened = lapack.dtrtrs(lower, targets, lower=True)[0]
            residuals = whitened * lower.diagonal()[:, None]  # Cholesky gives the one-step-ahead residuals.
            predicted = (targets - residuals).argmax(axis=1)
            coefficients = lapack.dtrtrs(lower, whitened, lower=True, trans=1)[0] * decay[-1, :, None]
            loss = validation_weights @ ((residuals**2).sum(axis=1) + (predicted != classes))
            scores = (graph_cross + cluster_weight * cluster_cross) @ coefficients
            candidates.append((loss, Propagation(scores, predicted, validation_weights)))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _compute_graph_kernel(graph: LandmarkGraph) -> Float64Array:
    """Return the landmarks' prior covariance: a normalized diffusion kernel plus two Gaussian kernels."""
    inverse_root = 1 / np.sqrt(graph.affinity.sum(axis=1) + 1e-30)
    damped = DIFFUSION * graph.affinity * inverse_root * inverse_root[:, None]
    diffusion = np.linalg.inv(np.eye(len(inverse_root)) - damped)
    norms = np.sqrt(diffusion.diagonal())
    distances = graph.squared_distances / (graph.squared_distances.mean() + 1e-30)
    return diffusion / norms / norms[:, None] + np.exp(-distances) + np.exp(-distances / NARROW_KERNEL_WIDTH)
