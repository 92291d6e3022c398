"""The metric learner against scikit-learn's LDA and NCA, and its fitness against MiniSom."""

import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from minisom import MiniSom
from numpy.typing import NDArray
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.markdown_tables import format_ratio, print_header, print_row
from marginstream import metric

Floats = NDArray[np.float64]
Table = tuple[Floats, NDArray[np.int64]]

TABLE_PATHS = ("tables/iris", "tables/wine", "tables/glass", "streams/segment", "tables/satellite")
# NCA's cost is quadratic in the number of rows.
MAX_TRAINING_ROWS = 1500
# Small tables are fast to fit and their scores vary most, so they get more splits.
SMALL_TABLE_SPLIT_COUNT, LARGE_TABLE_SPLIT_COUNT = 20, 8


def load_tables(data_directory: Path | None) -> dict[str, Table]:
    if data_directory is None:
        return {"iris": datasets.load_iris(return_X_y=True), "wine": datasets.load_wine(return_X_y=True)}
    frames = {Path(name).name: pd.read_csv(data_directory / f"{name}.csv.gz") for name in TABLE_PATHS}
    return {
        name: (frame.drop(columns="label").to_numpy(float), pd.factorize(frame["label"])[0])
        for name, frame in frames.items()
    }


def score_holdout_splits(X: Floats, y: NDArray[np.int64]) -> Iterator[dict[str, float]]:
    """For each split, learn on half the rows, and score k-means on all the others."""
    split_count = SMALL_TABLE_SPLIT_COUNT if len(X) < 1000 else LARGE_TABLE_SPLIT_COUNT
    splitter = StratifiedShuffleSplit(
        split_count, train_size=min(len(X) // 2, MAX_TRAINING_ROWS), random_state=0
    )
    for seed, (train, test) in enumerate(splitter.split(X, y)):
        learners = {
            "standardised": StandardScaler(),
            "NCA": make_pipeline(StandardScaler(), NeighborhoodComponentsAnalysis(random_state=seed)),
            "LDA": LinearDiscriminantAnalysis(),
            "marginstream": (estimator := metric.EvolutionaryMetric(random_state=seed)),
            "the paper's method": metric.EvolutionaryMetric(matrix="full", budget=500, random_state=seed),
        }
        transformers = {name: learner.fit(X[train], y[train]) for name, learner in learners.items()}
        transformers["shrunk LDA"] = metric.fit_lda(X[train], y[train])
        transformers["best start"], transformers["evolved"] = (
            estimator.result_.start,
            estimator.result_.metric,
        )
        kmeans = KMeans(len(set(y)), n_init=10, random_state=seed)
        yield {
            **{
                name: adjusted_rand_score(y[test], kmeans.fit_predict(transformer.transform(X[test])))
                for name, transformer in transformers.items()
            },
            "fitness gain": estimator.result_.fitness - estimator.result_.start_fitness,
            "evolved was taken": estimator.origin_ == "evolved",
        }


def print_quality(tables: dict[str, Table]) -> None:
    scores = {name: pd.DataFrame(score_holdout_splits(*table)) for name, table in tables.items()}
    means = pd.DataFrame({name: frame.mean() for name, frame in scores.items()}).T
    means.loc["mean"] = means.mean()

    columns = ["standardised", "NCA", "LDA", "the paper's method", "marginstream"]
    print_frame("Adjusted Rand index of k-means on held-out rows", means[columns])
    differences = [frame["marginstream"] - frame["LDA"] for frame in scores.values()]
    standard_error = np.sqrt(sum(difference.sem() ** 2 for difference in differences)) / len(differences)
    mean_difference = np.mean([difference.mean() for difference in differences])
    print(f"\nLead over LDA: {mean_difference:+.3f}, standard error {standard_error:.3f}.\n")
    print("The learner's defaults were chosen on other splits of these tables, and on four more.")

    columns = ["fitness gain", "best start", "evolved", "shrunk LDA", "marginstream", "evolved was taken"]
    print_frame("What the search adds to its warm starts", means[columns])


def compare_with_minisom(X: Floats, y: NDArray[np.int64]) -> dict[str, str]:
    """Time a whole evaluation against MiniSom's training alone, for the same map and initial prototypes."""
    fitness = metric.MapFitness(X, y)
    candidate = metric.fit_whitening(X, y)
    rows, som = candidate.transform(fitness.rows), fitness.som
    minisom = MiniSom(*som.shape, rows.shape[1])
    minisom._learning_rate_decay_function = lambda *_: 1.0
    minisom._sigma_decay_function = lambda _, epoch, __: som.radii[epoch]

    def train_minisom() -> None:
        minisom.get_weights()[:] = rows[fitness.initial_row_indices].reshape(*som.shape, -1)
        minisom.train_batch_offline(rows, len(som.radii))

    fitness(candidate)  # The first call compiles the kernels.
    minisom_seconds = min(timeit.repeat(train_minisom, number=1, repeat=3))
    fitness_seconds = min(timeit.repeat(lambda: fitness(candidate), number=20, repeat=5)) / 20
    minisom_best_units = [np.ravel_multi_index(minisom.winner(row), som.shape) for row in rows]
    best_units = som.train(rows, rows[fitness.initial_row_indices])
    return {
        "rows": f"{len(rows):,}",
        "map": "{} x {}".format(*som.shape),
        "MiniSom, ms": f"{minisom_seconds * 1e3:.1f}",
        "marginstream, ms": f"{fitness_seconds * 1e3:.3f}",
        "ratio": format_ratio([minisom_seconds], [fitness_seconds], decimals=0),
        "rows in the same unit": f"{np.mean(minisom_best_units == best_units):.1%}",
    }


def time_learn_command(X: Floats, y: NDArray[np.int64]) -> float:
    """Seconds for the whole command, start-up included, once its kernels are compiled."""
    with tempfile.TemporaryDirectory() as directory:
        pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(Path(directory, "wine.csv"), index=False)
        command = [
            sys.executable,
            "-m",
            "marginstream.cli",
            "metric",
            "learn",
            "wine.csv",
            "--label",
            "label",
        ]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        start = time.perf_counter()
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        return time.perf_counter() - start


def print_frame(title: str, frame: pd.DataFrame) -> None:
    """Print `frame`, which is indexed by table name."""
    print_header(title, "table", *frame.columns)
    for cells in frame.itertuples():
        print_row(*cells)


def main(data_directory: Path | None) -> None:
    tables = load_tables(data_directory)
    print_quality(tables)
    comparisons = {name: compare_with_minisom(*table) for name, table in tables.items()}
    print_frame("One evaluation of the map fitness", pd.DataFrame(comparisons).T)
    print(f"\n`marginstream metric learn` on Wine: {time_learn_command(*tables['wine']):.1f} s.")
