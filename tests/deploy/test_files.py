"""The checks of deploy/ that need no Grafana, Docker daemon or Kubernetes cluster."""

import re
import subprocess
from importlib.metadata import version

import kubernetes_validate
import pytest
import yaml

from deploy.grafana import dashboard as generator
from marginstream.cli.main import parse_args
from tests.support.monitoring import (
    DEPLOY_DIRECTORY,
    REPOSITORY_ROOT,
    load_dashboard,
    require_program,
    run_promtool,
)

COMPOSE = yaml.safe_load((DEPLOY_DIRECTORY / "compose.yaml").read_text())["services"]
MANIFESTS = {
    m["kind"]: m for m in yaml.safe_load_all((DEPLOY_DIRECTORY / "kubernetes/marginstream.yaml").read_text())
}
ALERTS = yaml.safe_load((DEPLOY_DIRECTORY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]


def test_the_committed_dashboard_is_current():
    assert generator.JSON_PATH.read_text() == generator.generate_json(), (
        "run python -m deploy.grafana.dashboard"
    )


def test_every_panel_has_a_description_and_filters_by_the_variables():
    dashboard = load_dashboard()
    assert [v["name"] for v in dashboard["templating"]["list"]] == ["datasource", "pipeline", "instance"]
    rows = [panel["title"] for panel in dashboard["panels"] if panel["type"] == "row"]
    assert rows == ["Health", "Balance", "Drift", "Distance metric", "Kafka"]
    for panel in (panel for panel in dashboard["panels"] if panel["type"] != "row"):
        assert len(panel["description"].split()) >= 8
        assert panel["datasource"]["uid"] == "${datasource}"
        for target in panel["targets"]:
            filter_count = target["expr"].count('{pipeline="$pipeline", instance=~"$instance"')
            assert filter_count == target["expr"].count("marginstream_") > 0


@pytest.mark.server
def test_the_alerts_pass_their_unit_tests():
    assert "SUCCESS" in run_promtool("check", "config", DEPLOY_DIRECTORY / "prometheus/prometheus.yml")
    assert "SUCCESS" in run_promtool("test", "rules", DEPLOY_DIRECTORY / "prometheus/alerts_test.yml")


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_an_alert_has_a_runbook_and_is_tested_firing_and_silent(rule):
    page, anchor = rule["annotations"]["runbook"].split("#")
    assert anchor == rule["alert"].lower()
    assert f"### {rule['alert']}\n" in (REPOSITORY_ROOT / page).read_text()
    tests = yaml.safe_load((DEPLOY_DIRECTORY / "prometheus/alerts_test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"] if case["alertname"] == rule["alert"]]
    assert {"exp_alerts" in case for case in cases} == {True, False}


@pytest.mark.server
def test_compose_accepts_the_file():
    subprocess.run(
        [require_program("docker-compose"), "-f", DEPLOY_DIRECTORY / "compose.yaml", "config", "-q"],
        check=True,
    )


def test_compose_pins_images_keeps_ports_on_loopback_and_mounts_what_exists():
    for service in COMPOSE.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert all(
            (DEPLOY_DIRECTORY / volume.split(":")[0]).exists() for volume in service.get("volumes", [])
        )
    home_dashboard = COMPOSE["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert f"./grafana/marginstream.json:{home_dashboard}:ro" in COMPOSE["grafana"]["volumes"]


def test_composes_commands_parse_and_prometheus_scrapes_the_workers_port():
    worker = parse_args(COMPOSE["marginstream"]["command"])
    publisher = parse_args(COMPOSE["publisher"]["command"][0].split("entrypoint.sh")[1].split())
    assert (publisher.topic, publisher.brokers) == (worker.topic, worker.brokers)
    (job,) = yaml.safe_load((DEPLOY_DIRECTORY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    assert job["dns_sd_configs"][0]["port"] == worker.metrics_port


@pytest.mark.parametrize("kind", MANIFESTS)
def test_a_manifest_matches_the_kubernetes_schema(kind):
    assert kubernetes_validate.validate(MANIFESTS[kind], "1.34", strict=True)


def test_the_pod_serves_the_port_that_its_probes_request(monkeypatch):
    for name, value in MANIFESTS["ConfigMap"]["data"].items():
        monkeypatch.setenv(name, value)
    (container,) = MANIFESTS["Deployment"]["spec"]["template"]["spec"]["containers"]
    args = parse_args(container["args"])
    assert container["ports"] == [{"name": "metrics", "containerPort": args.metrics_port}]
    assert (args.metrics_host, args.log_format) == ("0.0.0.0", "json")
    assert container["image"] == f"marginstream:{version('marginstream')}"
