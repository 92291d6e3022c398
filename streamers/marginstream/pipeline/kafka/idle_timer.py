"""Detects that a worker's input has been idle for ``--until-idle`` seconds."""

import time
from collections.abc import Callable

# An idle topic cannot be told from an outage without a request, so an idle worker makes one this often.
_PROBE_INTERVAL_SECONDS = 5.0


class IdleTimer:
    """With ``timeout_seconds`` of None it never expires, but still probes the brokers."""

    def __init__(self, timeout_seconds: float | None) -> None:
        self._timeout_seconds = timeout_seconds
        self._active_at = self._probed_at = time.monotonic()

    def record_activity(self) -> None:
        self._active_at = time.monotonic()

    def check_expired(self, is_caught_up: Callable[[], bool]) -> bool:
        """Whether the timeout has passed and ``is_caught_up``, which queries the brokers, confirms it."""
        now = time.monotonic()
        is_timed_out = self._timeout_seconds is not None and now - self._active_at >= self._timeout_seconds
        if not is_timed_out and now - max(self._active_at, self._probed_at) < _PROBE_INTERVAL_SECONDS:
            return False
        self._probed_at = now
        if is_caught_up():
            return is_timed_out
        self._active_at = now
        return False
