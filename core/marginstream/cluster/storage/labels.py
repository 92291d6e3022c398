"""The distinct labels that a model has seen, and its bounded store of labelled rows."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from marginstream.metric.labelled_data import is_label_present

from ..limits import MAX_LABELS, limit_store_capacity
from ..numeric.arrays import IntArray
from .reservoir import RowSample, concatenate_samples, sample_newest

LABEL_CAPACITY_ROWS = 1000  # Labelled rows are stored apart from the reservoir, since they may be far rarer.
NO_CLASS = -1  # The class id of an unlabelled row, or of an unnamed cluster.


@dataclass
class LabelStore:
    class_ids: dict[Hashable, int] = field(default_factory=dict)
    """Each label's class id, from 0 in order of first appearance."""
    chunks: list[RowSample] = field(default_factory=list)
    """Labelled rows. They are compacted to one bounded chunk after every `LABEL_CAPACITY_ROWS` labels."""
    label_count: int = 0
    """The number of labelled rows ever added."""

    def encode_labels(self, labels: Iterable[Hashable], row_count: int) -> IntArray:
        """Return each row's class id, or `NO_CLASS`, and register new labels. An error registers none."""
        values = labels.tolist() if hasattr(labels, "tolist") else list(labels)
        if len(values) != row_count:
            raise ValueError(
                f"labels must have one entry for each of {row_count:,} rows, got {len(values):,}"
            )
        distinct = dict.fromkeys(values)
        new_labels = [
            label.item() if isinstance(label, np.generic) else label
            for label in distinct
            if label not in self.class_ids and is_label_present(label) and label != ""
        ]
        if (class_count := len(self.class_ids) + len(new_labels)) > MAX_LABELS:
            raise ValueError(
                f"labels would bring the number of distinct labels to {class_count:,}; the maximum is "
                f"{MAX_LABELS:,}. Labels must be classes, not record ids"
            )
        self.class_ids.update(zip(new_labels, range(len(self.class_ids), class_count), strict=True))
        codes = {label: self.class_ids.get(label, NO_CLASS) for label in distinct}
        return np.fromiter(map(codes.__getitem__, values), np.intp, row_count)

    def list_labels(self) -> dict[int, Hashable]:
        """Return the label of each class id, with None for `NO_CLASS`."""
        return dict(enumerate(self.class_ids)) | {NO_CLASS: None}

    def add_rows(self, rows: RowSample) -> None:
        """Store those of `rows` that have a class. Compaction does not depend on the batch boundaries."""
        remaining = np.flatnonzero(rows.group_ids != NO_CLASS)
        while len(remaining):
            added, remaining = np.split(
                remaining, [LABEL_CAPACITY_ROWS - self.label_count % LABEL_CAPACITY_ROWS]
            )
            self.chunks.append(rows.select_rows(added))
            self.label_count += len(added)
            if self.label_count % LABEL_CAPACITY_ROWS == 0:
                self.chunks = [self.get_rows(rows.values.shape[1])]

    def get_rows(self, feature_count: int) -> RowSample:
        """Return the newest labelled rows, with a quota for each class."""
        rows = concatenate_samples(self.chunks, feature_count)
        return sample_newest(rows, limit_store_capacity(LABEL_CAPACITY_ROWS, feature_count))
