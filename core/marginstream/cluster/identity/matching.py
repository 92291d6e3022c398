"""Gives the groups of a new partition the ids of the clusters with which they share rows."""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import BoolArray, Float64Array, IntArray
from ..numeric.groups import find_best_matching
from ..partition.semi_supervised import NamedPartition
from ..results import EventKind
from ..storage.labels import NO_CLASS
from .registry import ClusterRegistry

NEW_ROW_WEIGHT = 0.05  # Of an id that only the kernel gave: it may have been merely the nearest cluster.
MIN_OVERLAP_FRACTION = 0.25  # Of the smaller one's rows, for a group to continue a cluster.


class IdChange(NamedTuple):
    """The fields of an `Event` that matching determines."""

    kind: EventKind
    cluster: int
    other: int | None = None


class IdAssignment(NamedTuple):
    cluster_ids: IntArray
    """Each group's id."""
    changes: list[IdChange]
    next_id: int


def assign_cluster_ids(
    registry: ClusterRegistry,
    partition: NamedPartition,
    previous_ids: IntArray,
    is_new: BoolArray,
    is_novel: BoolArray,
    max_ids: int | None,
) -> IdAssignment:
    """Match the groups of `partition` to the registry's clusters, and give the other groups new ids.

    Parameters
    ----------
    previous_ids
        Each row's cluster id so far.
    is_new
        Marks the rows that arrived since the last re-seed.
    is_novel
        Marks those of them that followed a recent novelty alarm.
    max_ids
        k, if it is given. Ids then stay below it, and are reused when they run out.
    """
    groups, group_count = partition.groups, len(partition.class_ids)
    known_ids, next_id = np.array(sorted(registry.clusters), np.int64), registry.next_id
    overlap = np.zeros((group_count, len(known_ids)))
    ids: dict[int, int] = {}
    changes = []
    if len(known_ids):
        cells = groups * len(known_ids) + np.searchsorted(known_ids, previous_ids)
        np.add.at(overlap.reshape(-1), cells, np.where(is_new, NEW_ROW_WEIGHT, 1.0))
        scores, is_continuation = _score_matches(registry, partition, overlap, is_novel, max_ids)
        for group, column in zip(*find_best_matching(scores), strict=True):
            if is_continuation[group, column]:
                ids[group] = int(known_ids[column])
            elif max_ids and next_id >= max_ids:
                ids[group] = int(known_ids[column])
                changes.append(IdChange("reused", ids[group]))
    ended_columns = np.flatnonzero(~np.isin(known_ids, list(ids.values())))

    first_rows = np.full(group_count, len(groups))
    first_rows[groups[::-1]] = np.arange(len(groups))[::-1]
    additions = []
    for group in sorted(
        (group for group in range(group_count) if group not in ids), key=first_rows.__getitem__
    ):
        if max_ids is None or next_id < max_ids:
            ids[group], next_id = next_id, next_id + 1
            is_member = groups == group
            if len(known_ids) and 2 * is_new[is_member].sum() < is_member.sum():
                additions.append(IdChange("split", ids[group], int(known_ids[overlap[group].argmax()])))
            else:
                additions.append(IdChange("born", ids[group]))
        else:
            ids[group] = min(set(range(max_ids)) - set(ids.values()))
            additions.append(IdChange("reused", ids[group]))

    for column in ended_columns:
        id, successor = int(known_ids[column]), int(overlap[:, column].argmax())
        is_merged = overlap[successor, column] >= 1
        changes.append(IdChange("merged", id, ids[successor]) if is_merged else IdChange("retired", id))
    cluster_ids = np.array([ids[group] for group in range(group_count)], np.int64)
    return IdAssignment(cluster_ids, changes + additions, next_id)


def _score_matches(
    registry: ClusterRegistry,
    partition: NamedPartition,
    overlap: Float64Array,
    is_novel: BoolArray,
    max_ids: int | None,
) -> tuple[Float64Array, BoolArray]:
    """Return each match's score, and whether the group continues the cluster. Both are shaped like `overlap`.

    `overlap` has the weighted rows that each group shares with each cluster, in order of id.
    """
    records = [registry.clusters[id] for id in sorted(registry.clusters)]
    group_count, cluster_sizes = len(overlap), overlap.sum(axis=0)
    class_ids = np.array([record.class_id for record in records])
    has_same_name = (
        (partition.class_ids[:, None] == class_ids) & (class_ids != NO_CLASS) & partition.is_supervised
    )
    smaller_sizes = np.minimum(np.bincount(partition.groups, minlength=group_count)[:, None], cluster_sizes)
    is_overlapping = has_same_name | (overlap >= MIN_OVERLAP_FRACTION * smaller_sizes.clip(1e-9))
    # Of two clusters that merge, the one that has labelled more rows keeps its id.
    row_counts = np.array([record.row_count for record in records]) + 1
    scores = np.sqrt(overlap if max_ids else is_overlapping * overlap / cluster_sizes.clip(1e-9) * row_counts)
    # A group of only novel rows does not continue the cluster that it replaces, unless all groups are such.
    has_familiar_rows = np.bincount(partition.groups, ~is_novel, group_count) > 0
    is_continuation = has_same_name | is_overlapping & (has_familiar_rows | ~has_familiar_rows.any())[:, None]
    return scores + (scores.max() + 1) * group_count * has_same_name, is_continuation
