"""The steps of a re-seed that group the training sample."""

import numpy as np

from marginstream.metric import Mahalanobis

from ..drift.detector import TRANSITION_ROWS
from ..features.landmark_graph import LandmarkGraph
from ..features.metric_alignment import get_active_metric
from ..numeric.arrays import IntArray
from ..numeric.groups import renumber_ids
from ..partition.knn_components import find_knn_components
from ..partition.selection import GraphPartition, Partitioner, mask_displaced_rows
from ..partition.semi_supervised import LabelEvidence, NamedPartition, apply_labels
from .inputs import ReseedInputs, TrainingSample

INACTIVE_SHARE_FRACTION = 0.1  # A cluster is inactive with less than this fraction of the mean size.
COMPONENT_CHECK_INTERVAL_ROWS = 4000  # The kNN graph is slow, so it is built this seldom until it is needed.


def partition_sample(
    inputs: ReseedInputs, sample: TrainingSample, refreshed: Mahalanobis | None, rng: np.random.Generator
) -> tuple[TrainingSample, GraphPartition]:
    """Partition `sample` without labels, under the `refreshed` metric or else that of the settings.

    With k given, inactive clusters may have to give their ids to new ones. The returned sample then lacks
    their rows.
    """
    partitioner, cluster_count = (
        _build_partitioner(inputs, sample, refreshed, rng),
        inputs.settings.n_clusters,
    )
    if cluster_count is None:
        return sample, partitioner.partition_by_density()
    graph = partitioner.build_graph(partitioner.current_groups)
    if _may_need_eviction(inputs):
        onset_row = inputs.detector.novelty_onset_row
        is_displaced = mask_displaced_rows(graph, sample.rows.row_numbers, onset_row, cluster_count)
        if is_displaced.any():
            sample = TrainingSample.from_rows(sample.rows.select_rows(~is_displaced), inputs.settings)
            partitioner = _build_partitioner(inputs, sample, refreshed, rng)
            graph = partitioner.build_graph(partitioner.current_groups)
    return sample, partitioner.partition_with_k(graph, cluster_count)


def find_better_components(
    inputs: ReseedInputs, sample: TrainingSample, partition: GraphPartition
) -> IntArray | None:
    """Return each row's kNN component, if a check is due and the components beat `partition`."""
    period, previous_period = (
        row // COMPONENT_CHECK_INTERVAL_ROWS for row in (inputs.row_count, inputs.previous_row)
    )
    is_due = inputs.has_used_components or period == 0 or period > previous_period
    if (
        not is_due or sample.trend.is_autocorrelated.mean() >= 0.5
    ):  # Runs of similar rows form components too.
        return None
    graph, groups = partition
    return find_knn_components(sample.rows.values, graph.points, groups, inputs.settings.n_clusters)


def name_groups(
    inputs: ReseedInputs, sample: TrainingSample, graph: LandmarkGraph, groups: IntArray
) -> tuple[NamedPartition, LabelEvidence]:
    """Apply the stored labels, if there are any, to the unsupervised `groups`."""
    labelled, evidence = inputs.labelled, inputs.label_evidence
    if not labelled.row_count:
        return NamedPartition.from_groups(graph, groups), evidence
    points = sample.scale_rows(labelled.values) @ graph.projection
    return apply_labels(
        graph, groups, points, labelled.group_ids, inputs.labels, evidence, inputs.settings.n_clusters
    )


def _build_partitioner(
    inputs: ReseedInputs, sample: TrainingSample, refreshed: Mahalanobis | None, rng: np.random.Generator
) -> Partitioner:
    given = inputs.settings.metric
    metric = get_active_metric(given, refreshed, inputs.feature_names, sample.scaling)
    current_groups = renumber_ids(sample.rows.group_ids) if inputs.previous else None
    cluster_count = inputs.expected_cluster_count
    return Partitioner.from_rows(
        sample.active, metric, current_groups, cluster_count, rng, whiten=given is None
    )


def _may_need_eviction(inputs: ReseedInputs) -> bool:
    """Return whether novel rows arrived recently, and inactive clusters may hold ids that they need."""
    if inputs.rows_since_novelty >= TRANSITION_ROWS:
        return False
    sizes = [record.recent_row_count for record in inputs.registry.clusters.values()]
    return inputs.has_alarm or min(sizes) < INACTIVE_SHARE_FRACTION * sum(sizes) / len(sizes)
