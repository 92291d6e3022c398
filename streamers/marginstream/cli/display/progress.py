"""The progress bar of a run on a terminal."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from marginstream.pipeline.observers.base import Observer

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.io import Results
    from marginstream.pipeline.observers.run_summary import RunSummary

_DELAY_SECONDS = 0.3  # A shorter run needs no progress bar, and saves the time to import rich.


class ProgressBar(Observer):
    """Shows the row count and the throughput on standard error.

    `get_progress` returns the fraction of the input that is done, or None if that is unknown.
    """

    def __init__(self, summary: RunSummary, get_progress: Callable[[], float | None]) -> None:
        self._summary = summary
        self._get_progress = get_progress
        self._show_at = time.monotonic() + _DELAY_SECONDS
        self._bar: Any = None

    def on_batch(self, results: Results, model: Model) -> None:
        if time.monotonic() < self._show_at:
            return
        if self._bar is None:
            self._start_bar()
        fraction = self._get_progress()
        total = None if fraction is None else 1
        self._bar.update(self._task_id, description=self._format_counts(), completed=fraction, total=total)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    def _format_counts(self) -> str:
        summary = self._summary
        text = f"{summary.row_count:,} rows"
        if summary.elapsed_seconds:
            rows_per_second = (summary.row_count - summary.resumed_row_count) / summary.elapsed_seconds
            text += f", {rows_per_second:,.0f} per second"
        if summary.reject_count:
            text += f", {summary.reject_count:,} rejected"
        return text

    def _start_bar(self) -> None:
        from rich.console import Console
        from rich.progress import Progress

        self._bar = Progress(
            console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4
        )
        self._task_id = self._bar.add_task("", total=None)
        self._bar.start()
