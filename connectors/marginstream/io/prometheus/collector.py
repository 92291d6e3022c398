"""Converts a worker's snapshot to Prometheus metric families. docs/monitoring.md lists them."""

import heapq
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any, get_args

from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from marginstream.cluster.results import EventKind, RefreshOutcome, Stats
from marginstream.io.prometheus.snapshot import Histogram, KafkaSnapshot, WorkerSnapshot

PREFIX = "marginstream"
# Feature names come from the input, so their number and length are bounded to what a legend can show.
_MAX_FEATURE_SERIES = 10
_MAX_LABEL_LENGTH = 100

_HELP_TEXTS = {
    "worker_info": "The worker's role and version.",
    "ready": "1 while the worker can process rows.",
    "rows": "Records that this worker has processed.",
    "cluster_rows": "Rows assigned to each active cluster.",
    "batch_latency_seconds": "Time from a batch's arrival to its output.",
    "margin": "Each row's margin: 0 on a decision boundary, 1 well inside a cluster.",
    "novelty": "Each row's novelty score, from 0 to 1.",
    "last_commit_timestamp_seconds": "Unix time of the last commit.",
    "learned_rows": "Rows that the model has learned on this worker.",
    "aggressive_updates": "Learned rows that caused a passive-aggressive weight update.",
    "reseeds": "Refits of the clusters on the reservoir.",
    "drift_events": "Drift events that were raised.",
    "cluster_events": "Clusters born, retired, split, merged or reusing an id.",
    "metric_refreshes": "Finished searches for a better distance metric.",
    "metric_refresh_duration_seconds": "Wall time of each metric search.",
    "metric_last_refresh_timestamp_seconds": "Unix time at which the last metric search ended.",
    "clusters": "The number of active clusters.",
    "cluster_share": "Each cluster's fraction of the recent rows.",
    "balance": "The normalised entropy of the cluster shares, from 0 to 1.",
    "balance_test": "Each cluster's sum in the balance test.",
    "separation": "0 when the clusters divide one density mode, 1 when empty space separates them.",
    "reservoir_fill_ratio": "The used fraction of the reservoir's capacity.",
    "drift_score": "The highest drift signal over its threshold; above 1 suggests drift.",
    "feature_drift": "The largest feature shifts at the last drift event, in standard deviations.",
    "feature_weight": "The largest feature weights, as fractions of the squared distance.",
    "metric_fitness": "The current metric's fitness at the last search.",
    "metric_age_rows": "Rows since the metric last changed.",
    "consumer_lag": "Offsets without a result, in each assigned partition.",
    "model_version": "The version of the saved model in use.",
    "late_labels": "Labels learned from the label topic.",
    "rewinds": "Restarts from the last commit, after a rebalance or a failure.",
}

_Values = float | Mapping[Any, float] | None
"""One value, a value for each label value, or None if it is not known yet."""


class StatsCollector(Collector):
    """Calls `get_snapshot` at each scrape, and adds the label ``pipeline`` to every sample."""

    def __init__(self, pipeline: str, get_snapshot: Callable[[], WorkerSnapshot]) -> None:
        self._pipeline = _format_label_value(pipeline)
        self._get_snapshot = get_snapshot
        self._version = version("marginstream")
        self._process_collector = ProcessCollector(PREFIX, registry=None)

    def collect(self) -> Iterator[Metric]:
        snapshot = self._get_snapshot()
        info = GaugeMetricFamily(
            f"{PREFIX}_worker_info", _HELP_TEXTS["worker_info"], labels=["role", "version"]
        )
        info.add_metric([snapshot.role, self._version], 1)
        families = [info, *_collect_row_stats(snapshot), *_collect_learning_stats(snapshot)]
        if snapshot.model_stats:
            families += _collect_model_stats(snapshot.model_stats)
        if snapshot.kafka:
            families += _collect_kafka_stats(snapshot.kafka)
        families += self._process_collector.collect()
        for family in families:
            family.samples = [
                sample._replace(labels={"pipeline": self._pipeline} | sample.labels)
                for sample in family.samples
            ]
            yield family


def _collect_row_stats(snapshot: WorkerSnapshot) -> Iterator[Metric]:
    outcome_counts = {"clustered": snapshot.row_count, "rejected": snapshot.reject_count}
    if snapshot.kafka:
        outcome_counts["tombstone"] = snapshot.kafka.tombstone_count
    yield _build_gauge("ready", snapshot.is_ready)
    yield _build_counter("rows", outcome_counts, label="outcome")
    yield _build_counter("cluster_rows", snapshot.cluster_row_counts, label="cluster")
    yield _build_histogram("batch_latency_seconds", snapshot.batch_latency)
    yield _build_histogram("margin", snapshot.margin)
    yield _build_histogram("novelty", snapshot.novelty)
    yield _build_gauge("last_commit_timestamp_seconds", snapshot.last_commit_timestamp)


def _collect_learning_stats(snapshot: WorkerSnapshot) -> Iterator[Metric]:
    learning, event_counts = snapshot.learning_counts, snapshot.event_counts
    cluster_event_counts = {kind: event_counts[kind] for kind in get_args(EventKind) if kind != "drift"}
    refresh_counts = {outcome: learning.refresh_counts[outcome] for outcome in get_args(RefreshOutcome)}
    yield _build_counter("learned_rows", learning.row_count)
    yield _build_counter("aggressive_updates", learning.aggressive_update_count)
    yield _build_counter("reseeds", learning.reseed_count)
    yield _build_counter("drift_events", event_counts["drift"])
    yield _build_counter("cluster_events", cluster_event_counts, label="kind")
    yield _build_counter("metric_refreshes", refresh_counts, label="outcome")
    yield _build_histogram("metric_refresh_duration_seconds", snapshot.refresh_duration)
    yield _build_gauge("metric_last_refresh_timestamp_seconds", snapshot.last_refresh_timestamp)


def _collect_model_stats(stats: Stats) -> Iterator[Metric]:
    yield _build_gauge("clusters", len(stats.shares))
    yield _build_gauge("cluster_share", stats.shares, label="cluster")
    yield _build_gauge("balance", stats.balance)
    yield _build_gauge("balance_test", stats.balance_sums, label="cluster")
    yield _build_gauge("separation", stats.separation)
    yield _build_gauge("reservoir_fill_ratio", stats.reservoir_fill)
    yield _build_gauge("drift_score", stats.drift_score)
    yield _build_gauge("feature_drift", _select_top_features(stats.drifting_features), label="feature")
    yield _build_gauge("feature_weight", _select_top_features(stats.weights), label="feature")
    yield _build_gauge("metric_fitness", stats.refresh_fitness)
    yield _build_gauge("metric_age_rows", stats.rows - stats.refresh_row)


def _collect_kafka_stats(kafka: KafkaSnapshot) -> Iterator[Metric]:
    yield _build_gauge("consumer_lag", kafka.lag, label="partition")
    yield _build_gauge("model_version", kafka.model_version)
    yield _build_counter("late_labels", kafka.late_label_count)
    yield _build_counter("rewinds", kafka.restart_count)


def _build_family(
    family_type: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    values: _Values,
    label: str | None = None,
) -> Metric:
    """Return a family with one sample per known value. A NaN sample would make every sum over it NaN."""
    family = family_type(f"{PREFIX}_{name}", _HELP_TEXTS[name], labels=[label] if label else [])
    samples: Mapping[tuple[str, ...], float | None]
    if isinstance(values, Mapping):
        samples = {(_format_label_value(key),): value for key, value in values.items()}
    else:
        samples = {(): values}
    for label_values, value in samples.items():
        if value is not None and not math.isnan(value):
            family.add_metric(label_values, float(value))
    return family


_build_gauge = partial(_build_family, GaugeMetricFamily)
_build_counter = partial(_build_family, CounterMetricFamily)


def _build_histogram(name: str, histogram: Histogram) -> Metric:
    edges = [*map(str, histogram.edges), "+Inf"]
    buckets = list(zip(edges, histogram.counts.cumsum().tolist(), strict=True))
    return HistogramMetricFamily(f"{PREFIX}_{name}", _HELP_TEXTS[name], buckets, histogram.value_sum)


def _select_top_features(values: Mapping[Hashable, float]) -> dict[Hashable, float]:
    """Return the `_MAX_FEATURE_SERIES` entries with the largest absolute values."""
    return dict(heapq.nlargest(_MAX_FEATURE_SERIES, values.items(), key=lambda item: abs(item[1])))


def _format_label_value(key: object) -> str:
    """Return valid UTF-8 of bounded length. Long dotted paths differ at their ends, so elide the middle."""
    text = str(key).encode(errors="replace").decode()
    if len(text) <= _MAX_LABEL_LENGTH:
        return text
    half_length = _MAX_LABEL_LENGTH // 2
    return f"{text[: half_length - 1]}…{text[-half_length:]}"
