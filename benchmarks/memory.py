"""Resident memory and throughput of ``marginstream replay`` over each tenth of a long input.

To save disk space, the input is one small file, passed many times. Requires Linux, for /proc.
"""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.csv_input import write_blob_csv
from benchmarks.markdown_tables import print_header, print_row
from benchmarks.processes import MARGINSTREAM
from marginstream import io

ROW_COUNT, FILE_ROW_COUNT, FEATURE_COUNT, CLUSTER_COUNT = 100_000_000, 1_000_000, 16, 8
INTERVAL_COUNT = 10
# Each sample is taken this early, so that the process has not yet exited at the last one.
SAMPLE_LEAD_ROWS = FILE_ROW_COUNT // 20


def read_resident_megabytes(pid: int) -> tuple[float, float]:
    """Return the current and the peak resident set size of a process, in MB."""
    kibibytes = dict(re.findall(r"(Vm\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    return int(kibibytes["VmRSS"]) * 1024 / 1e6, int(kibibytes["VmHWM"]) * 1024 / 1e6


def sample_process(process: subprocess.Popen[bytes], row_count: int) -> int:
    """Read the CSV output of `process`, and print a table row for each interval of the `row_count` rows.

    Return the number of rows read.
    """

    def get_interval_index(row: int) -> int:
        return (row + SAMPLE_LEAD_ROWS) * INTERVAL_COUNT // row_count

    assert process.stdout is not None
    process.stdout.readline()  # The header.
    output_row_count, sample_row, sample_time = 0, 0, time.perf_counter()
    while block := process.stdout.read(1 << 16):
        output_row_count += block.count(b"\n")
        if get_interval_index(output_row_count) > get_interval_index(sample_row):
            now, (resident, peak) = time.perf_counter(), read_resident_megabytes(process.pid)
            rows_per_second = (output_row_count - sample_row) / (now - sample_time)
            print_row(f"{output_row_count:,}", f"{rows_per_second:,.0f}", f"{resident:.0f}", f"{peak:.0f}")
            sample_row, sample_time = output_row_count, now
    return output_row_count


def main(data_directory: Path | None, row_count: int = ROW_COUNT) -> None:
    file_count = max(1, row_count // FILE_ROW_COUNT)
    row_count = file_count * FILE_ROW_COUNT
    workload = f"{row_count:,} rows of {FEATURE_COUNT} features, k = {CLUSTER_COUNT}"
    columns = "rows processed", "rows/s", "resident MB", "peak resident MB"
    print_header(f"`marginstream replay --state` on {workload}", *columns)
    with tempfile.TemporaryDirectory() as directory:
        write_blob_csv(Path(directory, "in.csv"), FILE_ROW_COUNT, FEATURE_COUNT, CLUSTER_COUNT)
        options = ["-k", str(CLUSTER_COUNT), "--state", "state", "-q"]
        command = [*MARGINSTREAM, "replay", *["in.csv"] * file_count, *options]
        with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE) as process:
            output_row_count = sample_process(process, row_count)
        description = io.load(Path(directory, "state")).describe()
    shares = ", ".join(f"{cluster.share:.1%}" for cluster in description.clusters if cluster.active)
    print(f"\nThe output has {output_row_count:,} rows, and the model has learned {description.rows:,}.")
    print(f"The clusters' shares are {shares}.")
