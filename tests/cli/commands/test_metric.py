import json
from types import SimpleNamespace

import numpy as np
import pytest

from marginstream import cluster, evolve, io, metric
from marginstream.cli.commands import metric as command
from tests.support.command import get_usage_error, run_cli


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """Write rows.csv to the working directory. Only `signal` separates the classes; some cells are empty."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    true_labels = np.arange(120) % 3
    values = np.column_stack([true_labels + rng.normal(0, 0.1, 120), rng.normal(0, 100, (120, 2))])
    lines = [
        f"{a:.3f},{'' if row % 17 == 0 else round(b, 2)},{c:.2f},{'' if row % 5 == 0 else 'abc'[label]}\n"
        for row, ((a, b, c), label) in enumerate(zip(values, true_labels, strict=True))
    ]
    (tmp_path / "rows.csv").write_text("signal,$\\noise$,hum,kind\n" + "".join(lines))
    return SimpleNamespace(values=values, true_labels=true_labels)


def parse_printed_table(capsys):
    """Return each row's other cells by its first cell, without the header."""
    return {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines()[1:]}


@pytest.mark.parametrize("matrix", metric.MATRICES)
def test_learn_ranks_the_features_and_writes_a_metric_in_the_datas_units(matrix, data, capsys):
    exit_code, stderr = run_cli(
        "metric", "learn", "rows.csv", "--label", "kind", "--matrix", matrix, "--budget", 60
    )
    assert exit_code == 0, stderr
    assert "96 rows, 3 features and 3 classes" in stderr
    name, [weight] = next(iter(parse_printed_table(capsys).items()))
    learned = io.load_metric("metric.json")
    assert learned.features == ("signal", "$\\noise$", "hum")
    assert name == "signal"
    assert float(weight[:-1]) / 100 == pytest.approx(
        learned.compute_feature_weights(data.values.std(axis=0))[0], abs=0.01
    )
    assert float(weight[:-1]) > 90


def test_a_label_that_occurs_once_is_logged_and_ignored(tmp_path):
    (tmp_path / "typo.csv").write_text((tmp_path / "rows.csv").read_text() + "0.1,5,5,A\n")
    assert run_cli("metric", "learn", "rows.csv", "--label", "kind", "--budget", 20).exit_code == 0
    _, stderr = run_cli("metric", "learn", "typo.csv", "--label", "kind", "--budget", 20, "-o", "typo.json")
    assert "occur only once: A" in stderr
    assert io.load_metric("typo.json") == io.load_metric("metric.json")


def test_replay_with_the_learned_metric_finds_the_classes(data, tmp_path):
    assert run_cli("metric", "learn", "rows.csv", "--label", "kind", "--budget", 20).exit_code == 0
    exit_code, stderr = run_cli(
        "replay", "rows.csv", "--ignore", "kind", "--metric", "metric.json", "-k", 3, "-o", "o.jsonl"
    )
    assert exit_code == 0, stderr
    ids = [json.loads(line)["cluster"] for line in (tmp_path / "o.jsonl").read_text().splitlines()]
    assert len(set(zip(ids, data.true_labels, strict=True))) == len(set(ids)) == 3


@pytest.mark.parametrize("origin", ["labels", "clusters"])
def test_learn_uses_the_labels_of_a_saved_model_or_else_its_clusters(origin, data):
    model = cluster.PAClusterer(3, seed=0)
    model.learn_many(
        data.values, list(data.true_labels) if origin == "labels" else None, columns=["signal", "a", "b"]
    )
    model.reseed()
    io.save(model, "saved")
    exit_code, stderr = run_cli("metric", "learn", "--state", "saved", "--budget", 20)
    assert exit_code == 0, stderr
    assert f"from the {origin} in saved" in stderr
    learned = io.load_metric("metric.json")
    assert learned.features == ("signal", "a", "b")
    assert origin == "clusters" or learned.compute_feature_weights(data.values.std(axis=0))[0] > 0.9


def test_compare_runs_all_five_optimisers(tmp_path, capsys):
    exit_code, stderr = run_cli(
        "metric", "compare", "rows.csv", "--label", "kind", "--budget", 50, "--seeds", 2
    )
    assert exit_code == 0, stderr
    assert set(parse_printed_table(capsys)) == set(evolve.OPTIMIZERS)
    assert (tmp_path / "compare.png").read_bytes().startswith(b"\x89PNG")


def test_landscape_plots_every_sampler_and_does_not_parse_names_as_math(tmp_path, capsys):
    options = "--label", "kind", "--budget", 50, "--slice", "$\\noise$,hum", "-o", "l.svg"
    exit_code, stderr = run_cli("metric", "landscape", "rows.csv", *options)
    assert exit_code == 0, stderr
    samplers = parse_printed_table(capsys)
    assert list(samplers) == ["cartesian", "polar", "uniform"]
    assert samplers["uniform"][0] == "3,000"
    assert "weight of $\\noise$" in (tmp_path / "l.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("learn", "give a FILE"),
        ("learn rows.csv", "--label"),
        ("learn rows.csv --label knd", "knd"),
        ("learn rows.csv --label hum", "not classes"),
        ("learn rows.csv --label kind --budget 0", "--budget"),
        ("learn rows.csv --label kind --seed -1", "seed"),
        ("learn rows.csv --label kind --workers 0", "workers"),
        ("learn rows.csv --label kind -o rows.csv", "would overwrite"),
        ("learn rows.csv --label kind -o notes.json", "is not a metric"),
        ("learn --state nowhere", "no saved model"),
        ("compare rows.csv --label kind -o out.csv", ".png"),
        ("landscape rows.csv --label kind --slice hum,hum", "--slice"),
        ("landscape rows.csv --label kind --features hum", "two features"),
    ],
)
def test_a_usage_error_names_its_cause_and_changes_no_file(arguments, expected_message, tmp_path):
    (tmp_path / "notes.json").write_text('{"mine": 1}')
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert expected_message in get_usage_error("metric", *arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_option_choices_match_the_librarys():
    choices = command.OPTIMIZERS, command.MATRICES, command.INDICES
    assert choices == (tuple(evolve.OPTIMIZERS), metric.MATRICES, tuple(metric.INDICES))
