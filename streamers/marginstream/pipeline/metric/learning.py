"""Learns a metric from labelled rows in files or in a saved model, and writes it to a metric file."""

import logging
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from marginstream import io, metric
from marginstream.io.errors import translate_value_errors
from marginstream.metric.labelled_data import check_problem_size
from marginstream.metric.mahalanobis import Floats
from marginstream.pipeline.observers.schema_log import format_names, log_schema

_MAX_LOGGED_REJECTS = 3  # Enough to show what is wrong with a file.

log = logging.getLogger("marginstream")


class LabelledRows(NamedTuple):
    features: tuple[str, ...]
    rows: Floats
    """Shape (labels, features). NaN is a missing value."""
    labels: list[Hashable]


def read_labelled_rows(paths: Sequence[str], options: io.ReadOptions) -> LabelledRows:
    """Return the rows of the files at `paths` that have a label in the column `options.label`."""
    if options.label is None:
        raise io.InputError("metric learning needs labels; name their column with --label")
    table = io.read_table(paths, options)
    for reject in table.rejects[:_MAX_LOGGED_REJECTS]:
        log.warning("skipped %s", reject)
    if len(table.rejects) > _MAX_LOGGED_REJECTS:
        log.warning("skipped %d invalid rows in total", len(table.rejects))
    if table.schema is not None:
        log_schema(table.schema)
    return _select_labelled_rows(table.columns, table.values, table.labels or [], f"column {options.label!r}")


def load_retained_rows(state_path: Path) -> LabelledRows:
    """Return a saved model's labelled rows, or else its reservoir with the cluster ids as labels.

    The labelled rows are used if at least two labels occur more than once.
    """
    model = io.load(state_path)
    sample, origin = model.get_labelled_sample(), f"the labels in {state_path}"
    class_count = sum(count > 1 for count in Counter(sample.targets).values())
    if class_count < 2:
        sample, origin = model.get_retained_sample(), f"the clusters in {state_path}"
    return _select_labelled_rows(sample.columns, sample.values, sample.targets, origin)


def _select_labelled_rows(
    columns: Sequence[Hashable], values: Floats, labels: Sequence[Hashable], origin: str
) -> LabelledRows:
    """Keep the rows whose label is not None and occurs more than once. `origin` names the labels' source."""
    label_counts = Counter(label for label in labels if label is not None)
    # A label that occurs once is usually a typo, and would add a metric direction and a cluster of its own.
    singletons = [label for label, count in label_counts.items() if count == 1]
    indices = [index for index, label in enumerate(labels) if label_counts[label] > 1]
    class_count = len(label_counts) - len(singletons)
    if len(singletons) > len(indices):
        raise io.InputError(
            f"cannot learn from {origin}: the values are not classes, since {len(singletons):,} of "
            f"{label_counts.total():,} labelled rows have a label that occurs once"
        )
    if singletons:
        log.warning("ignored the labels that occur only once: %s", format_names(singletons))
    try:
        check_problem_size(class_count, len(columns))
    except ValueError as error:
        raise io.InputError(f"cannot learn from {origin}: {error}") from error
    log.info(
        "%s rows, %d features and %d classes, from %s", f"{len(indices):,}", len(columns), class_count, origin
    )
    return LabelledRows(tuple(map(str, columns)), np.asarray(values)[indices], [labels[i] for i in indices])


def validate_metric_output(path: Path) -> None:
    """Raise `InputError` if writing to `path` would overwrite a non-empty file that is not a metric."""
    if path.is_file() and path.stat().st_size:
        try:
            io.load_metric(path)
        except io.InputError:
            raise io.InputError(f"{path} exists and is not a metric; choose another name with -o") from None


def fit_and_save_metric(data: LabelledRows, learner: metric.EvolutionaryMetric, output_path: Path) -> None:
    """Fit `learner` in place, and save its metric with the feature names."""
    with translate_value_errors():
        learned = learner.fit(data.rows, np.array(data.labels, object)).metric_
    io.save_metric(metric.Mahalanobis(learned.scale, learned.components, data.features), output_path)
