"""The arrays that the kernel updates from row to row."""

from typing import NamedTuple

import numpy as np

from ..numeric.arrays import BoolArray, Float32Array, IntArray
from .ring_buffer import RingBuffer
from .signals import Records
from .tracking import CentroidTracker

NO_SLOT = -1  # In `OnlineState.class_slots`: a class that names no cluster.

COUNTERS = np.dtype(
    [
        ("row_count", np.int64),  # Rows learned since the start of the stream.
        ("next_reseed_row", np.int64),  # The `row_count` at which the kernel stops for a re-seed.
        ("update_count", np.int64),  # Aggressive PA updates since the start of the stream.
        ("admitted_count", np.int64),  # Rows written to the ring buffer since the last re-seed.
        ("admission_threshold", np.int64),  # See `is_sampled`.
        ("suspect_tick_count", np.int64),  # While it is positive, the kernel stops at every tick.
        ("labels_until_reseed", np.int64),
        ("label_error_score", np.int64),  # A CUSUM of mispredicted labels, in hundredths of an error.
    ]
)


class OnlineState(NamedTuple):
    """A cluster's *slot* is its index in these arrays. Float32 arrays are padded to whole vectors."""

    weights: Float32Array
    """Shape (terms of phi, slots)."""
    feature_sum: Float32Array
    """S, the decayed sum of phi."""
    cluster_mass: Float32Array
    """Each slot's estimated row count: ``w_c . S``, plus its mass offset for each row in S."""
    mass_offsets: Float32Array
    """Zero, except with the linear kernel, whose scores do not sum to row counts."""
    cluster_ids: IntArray
    """Each slot's public id."""
    is_retired: BoolArray
    class_slots: IntArray
    """The slot that each class id names, or `NO_SLOT`."""
    counters: Records
    """One `COUNTERS` record."""
    drift: Records
    """One `DRIFT_STATISTICS` record."""
    clusters: Records
    """A `CLUSTER_STATISTICS` record per slot."""
    ring_buffer: RingBuffer
    tracker: CentroidTracker
    label_error_allowance: int
    """What each label subtracts from `label_error_score`: a little more than the usual error rate adds."""
    C: float
    balance: float
    decay: float
    """The factor on `feature_sum` and `cluster_mass` at each tick."""
