"""Runs the searches of a metric refresh, inline or in a worker process, and measures their duration."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from typing import TYPE_CHECKING

from marginstream import cluster
from marginstream.io.state.notes import Notes
from marginstream.pipeline.observers.base import Observer

if TYPE_CHECKING:
    from marginstream.io import Results

# A pipe that blocks the loop for less than this in total is read like a file, with reproducible results.
_MIN_IDLE_SECONDS_FOR_PROCESS = 1.0
_WORKER_NICENESS = 10  # The run loop has priority when both processes share a core.


class RefreshExecutor(Observer, Executor):
    """Installs itself as the executor of a `MetricRefresher`.

    Searches run inline at first. If `is_unbounded`, they move to a worker process once the loop has waited
    for input, so that no row waits for a search. The process starts on first use, and again if it dies.
    `record_duration` is called with each search's wall time in seconds, possibly from another thread.
    """

    def __init__(self, *, is_unbounded: bool, record_duration: Callable[[float], None] | None = None) -> None:
        self._is_unbounded = is_unbounded
        self._record_duration = record_duration
        self._pool: ProcessPoolExecutor | None = None
        self._idle_seconds = 0.0
        self._idle_since: float | None = None

    def on_start(self, model: cluster.Model, notes: Notes) -> None:
        self._attach_to(model)

    def on_batch(self, results: Results, model: cluster.Model) -> None:
        self._attach_to(model)
        if self._idle_since is not None:
            self._idle_seconds += max(0.0, results.received_at - self._idle_since)
        if self._idle_since is not None or len(results.batch):  # Waiting for the first row does not count.
            self._idle_since = time.monotonic()

    def submit[**Params, Value](
        self, fn: Callable[Params, Value], /, *args: Params.args, **kwargs: Params.kwargs
    ) -> Future[Value]:
        started_at = time.monotonic()
        try:
            future = self._get_executor().submit(fn, *args, **kwargs)
        except BrokenExecutor:
            self.shutdown()
            return self.submit(fn, *args, **kwargs)
        if record_duration := self._record_duration:
            future.add_done_callback(lambda _: record_duration(time.monotonic() - started_at))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Kill the worker process without waiting, since nothing will use a running search's result."""
        if self._pool is not None:
            self._pool.kill_workers()
            self._pool = None

    def _attach_to(self, model: cluster.Model) -> None:
        if isinstance(model, cluster.MetricRefresher):
            model.executor = self

    def _get_executor(self) -> Executor:
        if not self._is_unbounded or self._idle_seconds < _MIN_IDLE_SECONDS_FOR_PROCESS:
            return cluster.InlineExecutor()
        if self._pool is None:
            # A fork would copy the locks that the reader and writer threads hold.
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _initialize_worker)
        return self._pool


def _initialize_worker() -> None:
    # Ctrl-C is sent to the whole process group, and only the parent handles it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(_WORKER_NICENESS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
