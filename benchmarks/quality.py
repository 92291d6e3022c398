"""Cluster quality against k-means on a sliding window: without labels, with k left out, with 2% labels."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks import models, sentences, streams
from benchmarks.markdown_tables import format_ratio, print_header, print_row
from benchmarks.models import ClusterIds, build_default_model, run_in_batches
from benchmarks.scoring import compute_scores
from benchmarks.streams import Stream, Suite
from benchmarks.timing import time_call
from marginstream import cluster
from marginstream.cluster.numeric.arrays import Float64Array

Method = Callable[[Stream, int], ClusterIds]
"""Clusters a stream with a given seed."""

SEEDS = range(3)
LABELLED_FRACTION = 0.02


class SuiteResults(NamedTuple):
    """The measurements of one method. Each array has shape (streams, seeds)."""

    window_ari: Float64Array
    stream_ari: Float64Array
    seconds: Float64Array
    cpu_seconds: Float64Array


def run_semi_supervised(stream: Stream, seed: int) -> ClusterIds:
    """Run the default model with the true labels of a random `LABELLED_FRACTION` of the rows."""
    is_labelled = np.random.default_rng(1).random(len(stream.X)) < LABELLED_FRACTION
    labels = np.where(is_labelled, stream.true_labels, np.array(None))
    return run_in_batches(build_default_model(stream.class_count, seed), stream.X, labels)


def run_window_kmeans(stream: Stream, seed: int, n_init: int) -> ClusterIds:
    return models.run_window_kmeans(stream.X, stream.class_count, seed, n_init)


UNSUPERVISED, SEMI_SUPERVISED = "marginstream", "marginstream, 2% labels"
WINDOW_KMEANS_METHODS: dict[str, Method] = {
    "window k-means": partial(run_window_kmeans, n_init=1),
    "window k-means, 3 starts": partial(run_window_kmeans, n_init=3),
}
METHODS: dict[str, Method] = {
    UNSUPERVISED: lambda stream, seed: run_in_batches(
        build_default_model(stream.class_count, seed), stream.X
    ),
    "marginstream, k left out": lambda stream, seed: run_in_batches(
        build_default_model(None, seed), stream.X
    ),
    "marginstream, no refresh": lambda stream, seed: run_in_batches(
        cluster.PAClusterer(stream.class_count, seed=seed), stream.X
    ),
    SEMI_SUPERVISED: run_semi_supervised,
    **WINDOW_KMEANS_METHODS,
    "MiniBatchKMeans": lambda stream, seed: models.run_minibatch_kmeans(
        stream.X, stream.class_count, batch_size=100, seed=seed
    ),
}


def measure_method(method: Method, suite: Suite) -> SuiteResults:
    """Run `method` once to warm up, then on each stream of `suite` with each of `SEEDS`."""

    def measure_run(stream: Stream, seed: int) -> tuple[float, ...]:
        start_cpu_time = time.process_time()
        seconds, ids = time_call(method, stream, seed)
        cpu_seconds = time.process_time() - start_cpu_time
        return *compute_scores(stream.true_labels, ids), seconds, cpu_seconds

    method(streams.make_blobs(2000, 4, 3, seed=0), 0)  # Loads the kernels.
    measurements = np.array([[measure_run(stream, seed) for seed in SEEDS] for stream in suite.values()])
    return SuiteResults(*np.unstack(measurements, axis=-1))


def compare_methods(title: str, suite: Suite) -> dict[str, SuiteResults]:
    """Print the ARIs of each of `METHODS` on each stream, and return the results by method name."""
    results = {name: measure_method(method, suite) for name, method in METHODS.items()}

    def format_mean_aris(stream_indices: int | slice, decimals: int) -> list[str]:
        return [
            f"{result.window_ari[stream_indices].mean():.{decimals}f} / "
            f"{result.stream_ari[stream_indices].mean():.{decimals}f}"
            for result in results.values()
        ]

    print_header(f"{title}: window ARI / stream ARI, the mean of {len(SEEDS)} seeds", "stream", *METHODS)
    for index, name in enumerate(suite):
        print_row(name, *format_mean_aris(index, decimals=2))
    print_row("**mean**", *format_mean_aris(slice(None), decimals=3))
    return results


def print_suite_summary(results: dict[str, SuiteResults]) -> None:
    """Print the gains in window ARI on the worst stream, and the total times against window k-means."""
    window_ari = {name: result.window_ari.mean(axis=1) for name, result in results.items()}
    min_label_gain = (window_ari[SEMI_SUPERVISED] - window_ari[UNSUPERVISED]).min()
    print(f"\nMinimum gain in window ARI from labels: {min_label_gain:+.3f}")
    columns = "min window ARI gain", "marginstream seconds", "peer seconds", "speedup", "speedup in CPU time"
    print_header("The whole suite, without labels", "peer", *columns)
    own = results[UNSUPERVISED]
    for name in WINDOW_KMEANS_METHODS:
        peer = results[name]
        print_row(
            name,
            (window_ari[UNSUPERVISED] - window_ari[name]).min(),
            *(f"{result.seconds.sum(axis=0).mean():.2f}" for result in (own, peer)),
            format_ratio(peer.seconds.sum(axis=0), own.seconds.sum(axis=0)),
            format_ratio(peer.cpu_seconds.sum(axis=0), own.cpu_seconds.sum(axis=0)),
        )


def main(data_directory: Path | None) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)  # k-means warns about windows of identical rows.
    if data_directory:
        print_suite_summary(compare_methods("Real streams", streams.load_real_suite(data_directory)))
    compare_methods("Generated streams", streams.make_generated_suite() | sentences.make_embedding_suite())
    compare_methods("As many noise columns as informative ones", streams.make_noise_column_suite(701))
