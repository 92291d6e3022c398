"""Maximum margin clustering, as a scikit-learn estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ..numeric.arrays import Float64Array, IntArray
from .clustering import cluster_table
from .settings import TableSettings


class MaxMarginClustering(ClusterMixin, BaseEstimator):
    """Partitions a whole table so as to maximize the margins (after Yamamoto and Masuyama).

    Parameters
    ----------
    n_clusters
        The number of clusters, from 1 to 200. With None, "evolve" chooses it. "paper" requires 2.
    C
        The weight of the loss in ``|w|^2 / 2 + C mean(loss)``. By default "evolve" chooses it from the data,
        and "paper" takes 1.
    kernel
        "linear", "gaussian" or "auto". With "auto", "evolve" takes the better of the Gaussian kernel and a
        landmark graph, which fits curved shapes, and "paper" is linear.
    sigma
        The width in ``exp(-|x - x'|^2 / sigma^2)``, in the data's own units; giving it selects that kernel.
        By default "evolve" scales the features and chooses it, and "paper" takes twice the diagonal of
        the bounding box.
    n_epochs
        The number of passes of passive-aggressive updates over the rows.
    n_candidates
        The population size, or the number of the paper's independent runs.
    search
        "evolve" is a memetic search on scaled features, in which NaN is a missing value. "paper" is the
        paper's algorithm exactly, on raw features with no missing value.
    random_state
        The seed of all random choices.

    Attributes
    ----------
    labels_ : ndarray
        Each row's cluster. Clusters are numbered from the largest.
    n_clusters_ : int
        The number of non-empty clusters. With too few distinct rows, it is less than `n_clusters`.
    objective_ : float
        The best candidate's cost. Lower is better, but values are comparable only under the same parameters.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn.metrics import adjusted_rand_score
    >>> X, true_labels = make_circles(1000, noise=0.05, factor=0.4, random_state=0)
    >>> adjusted_rand_score(true_labels, MaxMarginClustering(n_clusters=2).fit_predict(X))
    1.0
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        C: float | None = None,
        kernel: str = "auto",
        sigma: float | None = None,
        n_epochs: int = 10,
        n_candidates: int = 10,
        search: str = "evolve",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.C = C
        self.kernel = kernel
        self.sigma = sigma
        self.n_epochs = n_epochs
        self.n_candidates = n_candidates
        self.search = search
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster the rows of `X`. `y` is ignored."""
        parameters = self.get_params()
        seed = parameters.pop("random_state")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        settings = TableSettings(**parameters)
        rows = self._validate_rows(X, reset=True, ensure_min_samples=settings.n_clusters or 1)
        self._clustering, scores = cluster_table(rows, settings, int(seed))
        self.labels_, self.n_clusters_ = scores.argmax(axis=1), scores.shape[1]
        self.objective_ = self._clustering.model.objective
        return self

    def predict(self, X: ArrayLike) -> IntArray:
        """Return the cluster of each row of `X`, which may be new."""
        return self.decision_function(X).argmax(axis=1)

    def decision_function(self, X: ArrayLike) -> Float64Array:
        """Return the scores, with shape (rows, clusters).

        A row is outside the margin if its highest score exceeds its second highest by 1 or more.
        """
        check_is_fitted(self)
        return self._clustering.compute_scores(self._validate_rows(X, reset=False))

    def _validate_rows(self, X: ArrayLike, **options: Any) -> Float64Array:
        finite = "allow-nan" if self.search == "evolve" else True
        return validate_data(self, X, dtype=np.float64, ensure_all_finite=finite, **options)

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.search == "evolve"
        return tags
