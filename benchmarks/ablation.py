"""Measures each component's contribution, by running the quality suite with that component disabled."""

import math
from contextlib import ExitStack
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple
from unittest.mock import patch

from benchmarks import quality, streams
from benchmarks.markdown_tables import print_header, print_row
from benchmarks.models import ClusterIds, build_default_model, run_in_batches
from benchmarks.streams import Stream, Suite
from marginstream.cluster.drift import detector, schedule, trend
from marginstream.cluster.features import feature_map, landmark_graph
from marginstream.cluster.partition import knn_components, selection
from marginstream.cluster.reseed import steps

Patches = tuple[tuple[object, str, Any], ...]
"""Each entry is a module, the name of one of its attributes, and the value to use."""


class Variant(NamedTuple):
    settings: dict[str, float]
    patches: Patches = ()


def override_min_interval(row_count: int) -> Patches:
    """Return patches for at least `row_count` rows between two re-seeds, once the reservoir is full."""
    default_rows = schedule.MIN_INTERVAL_ROWS

    def compute_default_max_interval(*arguments: Any) -> int:
        """Keep the default intervals while the reservoir fills."""
        with patch.object(schedule, "MIN_INTERVAL_ROWS", default_rows):
            return schedule.compute_max_interval(*arguments)

    return (
        (schedule, "LAGGING_INTERVAL_ROWS", row_count),
        (schedule, "MIN_INTERVAL_ROWS", row_count),
        (steps, "compute_max_interval", compute_default_max_interval),
    )


def override_sharpness(sharpness: float) -> Patches:
    return (landmark_graph, "SHARPNESS", sharpness), (feature_map, "SHARPNESS", sharpness)


VARIANTS = {
    "the defaults": Variant({}),
    "no PA updates": Variant({"C": 0}),
    "no balance test": Variant({"balance": 0}),
    "the paper's balance test": Variant({"balance": 1}),
    "one candidate, the new cut": Variant({}, ((selection, "HYSTERESIS", -math.inf),)),
    "no drift trigger": Variant({}, ((detector, "PAGE_HINKLEY_THRESHOLD", math.inf),)),
    "no tracking of moving clusters": Variant({}, ((trend, "AUTOCORRELATION_RATIO", -1.0),)),
    "no kNN components": Variant({}, ((knn_components, "MIN_ROW_COUNT", math.inf),)),
    "re-seeds 2,000 rows apart": Variant({}, override_min_interval(2000)),
    "no PA, re-seeds 2,000 rows apart": Variant({"C": 0}, override_min_interval(2000)),
    "no PA, re-seeds 125 rows apart": Variant({"C": 0}, override_min_interval(125)),
    "no PA, a sharper kernel": Variant({"C": 0}, override_sharpness(0.5)),
}


def measure_variant(name: str, variant: Variant, suite: Suite) -> None:
    """Print the variant's row of the table."""
    reseed_counts = []

    def cluster_stream(stream: Stream, seed: int) -> ClusterIds:
        model = build_default_model(stream.class_count, seed, **variant.settings)
        ids = run_in_batches(model, stream.X)
        reseed_counts.append(model.reseed_count)
        return ids

    with ExitStack() as stack:
        for module, attribute, value in variant.patches:
            stack.enter_context(patch.object(module, attribute, value))
        results = quality.measure_method(cluster_stream, suite)
    window_ari_by_seed, stream_ari = results.window_ari.mean(axis=0), results.stream_ari.mean()
    window_ari_range = f"{window_ari_by_seed.min():.3f} to {window_ari_by_seed.max():.3f}"
    mean_reseed_count = round(mean(reseed_counts[1:]))  # The first run only loads the kernels.
    print_row(name, window_ari_by_seed.mean(), window_ari_range, stream_ari, mean_reseed_count)


def main(data_directory: Path | None) -> None:
    suite = streams.load_real_suite(data_directory) if data_directory else streams.make_generated_suite()
    columns = "variant", "window ARI", "range over seeds", "stream ARI", "re-seeds per stream"
    print_header("Ablation", *columns)
    for name, variant in VARIANTS.items():
        measure_variant(name, variant, suite)
