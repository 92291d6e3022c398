"""Names the clusters after labels, and lets labels define them while that predicts new labels better."""

from typing import NamedTuple

import numpy as np

from ..features.landmark_graph import LandmarkGraph
from ..features.landmarks import NEIGHBOR_COUNT
from ..limits import MAX_CLUSTERS
from ..numeric.arrays import Float32Array, Float64Array, IntArray
from ..numeric.groups import find_best_matching
from ..storage.labels import NO_CLASS, LabelStore
from ..storage.reservoir import find_newest_indices
from .label_propagation import propagate_labels

MAX_USED_LABELS = 300  # Or `USED_LABELS_PER_CLASS`, if that is more. The time is cubic in their number.
USED_LABELS_PER_CLASS = 8
PAIRS_PER_CLASS = 2  # A new label is paired with this many earlier ones per class.
EVIDENCE_HALF_LIFE = 8.0  # In labels per class.
UNLABELLED_SCORE = 0.3  # A cluster with no labelled row keeps its landmarks unless a class scores more there.
CLASS_SIZE_BONUS = 0.05  # When k is too small, a class outranks a cluster by this fraction of the rows.
SCORE_EXPONENT = 3.0  # Sharpens the class scores, so that rows well inside a class are passive.
SUPERVISION_TOLERANCE = 0.02  # Labels define the clusters unless their ARI is lower by this: they steady ids.


class LabelEvidence(NamedTuple):
    """How well the unsupervised and the supervised partition have predicted pairs of labels."""

    pair_counts: Float64Array
    """Decayed counts, with a row for each partition. The columns count the pairs with the same group
    and class, those with the same group, those with the same class, and all pairs."""
    label_count: int
    """The `LabelStore.label_count` up to which labels are included."""

    @classmethod
    def create_empty(cls) -> LabelEvidence:
        return cls(np.zeros((2, 4)), 0)

    def favors_supervision(self) -> bool:
        """Compare the two partitions' adjusted Rand indices."""
        same_both, same_group, same_class, total = self.pair_counts.T
        expected = same_group * same_class / (total + 1e-9)
        unsupervised, supervised = (same_both - expected) / ((same_group + same_class) / 2 - expected + 1e-9)
        return bool(supervised >= unsupervised - SUPERVISION_TOLERANCE)


class NamedPartition(NamedTuple):
    membership: Float64Array
    """Shape (landmarks, groups)."""
    groups: IntArray
    """Each row's group."""
    class_ids: IntArray
    """The class that names each group, or `NO_CLASS`."""
    is_supervised: bool
    """Whether labels defined the groups. A group then takes the id of the cluster with its name."""
    error_rate: float
    """On recent labels."""

    @classmethod
    def from_groups(cls, graph: LandmarkGraph, groups: IntArray) -> NamedPartition:
        """Return the partition into the rows' `groups`, with no names."""
        return cls(graph.compute_membership(groups), groups, np.full(groups.max() + 1, NO_CLASS), False, 0.0)


def apply_labels(
    graph: LandmarkGraph,
    groups: IntArray,
    labelled_points: Float32Array,
    class_ids: IntArray,
    labels: LabelStore,
    evidence: LabelEvidence,
    max_groups: int | None,
) -> tuple[NamedPartition, LabelEvidence]:
    """Return the named partition, and `evidence` with the labels that it did not yet include.

    `groups` is the unsupervised partition of the graph's rows. `labelled_points` are the rows of `labels` in
    the graph's space, oldest first, and `class_ids` their classes.
    """
    used = find_newest_indices(class_ids, max(MAX_USED_LABELS, USED_LABELS_PER_CLASS * len(labels.class_ids)))
    used_class_ids, classes = np.unique(class_ids[used], return_inverse=True)
    unsupervised, code = NamedPartition.from_groups(graph, groups), graph.encode_points(labelled_points[used])
    phi = np.zeros((len(classes), len(graph.landmarks)))
    np.add.at(phi, (np.arange(len(phi))[:, None], code.indices), code.values[:, :NEIGHBOR_COUNT])
    label_groups = (phi @ unsupervised.membership).argmax(axis=1)
    scores, predicted, weights = propagate_labels(graph, unsupervised.membership, phi, classes)
    evidence = _add_evidence(evidence, labels.label_count, classes, (label_groups, predicted))

    if not evidence.favors_supervision():
        votes = np.zeros((len(unsupervised.class_ids), len(used_class_ids)))
        np.add.at(votes, (label_groups, classes), weights + 1e-9)
        names, (rows, columns) = unsupervised.class_ids.copy(), find_best_matching(votes)
        names[rows] = np.where(votes[rows, columns] > 0, used_class_ids[columns], NO_CLASS)
        error_rate = float(weights @ (names[label_groups] != used_class_ids[classes]))
        return unsupervised._replace(class_ids=names, error_rate=error_rate), evidence

    unlabelled_groups = np.setdiff1d(np.arange(len(unsupervised.class_ids)), label_groups)
    scores = np.hstack([scores, UNLABELLED_SCORE * unsupervised.membership[:, unlabelled_groups]])
    names = np.concatenate([used_class_ids, np.full(len(unlabelled_groups), NO_CLASS)])
    kept = _select_largest_groups(graph, scores, names, max_groups or MAX_CLUSTERS)
    membership, error_rate = _sharpen_scores(scores[:, kept]), float(weights @ (predicted != classes))
    return NamedPartition(membership, graph.assign_rows(membership), names[kept], True, error_rate), evidence


def _select_largest_groups(
    graph: LandmarkGraph, scores: Float64Array, class_ids: IntArray, count: int
) -> IntArray:
    """Return the sorted indices of at most `count` columns of `scores` that win the most rows."""
    sizes = np.bincount(graph.assign_rows(scores), minlength=len(class_ids))
    priorities = sizes + (class_ids != NO_CLASS) * len(graph.points) * CLASS_SIZE_BONUS
    kept = np.sort(np.argsort(-priorities, kind="stable")[:count])
    return kept[sizes[kept] > 0] if sizes[kept].any() else kept


def _sharpen_scores(scores: Float64Array) -> Float64Array:
    """Convert each landmark's scores to fractions that sum to 1, after raising its best to at least 0.1."""
    scores = np.maximum(scores - np.minimum(scores.max(axis=1, keepdims=True) - 0.1, 0), 0) ** SCORE_EXPONENT
    return scores / scores.sum(axis=1, keepdims=True)


def _add_evidence(
    evidence: LabelEvidence, label_count: int, classes: IntArray, partitions: tuple[IntArray, IntArray]
) -> LabelEvidence:
    """Pair each new label with some earlier ones, and count how each of the two `partitions` groups them."""
    new_count = min(label_count - evidence.label_count, len(classes))
    lags = np.arange(len(classes) - new_count, len(classes))[:, None] - np.arange(len(classes))
    later, earlier = np.nonzero((lags > 0) & (lags <= PAIRS_PER_CLASS * (classes.max() + 1)))
    later += len(classes) - new_count
    same_class = classes[later] == classes[earlier]
    counts = [
        [(same_group & same_class).sum(), same_group.sum(), same_class.sum(), len(same_class)]
        for same_group in (groups[later] == groups[earlier] for groups in partitions)
    ]
    decay = 0.5 ** (new_count / EVIDENCE_HALF_LIFE / max(classes.max() + 1, 5))
    return LabelEvidence(evidence.pair_counts * decay + counts, label_count)
