"""The compiled loop that predicts each row, learns it and updates the drift signals."""

from typing import Any, NamedTuple

import numpy as np

from ..features.feature_map import FeatureMap, ScratchBuffers, encode_block
from ..features.landmarks import BLOCK_ROWS
from ..numeric import simd
from ..numeric.arrays import Float32Array, Float64Array, IntArray
from ..numeric.jit import kernel
from ..numeric.simd import LANE_COUNT, fma, load, store
from ..storage.labels import NO_CLASS
from .online_state import NO_SLOT, OnlineState
from .passive_aggressive import update_weights
from .ring_buffer import append_row, is_sampled
from .signals import SUSPECT_SCORE, TICK_ROWS, Records, record_row, update_drift_scores
from .tracking import accumulate_row, move_landmarks

MAX_RETIRED_NOVELTY = 0.6  # A more novel row is not given a retired cluster's id.
LABEL_ERROR_COST = 100  # What a mispredicted label adds to `label_error_score`.
MAX_LABEL_ERROR_SCORE = 250  # Three errors close together trigger a re-seed.

# The modes of `process_rows`. They are plain integers, since numba is slow to dispatch on an enum.
PREDICT = 0
LEARN = 1
LEARN_LABEL = 2  # Update the weights from a late label, without counting its row again.
LEARN_ENCODED = 3  # Like LEARN, for a single row whose code is still in the buffers.

NO_CLASS_IDS = np.empty(0, np.intp)


class Predictions(NamedTuple):
    """The kernel's output, with an entry per row. See `Assignment`."""

    cluster: IntArray
    margin: Float32Array
    novelty: Float32Array

    @classmethod
    def allocate_empty(cls, row_count: int) -> Predictions:
        return cls(
            np.empty(row_count, np.int64), np.empty(row_count, np.float32), np.empty(row_count, np.float32)
        )


@kernel
def process_rows(
    feature_map: FeatureMap,
    online: OnlineState,
    buffers: ScratchBuffers,
    X: Float64Array,
    class_ids: IntArray,
    start: int,
    mode: int,
    predictions: Predictions,
) -> tuple[int, bool]:
    """Predict the rows of `X` from `start` on into `predictions`, and learn each one as `mode` says.

    `class_ids` is empty, or has each row's class id or `NO_CLASS`. Learning stops early when a re-seed is due
    or the drift detector must see a tick. Returns the first unprocessed row, and whether it stopped so.
    """
    counters, scores, row = online.counters[0], buffers.scores, start
    is_encoded = mode == LEARN_ENCODED
    mode = LEARN if is_encoded else mode
    while row < len(X):
        block_rows = min(BLOCK_ROWS, len(X) - row)
        if mode == LEARN:
            rows_until_tick = TICK_ROWS - counters.row_count % TICK_ROWS
            block_rows = min(block_rows, counters.next_reseed_row - counters.row_count, rows_until_tick)
        if not is_encoded:
            encode_block(feature_map, X, row, block_rows, buffers)
        for i in range(block_rows):
            best, second = _score_clusters(online, buffers, i)
            margin: Any = scores[best] - scores[second] if len(online.cluster_ids) > 1 else np.float32(1)
            novelty = buffers.novelty[i]
            is_redirected = online.is_retired[best] and novelty > MAX_RETIRED_NOVELTY
            if is_redirected:
                best, margin = _find_best_active_slot(online, scores, best), np.float32(0)
            clipped_margin = min(max(margin, np.float32(0)), np.float32(1))
            predictions.cluster[row] = online.cluster_ids[best]
            predictions.margin[row], predictions.novelty[row] = clipped_margin, novelty
            row += 1
            if mode == PREDICT:
                continue
            if mode == LEARN:
                _add_to_feature_sum(online, buffers, i)
                record_row(online.drift, online.clusters, best, novelty, clipped_margin)
                accumulate_row(online.tracker, buffers.points, i, best, novelty)
                if is_sampled(counters.row_count, counters.admission_threshold):
                    cluster_id, admitted = online.cluster_ids[best], counters.admitted_count
                    append_row(online.ring_buffer, admitted, X, row - 1, counters.row_count, cluster_id)
                    counters.admitted_count += 1
                counters.row_count += 1

            balance = online.balance
            if len(class_ids) and class_ids[row - 1] != NO_CLASS:
                slot = online.class_slots[class_ids[row - 1]]
                _record_label(online.counters, slot == best, online.label_error_allowance)
                if slot != NO_SLOT:
                    balance = -np.inf  # A label overrides the balance test.
                    if slot != best:
                        best, second, margin = np.uintp(slot), best, scores[slot] - scores[best]
            if margin < 1 and online.C > 0 and not is_redirected:
                counters.update_count += update_weights(
                    online.weights,
                    buffers.code_indices[i],
                    buffers.code_values[i],
                    best,
                    second,
                    margin,
                    online.feature_sum,
                    online.cluster_mass,
                    online.C,
                    balance,
                )
        if mode == LEARN:
            must_stop = counters.row_count % TICK_ROWS == 0 and _end_tick(online, feature_map.landmark_table)
            if must_stop or counters.row_count >= counters.next_reseed_row:
                return row, True
    return row, False


@kernel
def do_labels_require_reseed(counters: Records) -> bool:
    """Return whether the labels since the last re-seed are numerous, or mispredicted unusually often."""
    return counters[0].labels_until_reseed <= 0 or counters[0].label_error_score >= MAX_LABEL_ERROR_SCORE


@kernel
def _record_label(counters: Records, is_correct: bool, allowance: int) -> None:
    """Count a label, and update the CUSUM of label errors. Both stay fixed once a re-seed is required."""
    if not do_labels_require_reseed(counters):
        record, cost = counters[0], 0 if is_correct else LABEL_ERROR_COST
        record.labels_until_reseed -= 1
        record.label_error_score = max(record.label_error_score + cost - allowance, 0)


@kernel
def _score_clusters(online: OnlineState, buffers: ScratchBuffers, row: int) -> tuple[int, int]:
    """Write ``phi @ weights`` for a `row` of the block to `buffers.scores`, and return the two best slots."""
    width, stride = len(buffers.scores), buffers.code_values.shape[1]
    lowest = second_lowest = simd.broadcast(np.inf)
    for j in range(0, width, LANE_COUNT):
        scores = simd.broadcast(0)
        for term in range(buffers.code_indices.shape[1]):
            weights = load(online.weights, np.intp(buffers.code_indices[row, term]) * width + j)
            scores = fma(simd.load_broadcast(buffers.code_values, row * stride + term), weights, scores)
        store(buffers.scores, j, scores)
        # The cost 4 - score stays away from 0, where an embedded index would make it subnormal.
        costs = simd.select_greater(len(online.cluster_ids), simd.add_lane_indices(j), 4 - scores, 1e30)
        costs = simd.embed_indices(costs, j)
        second_lowest = simd.minimum(second_lowest, simd.maximum(lowest, costs))
        lowest = simd.minimum(lowest, costs)
    best = simd.reduce_min(lowest)
    second = simd.reduce_min(simd.select_greater(lowest, best, lowest, second_lowest))
    return simd.extract_index(best), simd.extract_index(second)


@kernel
def _find_best_active_slot(online: OnlineState, scores: Float32Array, slot: int) -> int:
    """Return the active slot with the highest score, or the retired `slot` if all are retired."""
    for other in range(np.uintp(len(online.cluster_ids))):
        if not online.is_retired[other] and (online.is_retired[slot] or scores[other] > scores[slot]):
            slot = other
    return slot


@kernel
def _add_to_feature_sum(online: OnlineState, buffers: ScratchBuffers, row: int) -> None:
    """Add the phi of a `row` of the block to S, and its scores to the cluster masses."""
    for j in range(buffers.code_indices.shape[1]):
        online.feature_sum[buffers.code_indices[row, j]] += buffers.code_values[row, j]
    mass = online.cluster_mass
    for j in range(0, len(buffers.scores), LANE_COUNT):
        store(mass, j, load(mass, j) + load(buffers.scores, j) + load(online.mass_offsets, j))


@kernel
def _end_tick(online: OnlineState, landmark_table: Float32Array) -> bool:
    """Decay the sums, score the drift signals and move the landmarks. Returns whether to stop."""
    counters, decay = online.counters[0], np.float32(online.decay)
    for sums in (online.feature_sum, online.cluster_mass):
        for j in range(0, len(sums), LANE_COUNT):
            store(sums, j, fma(load(sums, j), decay, 1e-20))  # Subnormal values would be slow.
    score = update_drift_scores(online.drift, online.clusters, online.decay, counters.row_count)
    displacement = 0.0
    if len(online.tracker.landmark_slots):
        displacement = move_landmarks(online.tracker, landmark_table, SUSPECT_SCORE)
    online.drift[0].displacement_score = displacement
    is_suspect = max(score, displacement) >= SUSPECT_SCORE or counters.suspect_tick_count > 0
    return is_suspect or do_labels_require_reseed(online.counters)
