"""What a re-seed reads: the clusterer's values, and the training sample drawn from them."""

from typing import NamedTuple

import numpy as np

from ..drift.detector import DriftDetector
from ..drift.schedule import ReseedSchedule
from ..drift.trend import Trend, estimate_trend
from ..features.columns import FeatureNames
from ..features.scaling import Scaling
from ..features.scaling_fit import fit_scaling
from ..identity.registry import ClusterRegistry
from ..limits import limit_store_capacity
from ..numeric.arrays import Float32Array, Float64Array
from ..online.fitted_model import FittedModel
from ..partition.semi_supervised import LabelEvidence
from ..settings import Settings
from ..storage.labels import LabelStore
from ..storage.reservoir import RowSample, sample_newest, sample_with_decay


class ReseedInputs(NamedTuple):
    """The clusterer's state when a re-seed begins. See `ClustererState` for the fields."""

    settings: Settings
    feature_names: FeatureNames
    row_count: int
    previous: FittedModel | None
    retained: RowSample
    """The reservoir and the rows admitted since, under their current ids."""
    labelled: RowSample
    labels: LabelStore
    label_evidence: LabelEvidence
    registry: ClusterRegistry
    """With row counts up to `row_count`."""
    detector: DriftDetector
    schedule: ReseedSchedule
    has_used_components: bool

    @property
    def previous_row(self) -> int:
        """The row count at the previous re-seed."""
        return self.previous.reseed_row if self.previous else 0

    @property
    def has_alarm(self) -> bool:
        """Whether an untracked drift alarm has occurred since the previous re-seed."""
        return self.detector.last_alarm_row > self.previous_row

    @property
    def rows_since_novelty(self) -> int:
        return self.row_count - self.detector.novelty_onset_row

    @property
    def capacity(self) -> int:
        """The most rows in the reservoir."""
        return limit_store_capacity(self.settings.reservoir_size, len(self.feature_names))

    @property
    def expected_cluster_count(self) -> int:
        return self.settings.n_clusters or len(self.registry.clusters)


class TrainingSample(NamedTuple):
    """The rows that a re-seed partitions, with the scaling that was fitted to them."""

    rows: RowSample
    scaling: Scaling
    trend: Trend
    active: Float32Array
    """The active features of the scaled, detrended rows."""

    @classmethod
    def from_rows(cls, rows: RowSample, settings: Settings) -> TrainingSample:
        scaling = fit_scaling(rows.values, linear=settings.metric is not None)
        trend = estimate_trend(rows, scaling.transform(rows.values))
        return cls(rows, scaling, trend, scaling.select_active(trend.detrended))

    def scale_rows(self, values: Float64Array) -> Float32Array:
        """Return the active scaled features of other raw rows."""
        return self.scaling.select_active(self.scaling.transform(values))


def draw_training_sample(inputs: ReseedInputs, rng: np.random.Generator) -> TrainingSample:
    """Reduce the retained rows to the reservoir's capacity, by recency or by the `half_life` setting."""
    half_life = inputs.settings.half_life
    if half_life is None:
        rows = sample_newest(inputs.retained, inputs.capacity)
    else:
        start_row, end_row = inputs.previous_row, inputs.row_count
        rows = sample_with_decay(inputs.retained, inputs.capacity, half_life, start_row, end_row, rng)
    return TrainingSample.from_rows(rows, inputs.settings)
