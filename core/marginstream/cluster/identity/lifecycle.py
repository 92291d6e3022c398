"""Applies a re-seed to the registry: births, merges, names, retirements, returns and share ranges."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..drift.detector import RECURRENCE_MEMORY_ROWS
from ..drift.schedule import MAX_INTERVAL_ROWS, MIN_INTERVAL_ROWS
from ..features.columns import FeatureNames
from ..features.profile import compute_robust_mean, find_largest_shifts
from ..features.scaling import Scaling
from ..numeric.arrays import Float32Array, Float64Array, IntArray
from ..storage.reservoir import RowSample
from .matching import IdAssignment
from .registry import ClusterRecord, ClusterRegistry

MAX_RETIRED_CLUSTERS = 12  # With k left out, this many keep their rows, and so can return with their ids.
MIN_EXPECTED_ROWS = 20  # A cluster retires only once this many of its rows were expected and did not come.
MIN_RETURN_ROWS = 10  # Between two re-seeds, for a retired cluster to become active again.
RETURN_THRESHOLD_FACTOR = 4  # On its inactivity threshold, so that a periodic cluster stops raising events.


class GroupSummary(NamedTuple):
    """The groups of a new partition. The first five fields have an entry per group."""

    cluster_ids: list[int]
    class_ids: IntArray
    scaled_centers: Float32Array
    sizes: Float64Array
    new_row_counts: Float64Array
    """The rows that arrived since the last re-seed."""
    feature_names: FeatureNames
    scaling: Scaling
    scaled_deviations: Float32Array

    def describe_cluster(
        self, registry: ClusterRegistry, id: int, other: int | None = None
    ) -> dict[Hashable, float]:
        """Return an event's features: how cluster `id` differs from `other`, or else from the overall mean.

        An `id` that is not among the groups must be the registry's last removed cluster.
        """
        if id in self.cluster_ids:
            center = self.scaled_centers[self.cluster_ids.index(id)]
        else:
            center = self.scaling.transform(registry.removed[-1].center[None])[0]
        reference = self.scaled_centers[self.cluster_ids.index(other)] if other in self.cluster_ids else 0
        return find_largest_shifts(self.feature_names, center - reference, self.scaled_deviations)


def drop_oldest_retired(registry: ClusterRegistry, rows: RowSample) -> RowSample:
    """Return `rows` without those of the retired clusters beyond the `MAX_RETIRED_CLUSTERS` most recent."""
    retired = [id for id, record in registry.clusters.items() if not record.is_active]
    if len(retired) <= MAX_RETIRED_CLUSTERS:
        return rows
    retired.sort(key=lambda id: -registry.clusters[id].last_seen_row)
    return rows.select_rows(~np.isin(rows.group_ids, retired[MAX_RETIRED_CLUSTERS:]))


def count_rows_until_retirement(registry: ClusterRegistry, row_count: int) -> int:
    """Return the rows until the first inactive cluster is due to retire, within the schedule's limits."""
    due_rows = [
        record.last_seen_row + record.inactivity_threshold_rows + 1
        for record in registry.clusters.values()
        if record.is_active and (row_count - record.last_seen_row) * record.max_share > MIN_EXPECTED_ROWS
    ]
    return max(min(due_rows) - row_count, MIN_INTERVAL_ROWS) if due_rows else MAX_INTERVAL_ROWS


def apply_id_changes(
    registry: ClusterRegistry,
    assignment: IdAssignment,
    groups: GroupSummary,
    retained: RowSample,
    row_count: int,
) -> ClusterRegistry:
    """Remove the clusters whose ids ended or were reused, add the new ones, and log an event for each change.

    `retained` has the rows under their previous ids. The first partition of a stream raises no events.
    """
    is_first = not registry.clusters
    for kind, id, other in assignment.changes:
        was_active = id not in registry.clusters or registry.clusters[id].is_active
        if id in registry.clusters:
            registry = registry.remove_cluster(
                id, compute_robust_mean(retained.values[retained.group_ids == id])
            )
        if not is_first and (was_active or kind != "retired"):
            registry = registry.add_event(
                row_count, kind, id, other, groups.describe_cluster(registry, id, other)
            )
    clusters, has_new_meaning = dict(registry.clusters), False
    for id, class_id, size in zip(groups.cluster_ids, groups.class_ids.tolist(), groups.sizes, strict=True):
        if id not in clusters or clusters[id].class_id != class_id:
            record = clusters.get(id) or ClusterRecord(row_count, row_count=int(size) if is_first else 0)
            clusters[id], has_new_meaning = replace(record, class_id=class_id), True
    id_version = registry.id_version + has_new_meaning
    return replace(registry, clusters=clusters, next_id=assignment.next_id, id_version=id_version)


def update_activity(registry: ClusterRegistry, groups: GroupSummary, row_count: int) -> ClusterRegistry:
    """Retire the clusters that have had no rows for too long, and reactivate those whose rows are back."""
    clusters = dict(registry.clusters)
    for id, new_row_count in zip(groups.cluster_ids, groups.new_row_counts, strict=True):
        record = clusters[id]
        threshold = max(record.inactivity_threshold_rows, MIN_EXPECTED_ROWS / max(record.max_share, 1e-9))
        if record.is_active and row_count - record.last_seen_row > threshold:
            clusters[id] = replace(record, is_active=False)
            registry = registry.add_event(
                row_count, "retired", id, None, groups.describe_cluster(registry, id)
            )
        elif not record.is_active and record.recent_row_count >= MIN_RETURN_ROWS and new_row_count:
            raised_threshold = RETURN_THRESHOLD_FACTOR * record.inactivity_threshold_rows
            clusters[id] = replace(record, is_active=True, inactivity_threshold_rows=raised_threshold)
            registry = registry.add_event(row_count, "born", id, None, groups.describe_cluster(registry, id))
    return replace(registry, clusters=clusters)


class RecentShares(NamedTuple):
    """Each group's share of the recent rows, and the range that it has had among them."""

    shares: Float64Array
    min_shares: Float64Array
    max_shares: Float64Array
    row_count: int


def update_share_ranges(
    registry: ClusterRegistry, cluster_ids: list[int], recent: RecentShares, elapsed_rows: int
) -> ClusterRegistry:
    """Shrink each cluster's share range towards its current share, and then extend it to the recent range."""
    shrinkage = 1 - 0.5 ** (elapsed_rows / RECURRENCE_MEMORY_ROWS)
    clusters = dict(registry.clusters)
    for slot, id in enumerate(cluster_ids):
        record, share = clusters[id], float(recent.shares[slot])
        clusters[id] = replace(
            record,
            min_share=min(
                record.min_share + shrinkage * (share - record.min_share), float(recent.min_shares[slot])
            ),
            max_share=max(
                record.max_share + shrinkage * (share - record.max_share), float(recent.max_shares[slot])
            ),
        )
    return replace(registry, clusters=clusters)
