"""The metric learner, as a scikit-learn transformer."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from threadpoolctl import threadpool_limits

from .closed_form import guesses
from .fitness.holdout import Holdout
from .fitness.kmeans import KMeansFitness
from .fitness.map import MapFitness
from .labelled_data import LabelledData, check_problem_size, standardize_labelled_rows
from .mahalanobis import Floats, Mahalanobis
from .search import Fitness, Search
from .validation import check_choice

CLUSTERINGS = ("kmeans", "som")
# In classes times features. For a larger problem the default budget decreases, so that a fit takes seconds.
MAX_FULL_BUDGET_PROBLEM_SIZE = 400
# The default budget always allows a few generations.
MIN_DEFAULT_BUDGET_EVALUATIONS = 100


class EvolutionaryMetric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns a Mahalanobis distance under which the clusters match the classes.

    The search starts from closed-form metrics. By default it optimises the best of them for k-means, and the
    result replaces shrunk LDA only if it is better by more than a standard error on holdout rows.

    Parameters
    ----------
    optimizer, matrix, population
        As in `Search`.
    index
        The validity index: "wcf", "purity", "entropy" or "pairwise". By default "pairwise" for k-means, and
        "wcf" for the self-organising map.
    clustering
        The algorithm that the index scores: "kmeans", or "som", which is the paper's method and has no
        holdout validation. By default "kmeans" if `matrix` is "lowrank", and otherwise "som".
    budget
        The number of fitness evaluations. By default 2,000, and down to 100 for many classes and features.
    fitness
        A function from a `Mahalanobis` to a score to maximise, in place of the index. `y` is then optional.
    n_jobs
        The number of threads, or -1 for one per core. The result does not depend on it.
    random_state
        The seed of all random choices.

    Attributes
    ----------
    metric_ : Mahalanobis
        The learned metric, in the units of `X`.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the squared distance, for a step of one standard deviation. They sum to 1.
    median_ : ndarray of shape (n_features,)
        The values with which `transform` replaces NaN.
    origin_ : str
        "evolved", or the key in `guesses` of the closed-form metric that was selected.
    result_ : SearchResult
        The search's best metric and best start, their fitness, and the history.
    held_out_ : dict
        Each candidate's adjusted Rand index on the holdout rows, by name. Empty without holdout validation.
    too_few_rows_ : bool
        True if the search was skipped because there were too few holdout rows to validate its result.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat([0, 1], 50)
    >>> X = np.column_stack([y + rng.normal(0, 0.1, 100), rng.normal(0, 50, 100)])
    >>> EvolutionaryMetric(budget=100).fit(X, y).feature_importances_.round(2)
    array([1., 0.])

    References
    ----------
    Megano, Fukui, Ono, Numao and Nakayama. Fitness Landscape Visualization in Distance Metric Learning
    based on Global Cluster Validity Measure.
    """

    def __init__(
        self,
        optimizer: str = "jde",
        matrix: str = "lowrank",
        index: str | None = None,
        *,
        clustering: str | None = None,
        budget: int | None = None,
        population: int | None = None,
        fitness: Fitness | None = None,
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.optimizer = optimizer
        self.matrix = matrix
        self.index = index
        self.clustering = clustering
        self.budget = budget
        self.population = population
        self.fitness = fitness
        self.n_jobs = n_jobs
        self.random_state = random_state

    def create_search(self) -> Search:
        """Validate the parameters, and return the `Search` that they describe."""
        if self.clustering is not None:
            check_choice("clustering", self.clustering, CLUSTERINGS)
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        index = self.index or ("pairwise" if self._uses_kmeans else "wcf")
        budget = Search.budget if self.budget is None else self.budget
        workers = None if self.n_jobs == -1 else 1 if self.n_jobs is None else self.n_jobs
        return Search(self.optimizer, self.matrix, index, budget, self.population, seed, workers)

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from the rows of `X` whose label is not None. NaN in `X` is a missing value."""
        search = self.create_search()
        if y is None and self.fitness is None:
            raise ValueError("EvolutionaryMetric requires y to be passed, but the target y is None")
        rows = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=2)
        labels = np.zeros(len(rows)) if y is None else column_or_1d(np.asarray(y, dtype=object))
        data = standardize_labelled_rows(rows, labels)
        class_count = int(data.class_ids.max()) + 1
        check_problem_size(class_count if self.fitness is None else 2, rows.shape[1])
        problem_size = class_count * rows.shape[1]
        if self.budget is None and problem_size > MAX_FULL_BUDGET_PROBLEM_SIZE:
            budget = search.budget * MAX_FULL_BUDGET_PROBLEM_SIZE // problem_size
            search = replace(search, budget=max(budget, MIN_DEFAULT_BUDGET_EVALUATIONS))

        with threadpool_limits(1):  # The search's threads already use every core, so BLAS gets one.
            candidates, holdout = self._search_candidates(search, data)
            self.origin_, self.held_out_ = _select_candidate(candidates, holdout)
        metric = candidates[self.origin_]
        self.metric_ = replace(metric, features=getattr(self, "feature_names_in_", None))
        self.feature_importances_ = metric.compute_feature_weights(data.spread)
        self.median_ = np.ma.median(np.ma.masked_invalid(rows), axis=0).filled(0.0)
        self._n_features_out = metric.n_outputs
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Map rows so that their Euclidean distance is the metric. NaN is replaced by the training median."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        return self.metric_.transform(np.where(np.isnan(rows), self.median_, rows))

    @property
    def _uses_kmeans(self) -> bool:
        return self.matrix == "lowrank" if self.clustering is None else self.clustering == "kmeans"

    def _search_candidates(
        self, search: Search, data: LabelledData
    ) -> tuple[dict[str, Mahalanobis], Holdout | None]:
        """Run the search and set `result_`. Return the candidates, the least likely to overfit first."""
        rows, class_ids = data.rows * data.spread, data.class_ids
        starts = guesses(rows, class_ids)
        holdout = None
        if self.fitness is not None:
            fitness = self.fitness
        elif self._uses_kmeans:
            holdout = Holdout(rows, class_ids, search.seed)
            training = holdout.training_indices
            fitness = KMeansFitness(rows[training], class_ids[training], search.index, seed=search.seed)
        else:
            fitness = MapFitness(rows, class_ids, search.index, seed=search.seed)
        self.too_few_rows_ = holdout is not None and not holdout.has_enough_rows
        if self.too_few_rows_:
            search = replace(search, budget=1)
        self.result_ = result = search.run(fitness, list(starts.values()), data.spread)

        # A diagonal or diagonally dominant matrix cannot represent LDA exactly.
        candidates = {"lda": starts["lda"]} if holdout and self.matrix == "lowrank" else {}
        best_start_name = list(starts)[result.history[: len(starts)].argmax()]
        candidates[best_start_name] = result.start
        if result.metric is not result.start:
            candidates["evolved"] = result.metric
        return candidates, holdout

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.target_tags.required = self.fitness is None
        tags.input_tags.allow_nan = True
        return tags


def _select_candidate(
    candidates: dict[str, Mahalanobis], holdout: Holdout | None
) -> tuple[str, dict[str, float]]:
    """The name of the selected candidate, and each candidate's holdout ARI if there is one.

    Without a holdout it is the last, which has the highest fitness. With one it is the first, unless
    another's ARI is higher by more than a standard error.
    """
    names = list(candidates)
    if holdout is None:
        return names[-1], {}
    if not holdout.has_enough_rows:
        return names[0], {}
    scores = {name: holdout.compute_ari(metric) for name, metric in candidates.items()}
    best_name = max(scores, key=scores.__getitem__)
    is_significant = scores[best_name] > scores[names[0]] + holdout.standard_error
    return best_name if is_significant else names[0], scores
