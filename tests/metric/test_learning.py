import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from marginstream import evolve, metric
from marginstream.metric import EvolutionaryMetric, Mahalanobis, Search


def make_noisy_classes(row_count, noise_feature_count, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % 3
    signal = 7 * np.eye(3, 2)[y] + rng.normal(size=(row_count, 2))
    return np.hstack([signal, rng.normal(0, 50, (row_count, noise_feature_count))]), y


def compute_kmeans_ari(points, y):
    return adjusted_rand_score(y, KMeans(len(set(y)), n_init=5, random_state=0).fit_predict(points))


def get_first_weight(candidate):
    return candidate.compute_feature_weights()[0]


@pytest.mark.parametrize("matrix", metric.MATRICES)
@pytest.mark.parametrize("optimizer", evolve.OPTIMIZERS)
def test_a_search_uses_exactly_its_budget_and_improves_on_its_best_start(optimizer, matrix):
    evaluated = []
    starts = [Mahalanobis(np.array([1.0, 3.0, 3.0])), Mahalanobis(np.ones(3))]
    result = Search(optimizer, matrix, budget=40).run(
        lambda m: evaluated.append(m) or get_first_weight(m), starts
    )
    assert len(evaluated) == len(result.history) == 40
    assert result.start_fitness == get_first_weight(result.start) == pytest.approx(1 / 3)
    assert result.fitness == get_first_weight(result.metric) == result.history[-1] > 0.4


def test_the_best_start_is_returned_when_no_candidate_scores_higher():
    start, other = Mahalanobis(np.ones(2)), Mahalanobis(np.array([1.0, 2.0]))
    assert Search(budget=30).run(lambda m: np.nan if m is other else 0.0, [other, start]).metric is start


@pytest.mark.parametrize("setting", [{"optimizer": "x"}, {"index": "x"}, {"budget": 0}, {"seed": 0.5}])
def test_an_invalid_setting_is_named_in_the_error(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Search(**setting)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_passes_scikit_learns_checks():
    statuses = [check["status"] for check in check_estimator(EvolutionaryMetric())]
    assert statuses.count("passed") > 30


@pytest.mark.parametrize(
    ("matrix", "clustering", "noise_feature_count"),
    [("lowrank", None, 300), ("lowrank", "som", 6), ("diagonal", "kmeans", 6), ("full", None, 6)],
)
def test_k_means_finds_the_classes_of_new_rows_among_noise(matrix, clustering, noise_feature_count):
    learner = EvolutionaryMetric(matrix=matrix, clustering=clustering, budget=60).fit(
        *make_noisy_classes(300, noise_feature_count)
    )
    X, y = make_noisy_classes(300, noise_feature_count, seed=1)
    assert compute_kmeans_ari(X, y) < 0.1
    assert compute_kmeans_ari(learner.transform(X), y) > 0.9
    assert set(np.argsort(learner.feature_importances_)[-2:]) == {0, 1}


def test_the_evolved_metric_is_selected_when_k_means_fails_under_lda():
    def make_imbalanced_classes(seed):
        """The large class is bimodal, so k-means splits it instead of separating the two small classes."""
        rng = np.random.default_rng(seed)
        mode_indices = np.repeat([0, 1, 2, 3], [400, 400, 80, 80])
        centers = np.array([[-1, 0], [1, 0], [9, 2.2], [9, -2.2]])
        return centers[mode_indices] + rng.normal(size=(960, 2)) * [0.1, 1], np.array([0, 0, 1, 2])[
            mode_indices
        ]

    learner = EvolutionaryMetric(budget=400).fit(*make_imbalanced_classes(0))
    X, y = make_imbalanced_classes(1)
    assert learner.origin_ == "evolved"
    assert (
        compute_kmeans_ari(learner.transform(X), y)
        > compute_kmeans_ari(metric.fit_lda(*make_imbalanced_classes(0)).transform(X), y) + 0.2
    )


def test_holdout_validation_rejects_a_metric_that_overfits_random_labels():
    rng = np.random.default_rng(0)
    learner = EvolutionaryMetric(budget=300).fit(rng.normal(size=(120, 5)), np.arange(120) % 2)
    assert learner.result_.fitness > learner.result_.start_fitness
    assert learner.origin_ == "lda"


def test_too_few_rows_for_holdout_validation_give_lda():
    X, y = make_noisy_classes(30, 2)
    learner = EvolutionaryMetric().fit(X, y)
    assert learner.too_few_rows_
    assert learner.metric_.matrix == pytest.approx(metric.fit_lda(X, y).matrix)


def test_the_metric_does_not_depend_on_the_thread_count():
    X, y = make_noisy_classes(90, 3)
    serial, threaded = (EvolutionaryMetric(matrix="full", budget=200, n_jobs=n).fit(X, y) for n in (1, 3))
    assert serial.origin_ == "evolved"
    assert serial.metric_ == threaded.metric_


def test_a_frame_with_missing_values_and_sparse_labels_gives_a_metric_with_feature_names():
    X, y = make_noisy_classes(90, 1)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).mask(np.eye(90, 3, dtype=bool))
    labels = pd.Series(y.astype(str), dtype="string").mask(np.arange(90) % 4 == 0)
    learner = EvolutionaryMetric(budget=20).fit(frame, labels)
    assert learner.metric_.features == ("a", "b", "c")
    assert learner.metric_.n_outputs == 2
    assert compute_kmeans_ari(learner.transform(frame), y) > 0.9


def test_a_custom_fitness_needs_no_labels():
    X = np.random.default_rng(0).normal(size=(20, 3))
    assert EvolutionaryMetric(fitness=get_first_weight, budget=200).fit(X).feature_importances_[0] > 0.9


def test_every_name_in_the_stub_can_be_imported():
    assert "EvolutionaryMetric" in metric.__all__
    assert [name for name in metric.__all__ if not hasattr(metric, name)] == []


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="got 1 class"):
        EvolutionaryMetric().fit(np.eye(3), ["a", "a", None])


def test_the_names_that_the_clusterer_uses_import_no_slow_library():
    code = """
import sys
from marginstream.metric import Mahalanobis, Search, guesses
print({"sklearn", "scipy", "numba", "cmaes"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
