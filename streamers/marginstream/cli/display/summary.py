"""Formats the summary that a command prints when it ends."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from marginstream.cli.display.table import format_table
from marginstream.pipeline.observers.schema_log import format_names
from marginstream.pipeline.observers.scores import WINDOW_ROWS, StreamScores
from marginstream.pipeline.report.repeated_column import find_repeated_column

if TYPE_CHECKING:
    from marginstream.cluster.results import ClusterSummary, Description, Sample
    from marginstream.pipeline.observers.run_summary import RunSummary

# These keep the table to one screen. The report and ``inspect`` show more.
_MAX_CLUSTERS = 50
_MAX_TRAITS = 3


def format_summary_lines(summary: RunSummary, truth_column: str | None) -> Iterator[str]:
    """Yield the throughput, the clusters, the events, and the ARI if `truth_column` is given."""
    yield format_throughput(
        summary.row_count, summary.elapsed_seconds, summary.reject_count, summary.resumed_row_count
    )
    model = summary.model
    if model is None or not summary.row_count or not model.rows:
        return
    yield from format_cluster_lines(model.describe(), summary.cluster_sizes, model.get_retained_sample())
    if summary.event_counts:
        is_truncated = summary.event_counts.total() > len(summary.recent_events)
        yield f"Events: {format_counts(summary.event_counts)}" + (". The latest:" if is_truncated else "")
        yield from (f"  {event}" for event in summary.recent_events)
    if truth_column is not None:
        yield f"Against {truth_column}: {_format_scores(summary.scores)}"


def format_throughput(row_count: int, seconds: float, reject_count: int, resumed_row_count: int = 0) -> str:
    """`row_count` includes the `resumed_row_count` rows of earlier runs, which `seconds` does not cover."""
    new_row_count = row_count - resumed_row_count
    line = _format_quantity(row_count, "row")
    if resumed_row_count:
        line += f", {new_row_count:,} of them in this run"
    if new_row_count and seconds:
        line += f" in {seconds:,.2f} s ({new_row_count / seconds:,.0f} rows/s)"
    if reject_count:
        line += f", {reject_count:,} rejected"
    return line


def format_cluster_lines(description: Description, sizes: Counter[int], sample: Sample) -> Iterator[str]:
    """Yield the features, a table of the clusters, their separation, and any column that they repeat."""
    yield f"{_format_quantity(len(description.features), 'feature')}: {format_names(description.features)}"
    yield ""
    yield from _format_cluster_table(description, sizes)
    yield ""
    yield _format_separation(description)
    if (column := find_repeated_column(sample)) is not None:
        yield (
            f"The clusters only repeat the column {column}. "
            f"To cluster on the other features, add --ignore {column}"
        )


def format_counts(counts: Mapping[str, int]) -> str:
    """Join the nonzero counts.

    >>> format_counts({"drift": 1200, "born": 0, "split": 1})
    '1,200 drift, 1 split'
    """
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)


def _format_quantity(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _format_cluster_table(description: Description, sizes: Counter[int]) -> Iterator[str]:
    """`sizes` may include ids that retired too long ago to be in `description`."""
    cluster_by_id = {cluster.id: cluster for cluster in description.clusters}
    total_count = sizes.total()
    rows_header = "rows".rjust(len(f"{total_count:,}"))
    table = [["cluster", rows_header, "share", "distinguishing features (overall mean)"]]
    for cluster_id, size in sorted(sizes.most_common(_MAX_CLUSTERS)):
        cluster = cluster_by_id.get(cluster_id)
        traits = cluster.traits[:_MAX_TRAITS] if cluster else []
        trait_text = ", ".join(f"{trait.feature} {trait.value:.4g} ({trait.overall:.4g})" for trait in traits)
        title = _format_cluster_title(cluster_id, cluster)
        table.append([title, f"{size:,}", f"{size / total_count:.0%}", trait_text])
    yield from format_table(table, right_aligned=[1, 2])
    if len(sizes) > _MAX_CLUSTERS:
        yield f"and {_format_quantity(len(sizes) - _MAX_CLUSTERS, 'smaller cluster')}"


def _format_cluster_title(cluster_id: int, cluster: ClusterSummary | None) -> str:
    name = "" if cluster is None or cluster.name is None else f" {cluster.name}"
    state = "" if cluster is not None and cluster.active else " (retired)"
    return f"{cluster_id}{name}{state}"


def _format_separation(description: Description) -> str:
    text = f"Separation {description.separation:.2f}"
    if description.has_structure:
        return f"{text} (0 is a single density mode, 1 is empty space between the clusters)"
    return f"{text}: the rows show no clear structure, so the clusters divide a single density mode"


def _format_scores(scores: StreamScores) -> str:
    if scores.stream_ari is None:
        return "no scored row has a class"
    if not scores.has_skipped_warm_up:
        return f"ARI {scores.stream_ari:.3f} (too few rows to exclude the warm-up)"
    window_text = "" if scores.window_ari is None else f"window ARI {scores.window_ari:.3f}, "
    return f"{window_text}stream ARI {scores.stream_ari:.3f} (after the first {WINDOW_ROWS} rows)"
