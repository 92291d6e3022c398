"""Limits the rate of a stream of records, for ``--rate``."""

import threading
import time

# A shorter sleep would overshoot by more than its length. The wait is added to the next one.
_MIN_SLEEP_SECONDS = 0.001
# How often a long wait checks its stop event.
_MAX_SLEEP_SECONDS = 0.02


class RateLimiter:
    """Throttles a caller to ``records_per_second`` on average.

    A caller that falls behind may catch up on at most ``max_burst_seconds`` of records without waiting.
    Setting ``stop_event`` ends a wait early.
    """

    def __init__(
        self, records_per_second: float, max_burst_seconds: float, stop_event: threading.Event | None = None
    ) -> None:
        self._records_per_second = records_per_second
        self._max_burst_seconds = max_burst_seconds
        self._stop_event = stop_event or threading.Event()
        self._deadline: float | None = None

    def wait_after(self, record_count: int) -> None:
        """Account for ``record_count`` processed records, and sleep until the next record is due."""
        now = time.monotonic()
        start = now if self._deadline is None else max(self._deadline, now - self._max_burst_seconds)
        self._deadline = start + record_count / self._records_per_second
        # A signal handler sets the event, and would deadlock if this thread held its lock in wait().
        while (remaining := self._deadline - time.monotonic()) > _MIN_SLEEP_SECONDS:
            if self._stop_event.is_set():
                return
            time.sleep(min(remaining, _MAX_SLEEP_SECONDS))
