"""Closed-form metrics, which are the warm starts of a search.

Each function takes rows `X` of shape (n_rows, n_features) and their labels `y`, and returns a metric in the
units of `X`. NaN is a missing value, and None is a missing label. With few rows, each metric shrinks towards
plain standardisation. A constant feature gets weight 0.
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .labelled_data import LabelledData, Labels, compute_class_means, standardize_labelled_rows
from .mahalanobis import Floats, Mahalanobis

# The degrees of freedom at which the prior on the within-class variance has the weight of half a row.
PRIOR_HALF_WEIGHT_DOF = 4.0
# Keeps the correlation matrix invertible when one feature duplicates another.
MIN_SHRINKAGE = 1e-3
# A smaller between-class variance, in standardised units, is rounding error.
MIN_BETWEEN_CLASS_VARIANCE = 1e-9
# Whitening has one component per feature, which is slow and noisy with more features than this.
MAX_WHITENING_FEATURES = 64


class _ClassScatter:
    """The within-class and between-class scatter of standardised rows, and the metrics that they give."""

    def __init__(self, data: LabelledData) -> None:
        rows, class_ids, spread = data
        class_sizes, class_means = np.bincount(class_ids), compute_class_means(rows, class_ids)
        self.row_count, self.class_count = len(rows), len(class_sizes)
        self.degrees_of_freedom = dof = self.row_count - self.class_count
        self.residuals = rows - class_means[class_ids]
        self.weighted_means = class_means * np.sqrt(class_sizes / self.row_count)[:, None]
        """B, of shape (n_classes, n_features), where B'B is the between-class covariance."""
        # A pseudo-observation with the total variance, 1, keeps a small sample's variance away from 0.
        prior_weight = PRIOR_HALF_WEIGHT_DOF / (PRIOR_HALF_WEIGHT_DOF + dof)
        self.within_variance = ((self.residuals**2).sum(axis=0) + prior_weight) / (dof + prior_weight)
        is_varying = rows.any(axis=0)
        self.inverse_spread = (is_varying if is_varying.any() else 1.0) / spread
        """Converts original units to standardised ones. It is 0 for a constant feature, unless all are."""

    @cached_property
    def whitening_matrix(self) -> Floats:
        """W with W S W' = I, where S is the within-class covariance with shrunk correlations."""
        z = self.residuals / np.sqrt(self.within_variance)
        dof = max(self.degrees_of_freedom, 1)
        correlation = z.T @ z / dof
        # Schäfer and Strimmer (2005): the shrinkage is sum Var(r_ij) / sum r_ij^2, off the diagonal.
        sampling_variance = np.maximum((z**2).T @ z**2 / dof - correlation**2, 1 / dof) / dof
        np.fill_diagonal(correlation, 0.0)
        np.fill_diagonal(sampling_variance, 0.0)
        squared_norm = (correlation**2).sum()
        shrinkage = (
            np.clip(sampling_variance.sum() / squared_norm, MIN_SHRINKAGE, 1.0) if squared_norm else 1.0
        )
        eigenvalues, eigenvectors = np.linalg.eigh((1 - shrinkage) * correlation + np.eye(len(correlation)))
        inverse_root = (eigenvectors / np.sqrt(np.maximum(eigenvalues, shrinkage))) @ eigenvectors.T
        return inverse_root / np.sqrt(self.within_variance)

    def fit_standardization(self) -> Mahalanobis:
        return Mahalanobis(scale=self.inverse_spread)

    def fit_fisher_weights(self) -> Mahalanobis:
        between_variance = (self.weighted_means**2).sum(axis=0)
        # The prior is in proportion to the fraction of variance that random labels would explain.
        prior = self.class_count / self.row_count * between_variance.mean()
        explained_variance = between_variance + prior + MIN_BETWEEN_CLASS_VARIANCE
        return Mahalanobis(scale=np.sqrt(explained_variance / self.within_variance) * self.inverse_spread)

    def fit_whitening(self) -> Mahalanobis:
        return Mahalanobis(components=self.whitening_matrix * self.inverse_spread)

    def fit_lda(self, diagonal_scale: float = 0.0) -> Mahalanobis:
        whitened_means = self.weighted_means @ self.whitening_matrix.T
        _, singular_values, directions = np.linalg.svd(whitened_means, full_matrices=False)
        directions = directions[singular_values**2 > MIN_BETWEEN_CLASS_VARIANCE]
        if len(directions) == 0:
            return self.fit_standardization()
        scale = (
            diagonal_scale / np.sqrt(self.within_variance) * self.inverse_spread if diagonal_scale else None
        )
        return Mahalanobis(scale, directions @ self.whitening_matrix * self.inverse_spread)


def fit_fisher_weights(X: ArrayLike, y: Labels) -> Mahalanobis:
    """A diagonal metric that weights each standardised feature by its between- to within-class variance."""
    return _ClassScatter(standardize_labelled_rows(X, y)).fit_fisher_weights()


def fit_whitening(X: ArrayLike, y: Labels) -> Mahalanobis:
    """The metric under which the within-class covariance is I: shrunk RCA (Bar-Hillel et al., 2003)."""
    return _ClassScatter(standardize_labelled_rows(X, y)).fit_whitening()


def fit_lda(X: ArrayLike, y: Labels, diagonal_scale: float = 0.0) -> Mahalanobis:
    """Shrunk linear discriminant analysis: at most n_classes - 1 components, the most discriminative first.

    A positive `diagonal_scale` adds a diagonal part, in which one within-class standard deviation of each
    feature has that length. A class that has no label yet can then still be separated.
    """
    return _ClassScatter(standardize_labelled_rows(X, y)).fit_lda(diagonal_scale)


def guesses(X: ArrayLike, y: Labels) -> dict[str, Mahalanobis]:
    """All the closed-form metrics by name, from one computation of the class scatter.

    >>> list(guesses([[0, 1], [1, 3], [8, 2], [9, 1]], ["a", "a", "b", "b"]))
    ['lda', 'fisher', 'standardised', 'whitening']

    With more than 64 features, "whitening" is left out.
    """
    scatter = _ClassScatter(standardize_labelled_rows(X, y))
    metrics = {
        "lda": scatter.fit_lda(),
        "fisher": scatter.fit_fisher_weights(),
        "standardised": scatter.fit_standardization(),
    }
    if len(scatter.inverse_spread) <= MAX_WHITENING_FEATURES:
        metrics["whitening"] = scatter.fit_whitening()
    return metrics
