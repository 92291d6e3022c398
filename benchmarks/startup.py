"""The start-up time of the command, against a process that only runs ``import sklearn.cluster``."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.csv_input import write_blob_csv
from benchmarks.markdown_tables import format_ratio, print_header, print_row
from benchmarks.processes import MARGINSTREAM, time_process

REPEAT_COUNT = 7
BASELINE_NAME, REPLAY_NAME = "`import sklearn.cluster`", "`marginstream replay`, 150 rows"


def main(data_directory: Path | None) -> None:
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "in.csv"), Path(directory, "out.csv")
        write_blob_csv(input_path, row_count=150, feature_count=4, cluster_count=3)
        commands: dict[str, list[str | Path]] = {
            BASELINE_NAME: [sys.executable, "-c", "import sklearn.cluster"],
            "`marginstream --help`": [*MARGINSTREAM, "--help"],
            REPLAY_NAME: [*MARGINSTREAM, "replay", input_path, "-o", output_path],
        }
        for command in commands.values():
            time_process(command)  # Warms the caches.
        durations: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(REPEAT_COUNT):
            for name, command in commands.items():
                durations[name].append(time_process(command).seconds)
        cold_start = time_process(["env", f"NUMBA_CACHE_DIR={directory}/empty", *commands[REPLAY_NAME]])

    print_header(f"Start-up; the median of {REPEAT_COUNT} runs", "command", "seconds", "ratio to the import")
    for name, seconds in durations.items():
        ratio = "" if name == BASELINE_NAME else format_ratio(seconds, durations[BASELINE_NAME], decimals=2)
        print_row(name, f"{median(seconds):.2f}", ratio)
    print_row(f"{REPLAY_NAME}, with an empty numba cache (one run)", f"{cold_start.seconds:.1f}", "")
