"""Converts a model to the saved schema and back.

A field is copied by name unless the call gives it. So after a runtime field is renamed, saving and loading
raise AttributeError until the calls here map it to its unchanged key.
"""

import inspect
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any

import msgspec
import numpy as np

from marginstream.metric import Mahalanobis, Search

from ..clusterer import PAClusterer
from ..drift.detector import DriftDetector
from ..drift.schedule import ReseedSchedule
from ..features.columns import ColumnIndex
from ..features.feature_map import FeatureMap
from ..features.scaling import Scaling
from ..identity.registry import ClusterRecord, ClusterRegistry, RemovedCluster
from ..model import Model
from ..numeric.arrays import copy_aligned
from ..online.fitted_model import FittedModel
from ..online.online_state import COUNTERS, OnlineState
from ..online.ring_buffer import RingBuffer
from ..online.signals import CLUSTER_STATISTICS, DRIFT_STATISTICS, Records
from ..online.tracking import CentroidTracker
from ..partition.semi_supervised import LabelEvidence
from ..refresh.scheduler import RefreshScheduler
from ..refresher import MetricRefresher
from ..results import Event
from ..settings import Settings
from ..state import ClustererState
from ..storage.labels import LabelStore
from ..storage.reservoir import RowSample, concatenate_samples
from . import schema
from .sections import Section, convert_to_tree


def serialize_model(model: Model) -> dict[str, Any]:
    """Return a `SavedModel` as nested dicts and lists. Its arrays may be those of `model`."""
    state = model._state
    refresh, feature_count = state.refresh, len(state.columns.names)

    def save_rows(chunks: list[RowSample]) -> schema.SavedRows:
        return _save_section(concatenate_samples(chunks, feature_count), schema.SavedRows)

    saved = _save_section(
        state,
        schema.SavedModel,
        settings=_save_section(
            state.settings, schema.SavedSettings, metric=_save_metric(state.settings.metric)
        ),
        feature_names=state.columns.names,
        reservoir=save_rows(state.reservoir_chunks),
        fitted=state.fitted and _save_fitted_model(state.fitted),
        labels=_save_section(
            state.labels,
            schema.SavedLabels,
            labels=list(state.labels.class_ids),
            rows=save_rows(state.labels.chunks),
        ),
        label_evidence=_save_section(state.label_evidence, schema.SavedLabelEvidence),
        registry=_save_registry(state.registry),
        detector=_save_section(
            state.detector, schema.SavedDetector, alarm_centroids=save_rows([state.detector.alarm_centroids])
        ),
        schedule=_save_section(state.schedule, schema.SavedSchedule),
        refresh=refresh
        and _save_section(
            refresh, schema.SavedRefresh, search=_save_section(refresh.search, schema.SavedSearch)
        ),
        refreshed_metric=_save_metric(state.refreshed_metric),
    )
    return convert_to_tree(saved)


def deserialize_model(tree: Mapping[str, Any]) -> Model:
    """Return the model that `serialize_model` saved. An invalid key raises ValueError."""
    saved = msgspec.convert(tree, schema.SavedModel)
    class_ids = {label: class_id for class_id, label in enumerate(_load_name(saved.labels.labels))}
    state = _load_section(
        saved,
        ClustererState,
        settings=_load_section(saved.settings, Settings, metric=_load_metric(saved.settings.metric)),
        columns=ColumnIndex(_load_name(saved.feature_names)),
        reservoir_chunks=[_load_section(saved.reservoir, RowSample)],
        fitted=saved.fitted and _load_fitted_model(saved.fitted),
        labels=_load_section(
            saved.labels,
            LabelStore,
            class_ids=class_ids,
            chunks=[_load_section(saved.labels.rows, RowSample)],
        ),
        label_evidence=_load_section(saved.label_evidence, LabelEvidence),
        registry=_load_registry(saved.registry),
        detector=_load_section(
            saved.detector,
            DriftDetector,
            alarm_centroids=_load_section(saved.detector.alarm_centroids, RowSample),
        ),
        schedule=_load_section(saved.schedule, ReseedSchedule),
        refresh=None,
        refreshed_metric=_load_metric(saved.refreshed_metric),
    )
    model = PAClusterer(**vars(state.settings))
    model._state = state
    if saved.refresh is None:
        return model
    refresh = _load_section(
        saved.refresh, RefreshScheduler, search=_load_section(saved.refresh.search, Search)
    )
    refresher = MetricRefresher(model, refresh.search, refresh.interval_rows)
    state.attach_refresh(refresh)
    return refresher


def _save_fitted_model(fitted: FittedModel) -> schema.SavedFittedModel:
    feature_map, online = fitted.feature_map, fitted.online
    scaling = _save_section(feature_map.scaling, schema.SavedScaling)
    return _save_section(
        fitted,
        schema.SavedFittedModel,
        feature_map=_save_section(
            feature_map, schema.SavedFeatureMap, scaling=scaling, is_linear=bool(feature_map.is_linear)
        ),
        online=_save_section(
            online,
            schema.SavedOnlineState,
            counters=_save_records(online.counters[0], schema.SavedCounters),
            drift=_save_records(online.drift[0], schema.SavedDriftStatistics),
            clusters=_save_records(online.clusters, schema.SavedClusterStatistics),
            ring_buffer=_save_section(online.ring_buffer, schema.SavedRingBuffer),
            tracker=_save_section(online.tracker, schema.SavedTracker),
        ),
    )


def _load_fitted_model(saved: schema.SavedFittedModel) -> FittedModel:
    feature_map, online = saved.feature_map, saved.online
    scaling = _load_section(feature_map.scaling, Scaling)
    return _load_section(
        saved,
        FittedModel,
        feature_map=_load_section(
            feature_map, FeatureMap, scaling=scaling, is_linear=int(feature_map.is_linear)
        ),
        online=_load_section(
            online,
            OnlineState,
            counters=_load_records(online.counters, COUNTERS, 1),
            drift=_load_records(online.drift, DRIFT_STATISTICS, 1),
            clusters=_load_records(online.clusters, CLUSTER_STATISTICS, len(online.cluster_ids)),
            ring_buffer=_load_section(online.ring_buffer, RingBuffer),
            tracker=_load_section(online.tracker, CentroidTracker),
        ),
    )


def _save_registry(registry: ClusterRegistry) -> schema.SavedRegistry:
    return _save_section(
        registry,
        schema.SavedRegistry,
        clusters=[
            _save_section(record, schema.SavedCluster, id=id) for id, record in registry.clusters.items()
        ],
        removed=[_save_section(cluster, schema.SavedRemovedCluster) for cluster in registry.removed],
        events=[
            _save_section(event, schema.SavedEvent, features=list(event.features.items()))
            for event in registry.events
        ],
    )


def _load_registry(saved: schema.SavedRegistry) -> ClusterRegistry:
    def load_event(event: schema.SavedEvent) -> Event:
        return _load_section(
            event, Event, features={_load_name(name): shift for name, shift in event.features}
        )

    return _load_section(
        saved,
        ClusterRegistry,
        clusters={cluster.id: _load_section(cluster, ClusterRecord) for cluster in saved.clusters},
        removed=tuple(_load_section(cluster, RemovedCluster) for cluster in saved.removed),
        events=[load_event(event) for event in saved.events],
    )


def _save_metric(metric: Mahalanobis | None) -> schema.SavedMetric | None:
    return None if metric is None else _save_section(metric, schema.SavedMetric)


def _load_metric(saved: schema.SavedMetric | None) -> Mahalanobis | None:
    return None if saved is None else _load_section(saved, Mahalanobis, features=_load_name(saved.features))


def _save_records[Saved: Section](records: Records, section_type: type[Saved]) -> Saved:
    return section_type(**{name: records[name] for name in records.dtype.names or ()})


def _load_records(saved: Section, dtype: np.dtype[Any], length: int) -> Records:
    records = np.zeros(length, dtype)
    for name in dtype.names or ():
        records[name] = getattr(saved, name)
    return records


def _load_name(saved: schema.Name) -> Any:
    """Return a saved name, or a list of names, with each list as a tuple."""
    if not isinstance(saved, Hashable | list):
        raise ValueError(f"a feature name or a label must be a scalar or a list, got {saved!r}")
    return tuple(map(_load_name, saved)) if isinstance(saved, list) else saved


def _save_section[Saved: Section](source: object, section_type: type[Saved], **given: Any) -> Saved:
    return section_type(**_read_fields(source, section_type, given))


def _load_section[Loaded](saved: Section, constructor: Callable[..., Loaded], **given: Any) -> Loaded:
    """Copied arrays are aligned and writable, as the kernel needs them."""
    fields = _read_fields(saved, constructor, given)
    arrays = {name: copy_aligned(value) for name, value in fields.items() if isinstance(value, np.ndarray)}
    return constructor(**fields | arrays)


def _read_fields(source: object, target: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    """Return `given`, and the attributes of `source` for the other parameters of `target`."""
    return {name: getattr(source, name) for name in _get_parameter_names(target) if name not in given} | given


@cache
def _get_parameter_names(target: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(target).parameters)
