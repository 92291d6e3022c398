"""The product of a re-seed: a feature map, and the online state that the kernel trains."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..features.feature_map import FeatureMap, ScratchBuffers, allocate_buffers
from ..numeric.arrays import Float32Array, Float64Array, IntArray
from .kernel import NO_CLASS_IDS, PREDICT, Predictions, process_rows
from .online_state import OnlineState
from .signals import DriftScores


@dataclass(frozen=True)
class FittedModel:
    feature_map: FeatureMap
    online: OnlineState
    reseed_row: int
    """The number of rows that had been learned at the re-seed."""
    separation: float
    """See `Description.separation`."""
    scaled_deviations: Float32Array
    """Each scaled feature's standard deviation at the re-seed."""

    @property
    def row_count(self) -> int:
        return int(self.online.counters["row_count"][0])

    @property
    def admitted_count(self) -> int:
        return int(self.online.counters["admitted_count"][0])

    @property
    def drift_scores(self) -> DriftScores:
        return DriftScores.from_statistics(self.online.drift)

    def count_cluster_rows(self) -> dict[int, int]:
        """Return the rows that each cluster id has been given since the re-seed."""
        counts = self.online.clusters["row_count"] + self.online.clusters["tick_row_count"]
        return dict(zip(self.online.cluster_ids.tolist(), counts.tolist(), strict=True))

    def run_kernel(
        self, X: Float64Array, class_ids: IntArray, start: int, mode: int, predictions: Predictions
    ) -> tuple[int, bool]:
        """Call `process_rows`, which updates `online` in place in every mode but `PREDICT`."""
        buffers = self._get_buffers()
        return process_rows(self.feature_map, self.online, buffers, X, class_ids, start, mode, predictions)

    def predict_rows(self, X: Float64Array) -> Predictions:
        predictions = Predictions.allocate_empty(len(X))
        self.run_kernel(X, NO_CLASS_IDS, 0, PREDICT, predictions)
        return predictions

    def _get_buffers(self) -> ScratchBuffers:
        """Return the calling thread's buffers, so that several threads can predict at once."""
        if not hasattr(self._thread_local, "buffers"):
            self._thread_local.buffers = allocate_buffers(self.feature_map, len(self.online.cluster_ids))
        return self._thread_local.buffers

    @cached_property
    def _thread_local(self) -> threading.local:
        return threading.local()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_thread_local"}
