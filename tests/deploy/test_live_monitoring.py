"""Two workers read a drifting topic from a real broker, while a real Prometheus scrapes them."""

import json
import math
import re
import time
from contextlib import ExitStack
from itertools import islice

from deploy.image.readings import generate_readings
from tests.support import command, kafka
from tests.support.broker import find_free_ports
from tests.support.monitoring import (
    Scrape,
    http_get,
    load_dashboard,
    run_prometheus,
    run_promtool,
    substitute_variables,
)

pytestmark = kafka.MARKS
PHASE_ROWS = 8000


def test_every_panel_has_data_and_the_drift_alert_fires_after_the_drift(tmp_path):
    topic, stream, ports = kafka.Topic(partitions=2), generate_readings(PHASE_ROWS), find_free_ports(2)

    def publish_and_wait(records):
        topic.produce_records(list(records), partition=lambda index, _: index % 2, rate=2500)
        expected = [len(topic.produced_records)]
        command.wait_until(lambda: prometheus.query_values("sum(marginstream_rows_total)") == expected)

    def get_roles():
        return sorted(role for port in ports for role in Scrape(port).get_values_by("worker_info", "role"))

    with ExitStack() as stack:
        prometheus = stack.enter_context(run_prometheus(tmp_path, ports))
        options = ["-X", "heartbeat.interval.ms=200", "--refresh-every", 3000, "--log-format", "json"]
        workers = {
            port: stack.enter_context(topic.start_worker("--metrics-port", port, *options)) for port in ports
        }
        command.wait_until(lambda: get_roles() == ["follower", "leader"] or time.sleep(0.1))
        command.wait_until(lambda: prometheus.query_values("sum(marginstream_ready)") == [2])
        assert [http_get(port, path).status for port in ports for path in ("/healthz", "/readyz")] == [
            200
        ] * 4
        started_at = time.time()

        publish_and_wait([*islice(stream, PHASE_ROWS), b"not json", None])
        assert prometheus.query_values("sum(marginstream_drift_events_total)") == [0]
        assert prometheus.query_values('count_over_time(ALERTS{alertname="MarginstreamDrift"}[1h])') == []

        publish_and_wait(islice(stream, PHASE_ROWS // 2))
        command.wait_until(lambda: "MarginstreamDrift" in prometheus.get_alerts())
        alert = prometheus.get_alerts()["MarginstreamDrift"]
        assert (alert["state"], alert["labels"]["pipeline"]) == ("firing", topic.group)
        assert "deviations: temperature" in alert["annotations"]["description"]

        while not prometheus.query_values("marginstream_metric_fitness"):  # Wait for a search.
            assert time.time() - started_at < command.TIMEOUT_SECONDS
            publish_and_wait(islice(stream, 100))
        _assert_totals_match_the_topics(prometheus, topic)
        _assert_every_query_has_data(prometheus, topic, started_at)
        for port in ports:
            assert run_promtool("check", "metrics", stdin=Scrape(port).text) == ""

        lines = [
            json.loads(line) for worker in workers.values() for line in worker.read_stderr().splitlines()
        ]
        drift_logs = [line for line in lines if line.get("event") == "drift"]
        assert [len(drift_logs)] == prometheus.query_values("sum(marginstream_drift_events_total)")
        assert drift_logs[0]["row"] > PHASE_ROWS
        assert "temperature" in drift_logs[0]["features"]

        # The follower becomes the leader of a trained model, and must not count its earlier rows and events.
        leader, follower = sorted(ports, key=lambda port: Scrape(port).get_value("clusters") is None)
        workers[leader].terminate()
        command.wait_until(lambda: Scrape(follower).get_value("clusters") or time.sleep(0.1))
        assert (
            Scrape(follower).get_value("learned_rows_total")
            == Scrape(follower).get_value("drift_events_total")
            == 0
        )


def _assert_totals_match_the_topics(prometheus, topic):
    results = topic.read_results()
    events = [json.loads(message.value())["kind"] for message in topic.read_messages(".events")]
    for query, expected in {
        'sum(marginstream_rows_total{outcome="clustered"})': len(results),
        'sum(marginstream_rows_total{outcome="rejected"})': 1,
        'sum(marginstream_rows_total{outcome="tombstone"})': 1,
        "sum(marginstream_margin_count)": len(results),
        "sum(marginstream_drift_events_total)": events.count("drift"),
        "sum(marginstream_cluster_events_total)": len(events) - events.count("drift"),
        "round(sum(marginstream_cluster_share), 0.001)": 1,
        "count(marginstream_clusters)": 1,
        "count(marginstream_consumer_lag)": 2,
    }.items():
        assert prometheus.query_values(query) == [expected], query


def _assert_every_query_has_data(prometheus, topic, started_at):
    dashboard = load_dashboard()
    variables = {"pipeline": topic.group, "instance": ".*", "__rate_interval": "4s", "__range": "30m"}
    targets = [(panel["title"], t) for panel in dashboard["panels"] for t in panel.get("targets", [])]
    drift, cluster_events = dashboard["annotations"]["list"]
    targets.append(("drift annotation", drift))
    # There may be no cluster event, so this query is checked without its filter.
    targets.append(("cluster event annotation", {"expr": cluster_events["expr"].removesuffix(" > 0")}))
    for title, target in targets:
        query = substitute_variables(target["expr"], variables)
        if target.get("instant"):
            values = prometheus.query_values(query)
        else:
            response = prometheus.call_api(
                "query_range", query=query, start=started_at, end=time.time(), step=0.5
            )
            values = [float(value) for series in response["result"] for _, value in series["values"]]
        assert any(map(math.isfinite, values)), f"{title}: {query}"
    for variable, count in zip(dashboard["templating"]["list"][1:], (1, 2), strict=True):
        query = substitute_variables(variable["query"], variables)
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        assert len(prometheus.call_api(f"label/{label}/values", **{"match[]": selector})) == count
