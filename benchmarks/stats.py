"""The overhead of ``--metrics-port`` on ``marginstream replay``, with a scrape every second.

The variation between runs exceeds the overhead, so it is also measured directly: as the CPU time of the
counter updates and of the scrapes within a run.
"""

import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch
from wsgiref.simple_server import WSGIRequestHandler

from benchmarks.csv_input import write_blob_csv
from benchmarks.markdown_tables import format_ratio, print_header, print_row
from benchmarks.timing import time_call
from marginstream.cli.main import main as run_cli
from marginstream.pipeline.observers.monitor import Monitor

ROW_COUNT, FEATURE_COUNT, CLUSTER_COUNT, REPEAT_COUNT = 3_000_000, 16, 8, 7
SCRAPE_INTERVAL_SECONDS = 1.0


@contextmanager
def run_scraper() -> Iterator[int]:
    """Yield a free local port, and scrape its ``/metrics`` from a thread, as Prometheus would."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    stop_event = threading.Event()

    def scrape_until_stopped() -> None:
        while not stop_event.wait(SCRAPE_INTERVAL_SECONDS):
            with suppress(OSError, HTTPException):  # The replay may just have closed the port.
                connection = HTTPConnection("127.0.0.1", port)
                connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
                connection.getresponse().read()

    threading.Thread(target=scrape_until_stopped).start()
    try:
        yield port
    finally:
        stop_event.set()


def record_cpu_time(method: Callable[..., None], durations: list[float]) -> Callable[..., None]:
    """Return a wrapper of `method` that appends the thread's CPU seconds for each call to `durations`."""

    def call_method(*arguments: Any) -> None:
        start_time = time.thread_time()
        method(*arguments)
        durations.append(time.thread_time() - start_time)

    return call_method


def time_command(arguments: list[str]) -> float:
    """Run `marginstream` with `arguments` in this process, and return the wall-clock seconds."""
    seconds, exit_code = time_call(run_cli, arguments)
    if exit_code:
        raise RuntimeError(f"marginstream {' '.join(arguments)} exited with code {exit_code}")
    return seconds


def main(data_directory: Path | None, row_count: int = ROW_COUNT) -> None:
    update_durations: list[float] = []
    scrape_durations: list[float] = []
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        input_path, output_path = Path(directory, "in.csv"), Path(directory, "out.csv")
        write_blob_csv(input_path, row_count, FEATURE_COUNT, CLUSTER_COUNT)
        arguments = ["replay", str(input_path), "-k", str(CLUSTER_COUNT), "-o", str(output_path), "--quiet"]
        time_command([*arguments, "--metrics-port", "0"])  # Imports the modules and loads the kernels.
        for class_, method_name, durations in (
            (Monitor, "on_batch", update_durations),
            (Monitor, "on_commit", update_durations),
            (WSGIRequestHandler, "handle", scrape_durations),
        ):
            wrapper = record_cpu_time(getattr(class_, method_name), durations)
            stack.enter_context(patch.object(class_, method_name, wrapper))
        baseline_durations, monitored_durations = [], []
        for _ in range(REPEAT_COUNT):
            baseline_durations.append(time_command(arguments))
            with run_scraper() as port:
                monitored_durations.append(time_command([*arguments, "--metrics-port", str(port)]))

    workload = f"{row_count:,} rows of {FEATURE_COUNT} features, k = {CLUSTER_COUNT}"
    print_header(f"CSV to CSV, {workload}; {REPEAT_COUNT} pairs of runs", "measurement", "value")
    print_row("rows/s without stats", f"{row_count / median(baseline_durations):,.0f}")
    print_row(
        f"rows/s with stats, scraped every {SCRAPE_INTERVAL_SECONDS:g} s",
        f"{row_count / median(monitored_durations):,.0f}",
    )
    print_row("throughput ratio", format_ratio(baseline_durations, monitored_durations, decimals=3))
    total_seconds = sum(monitored_durations)
    update_seconds, scrape_seconds = sum(update_durations), sum(scrape_durations)
    seconds_per_row = update_seconds / (REPEAT_COUNT * row_count)
    seconds_per_scrape = scrape_seconds / max(len(scrape_durations), 1)
    print_row(
        "counter updates",
        f"{seconds_per_row * 1e9:.1f} ns per row, {update_seconds / total_seconds:.2%} of the run",
    )
    print_row(
        f"{len(scrape_durations)} scrapes",
        f"{seconds_per_scrape * 1e3:.1f} ms each, {scrape_seconds / total_seconds:.2%} of the run",
    )
