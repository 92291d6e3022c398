"""Batch clustering of files, for ``marginstream fit``."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from marginstream import io
from marginstream.cluster import (
    Description,
    Sample,
    TableSettings,
    cluster_table,
    compute_margins,
    describe_table,
)
from marginstream.io.errors import translate_value_errors
from marginstream.io.output.reject_file import RejectFile, get_default_reject_path
from marginstream.io.output.table_writer import open_writer
from marginstream.io.results import round_scores
from marginstream.io.schema.passthrough import add_result_columns
from marginstream.pipeline.observers.schema_log import log_schema
from marginstream.pipeline.observers.scores import compute_adjusted_rand_index
from marginstream.pipeline.settings import ReplaySettings


class FitResult(NamedTuple):
    description: Description
    cluster_sizes: Counter[int]
    sample: Sample
    rejects: Sequence[io.Reject]
    reject_path: Path | None
    ari: float | None
    """The adjusted Rand index over the rows that have a true class, or None if no row has one."""


def fit_files(
    files: ReplaySettings, read_options: io.ReadOptions, table_settings: TableSettings, seed: int
) -> FitResult:
    """Read all the inputs into memory, cluster their rows, and write the results and the rejects."""
    reject_file = RejectFile(files.rejects or get_default_reject_path(files.output_path))
    _validate_outputs(files, reject_file.path)

    batch = io.read_table(files.inputs, read_options)
    if batch.schema is not None:
        log_schema(batch.schema)
    with translate_value_errors():
        scores = cluster_table(batch.values, table_settings, seed)[1]
    cluster_ids = scores.argmax(axis=1)

    with closing(reject_file):
        if batch.rejects:
            reject_file.write(batch.rejects)
        reject_file.flush(durable=False)
    if files.output:
        columns = {
            "cluster": pa.array(cluster_ids),
            "margin": round_scores(np.minimum(compute_margins(scores), 1)),
        }
        io.write_table(add_result_columns(batch.kept, columns), files.output_path, files.output_format)
    description, sample = describe_table(batch.columns, batch.values, cluster_ids)
    cluster_sizes = Counter({cluster.id: cluster.rows for cluster in description.clusters})
    ari = _compute_ari(batch.true_labels, cluster_ids)
    return FitResult(description, cluster_sizes, sample, batch.rejects, reject_file.path, ari)


def _validate_outputs(files: ReplaySettings, reject_path: Path | None) -> None:
    """Raise `InputError` if an output has an unknown format, or would overwrite another of the files."""
    used_paths: list[str | Path] = list(files.inputs)
    if files.output:
        open_writer(files.output_path, files.output_format)  # Only to validate the format.
        io.validate_output_path(files.output_path, used_paths)
    if files.output_path:
        used_paths.append(files.output_path)
    if reject_path:
        io.validate_output_path(reject_path, used_paths)


def _compute_ari(true_labels: pa.Array | None, cluster_ids: np.ndarray) -> float | None:
    if true_labels is None:
        return None
    classes = np.array(true_labels.cast(pa.string()).fill_null("").to_pylist())
    has_class = classes != ""
    if not has_class.any():
        return None
    return compute_adjusted_rand_index(classes[has_class], cluster_ids[has_class])
