import json

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.support.command import get_usage_error, run_cli, write_blobs


@pytest.mark.parametrize("k_option", [["-k", 3], []])
def test_a_table_is_clustered_scored_and_written(tmp_path, k_option):
    source, output = write_blobs(tmp_path / "in.csv", 600), tmp_path / "out.csv"
    exit_code, stderr = run_cli(
        "fit", source, *k_option, "--truth", "kind", "--ignore", "tag", "--keep", "kind", "-o", output
    )
    result = pd.read_csv(output)
    assert (exit_code, list(result)) == (0, ["row", "kind", "cluster", "margin"])
    assert adjusted_rand_score(result["kind"], result["cluster"]) == 1
    assert "ARI 1.000" in stderr


def test_an_invalid_row_is_saved_and_keeps_its_number(tmp_path):
    source, output = write_blobs(tmp_path / "in.csv", 300, invalid_row_interval=200), tmp_path / "out.csv"
    assert run_cli("fit", source, "--features", "x,y", "-o", output).exit_code == 0
    assert set(range(1, 301)) - set(pd.read_csv(output)["row"]) == {200}
    [reject_path] = tmp_path.glob("*.rejected.jsonl")
    assert json.loads(reject_path.read_text())["line"] == 201


def test_usage_errors_leave_the_input_unchanged(tmp_path):
    source = write_blobs(tmp_path / "in.csv", 50)
    before = source.read_bytes()
    assert "would overwrite" in get_usage_error("fit", source, "-o", source)
    assert "must be 2" in get_usage_error(
        "fit", source, "--search", "paper", "-k", 3, "-o", tmp_path / "out.csv"
    )
    assert source.read_bytes() == before
