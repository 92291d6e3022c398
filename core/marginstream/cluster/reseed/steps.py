"""The sequence of a re-seed: partition the sample, match ids, schedule the next one, and build the model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginstream.metric import Mahalanobis

from ..drift.schedule import MIN_INTERVAL_ROWS, ReseedSchedule, compute_max_interval
from ..features.feature_map import build_feature_map
from ..identity import lifecycle
from ..identity.lifecycle import GroupSummary, RecentShares
from ..identity.matching import assign_cluster_ids
from ..identity.registry import ClusterRegistry
from ..numeric.arrays import BoolArray, IntArray
from ..numeric.groups import compute_group_means, renumber_groups
from ..online.fitted_model import FittedModel
from ..online.signals import TICK_ROWS
from ..partition.density_merge import compute_separation
from ..partition.semi_supervised import LabelEvidence, NamedPartition
from ..storage.reservoir import RowSample
from .initialization import build_online_state, calibrate_novelty_baseline
from .inputs import ReseedInputs, TrainingSample
from .movement import build_tracker, mask_new_rows, measure_movement
from .partitioning import find_better_components, name_groups, partition_sample


class ReseedResult(NamedTuple):
    """The new values of the `ClustererState` fields with these names."""

    fitted: FittedModel
    reservoir: RowSample
    registry: ClusterRegistry
    schedule: ReseedSchedule
    label_evidence: LabelEvidence
    has_used_components: bool


def run_reseed(
    inputs: ReseedInputs,
    sample: TrainingSample,
    refreshed_metric: Mahalanobis | None,
    max_interval_rows: int,
    rng: np.random.Generator,
) -> ReseedResult:
    """Fit a new model to `sample`. Its kernel stops for the next re-seed within `max_interval_rows`."""
    settings, row_count = inputs.settings, inputs.row_count

    # 1. Partition the rows.
    sample, unsupervised = partition_sample(inputs, sample, refreshed_metric, rng)
    graph, components = unsupervised.graph, find_better_components(inputs, sample, unsupervised)
    groups = unsupervised.groups if components is None else components
    partition, label_evidence = name_groups(inputs, sample, graph, groups)
    rows, groups = sample.rows, partition.groups

    # 2. Give the groups their ids, and update the registry.
    is_new, is_novel = mask_new_rows(inputs, sample)
    assignment = assign_cluster_ids(
        inputs.registry, partition, rows.group_ids, is_new, is_novel, settings.n_clusters
    )
    ids = assignment.cluster_ids
    summary = _summarize_groups(inputs, sample, partition, ids, is_new)
    recent = _measure_recent_shares(inputs, rows, groups, len(ids))
    registry = lifecycle.apply_id_changes(inputs.registry, assignment, summary, inputs.retained, row_count)
    registry = lifecycle.update_activity(registry, summary, row_count)
    registry = lifecycle.update_share_ranges(
        registry, summary.cluster_ids, recent, row_count - inputs.previous_row
    )

    # 3. Schedule the next re-seed.
    movement = measure_movement(inputs, sample, graph, groups, ids)
    schedule = inputs.schedule.advance_interval(
        movement.corrected_fraction,
        compute_max_interval(settings, row_count, inputs.capacity),
        is_drifting=movement.is_drifting,
        has_alarm=inputs.has_alarm,
        has_labels=inputs.labelled.row_count > 0,
    )
    interval_rows = min(schedule.interval_rows, max_interval_rows)
    if settings.n_clusters is None:  # A cluster must retire before the rows of a new one can get its id.
        interval_rows = min(interval_rows, lifecycle.count_rows_until_retirement(registry, row_count))

    # 4. Build the model that the kernel runs until then.
    is_linear = settings.kernel == "linear"
    feature_map, points = build_feature_map(sample.scaling, sample.trend.detrended, graph, linear=is_linear)
    tracker = build_tracker(inputs, sample, points, partition, ids, movement)
    records = {id: registry.clusters[id] for id in summary.cluster_ids}
    online = build_online_state(inputs, graph, points, partition, records, recent, tracker, interval_rows)
    separation = compute_separation(graph, renumber_groups(groups))
    fitted = FittedModel(feature_map, online, row_count, separation, summary.scaled_deviations)
    drift = calibrate_novelty_baseline(fitted, rows.values[movement.is_current & ~sample.trend.is_moving])

    return ReseedResult(
        fitted=replace(fitted, online=online._replace(drift=drift)),
        reservoir=rows._replace(group_ids=ids[groups]).select_rows(movement.is_current),
        registry=registry,
        schedule=schedule,
        label_evidence=label_evidence,
        has_used_components=inputs.has_used_components or components is not None,
    )


def _summarize_groups(
    inputs: ReseedInputs, sample: TrainingSample, partition: NamedPartition, ids: IntArray, is_new: BoolArray
) -> GroupSummary:
    scaled, names = sample.trend.detrended, inputs.feature_names
    centers, sizes = compute_group_means(scaled, partition.groups, len(ids))
    return GroupSummary(
        cluster_ids=ids.tolist(),
        class_ids=partition.class_ids,
        scaled_centers=centers,
        sizes=sizes,
        new_row_counts=np.bincount(partition.groups, is_new, len(ids)),
        feature_names=names,
        scaling=sample.scaling,
        scaled_deviations=np.sqrt(np.einsum("ij,ij->j", scaled, scaled) / len(scaled))[: len(names)],
    )


def _measure_recent_shares(
    inputs: ReseedInputs, rows: RowSample, groups: IntArray, group_count: int
) -> RecentShares:
    """Measure shares since the previous re-seed. After an alarm, their range includes the last tick's."""
    first_new = int(np.searchsorted(rows.row_numbers, inputs.previous_row))
    recent = groups[min(first_new, max(len(groups) - MIN_INTERVAL_ROWS, 0)) :]
    shares = latest_shares = np.bincount(recent, minlength=group_count) / len(recent)
    if inputs.has_alarm:
        latest_shares = np.bincount(recent[-TICK_ROWS:], minlength=group_count) / len(recent[-TICK_ROWS:])
    return RecentShares(
        shares, np.minimum(shares, latest_shares), np.maximum(shares, latest_shares), len(recent)
    )
