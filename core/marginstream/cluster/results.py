"""The values that a model returns. They are plain data, in the stream's own units and feature names."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

EventKind = Literal["drift", "born", "retired", "split", "merged", "reused"]
RefreshOutcome = Literal["accepted", "rejected", "failed"]


class Assignment(NamedTuple):
    """One result per row."""

    cluster: NDArray[np.int64]
    margin: NDArray[np.float32]
    """The best cluster's score minus the second's, clipped: 0 on a boundary, and 1 well inside a cluster."""
    novelty: NDArray[np.float32]
    """From 0 to 1. An ordinary row is near 0.25; above 0.75 a row is far from all that was seen."""
    name: NDArray[np.object_] | None = None
    """The label that names each row's cluster, or None. The array is None until a label was seen."""


class Sample(NamedTuple):
    """Retained rows, oldest first. `values` has shape (rows, columns), and NaN is a missing value."""

    columns: tuple[Hashable, ...]
    values: NDArray[np.float64]
    targets: list[Hashable]
    """Each row's cluster id, or its label."""


@dataclass(frozen=True)
class Event:
    """A drift alarm, or a change in the set of clusters."""

    number: int
    """Counts a model's events from 1, so that a reader can ask for those it has not seen."""
    row: int
    """How many rows the model had learned."""
    kind: EventKind
    cluster: int | None
    """The cluster that was born, retired, split off, merged away or given a used id. None for drift."""
    other: int | None
    """The cluster that it split from or merged into."""
    features: dict[Hashable, float]
    """The features that moved most, each with its shift in standard deviations."""


@dataclass(frozen=True)
class Trait:
    """One way in which a cluster differs from the whole stream."""

    feature: Hashable
    value: float
    overall: float
    effect: float
    """``value - overall``, in standard deviations of the stream."""


@dataclass(frozen=True)
class ClusterSummary:
    """One cluster. `center`, `typical` and `traits` describe its retained rows."""

    id: int
    name: Hashable | None
    active: bool
    rows: int
    """All the learned rows that were given this id."""
    share: float
    """Its fraction of the recent rows."""
    center: dict[Hashable, float]
    typical: list[dict[Hashable, float]]
    """The retained rows that are nearest to the center."""
    traits: list[Trait]


@dataclass(frozen=True)
class Description:
    """A model's clusters. `str` formats it as a summary."""

    rows: int
    features: tuple[Hashable, ...]
    clusters: list[ClusterSummary]
    """By id, with the most recently retired ones."""
    separation: float
    """The depth of the density valleys between clusters: 0 within one mode, and 1 across empty space."""
    has_structure: bool
    weights: dict[Hashable, float]
    """Each feature's fraction of the squared distance. They sum to 1."""

    def __str__(self) -> str:
        verdict = "" if self.has_structure else " (no clear structure)"
        lines = [f"{self.rows:,} rows, separation {self.separation:.2f}{verdict}"]
        for c in self.clusters:
            title = f"cluster {c.id}" + ("" if c.name is None else f" ({c.name})")
            size = f"{c.share:.0%} of recent rows" if c.active else "retired"
            traits = ", ".join(f"{t.feature} {t.value:.4g} (overall {t.overall:.4g})" for t in c.traits)
            lines.append(f"{title}: {c.rows:,} rows, {size}; {traits}")
        return "\n".join(lines)

    def _repr_pretty_(self, printer: object, cycle: bool) -> None:
        printer.text(str(self))  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Stats:
    """Monitoring numbers. Counts run from the model's first row."""

    rows: int
    aggressive_updates: int
    reseeds: int
    events: dict[EventKind, int]
    shares: dict[int, float]
    balance: float
    """The evenness of the shares: their entropy over its largest possible value."""
    balance_sums: dict[int, float]
    """Each cluster's weight vector times the running feature sum, as a fraction of their total."""
    separation: float
    reservoir_fill: float
    drift_score: float
    """The highest drift signal, as a multiple of the level at which it is suspect."""
    drifting_features: dict[Hashable, float]
    weights: dict[Hashable, float]
    refreshes: dict[RefreshOutcome, int]
    refresh_fitness: float
    """The current metric's fitness on held-out rows at the last refresh; NaN before the first."""
    refresh_row: int
    """The row at which a refresh last replaced the metric; 0 if none has."""
