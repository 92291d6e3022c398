"""``--report`` and ``inspect``, which show the same model report."""

import csv
import json
import os
import re
import subprocess
from datetime import datetime, timedelta
from urllib.parse import unquote

import numpy as np
import pytest

from marginstream import cluster, io
from tests.support import command
from tests.support.monitoring import require_program

# Names that a browser, matplotlib, Jinja or a terminal would interpret if they were not escaped.
MARKUP_COLUMN = "<img src=x onerror=document.write(1)> $\\oops$ {{7*7}} 温度"
MARKUP_LABEL = "</td><script>document.write(2)</script>\x1b[2J"
ROW_COUNT = 9000


def write_sensor_csv(path):
    """Write one row per minute from three classes. After a third of the rows, class 3 replaces class 0."""
    rng = np.random.default_rng(0)
    means = [(100, 5, 7), (200, 50, 7), (300, 5, 7), (900, 90, 7)]
    sites = "north", "south", "east", "east"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["when", MARKUP_COLUMN, "flow", "a=b", "site", "tag"])
        for row, true_label in enumerate(rng.integers(3, size=ROW_COUNT).tolist()):
            if true_label == 0 and row >= ROW_COUNT // 3:
                true_label = 3
            heat, flow, noise = rng.normal(means[true_label], [5, 1, 1])
            timestamp = (datetime(2024, 3, 1) + timedelta(minutes=row)).isoformat()
            tag = MARKUP_LABEL if true_label == 1 and row % 10 == 0 else ""
            writer.writerow([timestamp, f"{heat:.1f}", f"{flow:.2f}", f"{noise:.2f}", sites[true_label], tag])
    return path


def replay_with_report(source, *extra_args):
    page = source.with_suffix(".html")
    exit_code, stderr = command.run_cli(
        "replay", source, "-o", source.with_suffix(".out.csv"), "--report", page, *extra_args
    )
    assert exit_code == 0, stderr
    return page


def run_inspect(capsys, *arguments):
    exit_code, stderr = command.run_cli("inspect", *arguments)
    assert exit_code == 0, stderr
    return capsys.readouterr().out


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """A directory with run.csv, and the report and the state of its replay."""
    directory = tmp_path_factory.mktemp("run")
    source = write_sensor_csv(directory / "run.csv")
    replay_with_report(source, "--label", "tag", "--state", directory / "state", "--no-refresh")
    return directory


PROBE_HTML = """<!doctype html><iframe src="run.html" width="1100" height="800" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector('pre').textContent = encodeURIComponent(JSON.stringify({
    text: page.body.innerText,
    figure_heights: Object.fromEntries(
      all('figure').map(f => [f.id, f.querySelector('svg').getBoundingClientRect().height])),
    ticks: all('#drift text').map(t => t.textContent),
    drift_line_count: all('#drift-events path').length,
    active_element_count: all('script, img, iframe, link, object').length,
    request_count: this.contentWindow.performance.getEntriesByType('resource').length,
    has_overflow: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  }))"></iframe><pre></pre>"""


@pytest.mark.server
def test_a_browser_renders_the_report_and_shows_names_as_plain_text(run_directory, tmp_path):
    (run_directory / "probe.html").write_text(PROBE_HTML)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update allow-file-access-from-files dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    browser = [
        require_program("chromium"),
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}",
    ]
    process = subprocess.run(
        [*browser, (run_directory / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    rendered = json.loads(unquote(re.search("<pre>(.+)</pre>", process.stdout)[1]))

    assert list(rendered["figure_heights"]) == ["view", "scores", "shares", "drift", "margins"]
    assert min(rendered["figure_heights"].values()) > 150
    assert rendered["active_element_count"] == rendered["request_count"] == 0
    assert rendered["has_overflow"] is False
    assert rendered["drift_line_count"] >= 1
    assert "2024-03-01 00:00" in rendered["ticks"]
    for text in (MARKUP_COLUMN, MARKUP_LABEL, "site is south in 100%", "retired"):
        assert text in rendered["text"]
    assert re.search(r"row 3,\d\d\d \(2024-03-03 [\d:]+\): drift", rendered["text"])


def test_inspect_reports_the_model_in_the_inputs_units(run_directory, capsys):
    report = json.loads(run_inspect(capsys, run_directory / "state", "--json"))
    assert report["rows"] == ROW_COUNT
    assert sum(report["weights"].values()) == pytest.approx(1)
    (named_cluster,) = (c for c in report["clusters"] if c["name"] == MARKUP_LABEL and c["active"])
    expected = {MARKUP_COLUMN: 200, "flow": 50, "a=b": 7}
    assert named_cluster["center"].pop("site") == named_cluster["typical"][0].pop("site") == "south"
    assert named_cluster["center"] == pytest.approx(expected, rel=0.1)
    assert named_cluster["typical"][0] == pytest.approx(expected, rel=0.5)
    assert "north" in [c["center"]["site"] for c in report["clusters"] if not c["active"]]
    for event in report["events"]:
        assert event["time"] == (datetime(2024, 3, 1) + timedelta(minutes=event["row"] - 1)).isoformat()

    text = run_inspect(capsys, run_directory / "state")
    assert "\x1b" not in text
    assert all(line["text"] in text for line in [*named_cluster["traits"], report["events"][-1]])


def test_inspect_writes_the_same_report_from_the_saved_state(run_directory, tmp_path, capsys):
    run_inspect(capsys, run_directory / "state", "--report", tmp_path / "again.html")
    assert (tmp_path / "again.html").read_text() == (run_directory / "run.html").read_text()


@pytest.mark.parametrize(("row_count", "feature_count"), [(0, 0), (1, 3), (2, 1), (40, 2), (600, 300)])
def test_any_model_saved_from_python_can_be_inspected(row_count, feature_count, tmp_path, capsys):
    model = cluster.PAClusterer(seed=0)
    values = np.random.default_rng(0).normal(size=(row_count, feature_count))
    if row_count:
        values[1::7, -1] = np.nan
        model.learn_many(values)
    io.save(model, saved := tmp_path / "model")
    printed = run_inspect(capsys, saved, "--json", "--report", tmp_path / "run.html")
    assert json.loads(printed, parse_constant=pytest.fail)["rows"] == row_count
    assert ("no rows" in run_inspect(capsys, saved)) == (not row_count)
    assert ("<svg" in (tmp_path / "run.html").read_text()) == bool(row_count)


def test_the_page_does_not_grow_with_the_stream(tmp_path):
    short, long = (
        replay_with_report(
            command.write_blobs(tmp_path / f"{row_count}.csv", row_count), "--features", "x,y", "--no-refresh"
        )
        for row_count in (4000, 128_000)
    )
    assert long.stat().st_size < 1.1 * short.stat().st_size < 400_000


def test_a_resumed_run_reports_the_whole_stream(tmp_path):
    source, lines = tmp_path / "in.csv", command.make_blob_lines(3000)
    for part in (lines[:1501], lines):
        source.write_text("".join(part))
        page = replay_with_report(source, "--features", "x,y", "--no-refresh", "--state", tmp_path / "state")
    assert "the 3,000 rows that were clustered" in page.read_text()


def test_usage_errors_name_their_cause(run_directory, tmp_path):
    state = run_directory / "state"
    assert "no directory" in command.get_usage_error("demo", "--report", tmp_path / "no" / "run.html")
    assert "would overwrite" in command.get_usage_error("inspect", state, "--report", state / "state.bin")
    assert "no saved model" in command.get_usage_error("inspect", tmp_path)
    assert "not a saved marginstream model" in command.get_usage_error("inspect", run_directory / "run.csv")
    assert "either" in command.get_usage_error("inspect")
    assert "needs --topic" in command.get_usage_error("inspect", state, "--model", 1)
