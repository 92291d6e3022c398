"""The model in saved state, format 2. These keys are the format: changing one needs a migration.

The runtime class that a section names documents its fields. Array dimensions that start with ``padded`` are
rounded up to whole SIMD vectors.
"""

from typing import Annotated, Any

from numpy import ndarray

from marginstream.metric.validation import check_range

from ..features.landmarks import PADDING_DISTANCE
from ..features.scaling import DONOR_COUNT
from ..limits import MAX_LABELS
from ..numeric.simd import pad_length
from ..results import EventKind, RefreshOutcome
from .sections import ArraySpec, Section, check_arrays

Name = Any
"""A feature name or a label: a JSON scalar, or a list for a tuple of names."""
_PerFeature = Annotated[ndarray, ArraySpec("float32", "padded_features")]
_PerCluster = Annotated[ndarray, ArraySpec("float32", "padded_clusters")]
_Positions = Annotated[ndarray, ArraySpec("float32", "clusters", "padded_rank")]


class SavedMetric(Section):
    """`Mahalanobis`."""

    scale: Annotated[ndarray | None, ArraySpec("float64", "features")]
    components: Annotated[ndarray | None, ArraySpec("float64", "components", "features")]
    features: list[Name] | None


class SavedSettings(Section):
    """`Settings`."""

    n_clusters: int | None
    kernel: str
    C: int | float
    reservoir_size: int
    balance: int | float
    half_life: int | float | None
    metric: SavedMetric | None
    seed: int


class SavedRows(Section):
    """`RowSample`."""

    values: Annotated[ndarray, ArraySpec("float64", "rows", "features")]
    row_numbers: Annotated[ndarray, ArraySpec("int64", "rows")]
    group_ids: Annotated[ndarray, ArraySpec("int64", "rows")]


class SavedScaling(Section):
    """`Scaling`."""

    origin: Annotated[ndarray, ArraySpec("float64", "padded_features")]
    gain: Annotated[ndarray, ArraySpec("float64", "padded_features")]
    log_offset: _PerFeature
    transformed_median: _PerFeature
    range_gain: _PerFeature
    rank_gain: _PerFeature
    rank_weight: _PerFeature
    mean: _PerFeature
    donors: Annotated[ndarray, ArraySpec("float32", "features", DONOR_COUNT)]
    active_features: Annotated[ndarray, ArraySpec("int64", "active_features")]


class SavedFeatureMap(Section):
    """`FeatureMap`."""

    scaling: SavedScaling
    projection: Annotated[ndarray, ArraySpec("float32", "active_features", "padded_rank")]
    inverse_axis_norms: Annotated[ndarray, ArraySpec("float32", "padded_rank")]
    landmark_table: Annotated[ndarray, ArraySpec("float32", "rank_plus_one", "padded_landmarks")]
    inverse_radii: Annotated[ndarray, ArraySpec("float32", "padded_landmarks")]
    min_bandwidth: float
    sharpness: float
    inverse_residual: float
    is_linear: bool


class SavedCounters(Section):
    """`COUNTERS`."""

    row_count: int
    next_reseed_row: int
    update_count: int
    admitted_count: int
    admission_threshold: int
    suspect_tick_count: int
    labels_until_reseed: int
    label_error_score: int


class SavedDriftStatistics(Section):
    """`DRIFT_STATISTICS`."""

    tick_row_count: float
    tick_novelty_sum: float
    tick_novelty_square_sum: float
    tick_loss_sum: float
    recent_weight: float
    recent_squared_weight: float
    recent_novelty_sum: float
    recent_loss_sum: float
    baseline_novelty_weight: float
    baseline_novelty_sum: float
    baseline_novelty_square_sum: float
    baseline_loss_weight: float
    baseline_loss_sum: float
    novelty_score: float
    loss_score: float
    share_score: float
    displacement_score: float


class SavedClusterStatistics(Section):
    """`CLUSTER_STATISTICS`, by column."""

    tick_row_count: Annotated[ndarray, ArraySpec("int64", "clusters")]
    row_count: Annotated[ndarray, ArraySpec("int64", "clusters")]
    last_seen_row: Annotated[ndarray, ArraySpec("int64", "clusters")]
    recent_row_count: Annotated[ndarray, ArraySpec("float64", "clusters")]
    decayed_row_count: Annotated[ndarray, ArraySpec("float64", "clusters")]
    min_arcsine_share: Annotated[ndarray, ArraySpec("float64", "clusters")]
    max_arcsine_share: Annotated[ndarray, ArraySpec("float64", "clusters")]


class SavedRingBuffer(Section):
    """`RingBuffer`."""

    values: Annotated[ndarray, ArraySpec("float64", "capacity", "columns")]
    row_numbers: Annotated[ndarray, ArraySpec("int64", "capacity")]
    cluster_ids: Annotated[ndarray, ArraySpec("int64", "capacity")]


class SavedTracker(Section):
    """`CentroidTracker`."""

    centroids: _Positions
    origins: _Positions
    residual_sums: _Positions
    row_counts: Annotated[ndarray, ArraySpec("float64", "clusters")]
    standard_errors: Annotated[ndarray, ArraySpec("float64", "clusters")]
    is_moving: Annotated[ndarray, ArraySpec("bool", "clusters")]
    landmark_slots: Annotated[ndarray, ArraySpec("int64", "tracked_landmarks")]


class SavedOnlineState(Section):
    """`OnlineState`."""

    weights: Annotated[ndarray, ArraySpec("float32", "terms", "padded_clusters")]
    feature_sum: Annotated[ndarray, ArraySpec("float32", "padded_terms")]
    cluster_mass: _PerCluster
    mass_offsets: _PerCluster
    cluster_ids: Annotated[ndarray, ArraySpec("int64", "clusters")]
    is_retired: Annotated[ndarray, ArraySpec("bool", "clusters")]
    class_slots: Annotated[ndarray, ArraySpec("int16", MAX_LABELS)]
    counters: SavedCounters
    drift: SavedDriftStatistics
    clusters: SavedClusterStatistics
    ring_buffer: SavedRingBuffer
    tracker: SavedTracker
    label_error_allowance: int
    C: float
    balance: float
    decay: float


class SavedFittedModel(Section):
    """`FittedModel`."""

    feature_map: SavedFeatureMap
    online: SavedOnlineState
    reseed_row: int
    separation: float
    scaled_deviations: Annotated[ndarray, ArraySpec("float32", "features")]

    def __post_init__(self) -> None:
        """Check the dimensions across the sections too, since the kernel has no bounds checks."""
        feature_map, online, sizes = self.feature_map, self.online, dict[str, int]()
        for section in (feature_map.scaling, feature_map, online, online.clusters, online.tracker, self):
            check_arrays(section, sizes)
        rank_plus_one, padded_landmarks = feature_map.landmark_table.shape
        landmark_count = int((feature_map.landmark_table[-1] < PADDING_DISTANCE).sum())
        term_count = rank_plus_one if feature_map.is_linear else landmark_count
        check_range("the row count of `landmark_table`", rank_plus_one, 2, sizes["padded_rank"] + 1)
        check_range("the row count of `weights`", sizes["terms"], term_count)
        check_range("the length of `feature_sum`", sizes["padded_terms"], pad_length(term_count))
        check_range("the length of `landmark_slots`", sizes["tracked_landmarks"], 0, padded_landmarks)


class SavedLabels(Section):
    """`LabelStore`."""

    labels: list[Name]
    """In order of class id."""
    rows: SavedRows
    label_count: int


class SavedLabelEvidence(Section):
    """`LabelEvidence`."""

    pair_counts: Annotated[ndarray, ArraySpec("float64", 2, 4)]
    label_count: int


class SavedCluster(Section):
    """`ClusterRecord`, with its id."""

    id: int
    last_seen_row: int
    row_count: int
    recent_row_count: int
    class_id: int
    is_active: bool
    inactivity_threshold_rows: int
    min_share: float
    max_share: float


class SavedRemovedCluster(Section):
    """`RemovedCluster`."""

    id: int
    row_count: int
    class_id: int
    center: Annotated[ndarray, ArraySpec("float64", "features")]


class SavedEvent(Section):
    """`Event`."""

    number: int
    row: int
    kind: EventKind
    cluster: int | None
    other: int | None
    features: list[tuple[Name, float]]


class SavedRegistry(Section):
    """`ClusterRegistry`."""

    clusters: list[SavedCluster]
    removed: list[SavedRemovedCluster]
    next_id: int
    id_version: int
    events: list[SavedEvent]
    event_counts: dict[EventKind, int]


class SavedDetector(Section):
    """`DriftDetector`."""

    suspect_scores: tuple[float, ...]
    onset_row: int
    last_alarm_row: int
    last_tracked_alarm_row: int
    novelty_onset_row: int
    alarm_centroids: SavedRows


class SavedSchedule(Section):
    """`ReseedSchedule`."""

    interval_rows: int
    is_keeping_up: bool
    min_interval_rows: int


class SavedSearch(Section):
    """`Search`."""

    optimizer: str
    matrix: str
    index: str
    budget: int
    population: int | None
    seed: int
    workers: int | None


class SavedRefresh(Section):
    """`RefreshScheduler`."""

    search: SavedSearch
    interval_rows: int | None
    last_search_row: int
    unsuccessful_count: int
    has_drifted: bool
    outcome_counts: dict[RefreshOutcome, int]
    fitness: float
    last_accepted_row: int


class SavedModel(Section):
    """`ClustererState`. It is a `MetricRefresher` if it has `refresh`, and otherwise a `PAClusterer`."""

    settings: SavedSettings
    feature_names: list[Name]
    empty_columns: list[int]
    reservoir: SavedRows
    warm_up_row_count: int
    provisional_row_count: int
    fitted: SavedFittedModel | None
    reseed_count: int
    has_used_components: bool
    labels: SavedLabels
    label_evidence: SavedLabelEvidence
    registry: SavedRegistry
    detector: SavedDetector
    schedule: SavedSchedule
    refresh: SavedRefresh | None
    refreshed_metric: SavedMetric | None

    def __post_init__(self) -> None:
        if self.fitted is not None:
            column_count = self.fitted.online.ring_buffer.values.shape[1]
            check_range(
                "the column count of the ring buffer's `values`", column_count, len(self.feature_names)
            )
