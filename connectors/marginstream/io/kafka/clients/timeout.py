"""Enforces a timeout on a client call. Both clients have calls that can block beyond their own timeout."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from marginstream.io.kafka.clients.errors import RetriableError


def call_with_timeout(operation: str, timeout_seconds: float, function: Callable[[], Any]) -> Any:
    """Return ``function()``, or raise a `RetriableError` that names ``operation`` after the timeout.

    The call runs on a daemon thread, which is abandoned if it times out.
    """
    future: Future[Any] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    try:
        return future.result(timeout_seconds)
    except TimeoutError:
        raise create_timeout_error(operation, timeout_seconds) from None


def create_timeout_error(operation: str, timeout_seconds: float) -> RetriableError:
    return RetriableError(f"Kafka request {operation} timed out after {timeout_seconds:.0f} s")
