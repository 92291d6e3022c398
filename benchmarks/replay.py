"""``marginstream replay`` from CSV to CSV, against pandas with MiniBatchKMeans and against pyarrow alone.

Each method is timed as a whole process, start-up included, and writes the same four columns.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import pyarrow.csv

from benchmarks.csv_input import write_blob_csv
from benchmarks.markdown_tables import format_ratio, print_header, print_row
from benchmarks.processes import MARGINSTREAM, ProcessTimes, time_process
from marginstream.pipeline.observers.scores import WINDOW_ROWS, compute_adjusted_rand_index

ROW_COUNT, FEATURE_COUNT, CLUSTER_COUNT, REPEAT_COUNT = 3_000_000, 16, 8, 3
REPLAY_METHOD = "`marginstream replay`"
PANDAS_METHOD = "pandas chunks, MiniBatchKMeans, `to_csv`"
IO_ONLY_METHOD = "pyarrow, only reading and writing"

PANDAS_SCRIPT = f"""
import sys, numpy as np, pandas as pd
from sklearn.cluster import MiniBatchKMeans
model = MiniBatchKMeans({CLUSTER_COUNT}, random_state=0)
with open(sys.argv[2], "w") as output_file:
    for chunk_index, chunk in enumerate(pd.read_csv(sys.argv[1], chunksize=8192)):
        X = chunk.to_numpy()
        if chunk_index == 0:
            model.partial_fit(X)
        distances = model.transform(X)
        if chunk_index > 0:
            model.partial_fit(X)
        nearest_distances = np.partition(distances, 1)
        pd.DataFrame({{
            "row": chunk.index + 1,
            "cluster": distances.argmin(axis=1),
            "margin": (nearest_distances[:, 1] - nearest_distances[:, 0]).round(4),
            "novelty": nearest_distances[:, 0].round(4),
        }}).to_csv(output_file, header=chunk_index == 0, index=False)
"""
IO_ONLY_SCRIPT = """
import sys
class PandasImportBlocker:  # pyarrow would spend time importing pandas.
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, PandasImportBlocker())
import numpy as np, pyarrow as pa, pyarrow.csv
writer, row_count = None, 0
for batch in pyarrow.csv.open_csv(sys.argv[1]):
    row_numbers = np.arange(row_count + 1, (row_count := row_count + len(batch)) + 1)
    columns = {"row": row_numbers, "cluster": row_numbers % 8, "margin": batch[0], "novelty": batch[1]}
    table = pa.table(columns)
    writer = writer or pyarrow.csv.CSVWriter(sys.argv[2], table.schema)
    writer.write(table)
writer.close()
"""


def main(data_directory: Path | None, row_count: int = ROW_COUNT) -> None:
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "in.csv"), Path(directory, "out.csv")
        commands: dict[str, list[str | Path]] = {
            REPLAY_METHOD: [*MARGINSTREAM, "replay", input_path, "-k", str(CLUSTER_COUNT), "-o", output_path],
            PANDAS_METHOD: [sys.executable, "-c", PANDAS_SCRIPT, input_path, output_path],
            IO_ONLY_METHOD: [sys.executable, "-c", IO_ONLY_SCRIPT, input_path, output_path],
        }
        write_blob_csv(input_path, 20_000, FEATURE_COUNT, CLUSTER_COUNT)
        time_process(commands[REPLAY_METHOD])  # Compiles any kernel that is not in the cache.
        true_labels = write_blob_csv(input_path, row_count, FEATURE_COUNT, CLUSTER_COUNT)
        runs: dict[str, list[ProcessTimes]] = {name: [] for name in commands}
        stream_aris = {}
        for _ in range(REPEAT_COUNT):
            for name, command in commands.items():
                runs[name].append(time_process(command))
                ids = pyarrow.csv.read_csv(output_path)["cluster"].to_numpy()
                stream_aris[name] = compute_adjusted_rand_index(true_labels[WINDOW_ROWS:], ids[WINDOW_ROWS:])

    workload = f"{row_count:,} rows of {FEATURE_COUNT} features, k = {CLUSTER_COUNT}"
    columns = "method", "rows/s", "CPU seconds", "stream ARI", "speedup of `replay`"
    print_header(f"CSV to CSV, {workload}; the median of {REPEAT_COUNT} runs", *columns)
    durations = {name: [run.seconds for run in runs[name]] for name in runs}
    for name in commands:
        print_row(
            name,
            f"{row_count / median(durations[name]):,.0f}",
            f"{median(run.cpu_seconds for run in runs[name]):.1f}",
            "" if name == IO_ONLY_METHOD else stream_aris[name],
            "" if name == REPLAY_METHOD else format_ratio(durations[name], durations[REPLAY_METHOD], 2),
        )
