"""Limits the bandwidth of the models that a leader publishes for its followers."""

import time

from marginstream.pipeline.kafka.token_bucket import TokenBucket

# Models go to the brokers at this rate in the long run, after a burst that covers a short backlog.
_BYTES_PER_SECOND = 1 << 20
_BURST_BYTES = 256 << 20
# A model is published at most once in this many records, about as often as a fast drift re-seeds it.
_MIN_INTERVAL_RECORDS = 250


class ModelBudget:
    def __init__(self) -> None:
        self.interval_records = _MIN_INTERVAL_RECORDS
        """How many records the leader reads between two models, while it has followers."""
        self.published_at = time.monotonic()
        self._bucket = TokenBucket(_BYTES_PER_SECOND, _BURST_BYTES)

    def record_publication(self, size_bytes: int, record_count: int) -> None:
        """Adapt `interval_records`, by a factor of 2 at most, to a model ``record_count`` after the last."""
        now = time.monotonic()
        records_per_second = record_count / max(now - self.published_at, 1e-3)
        sustainable_interval = records_per_second * size_bytes / _BYTES_PER_SECOND
        self._bucket.consume_tokens(size_bytes)
        # The first half of the burst is unthrottled. Then the interval grows until the rate is met.
        throttle_factor = 1 - 2 * self._bucket.get_balance() / _BURST_BYTES
        target = min(int(sustainable_interval * throttle_factor), 2 * self.interval_records)
        self.interval_records = max(_MIN_INTERVAL_RECORDS, self.interval_records // 2, target)
        self.published_at = now
