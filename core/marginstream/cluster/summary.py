"""Computes a model's `Description` and `Stats`, in the data's own units and feature names."""

import math
from collections.abc import Hashable
from typing import get_args

import numpy as np

from .features.columns import FeatureNames
from .features.profile import FeatureProfile
from .numeric.arrays import as_kernel_input
from .online.fitted_model import FittedModel
from .online.signals import SUSPECT_SCORE
from .partition.density_merge import MIN_STRUCTURE_SEPARATION
from .results import ClusterSummary, Description, EventKind, RefreshOutcome, Stats
from .state import ClustererState
from .storage.reservoir import sample_newest

TYPICAL_ROW_COUNT = 3


def describe_clusters(state: ClustererState) -> Description:
    """Summarize each current and recently removed cluster from the retained rows."""
    names, serving = state.columns.names, state.get_serving_state()
    if (fitted := serving.fitted) is None:
        return Description(state.row_count, names, [], 0.0, False, {})
    # Older rows would show where a moving cluster was.
    rows = sample_newest(serving.get_retained_rows(), fitted.online.ring_buffer.capacity)
    profile, points = FeatureProfile(names, rows.values), fitted.feature_map.project_rows(rows.values)
    labels, shares, new_counts = (
        state.labels.list_labels(),
        _compute_shares(fitted),
        fitted.count_cluster_rows(),
    )
    if serving is not state:  # The provisional model has not counted the newest rows.
        ids = fitted.predict_rows(
            as_kernel_input(state.get_retained_rows().values[serving.row_count :])
        ).cluster
        new_counts = {id: int((ids == id).sum()) for id in new_counts}

    clusters = {}
    for removed in serving.registry.removed:
        center = np.append(removed.center, np.full(len(names) - len(removed.center), np.nan))
        clusters[removed.id] = ClusterSummary(
            id=removed.id,
            name=labels[removed.class_id],
            active=False,
            rows=removed.row_count,
            share=0.0,
            center=profile.to_dict(center),
            typical=[],
            traits=profile.find_traits(center),
        )
    for id, record in serving.registry.clusters.items():
        members = np.flatnonzero(rows.group_ids == id)
        center, centroid = profile.compute_center(members), points[members].sum(axis=0) / max(len(members), 1)
        typical = members[np.argsort(((points[members] - centroid) ** 2).sum(axis=1))[:TYPICAL_ROW_COUNT]]
        clusters[id] = ClusterSummary(
            id=id,
            name=labels[record.class_id],
            active=record.is_active,
            rows=record.row_count + new_counts[id],
            share=shares[id],
            center=profile.to_dict(center),
            typical=[profile.to_dict(row) for row in rows.values[typical]],
            traits=profile.find_traits(center),
        )
    return Description(
        rows=state.row_count,
        features=names,
        clusters=[clusters[id] for id in sorted(clusters)],
        separation=fitted.separation,
        has_structure=fitted.separation > MIN_STRUCTURE_SEPARATION,
        weights=_compute_feature_weights(names, fitted),
    )


def compute_stats(state: ClustererState) -> Stats:
    """Read the monitoring numbers. It changes nothing, so another thread may call it during learning."""
    fitted, refresh, registry = state.fitted, state.refresh, state.registry
    shares = _compute_shares(fitted) if fitted else {}
    active_shares = [
        share
        for id, share in shares.items()
        if id not in registry.clusters or registry.clusters[id].is_active
    ]
    return Stats(
        rows=fitted.row_count if fitted else state.warm_up_row_count,
        aggressive_updates=int(fitted.online.counters["update_count"][0]) if fitted else 0,
        reseeds=state.reseed_count,
        events=dict.fromkeys(get_args(EventKind), 0) | dict(registry.event_counts),
        shares=shares,
        balance=_compute_evenness(active_shares),
        balance_sums=_compute_mass_fractions(fitted) if fitted else {},
        separation=fitted.separation if fitted else 0.0,
        reservoir_fill=min(_compute_reservoir_fill(state, fitted), 1.0),
        drift_score=max(*fitted.drift_scores, 0.0) / SUSPECT_SCORE if fitted else 0.0,
        drifting_features=next(
            (event.features for event in reversed(registry.events) if event.kind == "drift"), {}
        ),
        weights=_compute_feature_weights(state.columns.names, fitted) if fitted else {},
        refreshes=dict.fromkeys(get_args(RefreshOutcome), 0) | (refresh.outcome_counts if refresh else {}),
        refresh_fitness=refresh.fitness if refresh else math.nan,
        refresh_row=refresh.last_accepted_row if refresh else 0,
    )


def _compute_shares(fitted: FittedModel) -> dict[int, float]:
    counts = fitted.online.clusters["decayed_row_count"] + fitted.online.clusters["tick_row_count"]
    return dict(
        zip(fitted.online.cluster_ids.tolist(), (counts / max(counts.sum(), 1e-30)).tolist(), strict=True)
    )


def _compute_evenness(shares: list[float]) -> float:
    """Return the entropy of `shares` over its maximum, or 1 for fewer than two."""
    entropy = -sum(share * math.log(share) for share in shares if share > 0)
    return min(entropy / math.log(len(shares)), 1.0) if len(shares) > 1 else 1.0


def _compute_mass_fractions(fitted: FittedModel) -> dict[int, float]:
    ids = fitted.online.cluster_ids.tolist()
    masses = fitted.online.cluster_mass[: len(ids)].astype(np.float64)
    return dict(zip(ids, (masses / max(masses.sum(), 1e-30)).tolist(), strict=True))


def _compute_reservoir_fill(state: ClustererState, fitted: FittedModel | None) -> float:
    if fitted is None:
        return state.warm_up_row_count / state.settings.reservoir_size
    return (state.reservoir_chunks[0].row_count + fitted.admitted_count) / fitted.online.ring_buffer.capacity


def _compute_feature_weights(names: FeatureNames, fitted: FittedModel) -> dict[Hashable, float]:
    """Return each feature's fraction of the projected variance, ignoring correlations."""
    active, variances = fitted.feature_map.scaling.active_features, np.zeros(len(names))
    squared_gains = (fitted.feature_map.projection.astype(np.float64) ** 2).sum(axis=1)
    variances[active] = squared_gains * fitted.scaled_deviations[active] ** 2
    variances = variances if variances.any() else variances + 1
    return dict(zip(names, (variances / variances.sum()).tolist(), strict=True))
