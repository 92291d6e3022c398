"""Limits the throughput of the run loop, for ``--rate``."""

from __future__ import annotations

import math
import threading
from typing import TYPE_CHECKING

from marginstream.io.rate_limiter import RateLimiter
from marginstream.pipeline.observers.base import Observer

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.io import Results

# The duration of one batch. It is short enough that a dashboard shows a constant rate.
_BATCH_SECONDS = 0.02


class RateLimitObserver(Observer):
    """Sleeps after each batch of results. Rows that the warm-up buffers are read without delay."""

    def __init__(self, rows_per_second: float, stop_event: threading.Event) -> None:
        self._rows_per_second = rows_per_second
        self._limiter = RateLimiter(rows_per_second, _BATCH_SECONDS, stop_event)

    def get_max_batch_size(self) -> int:
        return math.ceil(self._rows_per_second * _BATCH_SECONDS)

    def on_batch(self, results: Results, model: Model) -> None:
        self._limiter.wait_after(len(results.batch))
