import json
import re
import socket
from contextlib import contextmanager

import numpy as np
import pytest

from tests.support import command
from tests.support.monitoring import DEPLOY_DIRECTORY, REPOSITORY_ROOT, Scrape, http_get


@contextmanager
def start_with_stats(*arguments):
    """Yield a running command whose standard input stays open, and the port of its stats."""
    with command.start_process(*arguments, "--metrics-port", 0) as process:
        url_line = next(line for line in process.stderr if b"Stats are at" in line)
        yield process, int(re.search(rb"http://127\.0\.0\.1:(\d+)/metrics", url_line)[1])


def send_and_wait(process, port, lines, expected_row_count):
    process.stdin.write("".join(lines).encode())
    process.stdin.flush()
    command.wait_until(lambda: Scrape(port).clustered_row_count == expected_row_count)


def test_the_stats_agree_with_the_output(tmp_path):
    lines, output = command.make_blob_lines(3000), tmp_path / "out.jsonl"
    lines[2000] = "1,2,ant,,too,many\n"
    options = ["--features", "x,y", "-k", 3, "--pipeline", 'a "b"', "--refresh-every", 1000, "-o", output]
    with start_with_stats("replay", "-", *options) as (process, port):
        send_and_wait(process, port, lines, 2999)
        command.wait_until(lambda: Scrape(port).get_value("last_commit_timestamp_seconds"))
        command.wait_until(lambda: Scrape(port).get_value("metric_refresh_duration_seconds_count"))
        stats = Scrape(port)
        assert [http_get(port, path).status for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
        process.stdin.close()
        assert process.wait() == 0

    rows = [json.loads(line) for line in output.read_text().splitlines()]
    assert {sample.labels["pipeline"] for sample in stats.samples} == {'a "b"'}
    assert all(sample.name.startswith("marginstream_") for sample in stats.samples)
    assert stats.get_values_by("rows_total", "outcome") == {"clustered": 2999, "rejected": 1}
    assert stats.get_value("learned_rows_total") == 2999
    sizes = {str(id_): size for id_, size in enumerate(np.bincount([row["cluster"] for row in rows])) if size}
    assert stats.get_values_by("cluster_rows_total", "cluster") == sizes
    assert stats.get_values_by("cluster_share", "cluster") == pytest.approx(
        dict.fromkeys(sizes, 1 / 3), abs=0.1
    )
    for score in ("margin", "novelty"):
        values = np.array([row[score] for row in rows])
        assert stats.get_value(f"{score}_sum") == pytest.approx(values.sum(), abs=0.2)
        for edge, count in stats.get_values_by(f"{score}_bucket", "le").items():  # The output is rounded.
            assert (values < float(edge) - 1e-4).sum() <= count <= (values <= float(edge) + 1e-4).sum()


def test_wide_data_with_long_names_gives_few_short_labels(tmp_path):
    names = [f"{'é' * 200}{index}" for index in range(60)]
    values = np.random.default_rng(0).normal(size=(1200, len(names))).round(3).tolist()
    lines = [json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in values]
    options = ["-k", 2, "--no-refresh", "-o", tmp_path / "out.csv"]
    with start_with_stats("replay", "-", *options) as (process, port):
        send_and_wait(process, port, lines, len(lines))
        weights = Scrape(port).get_values_by("feature_weight", "feature")
    assert len(weights) == 10
    assert {len(name) for name in weights} == {100}


def test_the_demo_serves_every_stat_in_the_docs_except_the_kafka_ones():
    with start_with_stats("demo", "--rate", 2000) as (_, port):
        command.wait_until(lambda: Scrape(port).get_value("clusters"))
        served = set(re.findall(r"^# TYPE marginstream_(?!process_)(\w+)", Scrape(port).text, re.MULTILINE))
    section = (REPOSITORY_ROOT / "docs/monitoring.md").read_text().split("\n## ")[1]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    documented = set(re.findall(r"`(\w+)", first_cells))
    assert documented == served | {"consumer_lag", "model_version", "late_labels_total", "rewinds_total"}
    used_by_alerts = re.findall(
        r"marginstream_(\w+)", (DEPLOY_DIRECTORY / "prometheus/alerts.yml").read_text()
    )
    assert set(used_by_alerts) <= documented


def test_a_port_in_use_is_refused_before_any_output(tmp_path):
    source, output = command.write_blobs(tmp_path / "in.csv", 100), tmp_path / "out.csv"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        line = command.get_usage_error("replay", source, "-o", output, "--metrics-port", port)
    assert f"cannot serve stats on 127.0.0.1 port {port}" in line
    assert not output.exists()


def test_stats_and_the_report_change_no_result(tmp_path):
    source = command.write_blobs(tmp_path / "in.csv", 4000, invalid_row_interval=700)
    monitoring_args = ["--metrics-port", 0, "--report", tmp_path / "run.html"]
    for name, extra_args in (("plain.csv", []), ("monitored.csv", monitoring_args)):
        arguments = ["--label", "tag", "--ignore", "kind", "--refresh-every", 1000, "-o", tmp_path / name]
        assert command.run_cli("replay", source, *arguments, *extra_args).exit_code == 0
    assert (tmp_path / "plain.csv").read_bytes() == (tmp_path / "monitored.csv").read_bytes()
