"""The keys of the saved model, and the strictness with which they are checked."""

import re
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from marginstream import cluster, metric
from marginstream.cluster.identity.registry import RemovedCluster
from tests.cluster.scenarios import A, B, C, learn_clusters

KEY_PATHS = (Path(__file__).parent / "key_paths.txt").read_text().splitlines()
COUNT_MAPS = "registry.event_counts", "refresh.outcome_counts"  # Their keys are data, not schema.

# Array axes, as "path:axis". The first axis with a dimension defines its size, so the error names another
# array that disagrees with it.
DEFINING_AXES = {
    "detector.alarm_centroids.values:0": "row_numbers",
    "fitted.feature_map.landmark_table:1": "inverse_radii",
    "fitted.feature_map.projection:1": "inverse_axis_norms",
    "fitted.feature_map.scaling.active_features:0": "projection",
    "fitted.feature_map.scaling.donors:0": "scaled_deviations",
    "fitted.feature_map.scaling.origin:0": "gain",
    "fitted.online.cluster_ids:0": "is_retired",
    "fitted.online.clusters.tick_row_count:0": "row_count",
    "fitted.online.ring_buffer.values:0": "row_numbers",
    "fitted.online.tracker.centroids:0": "origins",
    "fitted.online.tracker.centroids:1": "origins",
    "fitted.online.weights:1": "cluster_mass",
    "labels.rows.values:0": "row_numbers",
    "refreshed_metric.scale:0": "components",
    "reservoir.values:0": "row_numbers",
    "settings.metric.scale:0": "components",
}
# Any length is valid for these. A row store or a center may predate a feature.
FREE_AXES = [
    "detector.alarm_centroids.values:1",
    "labels.rows.values:1",
    "refreshed_metric.components:0",
    "registry.removed[].center:0",
    "reservoir.values:1",
    "settings.metric.components:0",
]
# Other arrays imply the lengths of these. Each has a length at which the kernel would overrun an array.
DERIVED_AXES = {
    "fitted.feature_map.landmark_table:0": 2000,
    "fitted.online.feature_sum:0": 1,
    "fitted.online.ring_buffer.values:1": 1,
    "fitted.online.tracker.landmark_slots:0": 2000,
    "fitted.online.weights:0": 1,
}


@pytest.fixture(scope="module")
def tree():
    """A saved model in which each optional section is present, and each list of sections has an item."""
    given_metric = metric.Mahalanobis(np.ones(5), np.ones((2, 5)))
    model = cluster.MetricRefresher(cluster.PAClusterer(3, metric=given_metric))
    learn_clusters(model, [A, B, C], 1500, seed=0)
    learn_clusters(model, np.array([A, B, C]) + 4, 1000, seed=1)
    model.learn_many([A, B], ["a", "b"])
    state = model._state
    state.refreshed_metric = given_metric
    state.registry = replace(state.registry, removed=(RemovedCluster(7, 100, 0, np.zeros(5)),))
    return cluster.serialize_model(model)


def find_entries(section, prefix=""):
    """Yield the path, the containing dict and the key of each entry. A list stands for its first item."""
    for key, value in list(section.items()):
        yield prefix + key, section, key
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield from find_entries(value[0], f"{prefix}{key}[].")
        elif isinstance(value, dict) and prefix + key not in COUNT_MAPS:
            yield from find_entries(value, f"{prefix}{key}.")


def find_arrays(tree):
    return [
        (path, section, key)
        for path, section, key in find_entries(tree)
        if isinstance(section[key], np.ndarray)
    ]


def get_load_error(tree, section, changes):
    """Return the message of the ValueError from loading `tree` with `changes` to `section`, or ""."""
    with patch.dict(section, changes):
        try:
            cluster.deserialize_model(tree)
        except ValueError as error:
            return str(error)
    return ""


def test_the_key_paths_are_those_of_the_format(tree):
    """A difference here changes what users have saved, so it needs a new format version and a migration."""
    assert sorted(path for path, _, _ in find_entries(tree)) == KEY_PATHS


def test_each_missing_key_is_named_in_the_error(tree):
    for _, section, key in find_entries(tree):
        with patch.dict(section):
            del section[key]
            with pytest.raises(ValueError, match=f"missing required field `{key}`"):
                cluster.deserialize_model(tree)


def test_an_unknown_key_in_any_section_is_named_in_the_error(tree):
    sections = [section for _, section, _ in find_entries(tree)]
    count_maps = [section[key] for path, section, key in find_entries(tree) if path in COUNT_MAPS]
    for section in sections + count_maps:
        assert "unknown_key" in get_load_error(tree, section, {"unknown_key": 1}), list(section)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda array: array.astype(np.float32 if array.dtype == np.float64 else np.float64),
        lambda array: np.zeros(array.shape, np.uint64),
        lambda array: array[None],
        lambda array: np.zeros(array.shape[1:], array.dtype),
        lambda array: array.tolist(),
    ],
    ids=["another float dtype", "unsigned dtype", "an extra axis", "a missing axis", "a list"],
)
def test_an_array_with_another_dtype_or_number_of_axes_is_named_in_the_error(tree, corrupt):
    for path, section, key in find_arrays(tree):
        assert f"{key}`" in get_load_error(tree, section, {key: corrupt(section[key])}), path


def test_an_array_with_an_inconsistent_length_is_named_in_the_error(tree):
    for path, section, key in find_arrays(tree):
        for axis in range(section[key].ndim):
            if (axis_path := f"{path}:{axis}") not in (*FREE_AXES, *DERIVED_AXES):
                message = get_load_error(tree, section, {key: np.delete(section[key], 0, axis)})
                assert re.search(f"`({key}|{DEFINING_AXES.get(axis_path, key)})`", message), axis_path


@pytest.mark.parametrize("axis_path", DERIVED_AXES)
def test_an_array_that_the_kernel_would_overrun_is_named_in_the_error(tree, axis_path):
    path, axis = axis_path.split(":")
    [(_, section, key)] = [entry for entry in find_arrays(tree) if entry[0] == path]
    array = section[key]
    resized = array.take(np.zeros(DERIVED_AXES[axis_path], int), int(axis))
    assert f"`{key}`" in get_load_error(tree, section, {key: resized})
