"""The search that a metric refresh runs. It is a pure function, so that it can run in another process."""

from typing import NamedTuple

import numpy as np

from marginstream.metric import Mahalanobis, Search, fit_fisher_weights, fit_lda

from ..numeric.arrays import Float32Array, IntArray
from .feature_relevance import estimate_relevance
from .fitness import InformationFitness, PurityFitness

SEARCH_ROWS = 500  # Rows that the search fits. As many again are held out to validate its result.
MIN_KMEANS_CLUSTERS = 16  # In the unsupervised fitness. A fine partition also follows curved shapes.
MIN_WEIGHT_CHANGE = 0.5  # The relevance metric is tried only if it changes a weight by this, for stability.
MIN_EVOLVED_GAIN = (
    0.1  # The relative gain in fitness that an evolved metric needs, since it overfits k-means.
)
MIN_RELEVANCE_GAIN = 0.05  # The relevance metric needs less, since it was not fitted to the fitness.
MIN_LABELS, MAX_LABELS = 30, 400  # Fewer cannot validate a metric, and the time is quadratic in their number.
LDA_FLOOR = 1.0  # LDA keeps this much of the Euclidean distance, so that an unlabelled class stays separate.


class SearchTask(NamedTuple):
    rows: Float32Array
    """The active scaled features, as in `labelled_rows` and `metric`."""
    labelled_rows: Float32Array
    class_ids: IntArray
    metric: Mahalanobis | None
    """The current one. None is Euclidean."""
    cluster_count: int


class SearchOutcome(NamedTuple):
    metric: Mahalanobis | None
    """None unless it beat the current one."""
    fitness: float
    """That of the better of the two, on held-out rows."""


def search_metric(task: SearchTask, search: Search) -> SearchOutcome:
    """Evolve a metric from the current one and closed-form warm starts, and validate it on held-out rows."""
    rng = np.random.default_rng(search.seed)
    current = task.metric or Mahalanobis(np.ones(task.rows.shape[1]))
    relevance = Mahalanobis(estimate_relevance(task.rows[-4 * SEARCH_ROWS :]))
    has_labels = len(task.class_ids) >= MIN_LABELS and len(np.unique(task.class_ids)) > 1
    return (_search_supervised if has_labels else _search_unsupervised)(task, search, current, relevance, rng)


def _search_unsupervised(
    task: SearchTask, search: Search, current: Mahalanobis, relevance: Mahalanobis, rng: np.random.Generator
) -> SearchOutcome:
    order = rng.permutation(len(task.rows))[: 2 * SEARCH_ROWS]
    cluster_count = max(2 * task.cluster_count, MIN_KMEANS_CLUSTERS)
    training, holdout = (InformationFitness(task.rows[order[half::2]], cluster_count) for half in (0, 1))

    def choose_better(best: SearchOutcome, candidate: Mahalanobis, min_gain: float) -> SearchOutcome:
        fitness = holdout(candidate)
        is_better = fitness > best.fitness + min_gain * max(abs(best.fitness), 1)
        return SearchOutcome(candidate, fitness) if is_better else best

    best = SearchOutcome(None, holdout(current))
    if (
        np.abs(
            current.compute_feature_norms() / current.compute_feature_norms().max()
            - relevance.compute_feature_norms()
        ).max()
        > MIN_WEIGHT_CHANGE
    ):
        best = choose_better(best, relevance, MIN_RELEVANCE_GAIN)
    return choose_better(best, search.run(training, [current, relevance]).metric, MIN_EVOLVED_GAIN)


def _search_supervised(
    task: SearchTask, search: Search, current: Mahalanobis, relevance: Mahalanobis, rng: np.random.Generator
) -> SearchOutcome:
    """Accept the evolved metric if it gains a standard error on a held-out third of the labels."""
    rows, class_ids = task.labelled_rows[-MAX_LABELS:], task.class_ids[-MAX_LABELS:]
    holdout, training = np.split(rng.permutation(len(rows)), [len(rows) // 3])
    X, y = rows[training], class_ids[training].tolist()
    starts = [current, relevance, fit_fisher_weights(X, y), fit_lda(X, y, LDA_FLOOR)]
    evolved = search.run(PurityFitness(X, class_ids[training], np.arange(len(training))), starts).metric
    validation = PurityFitness(rows, class_ids, holdout)
    before, after = validation.compute_purities(current), validation.compute_purities(evolved)
    gains = after - before
    if gains.mean() > gains.std() / np.sqrt(len(gains)):
        return SearchOutcome(evolved, float(after.mean()))
    return SearchOutcome(None, float(before.mean()))
