"""``replay --state`` continues from the input and output positions of a format 1 state."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from marginstream import io
from marginstream.cli.main import main
from tests.compatibility.snapshot import assert_matches, run_cli, snapshot_inspect, unpack_sample

FILE_SAMPLES = [
    "killed_csv",
    "killed_compressed",
    "killed_several_files",
    "stopped_parquet",
    "finished_jsonl",
]
# The length of a window of the summary's ARI, and of the start that it leaves out.
WINDOW_ROWS = 500
# The classes are 10 standard deviations apart, but a rare category may form a small cluster of its own.
MIN_AGREEMENT = 0.95


def append_new_rows():
    for path in Path().glob("appended/*"):
        with Path(path.name).open("ab") as file:
            file.write(path.read_bytes())


def read_output(path):
    if path.endswith(".parquet"):
        return pd.read_parquet(path)
    if path.endswith(".jsonl"):
        return pd.read_json(path, lines=True)
    return pd.read_csv(path, sep="\t" if path.endswith(".tsv") else ",")


def run_process(arguments, stdin=""):
    command = [sys.executable, "-m", "marginstream.cli", *arguments]
    process = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process


def assert_classes_keep_their_ids(before, after):
    ids = before.groupby("class")["cluster"].agg(lambda ids: ids.mode()[0])
    assert ids.is_unique
    assert (after["cluster"] == after["class"].map(ids)).mean() >= MIN_AGREEMENT


@pytest.mark.parametrize("name", FILE_SAMPLES)
def test_a_resumed_replay_writes_each_row_once_with_the_same_ids(name):
    recorded = unpack_sample(name)
    committed_count = recorded["python"]["restored"]["rows"]
    committed = read_output(recorded["output"])[:committed_count]
    append_new_rows()
    run_cli(*recorded["arguments"])

    output = read_output(recorded["output"])
    expected_rows = [
        row for row in range(1, recorded["row_count"] + 1) if row not in recorded["rejected_rows"]
    ]
    assert output["row"].tolist() == expected_rows
    assert io.load("state").rows == len(expected_rows) > committed_count
    pd.testing.assert_frame_equal(output[:committed_count], committed)
    assert_classes_keep_their_ids(committed, output[committed_count:])


@pytest.mark.parametrize(
    ("name", "path", "header_line_count"),
    [("killed_csv", "out.csv.rejected.jsonl", 1), ("finished_jsonl", "rejects.jsonl", 0)],
)
def test_a_resumed_replay_saves_each_rejected_row_once(name, path, header_line_count):
    recorded, committed = unpack_sample(name), Path(path).read_text()
    append_new_rows()
    _, summary = run_cli(*recorded["arguments"])

    rejects = Path(path).read_text()
    assert rejects.startswith(committed)
    rows = [json.loads(line)["line"] - header_line_count for line in rejects.splitlines()]
    assert rows == recorded["rejected_rows"]
    assert f"{len(rows)} rejected" in summary


def test_the_summary_and_the_report_cover_both_runs():
    recorded = unpack_sample("killed_csv")
    _, summary = run_cli(*recorded["arguments"])
    output, inspected = pd.read_csv("out.csv"), snapshot_inspect("state")["restored"]

    assert f"{len(output):,} rows" in summary
    for id, row_count in output["cluster"].value_counts().items():
        assert re.search(rf"^ *{id} .* {row_count:,} ", summary, re.MULTILINE), summary
    for kind, count in inspected["event_counts"].items():
        assert f"{count} {kind}" in summary
    last_saved_event = recorded["inspect"]["restored"]["events"][-1]
    assert last_saved_event["time"].replace("T", " ") in summary

    pairs = output[["class", "cluster"]].to_numpy(str)[WINDOW_ROWS:]
    windows = pairs[: len(pairs) // WINDOW_ROWS * WINDOW_ROWS].reshape(-1, WINDOW_ROWS, 2)
    assert f"stream ARI {adjusted_rand_score(*pairs.T):.3f}" in summary
    assert f"window ARI {np.mean([adjusted_rand_score(*window.T) for window in windows]):.3f}" in summary
    assert f"the {len(output):,} rows" in Path("report.html").read_text()


def test_events_names_the_retired_cluster_and_the_accepted_metric_outlast_the_resumed_run():
    recorded = unpack_sample("killed_csv")
    before = recorded["inspect"]["restored"]
    run_cli(*recorded["arguments"])
    snapshot = snapshot_inspect("state")
    after = snapshot["restored"]

    assert_matches(after["events"][: len(before["events"])], before["events"])
    assert after["features"] == before["features"]
    assert after["refreshes"]["accepted"] >= before["refreshes"]["accepted"]
    assert snapshot["scores"]["weights"]["noise"] < 0.05
    named = {c["id"]: (c["name"], c["active"]) for c in after["clusters"] if c["id"] < 4}
    assert named == {0: ("bee", True), 1: ("cat", True), 2: ("dog", False), 3: ("ant", True)}


def test_inspect_reports_the_history_that_the_killed_run_saved():
    recorded = unpack_sample("killed_csv")
    run_cli("inspect", "state", "--report", "report.html")
    assert f"the {recorded['python']['restored']['rows']:,} rows" in Path("report.html").read_text()


@pytest.mark.parametrize("name", FILE_SAMPLES)
def test_frozen_labels_the_whole_input_and_leaves_the_state_unchanged(name):
    recorded, state = unpack_sample(name), Path("state/state.bin").read_bytes()
    committed = read_output(recorded["output"])[: recorded["python"]["restored"]["rows"]]
    append_new_rows()
    run_cli(*recorded["arguments"], "--frozen", "-o", "frozen.csv")

    output = pd.read_csv("frozen.csv")
    assert len(output) == recorded["row_count"] - len(recorded["rejected_rows"])
    assert_classes_keep_their_ids(committed, output[len(committed) :])
    assert Path("state/state.bin").read_bytes() == state


def test_a_pipe_appends_to_the_output_of_the_earlier_run():
    recorded, earlier = unpack_sample("pipe"), pd.read_csv("out.csv")
    run_process(recorded["arguments"], Path("appended/stdin.csv").read_text())

    output = pd.read_csv("out.csv")
    assert len(output) == io.load("state").rows == recorded["row_count"]
    pd.testing.assert_frame_equal(output[: len(earlier)], earlier)
    assert_classes_keep_their_ids(earlier, output[len(earlier) :])


def test_a_file_that_was_empty_takes_its_column_names_from_the_saved_layout_of_the_file_before():
    recorded = unpack_sample("finished_without_output")
    append_new_rows()
    process = run_process(recorded["arguments"])

    rows = [int(line.partition(",")[0]) for line in process.stdout.splitlines()[1:]]
    assert rows == list(range(601, recorded["row_count"] + 1))
    assert io.load("state").describe().features == ("x", "y")
    assert f"{recorded['row_count']} rows" in process.stderr


def test_another_file_after_a_finished_run_gets_the_same_features_and_ids():
    recorded, earlier = unpack_sample("finished_jsonl"), read_output("out.jsonl")
    command, _, *options = recorded["arguments"]
    run_cli(command, "appended/in.jsonl", *options)

    output = read_output("out.jsonl")
    assert output["row"].iloc[0] == 1
    assert io.load("state").rows == len(earlier) + len(output)
    assert snapshot_inspect("state")["restored"]["features"] == recorded["inspect"]["restored"]["features"]
    assert_classes_keep_their_ids(earlier, output)


@pytest.mark.parametrize("path", ["in.csv", "out.csv", "out.csv.rejected.jsonl"])
def test_the_saved_checksums_detect_a_changed_file(path, capsys):
    arguments = unpack_sample("killed_csv")["arguments"]
    Path(path).write_text(Path(path).read_text().replace("ant", "elk", 1))
    assert main(arguments) == 2
    assert path in capsys.readouterr().err


@pytest.mark.parametrize("option", [("--date-order", "mdy"), ("--decimal", "."), ("-k", "5")], ids=" ".join)
def test_an_option_that_contradicts_the_saved_ones_is_refused(option, capsys):
    arguments = unpack_sample("killed_compressed")["arguments"]
    assert main([*arguments, *option]) == 2
    assert option[0] in capsys.readouterr().err
