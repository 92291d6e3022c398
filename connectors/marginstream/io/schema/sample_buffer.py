"""Buffers the first records of a source until there are enough to infer its schema."""

import time

# How long an unbounded source's first record waits for others. It bounds the delay of the first result.
TIMEOUT_SECONDS = 1.5


class SampleBuffer[Part]:
    """The inference sample, in the parts in which the source delivered it."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.record_count = 0
        self._first_arrival: float | None = None

    def add_part(self, part: Part, record_count: int) -> None:
        """Append a part that holds ``record_count`` records. The first record starts the timeout."""
        self.parts.append(part)
        self.record_count += record_count
        if record_count and self._first_arrival is None:
            self._first_arrival = time.monotonic()

    @property
    def waited_seconds(self) -> float:
        """The time since the first record arrived, or 0 before that."""
        return 0.0 if self._first_arrival is None else time.monotonic() - self._first_arrival

    @property
    def is_timed_out(self) -> bool:
        """Whether the first record has waited for `TIMEOUT_SECONDS`."""
        return self.record_count > 0 and self.waited_seconds >= TIMEOUT_SECONDS
