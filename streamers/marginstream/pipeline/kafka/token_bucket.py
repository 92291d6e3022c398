"""A token bucket whose balance may become negative."""

import time


class TokenBucket:
    """Starts full, and refills at ``tokens_per_second`` up to ``capacity``."""

    def __init__(self, tokens_per_second: float, capacity: float) -> None:
        self._tokens_per_second, self._capacity = tokens_per_second, capacity
        self._balance, self._refilled_at = capacity, time.monotonic()

    def get_balance(self) -> float:
        now = time.monotonic()
        refill = (now - self._refilled_at) * self._tokens_per_second
        self._balance, self._refilled_at = min(self._capacity, self._balance + refill), now
        return self._balance

    def consume_tokens(self, count: float) -> None:
        self._balance = self.get_balance() - count
