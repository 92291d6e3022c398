import threading
from types import SimpleNamespace

import pytest

from marginstream.io import rate_limiter
from marginstream.io.rate_limiter import RateLimiter


@pytest.fixture
def clock(monkeypatch):
    """A clock that advances only while the limiter sleeps."""
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(rate_limiter, "time", clock)
    return clock


@pytest.mark.parametrize("records_per_second", [10, 100_000])
def test_the_average_rate_is_the_limit(clock, records_per_second):
    limiter = RateLimiter(records_per_second, max_burst_seconds=0.5)
    for _ in range(1000):
        limiter.wait_after(1)
    assert clock.now == pytest.approx(1000 / records_per_second, abs=0.0011)


def test_a_caller_that_stalled_catches_up_on_at_most_one_burst(clock):
    limiter = RateLimiter(10, max_burst_seconds=0.5)
    limiter.wait_after(1)
    clock.now = 60
    limiter.wait_after(20)
    assert clock.now == pytest.approx(61.5, abs=0.0011)


def test_the_stop_event_ends_the_wait(clock):
    stop_event = threading.Event()
    stop_event.set()
    RateLimiter(1, 0.5, stop_event).wait_after(3600)
    assert clock.now == 0
