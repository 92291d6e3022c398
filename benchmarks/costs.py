"""Times a re-seed, a metric refresh, the slowest call and the kernel, and their scaling with input size."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.markdown_tables import print_header, print_row
from benchmarks.models import build_default_model, load_kernels, run_in_batches
from benchmarks.streams import make_blobs
from benchmarks.timing import time_call
from marginstream import cluster
from marginstream.cluster.partition.selection import MIN_LANDMARKS, MIN_RANK

FEATURE_COUNTS, CLUSTER_COUNT, ROW_COUNT = (2, 16, 128, 768), 8, 50_000
INPUT_SHAPES = ((200_000, 16), (2_000_000, 16), (20_000_000, 16), (200_000, 128), (200_000, 1280))


class TimingExecutor(Executor):
    """Runs each call in the calling thread, and records its duration."""

    def __init__(self) -> None:
        self.durations: list[float] = []

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        seconds, result = time_call(fn, *args)
        self.durations.append(seconds)
        future.set_result(result)
        return future


def measure_peak_rate() -> float:
    """Return the multiply-adds per second of a float32 BLAS product on one core: near the hardware limit."""
    matrix = np.ones((2048, 2048), np.float32)
    with threadpool_limits(1):
        return len(matrix) ** 3 / min(time_call(np.dot, matrix, matrix)[0] for _ in range(5))


def measure_costs(feature_count: int, peak_rate: float) -> None:
    """Print a row of the table of costs."""
    X = make_blobs(ROW_COUNT, feature_count, CLUSTER_COUNT, seed=902).X
    clusterer = cluster.PAClusterer(CLUSTER_COUNT)
    clusterer.learn_many(X)
    reseed_seconds = median(time_call(clusterer.reseed)[0] for _ in range(9))
    seconds_per_row = min(time_call(clusterer.predict_many, X)[0] for _ in range(9)) / ROW_COUNT
    multiply_adds_per_row = min(feature_count, MIN_RANK) * (feature_count + MIN_LANDMARKS)
    peak_fraction = multiply_adds_per_row / seconds_per_row / peak_rate

    refresher = cluster.MetricRefresher(cluster.PAClusterer(CLUSTER_COUNT))
    refresher.executor = executor = TimingExecutor()
    max_call_seconds = max(time_call(refresher.learn_one, dict(enumerate(x.tolist())))[0] for x in X)
    durations = reseed_seconds, executor.durations[0], max_call_seconds
    milliseconds = (f"{1000 * seconds:.0f}" for seconds in durations)
    print_row(feature_count, *milliseconds, f"{seconds_per_row * 1e9:.0f}", f"{peak_fraction:.0%}")


def measure_growth(row_count: int, feature_count: int) -> None:
    """Print the total time for an input of this shape, and the time per value."""
    X = make_blobs(min(row_count, 2_000_000), feature_count, CLUSTER_COUNT, seed=903).X
    model = build_default_model(CLUSTER_COUNT)
    seconds = sum(time_call(run_in_batches, model, X)[0] for _ in range(row_count // len(X)))
    nanoseconds_per_value = seconds / row_count / feature_count * 1e9
    print_row(f"{row_count:,} x {feature_count}", f"{seconds:.2f}", f"{nanoseconds_per_value:.1f}")


def main(data_directory: Path | None) -> None:
    load_kernels()
    peak_rate = measure_peak_rate()
    title = f"Costs; the BLAS peak is {peak_rate / 1e9:.0f} G multiply-adds/s"
    columns = "re-seed, ms", "first refresh, ms", "slowest `learn_one`, ms", "kernel, ns per row"
    print_header(title, "features", *columns, "of BLAS peak")
    for feature_count in FEATURE_COUNTS:
        measure_costs(feature_count, peak_rate)
    print_header("Scaling with input size", "rows x features", "seconds", "ns per value")
    for shape in INPUT_SHAPES:
        measure_growth(*shape)
