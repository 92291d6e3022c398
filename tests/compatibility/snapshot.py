"""Describes a model as JSON values, through the documented Python API and the command line only.

`make_format_1.py` records these snapshots with the release that wrote the samples, and the tests compare them
with today's. Each has two parts:

- ``restored``: ids, names, counts, centers, events and settings, which every later release must reproduce;
- ``scores``: margins, novelty and other results of the clustering algorithm that wrote the sample.
"""

import contextlib
import io
import json
import math
import shutil
from pathlib import Path

import numpy as np

from marginstream.cli.main import main

SAMPLE_DIRECTORY = Path(__file__).with_name("format_1")
# The file or --state directory of each sample whose model is past its warm-up.
MODEL_PATHS = {
    "killed_csv": "state",
    "killed_compressed": "state",
    "killed_several_files": "state",
    "stopped_parquet": "state",
    "finished_jsonl": "state",
    "finished_without_output": "state",
    "pipe": "state",
    "refresher": "model.bin",
    "linear": "model.bin",
    "moving": "model.bin",
}
# Some results pass through BLAS in float32, whose rounding differs between CPUs.
TOLERANCE = 1e-4


def unpack_sample(name):
    """Extract the sample's files into the working directory, and return what was recorded for it."""
    shutil.unpack_archive(SAMPLE_DIRECTORY / f"{name}.tar.xz", filter="data")
    return json.loads((SAMPLE_DIRECTORY / f"{name}.json").read_text())


def run_cli(*arguments):
    """Run a command in this process, assert exit code 0, and return its standard output and error."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
    ):
        exit_code = main([str(argument) for argument in arguments])
    assert exit_code == 0, stderr.getvalue()
    return stdout.getvalue(), stderr.getvalue()


def snapshot_model(model, probe_rows):
    """The Python API's results. `probe_rows` has one column per feature, and None for a missing value."""
    description, stats = model.describe(), model.stats()
    features = list(description.features)
    centers = [[center[feature] for feature in features] for center in model.centers.values()]
    at_centers = model.assign_many(centers, columns=features, learn=False)
    at_probes = model.assign_many(np.array(probe_rows, float), columns=features, learn=False)
    restored = {
        "class": type(model).__name__,
        "rows": model.rows,
        "features": list(map(repr, features)),
        "clusters": [
            _select(cluster, "id", "active", "rows", "center") | {"name": repr(cluster.name)}
            for cluster in description.clusters
        ],
        "centers": model.centers,
        "ids_at_centers": at_centers.cluster.tolist(),
        "names_at_centers": None if at_centers.name is None else list(map(repr, at_centers.name)),
        "events": [
            _select(event, "number", "row", "kind", "cluster", "other", "features") for event in model.events
        ],
        "stats": _select(stats, "rows", "aggressive_updates", "reseeds", "refresh_row", "refresh_fitness")
        | {"drifting_features": stats.drifting_features}
        | {"events": _drop_zeros(stats.events), "refreshes": _drop_zeros(stats.refreshes)},
    }
    scores = {
        "probes": {name: getattr(at_probes, name).tolist() for name in ("cluster", "margin", "novelty")},
        "description": _select(description, "separation", "has_structure", "weights"),
        "traits": {
            cluster.id: {t.feature: [t.value, t.overall, t.effect] for t in cluster.traits}
            for cluster in description.clusters
        },
        "stats": _select(stats, "shares", "balance", "balance_sums", "reservoir_fill", "drift_score"),
    }
    return {"restored": _convert_to_json(restored), "scores": _convert_to_json(scores)}


def snapshot_inspect(*arguments):
    """The output of ``marginstream inspect ARGUMENTS --json``, without its sentences."""
    report = json.loads(run_cli("inspect", *arguments, "--json")[0])
    settings = "n_clusters", "kernel", "C", "reservoir_size", "balance", "half_life", "metric", "seed"
    event_keys = "number", "row", "time", "kind", "cluster", "other", "features"
    restored = {
        **{key: report.get(key) for key in ("rows", "features", "event_counts", "model", "kept")},
        "refreshes": _drop_zeros(report["refreshes"]),
        "settings": {key: report["settings"][key] for key in (*settings, "refresh_every")},
        "clusters": [
            {key: cluster[key] for key in ("id", "name", "active", "rows", "center")}
            for cluster in report["clusters"]
        ],
        "events": [{key: event[key] for key in event_keys} for event in report["events"]],
    }
    score_keys = "separation", "has_structure", "repeats", "balance", "drift_score", "weights"
    return {"restored": restored, "scores": {key: report[key] for key in score_keys}}


def assert_matches(actual, expected, path="snapshot"):
    """Assert that two JSON values are equal, floats within `TOLERANCE`. A failure names the field."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        assert actual.keys() == expected.keys(), f"{path} has the keys {[*actual]}, expected {[*expected]}"
        for key in expected:
            assert_matches(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list):
        assert len(actual) == len(expected), f"{path} has {len(actual)} items, expected {len(expected)}"
        for index, item in enumerate(expected):
            assert_matches(actual[index], item, f"{path}[{index}]")
    elif isinstance(expected, float) and isinstance(actual, int | float):
        is_close = math.isclose(actual, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
        assert is_close, f"{path} is {actual!r}, expected {expected!r}"
    else:
        assert actual == expected, f"{path} is {actual!r}, expected {expected!r}"


def _select(record, *names):
    return {name: getattr(record, name) for name in names}


def _drop_zeros(counts):
    return {key: count for key, count in counts.items() if count}


def _convert_to_json(value):
    """Keys that are not text become their repr, NaN becomes None, and floats keep 7 significant digits."""
    if isinstance(value, dict):
        return {
            key if isinstance(key, str) else repr(key): _convert_to_json(item) for key, item in value.items()
        }
    if isinstance(value, list):
        return list(map(_convert_to_json, value))
    if isinstance(value, float):
        return None if math.isnan(value) else float(f"{value:.7g}")
    return value
