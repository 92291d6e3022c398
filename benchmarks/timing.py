"""Times a call in this process. `processes` times a child process."""

import time
from collections.abc import Callable
from typing import Any


def time_call[Result](function: Callable[..., Result], *arguments: Any) -> tuple[float, Result]:
    """Return the wall-clock seconds of `function(*arguments)`, and its result."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start_time, result
