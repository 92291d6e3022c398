"""Unsupervised feature weights: a feature is noise if it is unimodal and independent of all others."""

import numpy as np

from ..numeric.arrays import Float32Array, Float64Array, IntArray

MAX_REFERENCE_FEATURES = 256  # Each feature is compared with at most this many, to bound the time.
FULL_WEIGHT_SCORE = 2.0  # Standard errors beyond the null's maximum, at which a feature gets weight 1.
POOLED_NULL_SCORE = 2.5  # The pooled z-score that about one noise feature in a hundred reaches.
BIN_COUNT = 12  # Of the histogram that tests for several modes.
MIN_WEIGHT = 0.03  # Too small to blur a cluster, and above 0, so that a large change is still detected.


def estimate_relevance(rows: Float32Array) -> Float64Array:
    """Return a weight from `MIN_WEIGHT` to 1 for each feature. All are 1 if none is clearly relevant."""
    scores = np.maximum(_score_dependence(rows), _score_multimodality(rows))
    weights = np.clip(scores / FULL_WEIGHT_SCORE, MIN_WEIGHT, 1).astype(np.float64)
    return weights if weights.max() == 1 else np.ones_like(weights)


def _score_dependence(rows: Float32Array) -> Float64Array:
    """Score each feature's correlation with others, in standard errors beyond what the null reaches."""
    row_count, feature_count = rows.shape
    # The squares reveal a ring. Clipping keeps a few outliers from creating a correlation.
    values = _standardize_columns(_standardize_columns(rows).clip(-3, 3))
    terms = np.hstack([values, _standardize_columns(values * values)])
    references = np.linspace(0, feature_count - 1, min(feature_count, MAX_REFERENCE_FEATURES)).astype(np.intp)
    products = np.abs(terms.T @ terms[:, np.append(references, references + feature_count)])
    products = products.reshape(2, feature_count, 2, -1)
    products[:, references, :, np.arange(len(references))] = 0
    null_maximum = np.sqrt(2 * np.log(4 * len(references))) + 0.5
    strongest = products.max(axis=(0, 2, 3)) / np.sqrt(row_count) - null_maximum
    return np.maximum(
        strongest, _score_pooled_correlations(products[0, :, 0] / row_count, references, row_count)
    )


def _score_pooled_correlations(
    correlations: Float32Array, references: IntArray, row_count: int
) -> Float64Array:
    """Chi-squared test on each feature's many weak `correlations`, with Fisher's normal approximation."""
    squares, reference_count = correlations * correlations, len(references)
    # Correlated reference features count as fewer degrees of freedom.
    freedom = reference_count**2 / (reference_count + squares[references].sum())
    chi_squared = row_count * squares.sum(axis=1) * freedom / reference_count
    return np.sqrt(2 * chi_squared) - np.sqrt(2 * freedom - 1) - POOLED_NULL_SCORE


def _score_multimodality(rows: Float32Array) -> Float64Array:
    """Score the deepest valley in each feature's histogram, in standard errors beyond the null."""
    low, high = np.quantile(rows[:200], [0.01, 0.99], axis=0)
    bins = ((rows - low) * (BIN_COUNT / (high - low + 1e-30))).clip(-1, BIN_COUNT).astype(np.intp) + 1
    cells = bins + (BIN_COUNT + 2) * np.arange(rows.shape[1])
    counts = np.bincount(cells.ravel(), minlength=(BIN_COUNT + 2) * rows.shape[1]).reshape(-1, BIN_COUNT + 2)
    roots = np.sqrt(counts[:, 1:-1])  # The square root stabilizes the variance of a Poisson count.
    left_peaks = np.maximum.accumulate(roots, axis=1)
    right_peaks = np.maximum.accumulate(roots[:, ::-1], axis=1)[:, ::-1]
    return np.sqrt(2) * (0.8 * np.minimum(left_peaks, right_peaks) - roots).max(axis=1) - 2


def _standardize_columns(rows: Float32Array) -> Float32Array:
    centered = rows - rows.mean(axis=0)
    return centered / (np.sqrt(np.einsum("ij,ij->j", centered, centered) / len(rows)) + np.float32(1e-12))
