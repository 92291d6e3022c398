"""Times a child process from start to exit."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

MARGINSTREAM = [sys.executable, "-m", "marginstream.cli"]
"""The `marginstream` command, on this interpreter."""


class ProcessTimes(NamedTuple):
    seconds: float
    """Wall-clock time."""
    cpu_seconds: float
    """User and system time, over all threads."""


def time_process(command: Sequence[str | Path]) -> ProcessTimes:
    """Run `command` until it exits. Raise RuntimeError, with its stderr, if the exit code is not 0."""
    before, start_time = os.times(), time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True)
    seconds, after = time.perf_counter() - start_time, os.times()
    if process.returncode:
        raise RuntimeError(f"the command exited with code {process.returncode}:\n{process.stderr}")
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return ProcessTimes(seconds, cpu_seconds)
