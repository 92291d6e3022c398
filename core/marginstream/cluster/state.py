"""All that a streaming clusterer has learned. No other module changes it, except through the kernel."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from marginstream.metric import Mahalanobis

from .drift.attribution import attribute_drift
from .drift.detector import DriftDetector, is_tracked_movement
from .drift.schedule import CATCH_UP_INTERVAL_ROWS, MAX_INTERVAL_ROWS, ReseedSchedule
from .drift.staleness import drop_disconnected_rows
from .features.columns import ColumnIndex, FeatureNames
from .features.metric_alignment import find_metric_columns, get_active_metric
from .identity.lifecycle import drop_oldest_retired
from .identity.registry import ClusterRegistry
from .numeric.arrays import Float64Array, IntArray
from .online.fitted_model import FittedModel
from .online.kernel import LEARN, LEARN_LABEL, NO_CLASS_IDS, Predictions, do_labels_require_reseed
from .online.ring_buffer import ADMIT_ALL
from .online.signals import TICK_ROWS, DriftScores
from .partition.semi_supervised import LabelEvidence
from .refresh.scheduler import RefreshScheduler
from .refresh.search import SearchTask
from .reseed.inputs import ReseedInputs, TrainingSample, draw_training_sample
from .reseed.steps import run_reseed
from .results import Assignment
from .settings import WARM_UP_ROWS, Settings
from .storage.labels import NO_CLASS, LabelStore
from .storage.reservoir import RowSample, concatenate_samples

# During the warm-up, predictions come from a provisional model that is refitted at these row counts.
PROVISIONAL_ROW_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128, 256, WARM_UP_ROWS)
MAX_LOOKAHEAD_ROWS = 4096  # Bounds one search for a feature's first value, so that the total time is linear.


@dataclass
class ClustererState:
    """Methods take rows that `ColumnIndex.align_columns` has checked and aligned."""

    settings: Settings
    columns: ColumnIndex = field(default_factory=ColumnIndex)
    empty_columns: list[int] = field(default_factory=list)
    """The features that have had no value yet."""
    reservoir_chunks: list[RowSample] = field(default_factory=list)
    """The rows that the last re-seed kept, or the batches of the warm-up."""
    warm_up_row_count: int = 0
    provisional_row_count: int = 0
    """The first rows to which the provisional model is fitted."""
    fitted: FittedModel | None = None
    """None during the warm-up."""
    reseed_count: int = 0
    has_used_components: bool = False
    """Whether a re-seed has ever preferred the kNN components to its cut."""
    labels: LabelStore = field(default_factory=LabelStore)
    label_evidence: LabelEvidence = field(default_factory=LabelEvidence.create_empty)
    registry: ClusterRegistry = field(default_factory=ClusterRegistry)
    detector: DriftDetector = field(default_factory=DriftDetector)
    schedule: ReseedSchedule = field(default_factory=ReseedSchedule)
    refresh: RefreshScheduler | None = None
    refreshed_metric: Mahalanobis | None = None
    """The metric of the last accepted refresh, on scaled features."""

    def __post_init__(self) -> None:
        self._provisional: ClustererState | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_provisional": None}

    @property
    def row_count(self) -> int:
        return self.fitted.row_count if self.fitted else self.warm_up_row_count

    def get_retained_rows(self) -> RowSample:
        """Return the reservoir and the rows that the kernel has admitted since the last re-seed."""
        feature_count, chunks = len(self.columns.names), self.reservoir_chunks
        if fitted := self.fitted:
            admitted = fitted.online.ring_buffer.read_rows(fitted.admitted_count, feature_count)
            chunks = [drop_disconnected_rows(chunks[0], admitted, fitted), admitted]
        return concatenate_samples(chunks, feature_count)

    def get_serving_state(self) -> ClustererState:
        """Return the state that predicts: this one, or a provisional one during the warm-up."""
        if self.fitted or not (row_count := self.provisional_row_count):
            return self
        if self._provisional is None:
            labelled = self.labels.get_rows(len(self.columns.names))
            labelled = labelled.select_rows(labelled.row_numbers < row_count)
            provisional = ClustererState(
                self.settings,
                self.columns,
                reservoir_chunks=[self.get_retained_rows().select_rows(slice(row_count))],
                warm_up_row_count=row_count,
                labels=LabelStore(self.labels.class_ids, [labelled], labelled.row_count),
            )
            provisional.reseed()
            self._provisional = provisional
        return self._provisional

    def get_cluster_names(self, cluster_ids: IntArray) -> NDArray[np.object_]:
        """Return the label that names each of `cluster_ids`, or None."""
        clusters, labels = self.get_serving_state().registry.clusters, self.labels.list_labels()
        names = np.full(max(clusters, default=0) + 1, None, object)
        for id, record in clusters.items():
            names[id] = labels[record.class_id]
        return names[cluster_ids]

    def predict_rows(self, X: Float64Array) -> Predictions:
        """Predict without learning. An untrained model gives id 0, margin 0 and novelty 1."""
        if fitted := self.get_serving_state().fitted:
            return fitted.predict_rows(X)
        return Predictions(
            np.zeros(len(X), np.int64), np.zeros(len(X), np.float32), np.ones(len(X), np.float32)
        )

    def learn_rows(
        self,
        X: Float64Array,
        new_names: FeatureNames,
        labels: Any,
        *,
        predict: bool,
        with_names: bool = False,
    ) -> Assignment:
        """Predict each row, and then learn it.

        Parameters
        ----------
        new_names
            The features that `X` adds.
        labels
            None, or a label or None for each row.
        predict
            If False, the result is undefined, and no provisional model is fitted for it.
        with_names
            Whether the result has each cluster's name at the time of the row.
        """
        self._check_columns(new_names)
        class_ids = NO_CLASS_IDS if labels is None else self.labels.encode_labels(labels, len(X))
        self._add_columns(new_names)
        predictions = Predictions.allocate_empty(len(X))
        names = np.empty(len(X), object) if with_names and self.labels.class_ids else None
        start = 0
        while start < len(X):
            stop, first_row, is_stopped = self._find_segment_end(X, start), self.row_count, False
            if self.fitted:
                stop, is_stopped = self.fitted.run_kernel(X[:stop], class_ids, start, LEARN, predictions)
            elif predict:
                for output, values in zip(predictions, self.predict_rows(X[start:stop]), strict=True):
                    output[start:stop] = values
            if names is not None:
                names[start:stop] = self.get_cluster_names(predictions.cluster[start:stop])
            if len(class_ids):
                row_numbers = np.arange(first_row, first_row + stop - start)
                self.labels.add_rows(RowSample(X[start:stop], row_numbers, class_ids[start:stop]))
            if not self.fitted:
                self._add_warm_up_rows(X[start:stop])
            if is_stopped:
                self.handle_kernel_stop()
            start = stop
        return Assignment(*predictions, names)

    def learn_label(self, X: Float64Array, new_names: FeatureNames, label: Any) -> None:
        """Learn the label of the single row in `X`, which was counted earlier."""
        self._check_columns(new_names)
        known_class_count = len(self.labels.class_ids)
        class_ids = self.labels.encode_labels([label], 1)
        if class_ids[0] == NO_CLASS:
            return
        self._add_columns(new_names)
        self.labels.add_rows(RowSample(X, np.array([self.row_count - 1]), class_ids))
        if fitted := self.fitted:
            fitted.run_kernel(X, class_ids, 0, LEARN_LABEL, Predictions.allocate_empty(1))
            if do_labels_require_reseed(fitted.online.counters) or class_ids[0] == known_class_count:
                self.reseed()
        else:
            self.provisional_row_count, self._provisional = self.row_count, None

    def handle_kernel_stop(self) -> None:
        """Update the drift detector after a tick, and re-seed if the schedule or labels require it."""
        fitted = self.fitted
        assert fitted
        counters, row_count = fitted.online.counters, fitted.row_count
        if row_count % TICK_ROWS == 0:
            scores = fitted.drift_scores
            self.detector, is_alarm = self.detector.add_score(max(scores), row_count)
            if is_alarm:
                self._handle_alarm(fitted, scores)
            counters["suspect_tick_count"] = len(self.detector.suspect_scores)
            if self.detector.suspect_scores:
                counters["admission_threshold"] = ADMIT_ALL
        is_due_for_labels = row_count - fitted.reseed_row >= TICK_ROWS and do_labels_require_reseed(counters)
        if row_count >= counters["next_reseed_row"][0] or is_due_for_labels:
            self.reseed()

    def reseed(self) -> None:
        """Refit the model on the retained rows, after a metric refresh if one is due."""
        if not self.row_count:
            return
        with _get_thread_pools().limit(limits=1):  # Threads would change the order of sums, and so the ids.
            inputs, rng = (
                self._get_reseed_inputs(),
                np.random.default_rng([self.settings.seed, self.reseed_count]),
            )
            sample = draw_training_sample(inputs, rng)
            max_interval_rows = self._refresh_metric(inputs, sample)
            result = run_reseed(inputs, sample, self.refreshed_metric, max_interval_rows, rng)
        self.registry, self.schedule, self.label_evidence = (
            result.registry,
            result.schedule,
            result.label_evidence,
        )
        self.reservoir_chunks, self.has_used_components = [result.reservoir], result.has_used_components
        self.fitted, self._provisional = result.fitted, None
        self.reseed_count += 1

    def attach_refresh(self, refresh: RefreshScheduler) -> None:
        self.refresh = refresh

    def _get_reseed_inputs(self) -> ReseedInputs:
        registry = self.registry.add_row_counts(self.fitted) if self.fitted else self.registry
        retained = self.get_retained_rows()
        return ReseedInputs(
            settings=self.settings,
            feature_names=self.columns.names,
            row_count=self.row_count,
            previous=self.fitted,
            retained=retained if self.settings.n_clusters else drop_oldest_retired(registry, retained),
            labelled=self.labels.get_rows(len(self.columns.names)),
            labels=self.labels,
            label_evidence=self.label_evidence,
            registry=registry,
            detector=self.detector,
            schedule=self.schedule,
            has_used_components=self.has_used_components,
        )

    def _refresh_metric(self, inputs: ReseedInputs, sample: TrainingSample) -> int:
        """Start a due search, and adopt a finished one's metric. Returns the maximum re-seed interval."""
        if self.refresh is None:
            return MAX_INTERVAL_ROWS
        task = SearchTask(
            rows=sample.active,
            labelled_rows=sample.scale_rows(inputs.labelled.values),
            class_ids=inputs.labelled.group_ids,
            metric=get_active_metric(
                self.settings.metric, self.refreshed_metric, self.columns.names, sample.scaling
            ),
            cluster_count=inputs.expected_cluster_count,
        )
        self.refresh.start_if_due(
            task, sample.scaling, inputs.row_count, self.settings.seed, inputs.has_alarm
        )
        self.refreshed_metric = self.refresh.collect_metric(inputs.row_count) or self.refreshed_metric
        return self.refresh.get_max_reseed_interval(inputs.row_count)

    def _handle_alarm(self, fitted: FittedModel, scores: DriftScores) -> None:
        """Log a drift event if the alarm starts one, and bring the re-seed forward unless tracking copes."""
        row_count, is_tracked = fitted.row_count, is_tracked_movement(scores)
        self.detector, is_new_event = self.detector.record_alarm(row_count, is_tracked=is_tracked)
        if is_new_event:
            shifts, centroids = attribute_drift(
                self.detector, fitted, self.get_retained_rows(), self.columns.names
            )
            self.detector = replace(self.detector, alarm_centroids=centroids)
            if shifts is not None:
                self.registry = self.registry.add_event(row_count, "drift", None, None, shifts)
        tracker = fitted.online.tracker
        tracker.origins[tracker.is_moving] = tracker.centroids[tracker.is_moving]
        if is_tracked:
            return
        self.schedule = self.schedule.apply_alarm(scores)
        if not self.schedule.is_keeping_up:
            self.detector = self.detector.record_novelty_onset(scores)
        if not self.schedule.is_keeping_up or row_count - fitted.reseed_row >= CATCH_UP_INTERVAL_ROWS:
            self._schedule_early_reseed(fitted, self.detector.onset_row)

    def _schedule_early_reseed(self, fitted: FittedModel, onset_row: int) -> None:
        """Retain every row from now on, and re-seed as soon as enough have followed `onset_row`."""
        counters = fitted.online.counters[0]
        due_row = max(self.schedule.get_early_reseed_row(onset_row, fitted.reseed_row), fitted.row_count)
        counters["next_reseed_row"] = min(counters["next_reseed_row"], due_row)
        counters["admission_threshold"] = ADMIT_ALL

    def _check_columns(self, new_names: FeatureNames) -> None:
        if new_names and self.settings.metric is not None:
            find_metric_columns(self.settings.metric, self.columns.names + new_names)

    def _add_columns(self, new_names: FeatureNames) -> None:
        if not new_names:
            return
        self.empty_columns += range(len(self.columns.names), len(self.columns.names) + len(new_names))
        self.columns.add_names(new_names)
        if fitted := self.fitted:
            ring_buffer = fitted.online.ring_buffer.grow_columns(len(self.columns.names))
            self.fitted = replace(fitted, online=fitted.online._replace(ring_buffer=ring_buffer))

    def _find_segment_end(self, X: Float64Array, start: int) -> int:
        """Return the end of the rows from `start` that one fitted or provisional model can process.

        A segment ends before a feature's first value. If row `start` has one, an early re-seed is scheduled.
        """
        stop = len(X)
        if self.empty_columns:
            has_value = ~np.isnan(X[start, self.empty_columns])
            if has_value.any() and self.fitted:
                self._schedule_early_reseed(self.fitted, self.row_count)
            self.empty_columns = np.array(self.empty_columns)[~has_value].tolist()
        if self.empty_columns:
            lookahead = X[start : start + MAX_LOOKAHEAD_ROWS, self.empty_columns]
            stop = start + int(np.append(~np.isnan(lookahead).all(axis=1), True).argmax())
        if not self.fitted:
            next_refit = next(count for count in PROVISIONAL_ROW_COUNTS if count > self.warm_up_row_count)
            stop = min(stop, start + next_refit - self.warm_up_row_count)
        return stop

    def _add_warm_up_rows(self, X: Float64Array) -> None:
        row_numbers = np.arange(self.warm_up_row_count, self.warm_up_row_count + len(X))
        self.reservoir_chunks.append(RowSample(X.copy(), row_numbers, np.zeros_like(row_numbers)))
        self.warm_up_row_count += len(X)
        if self.warm_up_row_count == WARM_UP_ROWS:
            self.reseed()
        elif self.warm_up_row_count in PROVISIONAL_ROW_COUNTS:
            self.provisional_row_count, self._provisional = self.warm_up_row_count, None


@cache
def _get_thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
