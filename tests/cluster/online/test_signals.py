"""The running drift scores, against z-tests that are recomputed from all the rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.online.signals import (
    BASELINE_DECAY,
    CLUSTER_STATISTICS,
    DRIFT_STATISTICS,
    RECENT_DECAY,
    RESEED_NOISE,
    SUSPECT_SCORE,
    TICK_ROWS,
    DriftScores,
    record_row,
    update_drift_scores,
)
from tests.cluster.random_inputs import seeds


def weigh_rows(tick_count, decay):
    """Return each row's weight, with shape (ticks, rows in a tick). The newest tick has weight 1."""
    return np.repeat(decay ** np.arange(tick_count)[::-1, None], TICK_ROWS, axis=1)


def compute_naive_scores(slots, novelty, loss, baseline_ticks, min_shares, max_shares):
    """Return the novelty, loss and share scores. The first three arguments have shape (ticks, rows)."""
    weights = weigh_rows(len(slots), RECENT_DECAY)
    sample_size = weights.sum() ** 2 / (weights**2).sum()
    counts = np.bincount(slots.ravel(), weights.ravel(), len(min_shares))
    shares = np.arcsin(np.sqrt((counts + 0.25) / (weights.sum() + 0.5)))
    share_score = 2 * np.sqrt(sample_size) * abs(shares - shares.clip(min_shares, max_shares)).max()
    if not baseline_ticks:
        return 0, 0, share_score

    baseline_weights = weigh_rows(len(baseline_ticks), BASELINE_DECAY)
    recent = np.array([np.average(signal, weights=weights) for signal in (novelty, loss)])
    baseline = np.array(
        [np.average(signal[baseline_ticks], weights=baseline_weights) for signal in (novelty, loss)]
    )
    novelty_variance = np.average((novelty[baseline_ticks] - baseline[0]) ** 2, weights=baseline_weights)
    pooled_loss = (recent[1] + baseline[1]) / 2
    variances = np.array([novelty_variance, pooled_loss * (1 - pooled_loss)])
    errors = np.sqrt(variances * (1 / sample_size + 1 / baseline_weights.sum()) + RESEED_NOISE**2)
    return *(recent - baseline) / errors, share_score


@given(seeds, st.integers(2, 5), st.sampled_from(["none", "novelty", "loss", "share"]))
def test_scores_and_cluster_counts_match_a_recomputation_at_each_tick(seed, cluster_count, changed_signal):
    rng, tick_count, decay = np.random.default_rng(seed), 12, 0.9
    slots = rng.integers(cluster_count, size=(tick_count, TICK_ROWS))
    novelty, loss = rng.uniform(0, 0.5, (2, tick_count, TICK_ROWS))
    novelty[4:7] += 0.5 * (changed_signal == "novelty")
    loss[4:7] += 0.5 * (changed_signal == "loss")
    slots[4:7] *= changed_signal != "share"
    drift, clusters = np.zeros(1, DRIFT_STATISTICS), np.zeros(cluster_count, CLUSTER_STATISTICS)
    share_range = np.arcsin(cluster_count**-0.5) + rng.uniform(0, 0.1, (2, cluster_count)) * [[-1], [1]]
    clusters["min_arcsine_share"], clusters["max_arcsine_share"] = share_range

    baseline_ticks = []
    for tick in range(tick_count):
        for row in range(TICK_ROWS):
            record_row(drift, clusters, slots[tick, row], novelty[tick, row], 1 - loss[tick, row])
        end = tick + 1
        score = update_drift_scores(drift, clusters, decay, end * TICK_ROWS)
        expected = compute_naive_scores(slots[:end], novelty[:end], loss[:end], baseline_ticks, *share_range)
        assert (*DriftScores.from_statistics(drift)[:3], score) == pytest.approx((*expected, max(expected)))
        if max(expected) < SUSPECT_SCORE:
            baseline_ticks.append(tick)

        counts = np.array([np.bincount(tick_slots, minlength=cluster_count) for tick_slots in slots[:end]])
        assert clusters["row_count"].tolist() == counts.sum(axis=0).tolist()
        assert clusters["decayed_row_count"] == pytest.approx(weigh_rows(end, decay)[:, 0] @ counts)
        last_seen_ticks = ((counts > 0) * np.arange(1, end + 1)[:, None]).max(axis=0)
        assert clusters["last_seen_row"].tolist() == (TICK_ROWS * last_seen_ticks).tolist()
    assert (len(baseline_ticks) == tick_count) == (changed_signal == "none")
