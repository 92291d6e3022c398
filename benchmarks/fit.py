"""Batch clustering of 100,000 rows, against scikit-learn's SpectralClustering on nearest neighbours."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from benchmarks.markdown_tables import format_ratio, print_header, print_row
from benchmarks.processes import MARGINSTREAM, time_process
from marginstream.cluster import MaxMarginClustering

Table = tuple[NDArray[np.float64], NDArray[np.int64]]
"""Rows, and their true labels."""

ROW_COUNT, REPEAT_COUNT = 100_000, 3
# The peer factorizes its graph, which is very slow on wide rows. After a timeout, its time is a lower bound.
PEER_TIMEOUT_SECONDS = 180

PEER_SCRIPT = """
import sys, time, pandas as pd
from sklearn.cluster import SpectralClustering
X = pd.read_csv(sys.argv[1]).to_numpy()
model = SpectralClustering(int(sys.argv[3]), affinity="nearest_neighbors", random_state=0, n_jobs=-1)
started = time.perf_counter()
ids = model.fit_predict(X)
pd.DataFrame({"cluster": ids, "seconds": time.perf_counter() - started}).to_csv(sys.argv[2])
"""


def make_blobs(row_count: int, *, feature_count: int, cluster_count: int, min_distance: float) -> Table:
    """Return unit Gaussian clusters, of which the two nearest are `min_distance` apart."""
    centers = np.random.default_rng(1).normal(size=(cluster_count, feature_count))
    centers *= min_distance / min(np.linalg.norm(a - b) for i, a in enumerate(centers) for b in centers[:i])
    return datasets.make_blobs(row_count, centers=centers, random_state=1)


TABLE_GENERATORS: dict[str, Callable[[int], Table]] = {
    "moons, 2 features": partial(datasets.make_moons, noise=0.1, random_state=1),
    "rings, 2 features": partial(datasets.make_circles, noise=0.08, factor=0.5, random_state=1),
    "8 blobs, 2 features": partial(make_blobs, feature_count=2, cluster_count=8, min_distance=5),
    "8 blobs, 16 features": partial(make_blobs, feature_count=16, cluster_count=8, min_distance=5),
    "50 blobs, 16 features": partial(make_blobs, feature_count=16, cluster_count=50, min_distance=6),
    "8 blobs, 128 features": partial(make_blobs, feature_count=128, cluster_count=8, min_distance=6),
}


class PeerResult(NamedTuple):
    fit_seconds: float
    process_seconds: float
    ari_cell: str
    """The adjusted Rand index, or the reason that there is none."""
    is_lower_bound: bool
    """Whether the peer timed out or failed, so that it would need more than these times."""


def run_peer(
    input_path: Path, output_path: Path, true_labels: NDArray[np.int64], timeout: float
) -> PeerResult:
    k = true_labels.max() + 1
    command: list[str | Path] = [sys.executable, "-c", PEER_SCRIPT, input_path, output_path, str(k)]
    started = time.perf_counter()
    try:
        subprocess.run(command, capture_output=True, check=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return PeerResult(timeout, timeout, "timed out", is_lower_bound=True)
    except subprocess.CalledProcessError as error:
        seconds = time.perf_counter() - started
        return PeerResult(seconds, seconds, f"failed with code {error.returncode}", is_lower_bound=True)
    process_seconds, output = time.perf_counter() - started, pd.read_csv(output_path)
    ari = adjusted_rand_score(true_labels, output["cluster"])
    return PeerResult(output["seconds"][0], process_seconds, f"{ari:.4f}", is_lower_bound=False)


def compare_with_peer(table: Table, directory: Path, peer_timeout: float) -> tuple[str, ...]:
    """Return the cells of the table's Markdown row, after its name."""
    (values, true_labels), input_path, output_path = table, directory / "in.csv", directory / "out.csv"
    k, values = int(true_labels.max()) + 1, values.round(4)
    pd.DataFrame(values).add_prefix("f").to_csv(input_path, index=False)
    command: list[str | Path] = [*MARGINSTREAM, "fit", input_path, "-k", str(k), "-o", output_path]
    fit_durations, process_durations = [], []
    for _ in range(REPEAT_COUNT):
        started = time.perf_counter()
        ids = MaxMarginClustering(k).fit_predict(values)
        fit_durations.append(time.perf_counter() - started)
        process_durations.append(time_process(command).seconds)

    peer = run_peer(input_path, output_path, true_labels, peer_timeout)
    prefix = "over " if peer.is_lower_bound else ""
    return (
        f"{adjusted_rand_score(true_labels, ids):.4f}",
        peer.ari_cell,
        f"{median(fit_durations):.2f}",
        f"{prefix}{peer.fit_seconds:.1f}",
        prefix + format_ratio([peer.fit_seconds] * REPEAT_COUNT, fit_durations),
        prefix + format_ratio([peer.process_seconds] * REPEAT_COUNT, process_durations),
    )


def main(
    data_directory: Path | None, row_count: int = ROW_COUNT, peer_timeout: float = PEER_TIMEOUT_SECONDS
) -> None:
    MaxMarginClustering().fit(datasets.make_moons(1000)[0])  # Compiles or loads the kernels.
    print_header(
        f"{row_count:,} rows; the median of {REPEAT_COUNT} runs of marginstream, and one run of the peer",
        *("table", "marginstream ARI", "peer ARI", "marginstream seconds", "peer seconds"),
        *("speedup in Python", "speedup, CSV to CSV"),
    )
    with tempfile.TemporaryDirectory() as directory:
        for name, make_table in TABLE_GENERATORS.items():
            print_row(name, *compare_with_peer(make_table(row_count), Path(directory), peer_timeout))
