"""What every release must restore from a format 1 model, whichever clustering algorithm it has."""

import numpy as np
import pandas as pd
import pytest

from marginstream import cluster, io, metric
from tests.compatibility.snapshot import (
    MODEL_PATHS,
    assert_matches,
    run_cli,
    snapshot_inspect,
    snapshot_model,
    unpack_sample,
)

# Far more than the longest interval between two re-seeds.
MAX_ROWS_UNTIL_RESEED = 1_000_000


def get_active_names(model):
    return {summary.id: summary.name for summary in model.describe().clusters if summary.active}


@pytest.mark.parametrize("name", MODEL_PATHS)
def test_load_restores_ids_names_centers_events_and_counts(name):
    recorded = unpack_sample(name)
    snapshot = snapshot_model(io.load(MODEL_PATHS[name]), recorded["probe_rows"])
    assert_matches(snapshot["restored"], recorded["python"]["restored"])


@pytest.mark.parametrize("name", MODEL_PATHS)
def test_inspect_shows_the_saved_settings_clusters_and_event_times(name):
    recorded = unpack_sample(name)
    assert_matches(snapshot_inspect(MODEL_PATHS[name])["restored"], recorded["inspect"]["restored"])


@pytest.mark.parametrize("name", MODEL_PATHS)
def test_saving_a_loaded_model_in_the_current_format_changes_nothing(name):
    probe_rows = unpack_sample(name)["probe_rows"]
    model = io.load(MODEL_PATHS[name])
    io.save(model, "current.bin")
    assert snapshot_model(io.load("current.bin"), probe_rows) == snapshot_model(model, probe_rows)


@pytest.mark.parametrize("name", ["refresher", "linear", "moving"])
def test_ids_names_and_events_survive_the_next_reseed_without_new_labels(name):
    unpack_sample(name)
    model, next_rows = io.load("model.bin"), np.load("next_rows.npy")
    features, names, events = model.describe().features, get_active_names(model), list(model.events)
    centers, before = model.centers, model.stats()
    learned_count = 0
    while model.stats().reseeds == before.reseeds and learned_count < MAX_ROWS_UNTIL_RESEED:
        model.learn_many(next_rows, columns=features)
        learned_count += len(next_rows)

    assert model.rows == before.rows + learned_count
    assert model.stats().reseeds > before.reseeds
    assert list(model.events)[: len(events)] == events
    assert get_active_names(model) == names
    assert {id: model.predict_one(center) for id, center in centers.items()} == {id: id for id in centers}


def test_a_refresher_keeps_its_search_parameters():
    unpack_sample("refresher")
    model = io.load("model.bin")
    assert model.refresh_every == 800
    assert model.learner == metric.Search(
        optimizer="pso", matrix="diagonal", index="purity", budget=30, population=6, seed=5
    )


def test_a_clusterer_keeps_its_parameters_and_its_given_metric():
    unpack_sample("linear")
    model = io.load("model.bin")
    assert (model.n_clusters, model.kernel, model.C, model.balance) == (3, "linear", 0.1, 0.2)
    assert (model.reservoir_size, model.half_life, model.seed) == (300, 800, 11)
    assert model.metric.features == ("x", "y")
    assert model.metric.scale.tolist() == [1.0, 0.5]
    assert model.metric.components.tolist() == [[0.25, 0.75]]


def test_feature_names_and_labels_keep_their_types():
    unpack_sample("moving")
    model = io.load("model.bin")
    assert model.describe().features == (0, ("axis", 1))
    assert get_active_names(model) == {0: 2.5, 1: ("pump", 2), 2: ("pump", ("valve", 1)), 3: 7}


def test_a_model_in_its_warm_up_equals_a_new_one_that_learned_the_same_rows():
    """Its predictions come from a re-seed on this CPU, so they are not compared with recorded ones."""
    recorded = unpack_sample("warm_up")
    loaded, new = io.load("model.bin"), cluster.MetricRefresher(cluster.PAClusterer(n_clusters=3))
    new.learn_many(np.load("learned_rows.npy"), recorded["labels"], columns=["x", "y"])
    assert loaded.rows == 300
    assert sorted(get_active_names(loaded).values()) == ["ant", "bee", "cat"]
    assert snapshot_model(loaded, recorded["probe_rows"]) == snapshot_model(new, recorded["probe_rows"])

    for model in (loaded, new):
        model.learn_many(np.load("next_rows.npy"), columns=["x", "y"])
    assert snapshot_model(loaded, recorded["probe_rows"]) == snapshot_model(new, recorded["probe_rows"])


def test_replay_continues_a_model_that_was_saved_from_python():
    unpack_sample("linear")
    next_rows = np.load("next_rows.npy")
    expected_ids = io.load("model.bin").predict_learn_many(next_rows, columns=["x", "y"])
    pd.DataFrame(next_rows, columns=["x", "y"])[["y", "x"]].to_csv("in.csv", index=False)
    run_cli("replay", "in.csv", "--state", "model.bin", "-o", "out.csv")
    assert pd.read_csv("out.csv")["cluster"].tolist() == expected_ids.tolist()
    assert io.load("model.bin").rows == 900 + len(next_rows)


@pytest.mark.parametrize("path", ["lowrank.json", "diagonal.json"])
def test_a_metric_file_gives_exactly_the_saved_numbers(path):
    recorded = unpack_sample("metric_file")
    expected, distance = recorded["files"][path], io.load_metric(path)
    assert list(distance.features) == expected["features"]
    for part in ("scale", "components"):
        values = getattr(distance, part)
        assert (None if values is None else values.tolist()) == expected[part]
    np.testing.assert_allclose(distance.transform(recorded["rows"]), expected["transformed_rows"], atol=1e-12)


def test_replay_starts_from_a_metric_file():
    unpack_sample("metric_file")
    options = "--ignore", "class", "--keep", "class", "-k", 3, "--state", "state", "-o", "out.csv"
    run_cli("replay", "in.csv", "--metric", "lowrank.json", *options)
    output = pd.read_csv("out.csv")
    assert snapshot_inspect("state")["restored"]["settings"]["metric"] is True
    assert pd.crosstab(output["class"], output["cluster"]).max().sum() >= 0.98 * len(output)
