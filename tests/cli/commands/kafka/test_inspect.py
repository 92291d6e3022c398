import json

from tests.support import command, kafka

pytestmark = kafka.MARKS


def test_a_worker_writes_a_report_and_inspect_reads_its_groups_models(tmp_path, capsys):
    topic = kafka.Topic(partitions=2)
    inspect = ["inspect", "--topic", topic.name, "--brokers", topic.address]
    assert "has no model" in command.get_usage_error(*inspect)
    topic.produce_records(kafka.make_blob_records(2000), partition=lambda index, _: index % 2)
    topic.run_until_idle("--ignore", "true_label", "-k", 4, "--no-refresh", "--report", tmp_path / "run.html")
    assert "the 2,000 rows that were clustered" in (tmp_path / "run.html").read_text()

    assert command.run_cli(*inspect, "--json").exit_code == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["rows"], report["model"]) == (2000, report["kept"][-1]["number"])
    centers = sorted([round(c["center"][axis], -1) for axis in "xy"] for c in report["clusters"])
    assert centers == sorted(kafka.CENTERS.tolist())

    oldest = report["kept"][0]
    assert command.run_cli(*inspect, "--model", oldest["number"]).exit_code == 0
    assert f"Rows learned: {oldest['rows']:,}\n" in capsys.readouterr().out
    assert "has no model 999" in command.get_usage_error(*inspect, "--model", 999)
