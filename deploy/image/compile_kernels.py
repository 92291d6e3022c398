"""Runs the commands on a small data set, so that numba's cache holds every kernel that they use."""

import json
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

from readings import generate_readings

_ROW_COUNT, _PHASE_ROWS = 12_000, 3_000  # Covers all four phases, so that the drift kernels run too.
_SAMPLE_ROW_COUNT = 300
_LABEL_INTERVAL_ROWS = 5
_COMMANDS = (
    "replay rows.jsonl --ignore tag -o out.csv --state state --metrics-port 0 --report run.html",
    "replay rows.jsonl --label tag -k 3 -o out.jsonl --refresh-every 2000",
    "replay rows.jsonl --state state --frozen -o frozen.csv",
    "inspect state",
    "demo",
    "fit sample.jsonl --ignore tag -k 2 -o fit.csv",
    "metric learn sample.jsonl --label tag -o metric.json",
)


def main() -> None:
    lines = []
    for index, row in enumerate(islice(generate_readings(_PHASE_ROWS), _ROW_COUNT)):
        label = "high" if row["pressure"] > 2 else "low"
        lines.append(json.dumps(row | {"tag": None if index % _LABEL_INTERVAL_ROWS else label}) + "\n")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "rows.jsonl").write_text("".join(lines))
        Path(directory, "sample.jsonl").write_text("".join(lines[:_SAMPLE_ROW_COUNT]))
        for command in _COMMANDS:
            arguments = [sys.executable, "-m", "marginstream.cli", *command.split(), "--quiet"]
            subprocess.run(arguments, cwd=directory, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
