"""Scores cluster ids against true labels, as ``replay --truth`` does."""

from typing import NamedTuple

import pyarrow as pa

from benchmarks.models import ClusterIds
from benchmarks.streams import Labels
from marginstream.pipeline.observers.scores import StreamScores


class Scores(NamedTuple):
    """Adjusted Rand indices (ARI). Each is 0 if no row could be scored."""

    window_ari: float
    stream_ari: float


def compute_scores(true_labels: Labels, ids: ClusterIds) -> Scores:
    scores = StreamScores()
    scores.add_rows(pa.array(true_labels), ids)
    return Scores(scores.window_ari or 0.0, scores.stream_ari or 0.0)
