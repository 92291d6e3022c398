"""The drift detector's detection delay and false alarms, and the ROC AUC of novelty on injected outliers."""

from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import streams
from benchmarks.markdown_tables import format_median_and_range, print_header, print_row
from benchmarks.models import build_default_model
from benchmarks.streams import Stream, make_blobs
from marginstream.cluster.numeric.arrays import Float64Array

FEATURE_AND_CLUSTER_COUNTS = ((2, 3), (16, 8), (128, 8))
SEEDS = range(800, 805)
ONSET_ROW, ROWS_AFTER_ONSET, STATIONARY_ROW_COUNT = 30_000, 20_000, 1_000_000
SHIFT_DEVIATIONS = 4.0  # Multiplied by the fourth root of the feature count.
OUTLIER_COUNT, OUTLIER_DEVIATIONS = 200, 3.0
WARM_UP_ROWS = 1000  # These get no outliers, and their novelty is not scored.


def detect_drift_rows(X: Float64Array, k: int | None) -> list[int]:
    """Learn `X` with the default model, and return the row number of each drift event."""
    model = build_default_model(k)
    model.learn_many(X)
    return [event.row for event in model.events if event.kind == "drift"]


def measure_detection_delay(feature_count: int, k: int, ramp_rows: int) -> str:
    """Return a table cell with the rows from `ONSET_ROW` to the next drift event, over `SEEDS`.

    All clusters shift along the first feature, linearly over `ramp_rows` rows.
    """
    delays, shift = [], SHIFT_DEVIATIONS * feature_count**0.25
    for seed in SEEDS:
        X = make_blobs(ONSET_ROW + ROWS_AFTER_ONSET, feature_count, k, seed=seed).X
        X[:, 0] += np.interp(np.arange(len(X)), [ONSET_ROW, ONSET_ROW + ramp_rows], [0, shift])
        delays += [row - ONSET_ROW for row in detect_drift_rows(X, k) if row > ONSET_ROW][:1]
    summary = format_median_and_range(delays, ",.0f") if delays else "none"
    return f"{summary}, {len(delays)} of {len(SEEDS)} detected"


def measure_false_alarms(feature_count: int, k: int) -> str:
    """Return a table cell with the number of drift events on stationary streams."""
    alarm_count = sum(
        len(detect_drift_rows(make_blobs(STATIONARY_ROW_COUNT, feature_count, k, seed=seed).X, k))
        for seed in SEEDS
    )
    return f"{alarm_count} in {len(SEEDS) * STATIONARY_ROW_COUNT:,} rows"


def measure_novelty_auc(stream: Stream) -> float:
    """Turn `OUTLIER_COUNT` rows of `stream` into outliers, and return the ROC AUC of novelty on them.

    Each is displaced in a random direction. In units of each feature's standard deviation over the whole
    stream, the root mean square of the displacement is `OUTLIER_DEVIATIONS`.
    """
    rng, X = np.random.default_rng(0), stream.X.copy()
    outlier_indices = rng.choice(np.arange(WARM_UP_ROWS, len(X)), OUTLIER_COUNT, replace=False)
    directions = rng.normal(size=(OUTLIER_COUNT, X.shape[1]))
    root_mean_squares = np.sqrt((directions**2).mean(axis=1))[:, None]
    X[outlier_indices] += OUTLIER_DEVIATIONS * np.nanstd(X, axis=0) * directions / root_mean_squares
    novelty = build_default_model(stream.class_count).assign_many(X).novelty
    is_outlier = np.isin(np.arange(len(X)), outlier_indices)
    return roc_auc_score(is_outlier[WARM_UP_ROWS:], novelty[WARM_UP_ROWS:])


def main(data_directory: Path | None) -> None:
    print_header("Drift detection", "stream", "delay, abrupt", "delay, over 10,000 rows", "false alarms")
    for feature_count, k in FEATURE_AND_CLUSTER_COUNTS:
        print_row(
            f"{feature_count} features, k = {k}",
            measure_detection_delay(feature_count, k, ramp_rows=1),
            measure_detection_delay(feature_count, k, ramp_rows=10_000),
            measure_false_alarms(feature_count, k),
        )
    print_header("Novelty of injected outliers", "streams", "mean ROC AUC", "min ROC AUC")
    suites = {"generated": streams.make_generated_suite()}
    if data_directory:
        suites["real"] = streams.load_real_suite(data_directory)
    for suite_name, suite in suites.items():
        aucs = {name: measure_novelty_auc(stream) for name, stream in suite.items()}
        worst_name = min(aucs, key=aucs.__getitem__)
        print_row(suite_name, np.mean(list(aucs.values())), f"{aucs[worst_name]:.3f} ({worst_name})")
