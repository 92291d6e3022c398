"""Error rates on the seven tasks of Yamamoto and Masuyama, with the published ones, and on other pairs."""

import itertools
import string
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from benchmarks.markdown_tables import print_header, print_row
from marginstream.cluster import MaxMarginClustering
from marginstream.cluster.batch.paper import compute_box_diagonal
from marginstream.cluster.numeric.arrays import BoolArray, Float64Array

ClassPair = tuple[Float64Array, BoolArray]
"""The rows of two classes, and a mask of those in the first."""

TASK_SEEDS, PAIR_SEEDS, TUNING_SEEDS = range(10), range(2), range(10, 13)
RETRY_SEEDS = range(200)  # For a task that misses its bound, to separate bias from sampling noise.
# As many settings as the paper tried: four of C, by five of sigma in units of the bounding box's diagonal D.
GRID = list(itertools.product((100, 300, 3000, 100_000), (0.15, 0.25, 0.5, 1, 2)))


class Task(NamedTuple):
    """A row of the paper's tables 1 and 2. Errors are in percent."""

    dataset: str
    classes: tuple[str, str]
    C: float
    kernel: str
    error: float
    deviation: float
    evommc_error: float


TASKS = (
    Task("digits", ("3", "8"), 100, "linear", 3.70, 1.62, 2.52),
    Task("digits", ("1", "7"), 10, "gaussian", 0.03, 0.24, 0),
    Task("digits", ("2", "7"), 1, "linear", 0.08, 0.20, 0),
    Task("digits", ("8", "9"), 10, "linear", 4.63, 3.56, 3.22),
    Task("ionosphere", ("good", "bad"), 1, "gaussian", 29.32, 1.38, 17.94),
    Task("letter", ("A", "B"), 10, "gaussian", 5.64, 0.21, 3.67),
    Task("satellite", ("red soil", "cotton crop"), 0.1, "linear", 1.28, 0.06, 1.14),
)


@cache
def load_dataset(data: Path | None, name: str) -> tuple[Float64Array, NDArray[np.str_]]:
    """Return the rows and labels of a table in `data`, or of scikit-learn's digits if `data` is None."""
    if data is None:
        rows, labels = load_digits(return_X_y=True)
        return rows, labels.astype(str)
    frame = pd.read_csv(data / "tables" / f"{name}.csv.gz")
    return frame.drop(columns="label").to_numpy(float), frame["label"].to_numpy(str)


def load_class_pair(data: Path | None, name: str, classes: tuple[str, ...]) -> ClassPair:
    rows, labels = load_dataset(data, name)
    is_selected = np.isin(labels, classes)
    return rows[is_selected], labels[is_selected] == classes[0]


def measure_errors(
    estimator_type: Callable[..., Any], pair: ClassPair, seeds: range, **parameters: Any
) -> Float64Array:
    """Return each seed's error in percent, under the better matching of the clusters to the classes."""
    rows, is_first_class = pair
    estimators = (estimator_type(2, random_state=seed, **parameters) for seed in seeds)
    mismatches = np.array([(model.fit_predict(rows) != is_first_class).mean() for model in estimators])
    return 100 * np.minimum(mismatches, 1 - mismatches)


def run_grid_search(pair: ClassPair) -> tuple[Float64Array, str]:
    """Select a `GRID` setting by the true classes, as the paper did, and return its errors on other seeds."""

    def measure_setting(setting: tuple[float, float], seeds: range) -> Float64Array:
        C, sigma = setting[0], setting[1] * compute_box_diagonal(pair[0])
        return measure_errors(MaxMarginClustering, pair, seeds, C=C, kernel="gaussian", sigma=sigma)

    best = min(GRID, key=lambda setting: measure_setting(setting, TUNING_SEEDS).mean())
    return measure_setting(best, TASK_SEEDS), f"C {best[0]:,}, {best[1]}D"


def compare_paper_tasks(data: Path | None) -> None:
    """Print a table with a row for each of `TASKS` whose dataset is available."""
    print_header(
        f"Error in % on the paper's tasks: the mean of {len(TASK_SEEDS)} runs",
        *("task", "the paper, tuned", '`"paper"`, its settings', "within its bound"),
        *('`"evolve"`, **untuned**', '`"evolve"`, tuned', "EvoMMC, tuned", "k-means"),
    )
    mean_errors = []
    for task in (task for task in TASKS if data or task.dataset == "digits"):
        pair = load_class_pair(data, task.dataset, task.classes)
        parameters = {"search": "paper", "C": task.C, "kernel": task.kernel}
        reproduced = measure_errors(MaxMarginClustering, pair, TASK_SEEDS, **parameters)
        untuned = measure_errors(MaxMarginClustering, pair, TASK_SEEDS)
        tuned, setting = run_grid_search(pair)
        kmeans_error = measure_errors(KMeans, pair, TASK_SEEDS, n_init=10).mean()
        bound, bound_cell = task.error + max(task.deviation, 1), "yes"
        if reproduced.mean() > bound:
            retried = measure_errors(MaxMarginClustering, pair, RETRY_SEEDS, **parameters)
            bound_cell = f"no: {bound:.2f}; {len(retried)} runs give {retried.mean():.2f}"
        mean_errors.append(
            [task.error, reproduced.mean(), untuned.mean(), tuned.mean(), task.evommc_error, kmeans_error]
        )
        print_row(
            f"{task.dataset} {', '.join(task.classes)}",
            f"{task.error:.2f} ± {task.deviation:.2f}",
            format_errors(reproduced),
            bound_cell,
            format_errors(untuned),
            f"{format_errors(tuned)} ({setting})",
            f"{task.evommc_error:.2f}",
            f"{kmeans_error:.2f}",
        )
    means = [f"{error:.2f}" for error in np.mean(mean_errors, axis=0)]
    published_mean, reproduced_mean, untuned_mean, *other_means = means
    print_row("mean", published_mean, reproduced_mean, "", f"**{untuned_mean}**", *other_means)


def compare_other_pairs(data: Path | None) -> None:
    """Print a table on the class pairs that are not in `TASKS`."""
    print_header(
        f"Error in % on other class pairs: the mean of {len(PAIR_SEEDS)} runs for each",
        *("pairs", '`"evolve"`, untuned', "k-means", "pairs a point better", "pairs a point worse"),
    )
    task_classes = {task.classes for task in TASKS}
    for name, alphabet, step in (("digits", string.digits, 1), ("letter", string.ascii_uppercase, 4)):
        if data or name == "digits":
            others = [
                classes for classes in itertools.combinations(alphabet, 2) if classes not in task_classes
            ]
            pairs = [load_class_pair(data, name, classes) for classes in others[::step]]
            evolved = np.array(
                [measure_errors(MaxMarginClustering, pair, PAIR_SEEDS).mean() for pair in pairs]
            )
            kmeans = np.array([measure_errors(KMeans, pair, PAIR_SEEDS, n_init=10).mean() for pair in pairs])
            print_row(
                f"{name}, {len(pairs)} other pairs",
                f"{evolved.mean():.2f}",
                f"{kmeans.mean():.2f}",
                (evolved < kmeans - 1).sum(),
                (evolved > kmeans + 1).sum(),
            )


def format_errors(errors: Float64Array) -> str:
    return f"{errors.mean():.2f} ± {errors.std():.2f}"


def main(data: Path | None) -> None:
    compare_paper_tasks(data)
    compare_other_pairs(data)
