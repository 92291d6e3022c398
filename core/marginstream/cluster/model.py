"""The public methods that `PAClusterer` and `MetricRefresher` share."""

import struct
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from river import base

from . import summary
from .features.columns import FeatureNames, convert_dict, convert_table
from .numeric.arrays import Float32Array, Float64Array
from .online.fast_path import SingleRowFastPath
from .online.kernel import LEARN, PREDICT, Predictions
from .results import Assignment, Description, Event, Sample, Stats
from .state import ClustererState

Row = Mapping[Any, Any]
RowLabels = Iterable[Hashable] | None
ColumnNames = Sequence[Hashable] | None


class Model(base.Clusterer):
    """A streaming clusterer. Invalid input raises `ValueError`, and leaves the model unchanged.

    The methods share these parameters:

    x
        One row, as a dict from feature name to number. An absent key, None and NaN are missing values.
    X
        Rows, as a NumPy array, a list of rows, or a pandas or polars frame.
    columns
        The feature names of an array's columns.
    labels
        A label, or None, for each row of `X`.
    """

    _state: ClustererState
    _fast_path: SingleRowFastPath
    labels_: NDArray[np.int64]
    """The ids of the rows last given to `partial_fit`."""

    def learn_one(self, x: Row, label: Hashable = None, **kwargs: Any) -> None:
        """Learn the row `x`, and its `label` if it is known."""
        path = self._fast_path
        if label is None and type(x) is dict and len(x) == path.feature_count:
            try:
                cluster_id, is_stopped = path.process_row(path.pack(*path.get_values(x)), LEARN)
            except KeyError, struct.error:
                pass  # The general path handles other keys, None and invalid values.
            else:
                if is_stopped:
                    self._update_state(self._state.handle_kernel_stop)
                if cluster_id is not None:
                    return
        self._learn_rows(*convert_dict(x), None if label is None else [label], predict=False)
        self._open_fast_path()

    def predict_one(self, x: Row, **kwargs: Any) -> int:
        """Return the cluster id of the row `x`. It is 0 before any learning."""
        path = self._fast_path
        if type(x) is dict and len(x) == path.feature_count:
            try:
                cluster_id, _ = path.process_row(path.pack(*path.get_values(x)), PREDICT)
            except KeyError, struct.error:
                cluster_id = None
            if cluster_id is not None:
                return cluster_id
        self._open_fast_path()
        return int(self._predict_rows(*convert_dict(x)).cluster[0])

    def margin_one(self, x: Row, **kwargs: Any) -> float:
        """Return the margin of the row `x`: 0 on a boundary, and 1 well inside a cluster."""
        return float(self._predict_rows(*convert_dict(x)).margin[0])

    def novelty_one(self, x: Row, **kwargs: Any) -> float:
        """Return the novelty of the row `x`: about 0.25 for an ordinary row, and up to 1 for an outlier."""
        return float(self._predict_rows(*convert_dict(x)).novelty[0])

    def learn_label(self, x: Row, label: Hashable, **kwargs: Any) -> None:
        """Learn a `label` that arrives after its row `x`. The row is not counted again."""
        columns = self._state.columns
        rows, new_names = columns.align_columns(*convert_dict(x), keep_new=not columns.names)
        self._update_state(lambda: self._state.learn_label(rows, new_names, label))

    def learn_many(self, X: Any, labels: RowLabels = None, *, columns: ColumnNames = None) -> None:
        """Learn the rows of `X` in order, with the same result as `learn_one` on each."""
        self._learn_rows(*convert_table(X, columns), labels, predict=False)

    def predict_many(self, X: Any, *, columns: ColumnNames = None) -> NDArray[np.int64]:
        """Return the cluster id of each row of `X`."""
        return self._predict_rows(*convert_table(X, columns)).cluster

    def margin_many(self, X: Any, *, columns: ColumnNames = None) -> Float32Array:
        """Return `margin_one` for each row of `X`."""
        return self._predict_rows(*convert_table(X, columns)).margin

    def novelty_many(self, X: Any, *, columns: ColumnNames = None) -> Float32Array:
        """Return `novelty_one` for each row of `X`."""
        return self._predict_rows(*convert_table(X, columns)).novelty

    def predict_learn_many(
        self, X: Any, labels: RowLabels = None, *, columns: ColumnNames = None
    ) -> NDArray[np.int64]:
        """Return the cluster id of each row of `X`, predicted just before that row is learned."""
        return self._learn_rows(*convert_table(X, columns), labels, predict=True).cluster

    def assign_many(
        self, X: Any, labels: RowLabels = None, *, columns: ColumnNames = None, learn: bool = True
    ) -> Assignment:
        """Return each row's cluster id, margin, novelty and name. With `learn`, each is then learned."""
        if learn:
            return self._learn_rows(*convert_table(X, columns), labels, predict=True, with_names=True)
        predictions = self._predict_rows(*convert_table(X, columns))
        names = self._state.get_cluster_names(predictions.cluster) if self._state.labels.class_ids else None
        return Assignment(*predictions, names)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn rows as MiniBatchKMeans does: `labels_` then has their ids, and `y` is ignored."""
        self.learn_many(X)
        if self._state.fitted is None:
            self.reseed()  # The caller keeps these ids, so they cannot be provisional.
        self.labels_ = self.predict_many(X)
        return self

    def predict(self, X: Any) -> NDArray[np.int64]:
        """`predict_many`, under scikit-learn's name."""
        return self.predict_many(X)

    def reseed(self) -> None:
        """Refit the model on the retained rows now. During the warm-up, this ends it."""
        self._update_state(self._state.reseed)

    def describe(self) -> Description:
        """Return each cluster's size, center, typical rows and distinguishing features."""
        return summary.describe_clusters(self._state)

    def stats(self) -> Stats:
        """Return the monitoring numbers. Another thread may call this at any time."""
        return summary.compute_stats(self._state)

    def get_retained_sample(self) -> Sample:
        """Return the retained rows, with their cluster ids as targets."""
        rows = self._state.get_serving_state().get_retained_rows()
        return Sample(self.columns, rows.values, rows.group_ids.tolist())

    def get_labelled_sample(self) -> Sample:
        """Return the stored labelled rows, with their labels as targets."""
        rows, labels = self._state.labels.get_rows(len(self.columns)), self._state.labels.list_labels()
        return Sample(self.columns, rows.values, [labels[class_id] for class_id in rows.group_ids.tolist()])

    def project_rows(self, X: Any, *, columns: ColumnNames = None) -> Float32Array:
        """Return the rows of `X` in the space in which the model measures distance."""
        rows, _ = self._state.columns.align_columns(*convert_table(X, columns), keep_new=False)
        fitted = self._state.get_serving_state().fitted
        return fitted.feature_map.project_rows(rows) if fitted else np.zeros((len(rows), 1), np.float32)

    @property
    def centers(self) -> dict[int, dict[Hashable, float]]:
        """The mean of each active cluster, by id."""
        return {cluster.id: cluster.center for cluster in self.describe().clusters if cluster.active}

    @property
    def events(self) -> Sequence[Event]:
        """The last 1,000 events, oldest first."""
        return self._state.registry.events

    @property
    def rows(self) -> int:
        """The number of rows learned."""
        return self._state.row_count

    @property
    def columns(self) -> FeatureNames:
        """The names of the learned features."""
        return self._state.columns.names

    @property
    def reseed_count(self) -> int:
        """The number of re-seeds so far. It is 0 during the warm-up."""
        return self._state.reseed_count

    @property
    def id_version(self) -> int:
        """Increases when an id is added or renamed. Saving at each increase loses no id in a crash."""
        return self._state.registry.id_version

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, as plain values."""
        settings, refresh = self._state.settings, self._state.refresh
        return vars(settings) | {
            "metric": settings.metric is not None,
            "refresh_every": refresh and refresh.interval_rows,
        }

    def _predict_rows(self, names: FeatureNames | None, values: Float64Array) -> Predictions:
        rows, _ = self._state.columns.align_columns(names, values, keep_new=False)
        return self._state.predict_rows(rows)

    def _learn_rows(
        self, names: FeatureNames | None, values: Float64Array, labels: RowLabels, **options: bool
    ) -> Assignment:
        rows, new_names = self._state.columns.align_columns(names, values, keep_new=len(values) > 0)
        return self._update_state(lambda: self._state.learn_rows(rows, new_names, labels, **options))

    def _open_fast_path(self) -> None:
        """Bind the fast path, once the warm-up is over and every feature has had a value."""
        state = self._state
        if (
            self._fast_path.feature_count is None
            and self.columns
            and state.fitted
            and not state.empty_columns
        ):
            self._fast_path.open(state.fitted, self.columns)

    def _update_state[Result](self, update: Callable[[], Result]) -> Result:
        """Run `update`, and close the fast path if the fitted model that it points into was replaced."""
        fitted = self._state.fitted
        try:
            return update()
        finally:
            if self._state.fitted is not fitted:
                self._fast_path.close()
