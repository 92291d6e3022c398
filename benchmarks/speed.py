"""Throughput of the default model's Python interfaces, against river and MiniBatchKMeans."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from river import cluster as river

from benchmarks.markdown_tables import format_ratio, print_header, print_row
from benchmarks.models import (
    ClusterIds,
    build_default_model,
    load_kernels,
    run_in_batches,
    run_minibatch_kmeans,
    run_row_by_row,
)
from benchmarks.scoring import compute_scores
from benchmarks.streams import Stream, make_blobs
from benchmarks.timing import time_call

REPEAT_COUNT = 3
DRIFT_SPEED = 3.0  # Standard deviations per 10,000 rows.
# river's cost per row is constant, and a whole stream would take it many minutes. Wide rows reduce this.
PEER_ROW_COUNT = 30_000
# A stationary stream cycles through this many dicts, since one for each row would not fit in memory.
MAX_DISTINCT_ROWS = 50_000


class Workload(NamedTuple):
    row_count: int
    feature_count: int
    k: int
    is_drifting: bool = False

    def __str__(self) -> str:
        dynamics = "drifting" if self.is_drifting else "stationary"
        return f"{self.row_count:,} x {self.feature_count}, k = {self.k}, {dynamics}"

    def make_stream(self, seed: int) -> Stream:
        drift_speed = DRIFT_SPEED if self.is_drifting else 0
        return make_blobs(self.row_count, self.feature_count, self.k, seed=seed, drift_speed=drift_speed)


SINGLE_ROW_WORKLOADS = (
    Workload(500_000, 16, k=8),
    Workload(500_000, 128, k=8),
    Workload(100_000, 2, k=2),
    Workload(100_000, 16, k=50),
    Workload(20_000, 768, k=8),
    Workload(5000, 16, k=8),
    Workload(50_000, 2, k=2, is_drifting=True),
    Workload(50_000, 16, k=8, is_drifting=True),
)
BATCH_WORKLOADS = (
    Workload(2_000_000, 16, k=8),
    Workload(2_000_000, 128, k=8),
    Workload(2_000_000, 2, k=2),
    Workload(2_000_000, 16, k=50),
    Workload(200_000, 768, k=8),
    Workload(20_000, 16, k=8),
    Workload(200_000, 16, k=8, is_drifting=True),
    Workload(200_000, 128, k=8, is_drifting=True),
)


class Measurement(NamedTuple):
    seconds_per_row: list[float]
    """One value per repeat."""
    window_ari: float

    @property
    def rows_per_second(self) -> float:
        return 1 / median(self.seconds_per_row)


def measure_methods(stream: Stream, methods: dict[str, Callable[[], ClusterIds]]) -> dict[str, Measurement]:
    """Run `methods` in turn, `REPEAT_COUNT` times. Score the prefix of `stream` that all of them cluster."""
    repeats = [{name: time_call(method) for name, method in methods.items()} for _ in range(REPEAT_COUNT)]
    prefix_length = min(len(ids) for _, ids in repeats[0].values())
    return {
        name: Measurement(
            [repeat[name][0] / len(ids) for repeat in repeats],
            compute_scores(stream.true_labels[:prefix_length], ids[:prefix_length]).window_ari,
        )
        for name, (_, ids) in repeats[0].items()
    }


def compare_with_river(workload: Workload) -> None:
    """Print a table row for `predict_one` and `learn_one`, against the faster of two river clusterers."""
    row_count, feature_count, k, is_drifting = workload
    stream = workload.make_stream(seed=900)
    feature_names = [f"f{i}" for i in range(feature_count)]
    distinct_rows = stream.X[: row_count if is_drifting else MAX_DISTINCT_ROWS]
    distinct_dicts = [dict(zip(feature_names, x, strict=True)) for x in distinct_rows.tolist()]
    dicts = (distinct_dicts * math.ceil(row_count / len(distinct_dicts)))[:row_count]
    X = distinct_rows.take(range(row_count), axis=0, mode="wrap")
    peer_dicts = dicts[: PEER_ROW_COUNT * 16 // max(feature_count, 16) + 1000]
    peer_methods = {
        "KMeans": lambda: run_row_by_row(river.KMeans(k, halflife=0.05, seed=0), peer_dicts),
        "STREAMKMeans": lambda: run_row_by_row(river.STREAMKMeans(n_clusters=k, seed=0), peer_dicts),
    }
    own_methods = {
        "single row": lambda: run_row_by_row(build_default_model(k), dicts),
        "batched": lambda: run_in_batches(build_default_model(k), X),
    }
    results = measure_methods(stream, peer_methods | own_methods)
    peer_name = max(peer_methods, key=lambda name: results[name].rows_per_second)
    own, peer = results["single row"], results[peer_name]
    print_row(
        workload,
        f"{own.rows_per_second:,.0f}",
        f"{peer.rows_per_second:,.0f} ({peer_name})",
        format_ratio(peer.seconds_per_row, own.seconds_per_row),
        format_ratio(peer.seconds_per_row, results["batched"].seconds_per_row),
        own.window_ari,
        peer.window_ari,
    )


def compare_with_minibatch_kmeans(workload: Workload) -> None:
    """Print a table row for `predict_learn_many`, against MiniBatchKMeans at two batch sizes."""
    stream, k = workload.make_stream(seed=901), workload.k
    methods: dict[str, Callable[[], ClusterIds]] = {
        "peer": partial(run_minibatch_kmeans, stream.X, k, batch_size=1024),
        "peer, large batches": partial(run_minibatch_kmeans, stream.X, k, batch_size=8192),
        "marginstream": lambda: run_in_batches(build_default_model(k), stream.X),
    }
    results = measure_methods(stream, methods)
    own, peer = results["marginstream"], results["peer"]
    print_row(
        workload,
        f"{own.rows_per_second:,.0f}",
        f"{peer.rows_per_second:,.0f}",
        format_ratio(peer.seconds_per_row, own.seconds_per_row),
        format_ratio(results["peer, large batches"].seconds_per_row, own.seconds_per_row),
        own.window_ari,
        peer.window_ari,
    )


def main(data_directory: Path | None) -> None:
    load_kernels()
    speed_columns = "stream", "marginstream rows/s", "peer rows/s", "speedup"
    ari_columns = "marginstream ARI", "peer ARI"
    print_header("One row at a time, against river", *speed_columns, "speedup with batches", *ari_columns)
    for workload in SINGLE_ROW_WORKLOADS:
        compare_with_river(workload)
    title = "Batches of 1,024 rows, against MiniBatchKMeans"
    print_header(title, *speed_columns, "speedup over peer batches of 8,192", *ari_columns)
    for workload in BATCH_WORKLOADS:
        compare_with_minibatch_kmeans(workload)
