"""Scrapes a worker's stats, and runs Prometheus and promtool."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.broker import find_free_ports
from tests.support.command import wait_until

REPOSITORY_ROOT = Path(__file__).parents[2]
DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"
_OPENER_WITHOUT_PROXY = build_opener(ProxyHandler({}))


class HttpResponse(NamedTuple):
    status: int | None
    """None if nothing listens on the port."""
    body: str


def require_program(name):
    """Return the program's path, or skip the test if it is not installed."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def run_promtool(*arguments, stdin=None):
    """Assert exit code 0, and return standard output and error."""
    command = [require_program("promtool"), *arguments]
    process = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout + process.stderr


def http_get(port, path):
    try:
        with _OPENER_WITHOUT_PROXY.open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
            return HttpResponse(response.status, response.read().decode())
    except HTTPError as error:
        return HttpResponse(error.code, error.read().decode())
    except URLError:
        return HttpResponse(None, "")


class Scrape:
    """One scrape of a worker's stats. Its methods take names without the prefix."""

    def __init__(self, port):
        self.text = http_get(port, "/metrics").body
        self.samples = [s for family in text_string_to_metric_families(self.text) for s in family.samples]

    def get_values_by(self, name, label):
        return {s.labels[label]: s.value for s in self.samples if s.name == f"marginstream_{name}"}

    def get_value(self, name):
        """Return the value of a stat that has one series, or None if it has none."""
        return next(iter(self.get_values_by(name, "pipeline").values()), None)

    @property
    def clustered_row_count(self):
        return self.get_values_by("rows_total", "outcome").get("clustered")


class PrometheusClient:
    def __init__(self, port):
        self.port = port

    def call_api(self, path, **arguments):
        status, body = http_get(self.port, f"/api/v1/{path}?{urlencode(arguments)}")
        assert status == 200, (arguments, body)
        return json.loads(body)["data"]

    def query_values(self, query):
        return [float(series["value"][1]) for series in self.call_api("query", query=query)["result"]]

    def get_alerts(self):
        return {alert["labels"]["alertname"]: alert for alert in self.call_api("alerts")["alerts"]}


@contextmanager
def run_prometheus(directory, target_ports):
    """Yield a client of a server with the shipped rules, which scrapes loopback ports twice per second."""
    targets = [{"targets": [f"127.0.0.1:{port}" for port in target_ports]}]
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(DEPLOY_DIRECTORY / "prometheus/alerts.yml")],
        "scrape_configs": [{"job_name": "marginstream", "static_configs": targets}],
    }
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    (port,) = find_free_ports(1)
    command = [
        require_program("prometheus"),
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address=127.0.0.1:{port}",
        "--log.level=error",
    ]
    with subprocess.Popen(command, cwd=directory) as server:
        try:
            wait_until(lambda: server.poll() is not None or http_get(port, "/-/ready").status == 200)
            yield PrometheusClient(port)
        finally:
            server.kill()


def load_dashboard():
    return json.loads((DEPLOY_DIRECTORY / "grafana/marginstream.json").read_text())


def substitute_variables(query, variables):
    """Return a dashboard's query as Grafana would send it. An unknown variable raises KeyError."""
    return re.sub(r"\$(\w+)", lambda match: variables[match[1]], query)
