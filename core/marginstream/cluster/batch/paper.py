"""The algorithm of Yamamoto and Masuyama: two clusters, raw features and no bias term."""

from dataclasses import dataclass

import numpy as np

from ..numeric.arrays import Float64Array
from .feature_maps import compute_gaussian_kernel
from .margins import run_epoch
from .settings import TableSettings

MAX_GAUSSIAN_ROWS = 10_000  # Their Gram matrix takes 800 MB.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-100, 1e100  # Beyond these, sums of squared raw values may leave float64.


@dataclass(frozen=True)
class PaperModel:
    weights: Float64Array
    """Shape (2, features or support rows). The paper's w is the first row minus the second."""
    objective: float
    """``|w|^2 / 2 + C mean(hinge loss)``."""
    support_rows: Float64Array | None
    """With the Gaussian kernel, the rows whose dual coefficients are the weights."""
    sigma: float

    def compute_scores(self, rows: Float64Array) -> Float64Array:
        """Return the scores of raw rows, with shape (rows, 2)."""
        if self.support_rows is None:
            return rows @ self.weights.T
        return compute_gaussian_kernel(rows, self.support_rows, self.sigma) @ self.weights.T


def compute_box_diagonal(rows: Float64Array) -> float:
    """Return the paper's D: the length of the diagonal of the rows' bounding box."""
    return float(np.linalg.norm(np.ptp(rows, axis=0)))


def fit_paper_model(rows: Float64Array, settings: TableSettings, rng: np.random.Generator) -> PaperModel:
    """Train each candidate from w = 0, and return the one with the lowest objective.

    `C` defaults to 1, and `sigma` to 2D. Missing values, extreme values or too many rows raise ValueError.
    """
    is_dual, C = settings.is_gaussian, float(settings.C or 1)
    _check_rows(rows, is_dual)
    sigma = settings.sigma or 2 * compute_box_diagonal(rows) or 1.0
    phi = compute_gaussian_kernel(rows, rows, sigma) if is_dual else np.require(rows, requirements=["C", "W"])
    feature_sum = phi.sum(axis=0)
    candidates = []
    for _ in range(settings.n_candidates):
        weights, cluster_mass = np.zeros((2, phi.shape[1])), np.zeros(2)
        for _ in range(settings.n_epochs):
            run_epoch(phi, rng.permutation(len(phi)), weights, feature_sum, cluster_mass, C, 1.0, is_dual)
        w = weights[0] - weights[1]
        margins = phi @ w
        squared_norm = w @ (margins if is_dual else w)
        candidates.append((squared_norm / 2 + C * np.maximum(0, 1 - abs(margins)).mean(), weights))
    objective, weights = min(candidates, key=lambda candidate: candidate[0])
    return PaperModel(weights, float(objective), rows.copy() if is_dual else None, sigma)


def _check_rows(rows: Float64Array, is_dual: bool) -> None:
    magnitude = np.abs(rows).max()
    if np.isnan(magnitude):
        requirement = f"no missing values, got {np.isnan(rows).sum():,}"
    elif magnitude and not MIN_MAGNITUDE < magnitude < MAX_MAGNITUDE:
        requirement = (
            f"the largest absolute value to be between {MIN_MAGNITUDE} and {MAX_MAGNITUDE}, "
            f"got {magnitude:.3g}"
        )
    elif is_dual and len(rows) > MAX_GAUSSIAN_ROWS:
        requirement = f"at most {MAX_GAUSSIAN_ROWS:,} rows with the Gaussian kernel, got {len(rows):,}"
    else:
        return
    raise ValueError(f"search='paper' requires {requirement}; search='evolve' has no such limit")
