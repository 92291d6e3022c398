"""The steps of a re-seed that build the kernel's initial `OnlineState`."""

import numpy as np

from ..features.landmark_graph import LandmarkGraph
from ..identity.lifecycle import RecentShares
from ..identity.registry import ClusterRecord
from ..limits import MAX_LABELS
from ..numeric.arrays import Float32Array, Float64Array, IntArray, allocate_aligned, as_kernel_input
from ..numeric.groups import compute_group_means
from ..numeric.simd import pad_length
from ..online.fitted_model import FittedModel
from ..online.kernel import LABEL_ERROR_COST
from ..online.online_state import COUNTERS, NO_SLOT, OnlineState
from ..online.ring_buffer import ADMIT_ALL, RingBuffer
from ..online.signals import CLUSTER_STATISTICS, DRIFT_STATISTICS, TICK_ROWS, Records
from ..online.tracking import CentroidTracker
from ..partition.semi_supervised import NamedPartition
from ..storage.labels import LABEL_CAPACITY_ROWS, NO_CLASS
from .inputs import ReseedInputs

INITIAL_MARGIN = 1.5  # A row's margin when all its landmarks agree. Above 1, such rows are passive.
DEFAULT_HALF_LIFE_ROWS = 1000.0  # Of the feature sum and the shares, unless `half_life` is given.
TURNOVER_FRACTION = 0.5  # Of the reservoir, which new rows may replace between two re-seeds.
LABEL_GROWTH_DIVISOR = 3  # Until the label store is full, a third more labels trigger a re-seed.
CALIBRATION_ROWS = 1000  # Enough for their mean novelty.

# These describe the data and not the partition, so they continue across a re-seed.
_CARRIED_DRIFT_FIELDS = (
    *("baseline_novelty_weight", "baseline_novelty_sum", "baseline_novelty_square_sum"),
    *("novelty_score", "loss_score", "share_score", "displacement_score"),
)


def build_online_state(
    inputs: ReseedInputs,
    graph: LandmarkGraph,
    points: Float32Array,
    partition: NamedPartition,
    records: dict[int, ClusterRecord],
    recent: RecentShares,
    tracker: CentroidTracker,
    interval_rows: int,
) -> OnlineState:
    """Return a state whose scores reproduce `partition`, and which stops after `interval_rows`.

    `points` are the graph's rows on the feature map's axes, and `records` has each group's id and record.
    """
    settings, count = inputs.settings, len(records)
    if settings.kernel == "linear":
        weights = _compute_linear_weights(points, partition.groups, count)
        feature_sum = np.append(points.sum(axis=0), len(points))
    else:
        weights, feature_sum = INITIAL_MARGIN * partition.membership, graph.feature_sum
    cluster_mass, mass_offsets = _pad_float32(feature_sum @ weights), allocate_aligned(pad_length(count))
    if settings.kernel == "linear":
        sizes = np.bincount(partition.groups, minlength=count)
        mass_offsets[:count] = (sizes - cluster_mass[:count]) / len(points)
        cluster_mass[:count] = sizes
    class_slots, is_named = np.full(MAX_LABELS, NO_SLOT, np.int16), partition.class_ids != NO_CLASS
    class_slots[partition.class_ids[is_named]] = np.flatnonzero(is_named)
    decay = 0.5 ** (TICK_ROWS / (settings.half_life or DEFAULT_HALF_LIFE_ROWS))
    return OnlineState(
        weights=_pad_float32(weights),
        feature_sum=_pad_float32(feature_sum),
        cluster_mass=cluster_mass,
        mass_offsets=mass_offsets,
        cluster_ids=np.array(list(records), np.int64),
        is_retired=np.array([not record.is_active for record in records.values()]),
        class_slots=class_slots,
        counters=_build_counters(inputs, interval_rows, is_tracking=len(tracker.landmark_slots) > 0),
        drift=_carry_drift_statistics(inputs.previous),
        clusters=_build_cluster_statistics(list(records.values()), recent, decay),
        ring_buffer=RingBuffer.allocate_empty(inputs.capacity, len(inputs.feature_names)),
        tracker=tracker,
        label_error_allowance=int(LABEL_ERROR_COST * (1.5 * partition.error_rate + 0.05)),
        C=float(settings.C),
        balance=float(settings.balance),
        decay=decay,
    )


def calibrate_novelty_baseline(fitted: FittedModel, stationary_rows: Float64Array) -> Records:
    """Return the drift statistics, with the novelty baseline raised to the level of `stationary_rows`.

    New landmarks may find known rows more novel than the old ones did, and that must not raise an alarm.
    """
    drift, rows = fitted.online.drift.copy(), stationary_rows[:: 1 + len(stationary_rows) // CALIBRATION_ROWS]
    statistics = drift[0]
    if len(rows) and (weight := statistics["baseline_novelty_weight"]):
        baseline = statistics["baseline_novelty_sum"] / weight
        level = float(fitted.predict_rows(as_kernel_input(rows)).novelty.mean())
        if level > baseline:
            statistics["baseline_novelty_sum"] = level * weight
            statistics["baseline_novelty_square_sum"] += (level**2 - baseline**2) * weight
    return drift


def _pad_float32(array: Float64Array) -> Float32Array:
    """Return an aligned float32 copy whose last axis is padded with zeros to whole vectors."""
    padded = allocate_aligned((*array.shape[:-1], pad_length(array.shape[-1])))
    padded[..., : array.shape[-1]] = array
    return padded


def _compute_linear_weights(points: Float32Array, groups: IntArray, count: int) -> Float64Array:
    """Return nearest-centroid weights, with the bias last, scaled so that 90% of the rows are passive."""
    centers = compute_group_means(points, groups, count)[0]
    weights = np.vstack([centers.T, -(centers * centers).sum(axis=1) / 2]).astype(np.float64)
    if count == 1:
        return weights
    scores = np.sort(points @ weights[:-1] + weights[-1], axis=1)
    return weights / max(np.quantile(scores[:, -1] - scores[:, -2], 0.1), 1e-3 * np.abs(scores).max(), 1e-30)


def _build_counters(inputs: ReseedInputs, interval_rows: int, *, is_tracking: bool) -> Records:
    half_life, label_count = inputs.settings.half_life, inputs.labels.label_count
    if half_life is not None:
        admission_rate = inputs.capacity * np.log(2) / half_life
    elif is_tracking:
        admission_rate = 1  # The next re-seed needs the clusters' latest positions.
    else:
        admission_rate = inputs.capacity * TURNOVER_FRACTION / interval_rows
    counters = np.zeros(1, COUNTERS)
    counters["row_count"], counters["next_reseed_row"] = inputs.row_count, inputs.row_count + interval_rows
    counters["admission_threshold"] = int(ADMIT_ALL * min(admission_rate, 1))
    counters["suspect_tick_count"] = len(inputs.detector.suspect_scores)
    is_filling = label_count < LABEL_CAPACITY_ROWS
    counters["labels_until_reseed"] = max(label_count // LABEL_GROWTH_DIVISOR, 3) if is_filling else 1 << 62
    if inputs.previous:
        counters["update_count"] = inputs.previous.online.counters["update_count"]
    return counters


def _carry_drift_statistics(previous: FittedModel | None) -> Records:
    drift = np.zeros(1, DRIFT_STATISTICS)
    if previous:
        for name in _CARRIED_DRIFT_FIELDS:
            drift[name] = previous.online.drift[name]
    return drift


def _build_cluster_statistics(records: list[ClusterRecord], recent: RecentShares, decay: float) -> Records:
    clusters = np.zeros(len(records), CLUSTER_STATISTICS)
    tolerance = 1 / np.sqrt(recent.row_count)  # Two standard errors of an arcsine share.
    clusters["min_arcsine_share"] = np.arcsin(np.sqrt([record.min_share for record in records])) - tolerance
    clusters["max_arcsine_share"] = np.arcsin(np.sqrt([record.max_share for record in records])) + tolerance
    clusters["decayed_row_count"] = recent.shares * min(recent.row_count, TICK_ROWS / (1 - decay))
    return clusters
