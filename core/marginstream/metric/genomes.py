"""Encodings of a metric as a vector of bounded genes, which an optimiser can search."""

import numpy as np
from numpy.typing import NDArray

from .mahalanobis import Floats, Mahalanobis

# A full matrix then has 5,050 genes, which is far more than any budget can optimise.
MAX_FULL_MATRIX_FEATURES = 100
# A repaired row meets the constraint with equality, up to rounding error.
FEASIBILITY_TOLERANCE = 1e-12
# A gene at its bound multiplies or divides a weight by e^2, which is about 7.4.
MAX_LOG_SCALE = 2.0
# Shears take one gene for each ordered pair of components, so only this many leading ones have them.
MAX_SHEARED_COMPONENTS = 8


class MatrixGenome:
    """The entries of a diagonally dominant matrix M, which applies to the features divided by `spread`.

    The genes are the diagonal, in [0, 1], and then the upper triangle row by row, in [-1, 1]. The constraint
    ``m_ii >= sum_{j != i} |m_ij|`` makes M positive semi-definite. Every method but `decode` and `encode`
    takes genes of shape (..., n_genes).

    Parameters
    ----------
    spread
        Each feature's standard deviation, of shape (n_features,).
    full
        Whether M has off-diagonal entries. A full matrix takes at most 100 features.

    Examples
    --------
    >>> genome = MatrixGenome(np.ones(2), full=True)
    >>> genome.repair(np.array([[1.0, 0.5, -0.8]]))
    array([[ 1. ,  0.5, -0.5]])

    References
    ----------
    Megano, Fukui, Ono, Numao and Nakayama. Fitness Landscape Visualization in Distance Metric Learning
    based on Global Cluster Validity Measure.
    """

    def __init__(self, spread: Floats, full: bool) -> None:
        self.spread, self.full, self.n_features = spread, full, len(spread)
        if full and len(spread) > MAX_FULL_MATRIX_FEATURES:
            raise ValueError(
                f"a full matrix takes at most {MAX_FULL_MATRIX_FEATURES} features, got {len(spread)}; "
                "set matrix to lowrank or diagonal"
            )
        self.off_diagonal_indices = np.array(np.triu_indices(len(spread) if full else 0, 1))
        """The row and the column in M of each off-diagonal gene, of shape (2, n_genes - n_features)."""
        self.lower = np.concatenate([np.zeros(len(spread)), -np.ones(self.off_diagonal_indices.shape[1])])
        self.upper = np.ones_like(self.lower)
        # incidence[g, i] is 1 if row i of the symmetric M contains the off-diagonal gene g.
        is_in_row = self.off_diagonal_indices[:, :, None] == np.arange(len(spread))
        self._incidence = is_in_row.sum(axis=0, dtype=np.float64)

    def is_feasible(self, genes: Floats) -> NDArray[np.bool_]:
        """Whether M is diagonally dominant with a diagonal of at most 1. The result has the shape (...)."""
        diagonal = genes[..., : self.n_features]
        is_dominant = self._sum_off_diagonal(genes) <= diagonal + FEASIBILITY_TOLERANCE
        return np.all(is_dominant & (diagonal <= 1 + FEASIBILITY_TOLERANCE), axis=-1)

    def repair(self, genes: Floats) -> Floats:
        """Clip the genes to their bounds, and multiply each m_ij by the smaller factor of rows i and j.

        The factor of row i is ``min(1, m_ii / sum_{j != i} |m_ij|)``. The rule printed in the paper rescales
        the diagonal instead, which leaves most matrices indefinite.
        """
        genes = np.clip(genes, self.lower, self.upper)
        diagonal, row_sums = genes[..., : self.n_features], self._sum_off_diagonal(genes)
        row_factors = np.divide(diagonal, row_sums, out=np.ones_like(row_sums), where=row_sums > diagonal)
        genes[..., self.n_features :] *= row_factors[..., self.off_diagonal_indices].min(axis=-2)
        return genes

    def decode(self, genes: Floats) -> Mahalanobis:
        """The metric, in the original units, for feasible genes of shape (n_genes,)."""
        diagonal = np.maximum(genes[: self.n_features], 0.0)
        if not self.full:
            return Mahalanobis(scale=np.sqrt(diagonal) / self.spread)
        matrix = np.diag(diagonal)
        row_indices, column_indices = self.off_diagonal_indices
        matrix[column_indices, row_indices] = genes[self.n_features :]
        # eigh reads only the lower triangle and, unlike a Cholesky factorisation, accepts a singular M.
        eigenvalues, eigenvectors = np.linalg.eigh(matrix)
        return Mahalanobis(components=(eigenvectors * np.sqrt(np.maximum(eigenvalues, 0.0))).T / self.spread)

    def encode(self, metric: Mahalanobis) -> Floats:
        """The genes of the metric's matrix, scaled so that the largest entry is 1, and then repaired."""
        matrix = metric.rescale_features(self.spread).matrix
        genes = np.concatenate([matrix.diagonal(), matrix[*self.off_diagonal_indices]])
        return self.repair(genes / (genes.max() or 1.0))

    def _sum_off_diagonal(self, genes: Floats) -> Floats:
        """``sum_{j != i} |m_ij|`` for each row i of M, of shape (..., n_features)."""
        return np.abs(genes[..., self.n_features :]) @ self._incidence


class LowRankGenome:
    """A perturbation of a given metric, with a number of genes that is linear in the number of features.

    Each gene is in [-1, 1], and all zeros decode to `base_metric`. Any genes give a valid metric with the
    same array shapes, so there is no repair. The genes are, in order:

    - the log factor of each entry of ``scale``, and one for all of ``scale`` relative to ``components``;
    - the log factor of each component;
    - the shear between each ordered pair of the leading components;
    - the two vectors of a rank-one update of the leading components, which can add any feature to them.

    Parameters
    ----------
    base_metric
        The metric to perturb. A part that it lacks has no genes.
    spread
        Each feature's standard deviation, of shape (n_features,). It is the unit of the rank-one update.

    Examples
    --------
    >>> genome = LowRankGenome(Mahalanobis(scale=np.ones(2)), spread=np.ones(2))
    >>> genome.decode(np.array([0.0, 0.5])).scale.round(2)
    array([1.  , 2.72])
    """

    def __init__(self, base_metric: Mahalanobis, spread: Floats) -> None:
        self.base_metric = base_metric
        has_scale, feature_count = base_metric.scale is not None, base_metric.n_features
        block_sizes = [feature_count if has_scale else 0]
        if base_metric.components is not None:
            rank = len(base_metric.components)
            self._leading_count = leading_count = min(rank, MAX_SHEARED_COMPONENTS)
            self._shear_mask = ~np.eye(leading_count, dtype=bool)
            self._leading_norms = np.linalg.norm(base_metric.components[:leading_count] * spread, axis=1)
            self._update_units = 1 / np.sqrt(feature_count) / spread
            shear_count = leading_count * (leading_count - 1)
            block_sizes += [int(has_scale), rank, shear_count, leading_count, feature_count]
        block_ends = np.cumsum(block_sizes)
        self._blocks = [slice(end - size, end) for size, end in zip(block_sizes, block_ends, strict=True)]
        self.upper = np.ones(block_ends[-1])
        self.lower = -self.upper

    def decode(self, genes: Floats) -> Mahalanobis:
        """The metric for genes of shape (n_genes,)."""
        scale, components = self.base_metric.scale, self.base_metric.components
        scale_genes, *component_blocks = (genes[block] for block in self._blocks)
        if components is not None:
            shared_scale_gene, component_genes, shear_genes, update_weights, update_direction = (
                component_blocks
            )
            scale_genes = scale_genes + shared_scale_gene.sum()  # That block is empty without a scale.
            shear = np.eye(self._leading_count)
            shear[self._shear_mask] = shear_genes / np.sqrt(self._leading_count)
            leading = shear @ components[: self._leading_count]
            leading += np.outer(update_weights * self._leading_norms, update_direction * self._update_units)
            components = np.vstack([leading, components[self._leading_count :]])
            components *= np.exp(MAX_LOG_SCALE * component_genes)[:, None]
        if scale is not None:
            scale = scale * np.exp(MAX_LOG_SCALE * scale_genes)
        return Mahalanobis(scale, components, self.base_metric.features)
