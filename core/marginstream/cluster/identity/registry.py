"""The record of each cluster id, and the event log. All values are immutable."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

from ..numeric.arrays import Float64Array
from ..online.fitted_model import FittedModel
from ..results import Event, EventKind
from ..storage.labels import NO_CLASS

MAX_EVENTS = 1000  # The length of `model.events`.
MAX_REMOVED_CLUSTERS = 20  # `describe` still shows this many.
INITIAL_INACTIVITY_THRESHOLD_ROWS = 2000  # One default reservoir of rows.


@dataclass(frozen=True)
class ClusterRecord:
    """A cluster that the model can predict, as of the last re-seed."""

    last_seen_row: int
    row_count: int = 0
    recent_row_count: int = 0
    """Its rows between the last two re-seeds."""
    class_id: int = NO_CLASS
    """The class that names it."""
    is_active: bool = True
    inactivity_threshold_rows: int = INITIAL_INACTIVITY_THRESHOLD_ROWS
    """It retires after at least this many rows without one of its own. Each return raises the threshold."""
    min_share: float = 1.0
    max_share: float = 0.0
    """The range of shares that it has had."""


@dataclass(frozen=True)
class RemovedCluster:
    """A cluster that the model can no longer predict."""

    id: int
    row_count: int
    class_id: int
    center: Float64Array


@dataclass(frozen=True)
class ClusterRegistry:
    clusters: Mapping[int, ClusterRecord] = field(default_factory=dict)
    removed: tuple[RemovedCluster, ...] = ()
    next_id: int = 0
    id_version: int = 0
    """See `Model.id_version`."""
    events: list[Event] = field(default_factory=list)
    event_counts: Mapping[EventKind, int] = field(default_factory=dict)

    def add_event(
        self, row: int, kind: EventKind, cluster: int | None, other: int | None, shifts: dict[Hashable, float]
    ) -> ClusterRegistry:
        """Return the registry with one more `Event`."""
        event = Event(self.events[-1].number + 1 if self.events else 1, row, kind, cluster, other, shifts)
        counts = {**self.event_counts, kind: self.event_counts.get(kind, 0) + 1}
        return replace(self, events=[*self.events[1 - MAX_EVENTS :], event], event_counts=counts)

    def add_row_counts(self, fitted: FittedModel) -> ClusterRegistry:
        """Return the registry with the rows that the kernel has counted since the last re-seed."""
        clusters, last_seen_rows = dict(self.clusters), fitted.online.clusters["last_seen_row"].tolist()
        for (id, count), last_seen_row in zip(
            fitted.count_cluster_rows().items(), last_seen_rows, strict=True
        ):
            record = clusters[id]
            clusters[id] = replace(
                record,
                row_count=record.row_count + count,
                recent_row_count=count,
                last_seen_row=max(record.last_seen_row, last_seen_row),
            )
        return replace(self, clusters=clusters)

    def remove_cluster(self, id: int, center: Float64Array) -> ClusterRegistry:
        """Return the registry with cluster `id` moved to `removed`."""
        clusters = dict(self.clusters)
        record = clusters.pop(id)
        entry = RemovedCluster(id, record.row_count, record.class_id, center)
        return replace(self, clusters=clusters, removed=(*self.removed[1 - MAX_REMOVED_CLUSTERS :], entry))
