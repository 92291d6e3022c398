"""The low-overhead path from one dict to the kernel, for `predict_one` and `learn_one`."""

import struct
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from ..features.columns import FeatureNames
from ..features.feature_map import allocate_buffers
from ..numeric.arrays import as_kernel_input
from ..numeric.dispatch import INTEGER, PACKED_FLOAT64, bind_arguments
from ..numeric.jit import kernel_with_gil
from .fitted_model import FittedModel
from .kernel import LEARN, LEARN_ENCODED, NO_CLASS_IDS, PREDICT, Predictions, process_rows


class SingleRowFastPath:
    """Callables that are bound to one fitted model's arrays.

    For a dict x with exactly the model's features, call ``process_row(pack(*get_values(x)), mode)``. It
    returns the cluster id, or None if a value is infinite and nothing was done, and whether the kernel
    stopped. Callers write that call out, since a method would add a tenth to a row's time.
    """

    __slots__ = ("feature_count", "get_values", "pack", "process_row")
    feature_count: int | None
    """None while the path is closed."""
    get_values: Callable[[Mapping[Any, Any]], tuple[Any, ...]]
    pack: Callable[..., bytes]
    process_row: Callable[[bytes, int], tuple[int | None, bool]]

    def __init__(self) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return SingleRowFastPath, ()

    def open(self, fitted: FittedModel, names: FeatureNames) -> None:
        row, last_predicted_at = np.zeros((1, len(names))), np.array([np.nan])
        buffers = allocate_buffers(fitted.feature_map, len(fitted.online.cluster_ids))
        arguments = fitted.feature_map, fitted.online, buffers, as_kernel_input(row), NO_CLASS_IDS
        bound = *arguments, Predictions.allocate_empty(1), row, last_predicted_at
        self.process_row = bind_arguments(_process_packed_row, bound, PACKED_FLOAT64, INTEGER)
        self.get_values = itemgetter(*names) if len(names) > 1 else lambda x: (x[names[0]],)
        self.pack = struct.Struct(f"{len(names)}d").pack
        self.feature_count = len(names)

    def close(self) -> None:
        self.feature_count = None


@kernel_with_gil
def _process_packed_row(bound: Any, values: Any, mode: int) -> tuple[int | None, bool]:
    """Copy `values` to the bound row, and run `process_rows` on it.

    `last_predicted_at` is the row count at which the buffers' row was predicted, or NaN. If the same row is
    learned next, as is usual, its code is reused.
    """
    feature_map, online, buffers, X, class_ids, predictions, row, last_predicted_at = bound[0]
    row_count = online.counters[0].row_count
    has_infinity, is_encoded = False, last_predicted_at[0] == row_count
    for column in range(row.shape[1]):
        is_encoded &= row[0, column] == values[column]
        row[0, column] = values[column]
        has_infinity |= abs(values[column]) == np.inf
    last_predicted_at[0] = row_count if mode == PREDICT and not has_infinity else np.nan
    cluster_id, is_stopped = None, False
    if not has_infinity:
        if is_encoded and mode == LEARN:
            mode = LEARN_ENCODED
        is_stopped = process_rows(feature_map, online, buffers, X, class_ids, np.intp(0), mode, predictions)[
            1
        ]
        cluster_id = predictions.cluster[0]
    return cluster_id, is_stopped
