"""A text scatter plot of the demo's recent rows: animated on a terminal, and three frames in a log."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live
from rich.text import Text

from marginstream.cli import logging_setup
from marginstream.pipeline import demo
from marginstream.pipeline.observers.base import Observer

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.io import Results
    from marginstream.pipeline.observers.run_summary import RunSummary

# With its axes and captions, the plot fits a terminal of 80 by 24 characters.
_PLOT_WIDTH, _PLOT_HEIGHT = 70, 15
_MAX_POINTS = 300
_LOGGED_FRAME_ROWS = (1_000, demo.ROW_COUNT // 2, demo.ROW_COUNT)
_SYMBOLS = "0123456789abcdefghijklmnopqrstuvwxyz"
_COLORS = ("cyan", "yellow", "green", "magenta", "red", "blue")


class DemoView(Observer):
    """Draws each row as its cluster id, on standard error."""

    def __init__(self, summary: RunSummary) -> None:
        self._summary = summary
        self._points: deque[tuple[list[float], int]] = deque(maxlen=_MAX_POINTS)
        self._live_display = (
            Live(console=Console(stderr=True), auto_refresh=False) if logging_setup.is_interactive() else None
        )

    def on_batch(self, results: Results, model: Model) -> None:
        rows, cluster_ids = results.batch.values.tolist(), results.assignment.cluster.tolist()
        self._points.extend(zip(rows, cluster_ids, strict=True))
        if self._live_display:
            self._live_display.start()
            self._live_display.update(Text("\n", no_wrap=True).join(self._render_frame()), refresh=True)
        elif self._summary.row_count in _LOGGED_FRAME_ROWS:
            for line in self._render_frame():
                logging_setup.log.info("%s", line.plain)

    def close(self) -> None:
        if self._live_display:
            self._live_display.stop()

    def _render_frame(self) -> list[Text]:
        id_by_cell = {_get_cell(x, y): cluster_id for (x, y), cluster_id in self._points}
        plot_lines = [
            Text.assemble(
                "|", *(_get_marker(id_by_cell.get((line, column))) for column in range(_PLOT_WIDTH))
            )
            for line in range(_PLOT_HEIGHT)
        ]
        x_label, y_label = demo.COLUMNS
        events = self._summary.recent_events
        return [
            Text(),
            Text(f"^ {y_label}    row {self._summary.row_count:,} of {demo.ROW_COUNT:,}"),
            *plot_lines,
            Text("+" + f"> {x_label}".rjust(_PLOT_WIDTH, "-")),
            Text(events[-1] if events else ""),
        ]


def _get_cell(x: float, y: float) -> tuple[int, int]:
    """Return a point's line and column, counted from the top left. They may lie outside the plot."""
    (left, right), (bottom, top) = demo.AXIS_LIMITS
    return int((top - y) / (top - bottom) * _PLOT_HEIGHT), int((x - left) / (right - left) * _PLOT_WIDTH)


def _get_marker(cluster_id: int | None) -> str | tuple[str, str]:
    """Return the cluster's symbol and color, or a space for an empty cell."""
    if cluster_id is None:
        return " "
    return _SYMBOLS[cluster_id % len(_SYMBOLS)], _COLORS[cluster_id % len(_COLORS)]
