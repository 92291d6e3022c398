"""Clusters a table with either search. It is the entry point of the estimator and of the `fit` command."""

from dataclasses import dataclass

import numpy as np

from ..numeric.arrays import Float64Array, IntArray
from .paper import PaperModel, fit_paper_model
from .search import EvolvedModel, fit_evolved_model
from .settings import TableSettings

BLOCK_ROWS = 4096  # Rows that are scored together, which bounds the memory for their kernel values.


@dataclass(frozen=True)
class TableClustering:
    """A fitted model, with its non-empty clusters numbered from the largest."""

    model: PaperModel | EvolvedModel
    score_columns: IntArray
    """Each cluster's column in the model's scores."""

    def compute_scores(self, rows: Float64Array) -> Float64Array:
        """Return the scores of raw rows, with shape (rows, clusters)."""
        return _compute_scores_in_blocks(self.model, rows)[:, self.score_columns]


def cluster_table(
    rows: Float64Array, settings: TableSettings, seed: int | None
) -> tuple[TableClustering, Float64Array]:
    """Return the model fitted to `rows`, and their scores. A row's cluster is its highest score's column."""
    fit_model = fit_paper_model if settings.search == "paper" else fit_evolved_model
    model = fit_model(rows, settings, np.random.default_rng(seed))
    scores = _compute_scores_in_blocks(model, rows)
    columns = _sort_clusters_by_size(scores)
    return TableClustering(model, columns), scores.take(columns, axis=1)


def _compute_scores_in_blocks(model: PaperModel | EvolvedModel, rows: Float64Array) -> Float64Array:
    blocks = (rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS))
    return np.concatenate([model.compute_scores(block) for block in blocks])


def _sort_clusters_by_size(scores: Float64Array) -> IntArray:
    """Return the columns that hold some row's highest score, in descending order of such rows.

    >>> _sort_clusters_by_size(np.array([[1, 0, 0], [0, 0, 1], [0, 0, 1]]))
    array([2, 0])
    """
    sizes = np.bincount(scores.argmax(axis=1))
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
