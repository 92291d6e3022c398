"""Runs the command line, in this process or in its own, on generated files."""

import contextlib
import io
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np

from marginstream.cli.main import main

CLI_COMMAND = [sys.executable, "-m", "marginstream.cli"]
# Long enough for a first compile on a loaded machine.
TIMEOUT_SECONDS = 180


class CliResult(NamedTuple):
    exit_code: int
    stderr: str


def run_cli(*args):
    """Run in this process, which is fast. Pass -o, since standard output is not captured."""
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        exit_code = main([str(arg) for arg in args])
    return CliResult(exit_code, stderr.getvalue())


def get_usage_error(*args):
    """Assert that the command exits with code 2, and return its one line of standard error."""
    exit_code, stderr = run_cli(*args, "--quiet")
    assert exit_code == 2, stderr
    [line] = stderr.splitlines()
    return line


@contextlib.contextmanager
def start_process(*args, **options):
    """Run in a subprocess, with pipes on all three standard streams, and kill it after the block."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*CLI_COMMAND, *map(str, args)], **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} s"
        time.sleep(0.005)


def make_blob_lines(row_count, seed=0):
    """Return CSV lines of three separated clusters. `kind` is the true label; `tag` repeats it on 5%."""
    rng = np.random.default_rng(seed)
    class_indices = rng.integers(3, size=row_count)
    points = np.array([[0, 0], [10, 0], [0, 10]])[class_indices] + rng.normal(size=(row_count, 2))
    names = np.array(["ant", "bee", "cat"])[class_indices]
    return ["x,y,kind,tag\n"] + [
        f"{x:.3f},{y:.3f},{name},{'' if row % 20 else name}\n"
        for row, ((x, y), name) in enumerate(zip(points, names, strict=True))
    ]


def write_blobs(path, row_count, seed=0, invalid_row_interval=None):
    """Write `make_blob_lines` to `path`, with too many cells in every `invalid_row_interval`-th row."""
    lines = make_blob_lines(row_count, seed)
    if invalid_row_interval:
        lines[invalid_row_interval::invalid_row_interval] = ["1,2,ant,,too,many\n"] * (
            row_count // invalid_row_interval
        )
    path.write_text("".join(lines))
    return path
