"""The notes in a checkpoint: the saved state of the run loop's observers, and the output's destination."""

import numpy as np

from marginstream.io.state.structs import SavedStruct

# Margins and novelty scores are counted in bins whose upper edges are 0, 0.05, ..., 1.
SCORE_BIN_COUNT = 21


class ScoreNotes(SavedStruct, frozen=True):
    """The running adjusted Rand indices against ``--truth``."""

    class_names: tuple[str, ...]
    """A class's code is its index here."""
    contingency_cells: tuple[tuple[int, int, int], ...]
    """Class code, cluster id and row count, over the complete windows."""
    pending_rows: np.ndarray
    """Shape (2, n): the class codes (-1 if unknown) and cluster ids of the incomplete window."""
    window_count: int
    scored_window_count: int
    window_ari_sum: float

    def __post_init__(self) -> None:
        _validate_array("pending_rows", self.pending_rows, np.int64, (2, None))


class RunSummaryNotes(SavedStruct, frozen=True):
    """The totals that the summary prints, from the first row of the input."""

    cluster_sizes: dict[int, int]
    """Row count by cluster id."""
    reject_count: int
    event_counts: dict[str, int]
    """Event count by kind."""
    recent_events: tuple[str, ...]
    """One line of text per event, oldest first."""
    scores: ScoreNotes


class HistoryNotes(SavedStruct, frozen=True):
    """The report's time series. Each sequence has one entry per span of ``rows_per_span`` rows."""

    row_count: int
    rows_per_span: int
    start_times: tuple[str | None, ...]
    """The ISO 8601 time of the span's first row, if it has one."""
    cluster_counts: np.ndarray
    """Shape (spans, cluster ids): row counts."""
    score_bins: np.ndarray
    """Shape (spans, 2, SCORE_BIN_COUNT): row counts by margin, and by novelty."""
    drift_scores: np.ndarray
    """NaN where no score was sampled."""
    drift_event_counts: np.ndarray
    cluster_event_counts: np.ndarray

    def __post_init__(self) -> None:
        span_count = len(self.start_times)
        _validate_array("cluster_counts", self.cluster_counts, np.int64, (span_count, None))
        _validate_array("score_bins", self.score_bins, np.int64, (span_count, 2, SCORE_BIN_COUNT))
        _validate_array("drift_scores", self.drift_scores, np.float64, (span_count,))
        _validate_array("drift_event_counts", self.drift_event_counts, np.int64, (span_count,))
        _validate_array("cluster_event_counts", self.cluster_event_counts, np.int64, (span_count,))


class OutputNotes(SavedStruct, frozen=True):
    """The destination of a replay's results. A later run appends only to the same destination."""

    file_name: str | None
    """None for a pipe, a device or no output."""
    output_format: str | None
    """The value of ``--output-format``."""
    is_input_piped: bool


class Notes(SavedStruct, frozen=True):
    """An entry is None if the run had no observer for it."""

    run_summary: RunSummaryNotes | None
    event_times: dict[int, str] | None
    """ISO 8601 time by event number."""
    history: HistoryNotes | None
    output: OutputNotes | None


EMPTY_NOTES = Notes(run_summary=None, event_times=None, history=None, output=None)


def _validate_array(
    name: str, array: np.ndarray, dtype: type[np.generic], shape: tuple[int | None, ...]
) -> None:
    """Raise ValueError unless ``array`` has this dtype and shape. None in ``shape`` matches any length."""
    has_shape = array.ndim == len(shape) and all(
        expected in (None, length) for expected, length in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not has_shape:
        raise ValueError(
            f"Expected `{name}` to be {np.dtype(dtype)} of shape {shape}, got {array.dtype} of {array.shape}"
        )
