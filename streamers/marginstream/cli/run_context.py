"""The signal handlers, observers and final output that every streaming command has around the run loop."""

from __future__ import annotations

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from marginstream import io
from marginstream.cli import logging_setup
from marginstream.cli.display.progress import ProgressBar
from marginstream.cli.display.summary import format_summary_lines
from marginstream.pipeline.observers.base import Observer, collect_notes
from marginstream.pipeline.observers.event_times import EventTimes
from marginstream.pipeline.observers.run_summary import RunSummary
from marginstream.pipeline.observers.schema_log import SchemaLog
from marginstream.pipeline.settings import Settings

if TYPE_CHECKING:
    from marginstream.pipeline.worker_status import WorkerStatus

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM

log = logging.getLogger("marginstream")


@dataclass
class RunContext:
    """The observers and the stop event to pass to `Loop`. `summary` is one of the observers."""

    observers: list[Observer]
    stop_event: threading.Event
    summary: RunSummary
    stop_signal: int | None = None
    """The signal that set `stop_event`."""


@contextmanager
def open_run_context(
    settings: Settings,
    *,
    is_unbounded: bool,
    get_progress: Callable[[], float | None] = lambda: None,
    show_progress: bool = True,
    status: WorkerStatus | None = None,
) -> Iterator[RunContext]:
    """Yield the context for one or more runs of the loop. Unless they raise, write the summary and report.

    `get_progress` returns the fraction of the input that is done. `status` is given for a Kafka worker.
    """
    summary = RunSummary(log_events=is_unbounded)
    context = RunContext([SchemaLog(), summary, EventTimes()], threading.Event(), summary)
    if settings.report:
        from marginstream.pipeline.observers.history import History

        io.validate_output_path(settings.report, [])
        # A pipe cannot be read again, so a stop in the middle of a split batch would lose its other rows.
        context.observers.append(History(align_batches=not is_unbounded))
    with ExitStack() as stack:
        stack.enter_context(_handle_stop_signals(context))
        record_duration = None
        if settings.metrics_port is not None:
            from marginstream.pipeline.observers.monitor import Monitor

            monitor = Monitor(status)
            stats_url = stack.enter_context(monitor.serve_stats(settings, settings.metrics_port))
            log.info("Stats are at %s", stats_url)
            context.observers.append(monitor)
            record_duration = monitor.record_refresh_duration
        if (is_unbounded or record_duration) and not settings.frozen:
            from marginstream.pipeline.observers.refresh_executor import RefreshExecutor

            executor = RefreshExecutor(is_unbounded=is_unbounded, record_duration=record_duration)
            context.observers.append(stack.enter_context(executor))
        if show_progress and logging_setup.is_interactive():
            context.observers.append(stack.enter_context(closing(ProgressBar(summary, get_progress))))
        yield context
    _write_summary_and_report(context, settings)


def _write_summary_and_report(context: RunContext, settings: Settings) -> None:
    if log.isEnabledFor(logging.INFO):
        for line in format_summary_lines(context.summary, settings.truth):
            log.info("%s", line)
    if settings.report and context.summary.model is not None:
        from marginstream.pipeline.report.page import write_report

        write_report(settings.report, context.summary.model, collect_notes(context.observers))
        log.info("The report is in %s.", settings.report)


@contextmanager
def _handle_stop_signals(context: RunContext) -> Iterator[None]:
    """The first SIGINT or SIGTERM sets the stop event. The same signal again terminates the process."""

    def request_stop(signal_number: int, frame: object) -> None:
        signal.signal(signal_number, signal.SIG_DFL)
        context.stop_signal = signal_number
        context.stop_event.set()

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # Only it may set signal handlers.
        previous_handlers = {number: signal.signal(number, request_stop) for number in _STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
