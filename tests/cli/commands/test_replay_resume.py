import errno
import itertools
import os
import random
import resource
import signal
import time
from pathlib import Path

import pandas as pd
import pytest

from marginstream import cluster, io
from tests.support.command import (
    TIMEOUT_SECONDS,
    get_usage_error,
    make_blob_lines,
    run_cli,
    start_process,
    wait_until,
    write_blobs,
)

ROW_COUNT = 6000
REPLAY_ARGS = ["replay", "in.csv", "--label", "tag", "--truth", "kind", "--keep", "all"]
STATE_ARGS = ["--state", "state", "--commit-every", 0]
STATE_FILE = Path("state/state.bin")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_blobs(Path("in.csv"), ROW_COUNT, invalid_row_interval=700)


def run_successfully(*args):
    exit_code, stderr = run_cli(*args)
    assert exit_code == 0, stderr
    return stderr


def assert_resumes_identically(name):
    """Finish the saved run, and compare its output, rejects and summary with an uninterrupted run's."""
    resumed = run_successfully(*REPLAY_ARGS, *STATE_ARGS, "-o", name)
    uninterrupted = run_successfully(*REPLAY_ARGS, "-o", f"uninterrupted-{name}")
    for suffix in ("", ".rejected.jsonl"):
        assert Path(name + suffix).read_bytes() == Path(f"uninterrupted-{name}{suffix}").read_bytes()
    assert resumed.partition("\ncluster ")[2] == uninterrupted.partition("\ncluster ")[2] != ""


def get_state_mtime():
    return STATE_FILE.stat().st_mtime_ns if STATE_FILE.exists() else None


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_runs_killed_at_random_times_end_with_identical_output(name):
    rng = random.Random(name)
    for _ in range(2):
        before = get_state_mtime()
        with start_process(*REPLAY_ARGS, *STATE_ARGS, "-o", name, "--rate", 2000) as process:
            wait_until(lambda before=before: get_state_mtime() != before or process.poll() is not None)
            time.sleep(rng.uniform(0, 0.3))
    assert_resumes_identically(name)


@pytest.mark.parametrize("failing_call", range(7, 14))
def test_a_failure_at_any_fsync_of_a_commit_loses_nothing(monkeypatch, failing_call):
    call_numbers = itertools.count(1)

    def fake_fsync(descriptor):
        if next(call_numbers) == failing_call:
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fake_fsync)
        exit_code, stderr = run_cli(*REPLAY_ARGS, *STATE_ARGS, "-o", "out.csv", "--rate", 50_000)
    assert exit_code == 1
    assert "Input/output error" in stderr.splitlines()[-1]
    assert_resumes_identically("out.csv")


@pytest.mark.parametrize("failing_path", ["state", "out.jsonl"])
def test_a_full_disk_is_named_and_loses_nothing(failing_path):
    write_blobs(Path("in.csv"), 5 * ROW_COUNT, invalid_row_interval=700)
    run_successfully(*REPLAY_ARGS, "-o", "expected.jsonl")
    max_file_bytes = 5000 if failing_path == "state" else Path("expected.jsonl").stat().st_size - 5000
    output = ["-o", os.devnull if failing_path == "state" else failing_path]
    _, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, hard_limit))

    with start_process(
        *REPLAY_ARGS, *STATE_ARGS, *output, "--rejects", os.devnull, preexec_fn=limit_file_size
    ) as process:
        stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1].decode()
    assert process.returncode == 1
    assert stderr.splitlines()[-1].startswith(f"error: {failing_path}")
    run_successfully(*REPLAY_ARGS, *STATE_ARGS, "-o", "out.jsonl")
    assert Path("out.jsonl").read_bytes() == Path("expected.jsonl").read_bytes()


def test_ctrl_c_commits_and_locks_out_a_second_process_until_then():
    with start_process(*REPLAY_ARGS, *STATE_ARGS, "-o", "out.csv", "--rate", 1000) as process:
        wait_until(STATE_FILE.exists)
        process.send_signal(signal.SIGSTOP)
        assert "another marginstream" in get_usage_error(*REPLAY_ARGS, *STATE_ARGS, "-o", "out.csv")
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1].decode()
    assert process.returncode == 130
    assert "run the same command to resume" in stderr
    assert io.load("state").rows == len(pd.read_csv("out.csv"))
    assert_resumes_identically("out.csv")


@pytest.mark.parametrize(
    ("name", "read_output"), [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)]
)
def test_a_file_that_has_grown_gives_only_its_new_rows(name, read_output):
    lines = make_blob_lines(ROW_COUNT)
    for row_count in (2000, 2000, ROW_COUNT):
        Path("in.csv").write_text("".join(lines[: 1 + row_count]))
        run_successfully(*REPLAY_ARGS, *STATE_ARGS, "-o", name)
    run_successfully(*REPLAY_ARGS, "-o", f"uninterrupted-{name}")
    pd.testing.assert_frame_equal(read_output(name), read_output(f"uninterrupted-{name}"))


def flip_one_bit(path):
    data = Path(path).read_bytes()
    Path(path).write_bytes(data[:100] + bytes([data[100] ^ 1]) + data[101:])


@pytest.mark.parametrize(
    ("change", "args", "expected_message"),
    [
        (lambda: flip_one_bit(STATE_FILE), [], "damaged"),
        (lambda: flip_one_bit("in.csv"), [], "in.csv"),
        (lambda: flip_one_bit("out.csv"), [], "out.csv is missing or was changed"),
        (lambda: Path("out.csv").unlink(), [], "out.csv is missing or was changed"),
        (None, ["-o", "other.csv"], "-o out.csv"),
        (None, ["-k", 7], "-k 7"),
        (None, ["--seed", 1], "--seed 1"),
        (None, ["--no-refresh"], "--no-refresh"),
        (None, ["--features", "x"], "--features"),
    ],
)
def test_a_run_that_cannot_resume_identically_is_refused(change, args, expected_message):
    write_blobs(Path("in.csv"), 600)
    run_successfully(*REPLAY_ARGS, *STATE_ARGS, "-o", "out.csv")
    if change:
        change()
    before = {path: path.read_bytes() for path in [STATE_FILE, *Path().glob("*.csv")]}
    assert expected_message in get_usage_error(*REPLAY_ARGS, *STATE_ARGS, "-o", "out.csv", *args)
    assert {path: path.read_bytes() for path in [STATE_FILE, *Path().glob("*.csv")]} == before


@pytest.mark.parametrize("frozen", [False, True])
def test_a_saved_model_gives_a_new_file_the_same_ids(frozen):
    def get_ids_by_class(*args):
        run_successfully(
            "replay", "--state", "state", "--truth", "kind", "--ignore", "tag", "--keep", "kind", *args
        )
        return pd.read_csv(args[-1]).groupby("kind")["cluster"].agg(lambda ids: ids.mode()[0]).to_dict()

    frozen_option = ["--frozen"] if frozen else []
    first_ids = get_ids_by_class("in.csv", "-o", "first.csv")
    before, learned_row_count = STATE_FILE.read_bytes(), io.load("state").rows
    pd.read_csv(write_blobs(Path("new.csv"), 300, seed=1)).iloc[:, ::-1].to_csv("new.csv", index=False)
    assert get_ids_by_class("new.csv", *frozen_option, "-o", "second.csv") == first_ids
    assert (STATE_FILE.read_bytes() == before) == frozen
    assert io.load("state").rows == learned_row_count + (0 if frozen else 300)


def test_a_model_saved_in_python_labels_a_file():
    table = pd.read_csv(write_blobs(Path("in.csv"), 1000))[["x", "y"]]
    model = cluster.PAClusterer(3)
    model.learn_many(table)
    io.save(model, "model.bin")
    run_successfully("replay", "in.csv", "--state", "model.bin", "--frozen", "-o", "out.csv")
    assert pd.read_csv("out.csv")["cluster"].tolist() == model.predict_many(table).tolist()


@pytest.mark.parametrize("frozen", [[], ["--frozen"]])
def test_a_file_with_none_of_the_models_features_is_refused(frozen):
    run_successfully("replay", write_blobs(Path("in.csv"), 100), "--state", "state", "-o", "out.csv")
    Path("other.csv").write_text("p,q\n1.5,2.5\n7.5,0.5\n")
    assert "other.csv" in get_usage_error(
        "replay", "other.csv", "--state", "state", "-o", "other-out.csv", *frozen
    )
