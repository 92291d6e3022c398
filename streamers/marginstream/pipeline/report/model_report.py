"""Describes a model in the input's own columns and units, for the HTML report and for ``inspect``.

The dataclasses' field names are public: they are the keys of ``inspect --json``.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from marginstream.io.results import TimestampedEvent
from marginstream.pipeline.observers.run_summary import format_event
from marginstream.pipeline.report.one_hot import Categories, Record, decode_record, find_categories
from marginstream.pipeline.report.repeated_column import find_repeated_column

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.cluster.results import ClusterSummary, Trait

_DOMINANT_FREQUENCY = 0.9  # A category with this share of a cluster's rows characterises the cluster.
_END_EVENT_KINDS = "retired", "merged"


@dataclass(frozen=True)
class TraitReport:
    """A feature in which a cluster differs from the stream: its mean there, and its overall mean."""

    feature: str
    value: float
    overall: float
    text: str


@dataclass(frozen=True)
class ClusterReport:
    """A `ClusterSummary` with its one-hot features decoded."""

    id: int
    name: str | None
    active: bool
    rows: int
    share: float
    life: list[str]
    """The event that last created the cluster, unless it is an initial one, and the one that ended it."""
    traits: list[TraitReport]
    center: Record
    typical: list[Record]


@dataclass(frozen=True)
class EventReport:
    """An `Event` with its ISO 8601 time and its one-line description."""

    number: int
    row: int
    time: str | None
    kind: str
    cluster: int | None
    other: int | None
    features: dict[str, float]
    text: str


@dataclass(frozen=True)
class ModelReport:
    """The top-level object of ``inspect --json``."""

    rows: int
    features: list[str]
    settings: dict[str, Any]
    separation: float
    has_structure: bool
    repeats: str | None
    """The categorical column that almost determines the clusters, if there is one."""
    balance: float
    drift_score: float
    clusters: list[ClusterReport]
    weights: dict[str, float]
    """By feature, in descending order."""
    refreshes: dict[str, int]
    event_counts: dict[str, int]
    events: list[EventReport]

    def select_top_columns(self, max_count: int) -> list[str]:
        """Return the `max_count` input columns whose features have the highest weights, in input order."""
        columns = dict.fromkeys(column for cluster in self.clusters for column in cluster.center)
        ranked_columns = dict.fromkeys(
            feature if feature in columns else feature.partition("=")[0] for feature in self.weights
        )
        top_columns = set(list(ranked_columns)[:max_count])
        return [column for column in columns if column in top_columns]


def build_model_report(model: Model, event_times: Mapping[int, str]) -> ModelReport:
    """`event_times` maps event numbers to ISO 8601 times, and may lack any of them."""
    description, stats, sample = model.describe(), model.stats(), model.get_retained_sample()
    categories = find_categories(sample)
    events = [TimestampedEvent(event, event_times.get(event.number)) for event in model.events]
    return ModelReport(
        rows=description.rows,
        features=[str(feature) for feature in description.features],
        settings=dict(model.settings),
        separation=description.separation,
        has_structure=description.has_structure,
        repeats=find_repeated_column(sample),
        balance=stats.balance,
        drift_score=stats.drift_score,
        clusters=[_build_cluster_report(summary, categories, events) for summary in description.clusters],
        weights=dict(sorted(_stringify_keys(description.weights).items(), key=lambda item: -item[1])),
        refreshes={str(outcome): count for outcome, count in stats.refreshes.items()},
        event_counts={str(kind): count for kind, count in stats.events.items() if count},
        events=[_build_event_report(event) for event in events],
    )


def format_value(value: float | str | None) -> str:
    """Format a number to four significant digits, or from 1,000 as an integer. None becomes empty.

    >>> [format_value(value) for value in (1234567.8, 1013.25, 0.000123456, "north", None)]
    ['1,234,568', '1,013', '0.0001235', 'north', '']
    """
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _stringify_keys(values: Mapping[Hashable, float]) -> dict[str, float]:
    return {str(feature): float(value) for feature, value in values.items()}


def _build_event_report(timestamped_event: TimestampedEvent) -> EventReport:
    event, timestamp = timestamped_event
    return EventReport(
        number=event.number,
        row=event.row,
        time=timestamp,
        kind=event.kind,
        cluster=event.cluster,
        other=event.other,
        features=_stringify_keys(event.features),
        text=format_event(timestamped_event),
    )


def _build_cluster_report(
    summary: ClusterSummary, categories: Categories, events: list[TimestampedEvent]
) -> ClusterReport:
    traits = [_build_trait_report(trait, summary.center, categories) for trait in summary.traits]
    # Several traits of one categorical column may have been replaced by the same dominant category.
    unique_traits = {trait.feature: trait for trait in traits}
    return ClusterReport(
        id=summary.id,
        name=None if summary.name is None else str(summary.name),
        active=summary.active,
        rows=summary.rows,
        share=summary.share,
        life=_format_lifecycle(summary, events),
        traits=list(unique_traits.values()),
        center=decode_record(summary.center, categories),
        typical=[decode_record(row, categories) for row in summary.typical],
    )


def _format_lifecycle(summary: ClusterSummary, events: list[TimestampedEvent]) -> list[str]:
    """Return the cluster's latest start event and, if it is inactive, its latest end event."""
    start_line = end_line = None
    for event, timestamp in events:
        if event.cluster != summary.id:
            continue
        line = format_event(TimestampedEvent(replace(event, features={}), timestamp))
        if event.kind not in _END_EVENT_KINDS:
            start_line = line
        elif not summary.active:
            end_line = line
    return [line for line in (start_line, end_line) if line]


def _build_trait_report(
    trait: Trait, center: Mapping[Hashable, float], categories: Categories
) -> TraitReport:
    """For a one-hot `trait`, report the cluster's dominant category, if any, rather than one it lacks."""
    if trait.feature not in categories:
        text = f"{trait.feature} {format_value(trait.value)} (overall {format_value(trait.overall)})"
        return TraitReport(str(trait.feature), trait.value, trait.overall, text)
    feature, column = trait.feature, categories[trait.feature].column
    for candidate, category in categories.items():
        if category.column == column and center[candidate] >= _DOMINANT_FREQUENCY > category.frequency:
            feature = candidate
    _, value, frequency = categories[feature]
    text = f"{column} is {value} in {center[feature]:.0%} (overall {frequency:.0%})"
    return TraitReport(str(feature), center[feature], frequency, text)
