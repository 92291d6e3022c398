"""The demo's stream: a pump whose operating modes drift with wear, until a fault mode appears."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from marginstream.io.batch import Batch

ROW_COUNT = 12_000
COLUMNS = ("temperature", "vibration")
AXIS_LIMITS = ((20.0, 100.0), (0.0, 10.0))
"""The axis limits for a plot of `COLUMNS`."""

_MODES = np.array(["idle", "pumping", "flushing", "fault"])
_INITIAL_CENTERS = np.array([[30.0, 1.5], [52.0, 4.5], [32.0, 7.5], [88.0, 8.3]])
_FINAL_CENTERS = np.array([[50.0, 1.5], [82.0, 3.0], [54.0, 7.0], [88.0, 8.3]])
_STANDARD_DEVIATIONS = np.array([2.2, 0.38])
_FAULT_ROW = 7_000
_BATCH_ROWS = 100
_START_TIME = np.datetime64("2025-01-01T00:00", "s")


class DemoSource:
    """Generates one reading per minute, with its operating mode as the true label."""

    is_unbounded = False

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed

    def read_batches(self) -> Iterator[Batch]:
        rng = np.random.default_rng(self._seed)
        for start in range(0, ROW_COUNT, _BATCH_ROWS):
            row_indices = np.arange(start, start + _BATCH_ROWS)
            modes = rng.integers(len(_MODES) - (start < _FAULT_ROW), size=len(row_indices))
            wear = row_indices[:, None] / ROW_COUNT
            centers = (1 - wear) * _INITIAL_CENTERS[modes] + wear * _FINAL_CENTERS[modes]
            timestamps = _START_TIME + row_indices * np.timedelta64(60, "s")
            yield Batch(
                columns=COLUMNS,
                values=centers + _STANDARD_DEVIATIONS * rng.standard_normal(centers.shape),
                kept=pa.table({"row": row_indices + 1, "time": timestamps}),
                position=None,
                true_labels=pa.array(_MODES[modes]),
                timestamps=timestamps,
            )
