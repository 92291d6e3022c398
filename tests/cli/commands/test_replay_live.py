import contextlib
import os
import pty
import signal
from pathlib import Path

import pandas as pd
import pytest

from marginstream import io
from tests.support.command import TIMEOUT_SECONDS, make_blob_lines, start_process, wait_until, write_blobs

LINES = make_blob_lines(1400)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def send_lines(process, lines):
    process.stdin.write("".join(lines).encode())
    process.stdin.flush()


def wait_for_rows(row_count):
    wait_until(lambda: Path("out.csv").exists() and Path("out.csv").read_text().count("\n") > row_count)


def test_a_row_on_a_pipe_gets_its_result_before_the_next_is_sent():
    with start_process("replay", "-") as process:
        send_lines(process, LINES[:601])
        for _ in range(601):
            process.stdout.readline()
        for row in range(601, 606):
            send_lines(process, LINES[row])
            assert process.stdout.readline().startswith(b"%d," % row)
        process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0


def test_a_killed_pipe_loses_no_written_row_when_it_is_started_again():
    command = ["replay", "-", "--state", "state", "-o", "out.csv", "--keep", "x", "--commit-every", 1]
    with start_process(*command) as process:
        send_lines(process, LINES[:601])
        wait_until(Path("state/state.bin").exists)
        send_lines(process, LINES[601:701])
        wait_for_rows(700)
    with Path("out.csv").open("a") as output:
        output.write("701,0.")  # A partial line, as a crash would leave.
    with start_process(*command) as process:
        process.communicate("".join(LINES[:1] + LINES[701:]).encode(), TIMEOUT_SECONDS)
    assert pd.read_csv("out.csv")["x"].tolist() == [float(line.split(",")[0]) for line in LINES[1:]]


def test_a_followed_file_is_read_until_a_signal_and_resumes_from_there():
    for start, end, signal_number in [(0, 700, signal.SIGTERM), (700, 1400, signal.SIGINT)]:
        with Path("in.csv").open("a", buffering=1) as source:
            source.write("".join(LINES[start : end - 100]))
            with start_process(
                "replay", "in.csv", "--follow", "--state", "state", "-o", "out.csv"
            ) as process:
                wait_for_rows(end - 101)
                source.write("".join(LINES[end - 100 : end]))
                wait_for_rows(end - 1)
                process.send_signal(signal_number)
                stderr = process.communicate(timeout=TIMEOUT_SECONDS)[1].decode()
        assert process.returncode == 0, stderr
        assert io.load("state").rows == end - 1
    assert pd.read_csv("out.csv")["row"].tolist() == list(range(1, 1400))


def test_a_closed_pipe_ends_the_run_without_a_message():
    with start_process("replay", write_blobs(Path("in.csv"), 20_000), "--quiet") as process:
        assert process.stdout.readline() == b"row,cluster,margin,novelty\n"
        process.stdout.close()
        assert process.wait(TIMEOUT_SECONDS) == 0
        assert process.stderr.read() == b""


def test_a_closed_standard_error_does_not_end_the_run():
    with start_process("replay", write_blobs(Path("in.csv"), 2000), "-o", "out.csv") as process:
        process.stderr.close()
        assert process.wait(TIMEOUT_SECONDS) == 0
    assert len(pd.read_csv("out.csv")) == 2000


def test_a_terminal_gets_a_progress_bar_and_no_rows(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    master_fd, slave_fd = pty.openpty()
    terminal_output = b""
    with start_process(
        "replay", write_blobs(Path("in.csv"), 800), "--rate", 1000, stdout=slave_fd, stderr=slave_fd
    ):
        os.close(slave_fd)
        with contextlib.suppress(OSError):  # Linux raises EIO once the other end is closed.
            while text := os.read(master_fd, 4096):
                terminal_output += text
    os.close(master_fd)
    assert b"per second" in terminal_output
    assert b"Add -o FILE" in terminal_output
    assert b"novelty" not in terminal_output
