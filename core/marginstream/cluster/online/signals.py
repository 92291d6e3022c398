"""The drift signals: z-scores of recent novelty, hinge loss and cluster shares against their baselines."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..numeric.jit import kernel

TICK_ROWS = 64  # Rows between two updates of the decayed sums and the drift signals.
RECENT_DECAY = 0.6  # Per tick, so that recent means cover about 250 rows.
BASELINE_DECAY = 0.998  # Per tick, so that baselines cover about 30,000 rows.
SUSPECT_SCORE = 3.5  # The z-score from which a signal is passed to the drift detector.
RESEED_NOISE = 0.011  # The change in mean novelty or loss that a re-seed alone may cause.

DRIFT_STATISTICS = np.dtype(
    [
        # Sums over the current tick. The loss is 1 - margin.
        ("tick_row_count", np.float64),
        ("tick_novelty_sum", np.float64),
        ("tick_novelty_square_sum", np.float64),
        ("tick_loss_sum", np.float64),
        # Sums with `RECENT_DECAY`. The squared weights give the effective sample size.
        ("recent_weight", np.float64),
        ("recent_squared_weight", np.float64),
        ("recent_novelty_sum", np.float64),
        ("recent_loss_sum", np.float64),
        # Sums with `BASELINE_DECAY` over the ticks that were not suspect. A re-seed resets those of the loss.
        ("baseline_novelty_weight", np.float64),
        ("baseline_novelty_sum", np.float64),
        ("baseline_novelty_square_sum", np.float64),
        ("baseline_loss_weight", np.float64),
        ("baseline_loss_sum", np.float64),
        # The fields of `DriftScores`, as of the last tick.
        ("novelty_score", np.float64),
        ("loss_score", np.float64),
        ("share_score", np.float64),
        ("displacement_score", np.float64),
    ]
)

CLUSTER_STATISTICS = np.dtype(
    [
        ("tick_row_count", np.int64),
        ("row_count", np.int64),  # Since the last re-seed, without the current tick.
        ("last_seen_row", np.int64),  # The end of the last tick in which the cluster had a row.
        ("recent_row_count", np.float64),  # With `RECENT_DECAY`.
        ("decayed_row_count", np.float64),  # With the feature sum's decay. It gives the reported shares.
        # The range of shares that is not drift, after the variance-stabilizing transform arcsin(sqrt(share)).
        ("min_arcsine_share", np.float64),
        ("max_arcsine_share", np.float64),
    ]
)

Records = NDArray[Any]
"""A structured array. One of length 1 holds scalars that a kernel updates in place."""


class DriftScores(NamedTuple):
    """Each signal's deviation from its baseline, in standard errors."""

    novelty: float
    loss: float
    share: float
    displacement: float
    """Of the centroids that the landmarks are tracking."""

    @classmethod
    def from_statistics(cls, drift: Records) -> DriftScores:
        record = drift[0]
        names = "novelty_score", "loss_score", "share_score", "displacement_score"
        return cls(*(float(record[name]) for name in names))


@kernel
def record_row(drift: Records, clusters: Records, slot: int, novelty: float, margin: float) -> None:
    """Add a learned row of cluster `slot` to the sums of the current tick."""
    statistics = drift[0]
    clusters[slot].tick_row_count += 1
    statistics.tick_row_count += 1
    statistics.tick_novelty_sum += novelty
    statistics.tick_novelty_square_sum += novelty * novelty
    statistics.tick_loss_sum += 1 - margin


@kernel
def update_drift_scores(drift: Records, clusters: Records, decay: float, row_count: int) -> float:
    """End the tick at stream position `row_count`, and return the highest novelty, loss or share score.

    The tick is added to the baselines unless that score is suspect. `decay` applies to `decayed_row_count`.
    """
    statistics = drift[0]
    tick_rows = statistics.tick_row_count
    statistics.recent_weight = RECENT_DECAY * statistics.recent_weight + tick_rows
    statistics.recent_squared_weight = RECENT_DECAY**2 * statistics.recent_squared_weight + tick_rows
    statistics.recent_novelty_sum = RECENT_DECAY * statistics.recent_novelty_sum + statistics.tick_novelty_sum
    statistics.recent_loss_sum = RECENT_DECAY * statistics.recent_loss_sum + statistics.tick_loss_sum
    weight = statistics.recent_weight
    sample_size = weight * weight / statistics.recent_squared_weight

    statistics.share_score = 2 * np.sqrt(sample_size) * _update_shares(clusters, weight, decay, row_count)
    statistics.novelty_score = statistics.loss_score = 0.0
    baseline_size = statistics.baseline_novelty_weight
    if baseline_size > 0:
        baseline, recent = (
            statistics.baseline_novelty_sum / baseline_size,
            statistics.recent_novelty_sum / weight,
        )
        variance = statistics.baseline_novelty_square_sum / baseline_size - baseline * baseline
        statistics.novelty_score = _compute_z_score(recent - baseline, variance, sample_size, baseline_size)
    baseline_size = statistics.baseline_loss_weight
    if baseline_size > 0:
        baseline, recent = statistics.baseline_loss_sum / baseline_size, statistics.recent_loss_sum / weight
        pooled = (baseline + recent) / 2
        variance = pooled * (1 - pooled)  # The Bernoulli bound for a value in [0, 1].
        statistics.loss_score = _compute_z_score(recent - baseline, variance, sample_size, baseline_size)
    score = max(statistics.share_score, statistics.novelty_score, statistics.loss_score)

    if score < SUSPECT_SCORE:
        statistics.baseline_novelty_weight = BASELINE_DECAY * statistics.baseline_novelty_weight + tick_rows
        statistics.baseline_loss_weight = BASELINE_DECAY * statistics.baseline_loss_weight + tick_rows
        statistics.baseline_novelty_sum *= BASELINE_DECAY
        statistics.baseline_novelty_sum += statistics.tick_novelty_sum
        statistics.baseline_novelty_square_sum *= BASELINE_DECAY
        statistics.baseline_novelty_square_sum += statistics.tick_novelty_square_sum
        statistics.baseline_loss_sum *= BASELINE_DECAY
        statistics.baseline_loss_sum += statistics.tick_loss_sum
    statistics.tick_row_count = statistics.tick_loss_sum = 0.0
    statistics.tick_novelty_sum = statistics.tick_novelty_square_sum = 0.0
    return score


@kernel
def _update_shares(clusters: Records, recent_weight: float, decay: float, row_count: int) -> float:
    """Add the tick's counts to each cluster, and return how far any arcsine share is outside its range."""
    max_excess = 0.0
    for slot in range(len(clusters)):
        cluster = clusters[slot]
        count, cluster.tick_row_count = cluster.tick_row_count, 0
        # The 1e-20 keeps the counts from becoming subnormal, which is slow.
        cluster.recent_row_count = RECENT_DECAY * cluster.recent_row_count + count + 1e-20
        cluster.decayed_row_count = decay * cluster.decayed_row_count + count + 1e-20
        cluster.row_count += count
        if count:
            cluster.last_seen_row = row_count
        share = np.arcsin(np.sqrt(min((cluster.recent_row_count + 0.25) / (recent_weight + 0.5), 1.0)))
        max_excess = max(max_excess, share - cluster.max_arcsine_share, cluster.min_arcsine_share - share)
    return max_excess


@kernel
def _compute_z_score(difference: float, variance: float, first_size: float, second_size: float) -> float:
    """Two-sample z-test for a difference of means, with `RESEED_NOISE` added to its standard error."""
    return difference / np.sqrt(max(variance, 0.0) * (1 / first_size + 1 / second_size) + RESEED_NOISE**2)
