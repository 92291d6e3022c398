"""Generates the CSV input for the benchmarks of ``marginstream replay``."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

_BLOCK_ROWS = 100_000  # Rows generated at a time, which bounds the memory.


def write_blob_csv(path: Path, row_count: int, feature_count: int, cluster_count: int) -> NDArray[np.int64]:
    """Write Gaussian clusters to `path`, with a header and four decimals. Return each row's true label."""
    rng = np.random.default_rng(0)
    centers = rng.normal(scale=3, size=(cluster_count, feature_count))
    label_blocks = []
    with path.open("wb") as file:
        for start in range(0, row_count, _BLOCK_ROWS):
            true_labels = rng.integers(cluster_count, size=min(_BLOCK_ROWS, row_count - start))
            values = (centers[true_labels] + rng.normal(size=(len(true_labels), feature_count))).round(4)
            table = pa.table({f"f{i}": column for i, column in enumerate(values.T)})
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=start == 0))
            label_blocks.append(true_labels)
    return np.concatenate(label_blocks)
