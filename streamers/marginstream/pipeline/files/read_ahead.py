"""Prefetches batches on a thread, while the model processes the current one."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

from marginstream.io.batch import Batch

# Enough to keep the reader busy during a re-seed; more would only use memory.
_PREFETCH_BATCHES = 3


def read_ahead(batches: Iterable[Batch]) -> Generator[Batch]:
    """Yield ``batches``, then raise their error, if any. Closing the generator stops the thread."""
    iterator = iter(batches)
    executor = ThreadPoolExecutor(1, "read")
    try:
        futures = deque(executor.submit(next, iterator, None) for _ in range(_PREFETCH_BATCHES))
        while (batch := futures.popleft().result()) is not None:
            futures.append(executor.submit(next, iterator, None))
            yield batch
    finally:
        executor.shutdown(cancel_futures=True)
