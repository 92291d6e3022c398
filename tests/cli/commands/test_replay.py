import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.support.command import TIMEOUT_SECONDS, get_usage_error, run_cli, start_process, write_blobs


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_replay(*args):
    """Replay in.csv, and return the output table and standard error."""
    exit_code, stderr = run_cli("replay", "in.csv", "-o", "out.csv", *args)
    assert exit_code == 0, stderr
    return pd.read_csv("out.csv"), stderr


def replay_values(values, *args):
    """Replay an array, check the row numbers and score ranges, and return the ids and standard error."""
    pd.DataFrame(values).add_prefix("f").to_csv("in.csv", index=False)
    output, stderr = run_replay(*args)
    assert output["row"].tolist() == list(range(1, len(values) + 1))
    assert output[["margin", "novelty"]].stack().between(0, 1).all()
    return output["cluster"], stderr


def test_every_row_gets_its_cluster_and_the_summary_scores_them():
    source = pd.read_csv(write_blobs(Path("in.csv"), 2000))
    output, summary = run_replay("-k", 3, "--truth", "kind", "--ignore", "tag")
    assert list(output) == ["row", "cluster", "margin", "novelty"]
    score = adjusted_rand_score(source["kind"][500:], output["cluster"][500:])
    assert score > 0.99
    assert f"stream ARI {score:.3f}" in summary
    assert "2,000 rows in" in summary
    for cluster_id, size in output["cluster"].value_counts().items():
        assert re.search(rf"^{cluster_id} +{size} +3\d% +[xy] ", summary, re.MULTILINE)
    assert "no clear structure" not in summary
    assert "only repeat" not in summary


def test_labels_name_the_clusters():
    source = pd.read_csv(write_blobs(Path("in.csv"), 2000))
    output, _ = run_replay("--label", "tag", "--ignore", "kind")
    assert list(output) == ["row", "cluster", "name", "margin", "novelty"]
    assert (output["name"] == source["kind"]).mean() > 0.99


def test_every_format_holds_the_same_results():
    write_blobs(Path("in.csv"), 700)
    expected, _ = run_replay("--keep", "x,kind")
    for name in ("out.jsonl", "out.parquet", "out.tsv.gz"):
        assert run_cli("replay", "in.csv", "--keep", "x,kind", "-o", name).exit_code == 0
    pd.testing.assert_frame_equal(
        pd.DataFrame(map(json.loads, Path("out.jsonl").read_text().splitlines())), expected
    )
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet").astype({"x": float}), expected)
    pd.testing.assert_frame_equal(pd.read_csv("out.tsv.gz", sep="\t"), expected)


def test_a_passthrough_field_with_the_name_of_a_result_is_renamed():
    path = write_blobs(Path("in.csv"), 50)
    path.write_text(path.read_text().replace("kind,tag", "cluster,input_cluster"))
    output, _ = run_replay("--keep", "cluster,input_cluster")
    assert list(output) == ["row", "input_input_cluster", "input_cluster", "cluster", "margin", "novelty"]


def test_a_rate_limit_changes_no_result():
    write_blobs(Path("in.csv"), 2000)
    pd.testing.assert_frame_equal(run_replay("--rate", 20_000)[0], run_replay()[0])


def test_invalid_rows_are_reported_and_saved_whole_until_a_run_has_none():
    write_blobs(Path("in.csv"), 1000, invalid_row_interval=400)
    output, stderr = run_replay()
    assert set(range(1, 1001)) - set(output["row"]) == {400, 800}
    assert "in.csv, line 401" in stderr
    assert "2 rejected" in stderr
    saved = [json.loads(line) for line in Path("out.csv.rejected.jsonl").read_text().splitlines()]
    assert [(r["line"], r["record"].strip()) for r in saved] == [(n, "1,2,ant,,too,many") for n in (401, 801)]
    write_blobs(Path("in.csv"), 100)
    run_replay()
    assert not Path("out.csv.rejected.jsonl").exists()


def test_strict_stops_at_an_invalid_row_with_the_results_before_it():
    write_blobs(Path("in.csv"), 1000, invalid_row_interval=700)
    assert "line 701" in get_usage_error("replay", "in.csv", "-o", "out.csv", "--strict")
    assert len(pd.read_csv("out.csv")) == 699


def test_an_empty_file_is_refused():
    Path("in.csv").touch()
    assert "in.csv" in get_usage_error("replay", "in.csv", "-o", "out.csv")
    assert not Path("out.csv").exists()


def test_piped_rows_give_the_same_results_on_standard_output_and_rejects_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    data = write_blobs(Path("in.csv"), 400, invalid_row_interval=300).read_bytes()
    run_replay()
    with start_process("replay", "-") as process:
        results, stderr = process.communicate(data, TIMEOUT_SECONDS)
    assert (process.returncode, results) == (0, Path("out.csv").read_bytes())
    [reject_path] = tmp_path.glob("marginstream-*.rejected.jsonl")
    assert str(reject_path) in stderr.decode()
    assert json.loads(reject_path.read_text())["line"] == 301


def test_the_summary_reports_when_there_is_no_structure():
    _, summary = replay_values(np.random.default_rng(0).normal(size=(2000, 4)), "-k", 3)
    assert "no clear structure" in summary


def test_the_summary_reports_when_the_clusters_repeat_a_column():
    write_blobs(Path("in.csv"), 1000)
    assert "only repeat the column kind" in run_replay("-k", 3, "--features", "x,y,kind")[1]


@pytest.mark.parametrize("k_option", [[], ["-k", 5]], ids=["automatic_k", "fixed_k"])
class TestDegenerateInput:
    def test_one_row_gets_id_0(self, k_option):
        assert replay_values([[1.5, 2.5]], *k_option)[0].tolist() == [0]

    def test_fewer_rows_than_clusters_get_valid_ids(self, k_option):
        ids, _ = replay_values([[1.5, 2.5], [90.5, -7.5], [1.5, 2.5]], *k_option)
        assert ids[0] == ids[2]
        assert ids.between(0, 4).all()

    def test_identical_rows_form_one_cluster(self, k_option):
        assert replay_values(np.full((1200, 2), 3.5), *k_option)[0].nunique() == 1


@pytest.mark.parametrize(("feature_count", "scale"), [(1, 1.0), (3, 1e-300), (3, 1e300)])
def test_one_feature_and_extreme_magnitudes_are_clustered(feature_count, scale):
    rng = np.random.default_rng(0)
    true_labels = rng.integers(2, size=1200)
    ids, _ = replay_values(
        scale * (20 * true_labels[:, None] - 10 + rng.normal(size=(1200, feature_count))), "-k", 2
    )
    assert adjusted_rand_score(true_labels, ids) > 0.99
