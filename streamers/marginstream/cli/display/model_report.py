"""Formats a `ModelReport` as the text that ``inspect`` prints."""

from collections.abc import Iterator

from marginstream.cli.display.summary import format_counts
from marginstream.cli.display.table import format_titled_table
from marginstream.pipeline.observers.schema_log import format_names
from marginstream.pipeline.report.model_report import ClusterReport, ModelReport, format_value

# These keep the text readable on a terminal. ``--json`` has everything.
_MAX_COLUMNS = 8
_MAX_WEIGHTS = 10
_MAX_EVENTS = 10


def format_report_lines(report: ModelReport) -> Iterator[str]:
    """Yield the lines of the report. They contain names from the input, which the caller must escape."""
    if not report.rows:
        yield "The model has learned no rows."
        return
    yield from _format_overview(report)
    for cluster in sorted(report.clusters, key=lambda cluster: not cluster.active):
        yield from _format_cluster(cluster)
    yield from format_titled_table("Typical rows", _tabulate_typical_rows(report))
    weights = [[feature, f"{weight:.1%}"] for feature, weight in report.weights.items()]
    yield from format_titled_table("Highest feature weights", weights[:_MAX_WEIGHTS])
    if any(report.refreshes.values()):
        yield from ("", f"Metric refreshes: {format_counts(report.refreshes)}")
    if report.events:
        yield from ("", f"Events: {format_counts(report.event_counts)}. The latest:")
        yield from (f"  {event.text}" for event in report.events[-_MAX_EVENTS:])


def _format_overview(report: ModelReport) -> Iterator[str]:
    yield f"Rows learned: {report.rows:,}"
    yield f"Features ({len(report.features):,}): {format_names(report.features)}"
    structure_note = "" if report.has_structure else " (no clear structure)"
    yield (
        f"Separation {report.separation:.2f}{structure_note}, balance {report.balance:.2f}, "
        f"drift score {report.drift_score:.2f}"
    )
    if report.repeats is not None:
        yield f"The clusters only repeat the column {report.repeats}."


def _format_cluster(cluster: ClusterReport) -> Iterator[str]:
    share = f"{cluster.share:.0%} of recent rows" if cluster.active else "retired"
    yield from ("", f"Cluster {_format_cluster_title(cluster)}: {cluster.rows:,} rows, {share}")
    yield from (f"  {trait.text}" for trait in cluster.traits)
    yield from (f"  {line}" for line in cluster.life)


def _tabulate_typical_rows(report: ModelReport) -> list[list[str]]:
    """Return a header, and the most typical row of each cluster that has one."""
    columns = report.select_top_columns(_MAX_COLUMNS)
    table = [["cluster", *columns]]
    for cluster in report.clusters:
        if cluster.typical:
            cells = [format_value(cluster.typical[0].get(column)) for column in columns]
            table.append([_format_cluster_title(cluster), *cells])
    return table


def _format_cluster_title(cluster: ClusterReport) -> str:
    return str(cluster.id) if cluster.name is None else f"{cluster.id} ({cluster.name})"
