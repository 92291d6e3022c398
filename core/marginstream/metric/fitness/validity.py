"""External cluster validity indices, smoothed over the neighbouring units of a map (Fukui and Numao, 2012).

Each takes ``counts[s, j]``, the number of rows of class s in unit j, and the smoothing weights
``neighborhood[i, j] = exp(-r_ij / sigma)``, where r_ij is the grid distance. It returns a score from 0 to 1,
and higher is better. With the identity matrix as `neighborhood`, which is the limit as sigma goes to 0, each
is the ordinary, unsmoothed index.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from marginstream.metric.mahalanobis import Floats
from marginstream.metric.validation import check_choice

ValidityIndex = Callable[[Floats, Floats], float]

# Added to denominators and to the arguments of logarithms, so that 0 / 0 and 0 log 0 give 0.
EPSILON = float(np.finfo(np.float64).tiny)


def compute_contingency_table(
    class_ids: NDArray[np.integer], unit_indices: NDArray[np.integer], shape: tuple[int, int]
) -> Floats:
    """The number of rows for each class and unit. `shape` is (n_classes, n_units)."""
    counts = np.bincount(class_ids * shape[1] + unit_indices, minlength=shape[0] * shape[1])
    return counts.reshape(shape).astype(np.float64)


def compute_class_f_measure(counts: Floats, neighborhood: Floats) -> float:
    """wCF: the mean over classes, weighted by class size, of the best F-measure of any unit."""
    smoothed, class_sizes = counts @ neighborhood, counts.sum(axis=1)
    # F = 2PR / (P + R), with P = smoothed / (the unit's smoothed size) and R = smoothed / (the class's size).
    half_f = smoothed / (smoothed.sum(axis=0) + class_sizes[:, None] + EPSILON)
    return float(2 * (class_sizes @ half_f.max(axis=1)) / class_sizes.sum())


def compute_purity(counts: Floats, neighborhood: Floats) -> float:
    """The fraction of the smoothed counts that belongs to each unit's majority class."""
    smoothed = counts @ neighborhood
    return float(smoothed.max(axis=0).sum() / smoothed.sum())


def compute_entropy_score(counts: Floats, neighborhood: Floats) -> float:
    """``1 - H(class | unit) / log(n_classes)``, from the smoothed counts."""
    smoothed = counts @ neighborhood
    class_probabilities = smoothed / (smoothed.sum(axis=0) + EPSILON)
    conditional_entropy = -(smoothed * np.log(class_probabilities + EPSILON)).sum() / smoothed.sum()
    return float(1 - conditional_entropy / np.log(max(len(counts), 2)))


def compute_pairwise_f_measure(counts: Floats, neighborhood: Floats) -> float:
    """The F-measure over pairs of rows. A pair in units i and j is in one cluster with weight h_ij."""
    class_sizes, unit_sizes = counts.sum(axis=1), counts.sum(axis=0)
    row_count = class_sizes.sum()  # Subtracted from each sum, to exclude the pair of a row with itself.
    true_positive_pairs = ((counts @ neighborhood) * counts).sum() - row_count
    same_cluster_pairs = unit_sizes @ neighborhood @ unit_sizes - row_count
    same_class_pairs = class_sizes @ class_sizes - row_count
    return float(2 * true_positive_pairs / (same_cluster_pairs + same_class_pairs + EPSILON))


INDICES: dict[str, ValidityIndex] = {
    "wcf": compute_class_f_measure,
    "purity": compute_purity,
    "entropy": compute_entropy_score,
    "pairwise": compute_pairwise_f_measure,
}


def get_validity_index(name: str) -> ValidityIndex:
    """The function in `INDICES` with this name. Raises `ValueError` for any other name."""
    check_choice("index", name, INDICES)
    return INDICES[name]
