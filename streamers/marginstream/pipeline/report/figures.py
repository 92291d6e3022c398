"""Draws the report's figures as SVG.

They contain only ids, numbers and dates. Names from the input appear only in the page's escaped text.
"""

import math
from collections.abc import Iterable
from io import StringIO
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from marginstream.io.state.notes import HistoryNotes
from marginstream.pipeline.observers.assignment_counts import MARGIN, NOVELTY, SCORE_BIN_EDGES
from marginstream.pipeline.report.projection import Projection

# The first six are from Okabe and Ito's colour-blind-safe palette.
_PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a51a3", "#8c564b"]
_PALETTE += ["#7cb518", "#c2185b", "#1b3a5c", "#a594d6", "#00553a", "#f28e82", "#7f8c8d", "#8a7a00"]
_BLACK, _GREY, _BLUE, _ORANGE = "#333333", "#bbbbbb", "#0072b2", "#d55e00"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "marginstream",  # Makes the SVG's element ids reproducible.
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "xtick.color": "#666666",
    "ytick.color": "#666666",
    "legend.frameon": False,
}
_FULL_WIDTH_INCHES = 10.4
_HALF_WIDTH_SIZE_INCHES = 5.0, 3.7
# All time series have the same margins, so that their x axes are aligned.
_TIME_SERIES_MARGINS = {"left": 0.06, "right": 0.995, "top": 0.97}
_TICK_LABEL_HEIGHT_INCHES = 0.5
_MAX_TICK_COUNT = 6
_MIN_RANGE_FOR_DATE_ONLY = np.timedelta64(12, "D")  # Ticks are then about two days apart, or more.

# A label is offset from its cluster's median, so that it hides no compact cluster. In axis fractions.
_LABEL_OFFSETS = np.array([[0, 0.06], [0, -0.06], [0.055, 0], [-0.055, 0]])
# Shares are drawn as a bitmap, so that the file size does not depend on the number of clusters.
_SHARE_HEIGHT_PIXELS = 400
_MIN_LABELLED_SHARE = 0.06  # A thinner band cannot hold a line of text.
_SHARE_SMOOTHING_SPANS = 15  # A label is put where its band stays thick for about this long.
_DRIFT_THRESHOLD = 1


def assign_colors(cluster_ids: Iterable[int]) -> dict[int, str]:
    """Map each id to a palette color, in order. The colors repeat after 16 ids."""
    return dict(zip(cluster_ids, cycle(_PALETTE)))


def draw_figures(
    projection: Projection | None, history: HistoryNotes | None, colors: dict[int, str]
) -> dict[str, str]:
    """Return the SVG of each figure that has data, by its element id in the page."""
    with matplotlib.rc_context(_STYLE):
        figures = {} if projection is None else {"view": _draw_scatter_plot(projection, colors)}
        if history is not None:
            figures |= {
                "scores": _draw_score_histograms(history),
                "shares": _draw_shares(history, colors),
                "drift": _draw_drift(history),
                "margins": _draw_score_quantiles(history),
            }
        return {name: _render_svg(figure) for name, figure in figures.items()}


def _draw_scatter_plot(projection: Projection, colors: dict[int, str]) -> Figure:
    figure = Figure(_HALF_WIDTH_SIZE_INCHES, layout="constrained")
    axes = figure.subplots()
    axes.margins(0.09)
    for cluster_id, (x, y) in _position_cluster_labels(projection).items():
        points = projection.points[projection.cluster_ids == cluster_id]
        color = colors.get(cluster_id, _GREY)
        axes.plot(*points.T, "o", color=color, markersize=4, markeredgewidth=0, alpha=0.6)
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": color, "alpha": 0.85}
        axes.text(x, y, str(cluster_id), ha="center", va="center", color=_BLACK, bbox=box)
    if not projection.has_data_units:
        axes.set(xticks=[], yticks=[])
    return figure


def _position_cluster_labels(projection: Projection) -> dict[int, np.ndarray]:
    """Return each label's position: the first offset that is clear of earlier labels, or the clearest."""
    if not len(projection.points):
        return {}
    extent = np.ptp(projection.points, axis=0)
    extent = np.where(extent > 0, extent, 1e-3)  # A constant axis still needs a scale.
    positions = {}
    occupied = np.empty((0, 2))
    for cluster_id in np.unique(projection.cluster_ids).tolist():
        median = np.median(projection.points[projection.cluster_ids == cluster_id], axis=0)
        candidates = median / extent + _LABEL_OFFSETS
        distances = np.abs(candidates[:, None] - occupied).max(axis=2)
        clearances = distances.min(axis=1, initial=_LABEL_OFFSETS.max())
        best = candidates[np.argmax(clearances)]
        occupied = np.vstack([occupied, best])
        positions[cluster_id] = best * extent
    return positions


def _draw_score_histograms(history: HistoryNotes) -> Figure:
    figure = Figure(_HALF_WIDTH_SIZE_INCHES, layout="constrained")
    histograms = history.score_bins.sum(axis=0) / history.row_count
    for axes, fractions, name in zip(figure.subplots(2), histograms, ("margin", "novelty"), strict=True):
        heights = [fractions[0] + fractions[1], *fractions[2:]]  # Bin 0 has no width.
        axes.bar(SCORE_BIN_EDGES[:-1], heights, 0.9 * SCORE_BIN_EDGES[1], align="edge", color=_BLUE)
        axes.set(xlim=(0, 1), xlabel=name)
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.locator_params("y", steps=[1, 2, 5], nbins=4)
    return figure


def _draw_shares(history: HistoryNotes, colors: dict[int, str]) -> Figure:
    """Draw each cluster's share of each span, as stacked bands."""
    counts = history.cluster_counts
    span_count, id_count = counts.shape
    shares = counts / counts.sum(axis=1, keepdims=True)
    band_tops = counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True)
    pixel_centers = (np.arange(_SHARE_HEIGHT_PIXELS) + 0.5) / _SHARE_HEIGHT_PIXELS
    pixel_ids = np.transpose([np.searchsorted(tops, pixel_centers) for tops in band_tops])
    rgb_by_id = np.array([to_rgb(colors.get(cluster_id, _GREY)) for cluster_id in range(id_count)])

    figure, axes = _create_time_series_axes(history, height_inches=2.6)
    extent = 0, span_count * history.rows_per_span, 0, 1
    axes.imshow(rgb_by_id[pixel_ids], origin="lower", extent=extent, aspect="auto", interpolation="none")
    span_centers = _get_span_centers(history)
    for cluster_id in colors:
        if cluster_id < id_count and (span := _find_label_span(shares[:, cluster_id])) is not None:
            y = band_tops[span, cluster_id] - shares[span, cluster_id] / 2
            axes.text(
                span_centers[span], y, str(cluster_id), ha="center", va="center", color="white", weight="bold"
            )
    axes.yaxis.set_major_formatter("{x:.0%}")
    return figure


def _find_label_span(shares: np.ndarray) -> int | None:
    """Return the span with a cluster's highest smoothed share, or None if its band is too thin."""
    window = np.hanning(min(len(shares), _SHARE_SMOOTHING_SPANS) + 2)[1:-1]
    smoothed = np.convolve(shares, window / window.sum(), "same")
    smoothed[shares < _MIN_LABELLED_SHARE] = 0
    span = int(np.argmax(smoothed))
    return span if smoothed[span] >= _MIN_LABELLED_SHARE else None


def _draw_drift(history: HistoryNotes) -> Figure:
    """Draw the drift score, with a line at each drift event and a triangle at each other event."""
    scores, span_centers = history.drift_scores, _get_span_centers(history)
    has_score = ~np.isnan(scores)
    y_max = 1.15 * scores[has_score].max(initial=1.2 * _DRIFT_THRESHOLD)
    figure, axes = _create_time_series_axes(history, height_inches=2.1)
    axes.plot(span_centers[has_score], scores[has_score], color=_BLUE, linewidth=1.3)
    axes.axhline(_DRIFT_THRESHOLD, color=_GREY, linestyle="--", linewidth=1)
    drift_rows = span_centers[history.drift_event_counts > 0]
    axes.vlines(drift_rows, 0, y_max, color=_ORANGE, linewidth=1, gid="drift-events")
    event_rows = span_centers[history.cluster_event_counts > 0]
    axes.plot(event_rows, np.full(len(event_rows), 0.96 * y_max), "v", color=_BLACK, markersize=5)
    axes.set_ylim(0, y_max)
    return figure


def _draw_score_quantiles(history: HistoryNotes) -> Figure:
    """Draw each span's median margin and novelty, with a band to the quantile on the worse side."""
    figure, axes = _create_time_series_axes(history, height_inches=2.1)
    span_centers = _get_span_centers(history)
    for score_index, color, tail_quantile in ((MARGIN, _BLUE, 0.1), (NOVELTY, _ORANGE, 0.9)):
        bins = history.score_bins[:, score_index]
        cdfs = bins.cumsum(axis=1) / bins.sum(axis=1, keepdims=True)
        median, tail = np.array([np.interp([0.5, tail_quantile], cdf, SCORE_BIN_EDGES) for cdf in cdfs]).T
        axes.plot(span_centers, median, color=color, linewidth=1.3)
        axes.fill_between(span_centers, median, tail, color=color, alpha=0.15, linewidth=0)
    axes.set_ylim(0, 1.03)
    return figure


def _create_time_series_axes(history: HistoryNotes, height_inches: float) -> tuple[Figure, Axes]:
    """The x axis counts rows, since timestamps may jump or repeat. Each tick also shows its row's date."""
    figure = Figure((_FULL_WIDTH_INCHES, height_inches))
    figure.subplots_adjust(bottom=_TICK_LABEL_HEIGHT_INCHES / height_inches, **_TIME_SERIES_MARGINS)
    axes = figure.subplots()
    span_count = len(history.start_times)
    step = math.ceil(span_count / _MAX_TICK_COUNT)
    tick_spans = range(0, span_count - step // 2, step)  # A label near the right edge would be clipped.
    tick_rows = [span * history.rows_per_span for span in tick_spans]
    dates = _format_tick_dates([history.start_times[span] for span in tick_spans])
    labels = [f"{date}\nrow {row + 1:,}".lstrip() for row, date in zip(tick_rows, dates, strict=True)]
    axes.set_xticks(tick_rows, labels)
    axes.set_xlim(0, history.row_count)
    return figure, axes


def _get_span_centers(history: HistoryNotes) -> np.ndarray:
    """Return the row at the middle of each span. The last span may be incomplete."""
    edges = np.minimum(np.arange(len(history.start_times) + 1) * history.rows_per_span, history.row_count)
    return (edges[:-1] + edges[1:]) / 2


def _format_tick_dates(timestamps: list[str | None]) -> list[str]:
    """Truncate ISO 8601 `timestamps` to days, minutes or seconds: the coarsest that distinguishes them.

    >>> _format_tick_dates(["2025-01-01T08:00:00", None, "2025-03-01T09:30:00"])
    ['2025-01-01', '', '2025-03-01']
    >>> _format_tick_dates(["2025-01-01T08:00:00", "2025-01-01T09:30:00"])
    ['2025-01-01 08:00', '2025-01-01 09:30']
    """
    known = np.array([timestamp for timestamp in timestamps if timestamp], "datetime64[s]")
    if len(known) and np.ptp(known) >= _MIN_RANGE_FOR_DATE_ONLY:
        length = len("2025-01-01")
    elif len(np.unique(known.astype("datetime64[m]"))) == len(known):
        length = len("2025-01-01 08:00")
    else:
        length = len("2025-01-01 08:00:00")
    return [(timestamp or "").replace("T", " ")[:length] for timestamp in timestamps]


def _render_svg(figure: Figure) -> str:
    """Return the ``<svg>`` element, without an XML prolog or metadata."""
    buffer = StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    document = buffer.getvalue()
    return document[document.index("<svg") :]
