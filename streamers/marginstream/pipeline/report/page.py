"""Renders the model report and its figures with the template page.html."""

from __future__ import annotations

from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, StrictUndefined, Template

from marginstream.io.atomic_write import replace_atomically
from marginstream.io.state.notes import Notes
from marginstream.pipeline.report.figures import assign_colors, draw_figures
from marginstream.pipeline.report.model_report import ClusterReport, build_model_report, format_value
from marginstream.pipeline.report.projection import project_retained_rows

if TYPE_CHECKING:
    from marginstream.cluster import Model

# These bound the page's length and file size. ``inspect --json`` has the rest.
_MAX_CLUSTERS = 100
_MAX_EVENTS = 50
_MAX_WEIGHTS = 20
_MAX_COLUMNS = 8


def write_report(path: Path, model: Model, notes: Notes) -> None:
    """Write the HTML report atomically. A section whose entry in `notes` is None is omitted."""
    report = build_model_report(model, notes.event_times or {})
    history = notes.history if notes.history and notes.history.row_count else None
    projection = project_retained_rows(model) if model.rows else None
    clusters = _select_clusters(report.clusters)
    colors = assign_colors(cluster.id for cluster in clusters)
    page = _load_template().render(
        report=report,
        clusters=clusters,
        colors=colors,
        columns=report.select_top_columns(_MAX_COLUMNS),
        reject_count=notes.run_summary.reject_count if notes.run_summary else None,
        history=history,
        projection=projection,
        figures=draw_figures(projection, history, colors),
        max_events=_MAX_EVENTS,
        max_weights=_MAX_WEIGHTS,
    )
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(page, "utf-8", errors="replace")


def _select_clusters(clusters: list[ClusterReport]) -> list[ClusterReport]:
    """Return the largest clusters, preferring active ones, ordered by active first and then by id."""
    largest = sorted(clusters, key=lambda cluster: (not cluster.active, -cluster.rows))[:_MAX_CLUSTERS]
    return sorted(largest, key=lambda cluster: (not cluster.active, cluster.id))


def _load_template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {
        "format_value": format_value,
        "format_count": "{:,}".format,
        "format_percent": "{:.1%}".format,
    }
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
