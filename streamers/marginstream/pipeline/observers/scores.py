"""Adjusted Rand indices (ARI) of a stream's cluster ids against its true classes, in bounded memory."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from marginstream.io.errors import InputError
from marginstream.io.state.notes import ScoreNotes

WINDOW_ROWS = 500
"""The length of a window. The first window is the warm-up, which is not scored."""
MAX_CLASSES = 10_000  # A column with more distinct values holds ids or measurements, not classes.

_NO_CLASS = -1  # The class code of a row whose true label is null or empty.
_Integers = NDArray[np.int64]


class _ContingencyTable(NamedTuple):
    """A sparse contingency table, with one entry in each array per nonzero cell."""

    class_codes: _Integers
    cluster_ids: _Integers
    row_counts: _Integers

    def to_counter(self) -> Counter[tuple[int, int]]:
        cells = zip(self.class_codes.tolist(), self.cluster_ids.tolist(), strict=True)
        return Counter(dict(zip(cells, self.row_counts.tolist(), strict=True)))


def compute_adjusted_rand_index(first_labels: ArrayLike, second_labels: ArrayLike) -> float:
    """Return the adjusted Rand index of two partitions of the same rows.

    >>> compute_adjusted_rand_index(["a", "a", "b", "b"], [1, 1, 0, 0])
    1.0
    """
    _, first_codes = np.unique(np.asarray(first_labels), return_inverse=True)
    _, second_codes = np.unique(np.asarray(second_labels), return_inverse=True)
    return _compute_table_ari(_build_table(first_codes, second_codes))


class StreamScores:
    """Window ARI measures each window's clustering. Stream ARI also measures whether the ids are stable."""

    def __init__(self, saved: ScoreNotes | None = None) -> None:
        saved = saved or ScoreNotes((), (), np.empty((2, 0), np.int64), 0, 0, 0.0)
        self._code_by_class = {name: code for code, name in enumerate(saved.class_names)}
        self._cell_counts = Counter({(code, id_): count for code, id_, count in saved.contingency_cells})
        self._pending_rows: _Integers = saved.pending_rows
        """Shape (2, n): the class codes and cluster ids of the incomplete window."""
        self._window_count = saved.window_count
        self._scored_window_count = saved.scored_window_count
        self._window_ari_sum = saved.window_ari_sum

    def to_notes(self) -> ScoreNotes:
        return ScoreNotes(
            class_names=tuple(self._code_by_class),
            contingency_cells=tuple((*cell, count) for cell, count in self._cell_counts.items()),
            pending_rows=self._pending_rows,
            window_count=self._window_count,
            scored_window_count=self._scored_window_count,
            window_ari_sum=float(self._window_ari_sum),
        )

    def add_rows(self, true_labels: pa.Array, cluster_ids: _Integers) -> None:
        """Add the next rows. A row without a class counts towards its window's length, but is not scored."""
        rows = np.concatenate([self._pending_rows, [self._encode_labels(true_labels), cluster_ids]], axis=1)
        if not self.has_skipped_warm_up and rows.shape[1] > WINDOW_ROWS:
            rows, self._window_count = rows[:, WINDOW_ROWS:], 1
        complete_row_count = rows.shape[1] // WINDOW_ROWS * WINDOW_ROWS if self.has_skipped_warm_up else 0
        for start in range(0, complete_row_count, WINDOW_ROWS):
            self._add_window(_build_table(*rows[:, start : start + WINDOW_ROWS]))
        self._cell_counts.update(_build_table(*rows[:, :complete_row_count]).to_counter())
        self._pending_rows = rows[:, complete_row_count:].copy()

    @property
    def has_skipped_warm_up(self) -> bool:
        """False while the stream has at most `WINDOW_ROWS` rows. `stream_ari` then scores all of them."""
        return self._window_count > 0

    @property
    def window_ari(self) -> float | None:
        """The mean ARI of the complete windows that have at least two classes, or None without any."""
        return self._window_ari_sum / self._scored_window_count if self._scored_window_count else None

    @property
    def stream_ari(self) -> float | None:
        """The ARI of all scored rows together, or None without any."""
        cell_counts = self._cell_counts + _build_table(*self._pending_rows).to_counter()
        if not cell_counts:
            return None
        class_codes, cluster_ids = np.array(list(cell_counts)).T
        row_counts = np.array(list(cell_counts.values()))
        return _compute_table_ari(_ContingencyTable(class_codes, cluster_ids, row_counts))

    def _add_window(self, table: _ContingencyTable) -> None:
        self._window_count += 1
        has_several_classes = len(table.class_codes) and table.class_codes[0] != table.class_codes[-1]
        if has_several_classes:
            self._scored_window_count += 1
            self._window_ari_sum += _compute_table_ari(table)

    def _encode_labels(self, labels: pa.Array) -> _Integers:
        """Return each row's class code. A new class gets the next free code."""
        if isinstance(labels, pa.ChunkedArray):
            labels = labels.combine_chunks()
        encoded = labels.dictionary_encode()
        codes = [
            self._code_by_class.setdefault(name, len(self._code_by_class)) if name else _NO_CLASS
            for name in encoded.dictionary.cast(pa.string()).to_pylist()
        ]
        if len(self._code_by_class) > MAX_CLASSES:
            raise InputError(f"--truth has more than {MAX_CLASSES:,} distinct values; name a class column")
        null_index = len(codes)
        return np.array([*codes, _NO_CLASS])[encoded.indices.fill_null(null_index).to_numpy()]


def _build_table(class_codes: _Integers, cluster_ids: _Integers) -> _ContingencyTable:
    """Count the rows that have a class. The cells are sorted by class code."""
    has_class = class_codes != _NO_CLASS
    id_count = cluster_ids.max(initial=0) + 1
    cells, row_counts = np.unique((class_codes * id_count + cluster_ids)[has_class], return_counts=True)
    return _ContingencyTable(cells // id_count, cells % id_count, row_counts)


def _compute_table_ari(table: _ContingencyTable) -> float:
    """Return (index - expected index) / (maximum index - expected index), counted over pairs of rows."""
    same_cell_pairs = _count_ordered_pairs(table.row_counts)
    same_class_pairs = _count_ordered_pairs(np.bincount(table.class_codes, table.row_counts))
    same_cluster_pairs = _count_ordered_pairs(np.bincount(table.cluster_ids, table.row_counts))
    if same_cell_pairs == same_class_pairs == same_cluster_pairs:
        return 1.0
    expected_pairs = same_class_pairs * same_cluster_pairs / _count_ordered_pairs(table.row_counts.sum())
    max_pairs = (same_class_pairs + same_cluster_pairs) / 2
    return (same_cell_pairs - expected_pairs) / (max_pairs - expected_pairs)


def _count_ordered_pairs(group_sizes: NDArray[Any] | np.integer) -> float:
    """Return the number of ordered pairs of distinct rows that share a group."""
    return float((group_sizes * (group_sizes - 1.0)).sum())
