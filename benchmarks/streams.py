"""The labelled streams that the benchmarks run on: real ones from a directory, and generated ones."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import datasets

from marginstream.cluster.numeric.arrays import Float64Array

Labels = NDArray[np.int64]
ROW_COUNT = 20_000


class Stream(NamedTuple):
    X: Float64Array
    """Shape (rows, features), in order of arrival."""
    true_labels: Labels

    @property
    def class_count(self) -> int:
        return len(np.unique(self.true_labels))


Suite = dict[str, Stream]
"""Streams by the name that the tables show."""


def load_real_suite(data_directory: Path) -> Suite:
    """Read the first `ROW_COUNT` rows of each CSV file in ``streams/``.

    The column `label` is the true class. Categorical columns are one-hot encoded.
    """
    suite = {}
    for path in sorted((data_directory / "streams").iterdir()):
        frame = pd.read_csv(path, nrows=ROW_COUNT)
        true_labels = pd.factorize(frame.pop("label"))[0]
        X = np.ascontiguousarray(pd.get_dummies(frame), np.float64)
        suite[path.name.split(".")[0]] = Stream(X, true_labels)
    return suite


def make_generated_suite(seed: int = 700) -> Suite:
    """Return streams that each violate an assumption of k-means."""
    return {
        "moons": _make_moons(seed),
        "rings": _make_rings(seed),
        "anisotropic": _make_anisotropic_blobs(seed),
        "imbalanced 80:15:5": _make_imbalanced_blobs(seed),
        "noise columns": make_noise_column_suite(seed)["12 blobs in 3 features"],
        "heavy tails": _make_heavy_tailed_blobs(seed),
        "cluster birth and death": _make_birth_and_death(seed),
        "moving clusters": make_blobs(ROW_COUNT, 5, 6, seed=seed, drift_speed=10),
    }


def make_noise_column_suite(seed: int) -> Suite:
    """Return streams with one column of uniform noise per informative column, of the same variance."""
    rng = np.random.default_rng(seed)
    informative = {
        "2 moons": _make_moons(seed),
        "3 rings": _make_rings(seed),
        "12 blobs in 3 features": make_blobs(ROW_COUNT, 3, 12, seed=seed, min_distance=5),
        "5 blobs in 8 features": make_blobs(ROW_COUNT, 8, 5, seed=seed, min_distance=5),
    }
    # A uniform variable on [-1, 1] has a standard deviation of 1 / 1.73.
    return {
        name: Stream(np.hstack([X, rng.uniform(-1, 1, X.shape) * 1.73 * X.std(axis=0)]), true_labels)
        for name, (X, true_labels) in informative.items()
    }


def make_blobs(
    row_count: int, feature_count: int, k: int, *, seed: int, min_distance: float = 6, drift_speed: float = 0
) -> Stream:
    """Return `k` isotropic Gaussian clusters of standard deviation 1.

    The two nearest centers start `min_distance` apart. Each center moves in its own random direction, by
    `drift_speed` standard deviations per 10,000 rows.
    """
    rng = np.random.default_rng(seed)
    true_labels = rng.integers(k, size=row_count)
    X = _sample_centers(rng, k, feature_count, min_distance)[true_labels]
    X += rng.standard_normal((row_count, feature_count), np.float32)
    if drift_speed:
        directions = rng.normal(size=(k, feature_count))
        velocities = drift_speed * directions / np.linalg.norm(directions, axis=1)[:, None]
        X += velocities[true_labels] * np.arange(row_count)[:, None] / 1e4
    return Stream(X, true_labels)


def _sample_centers(
    rng: np.random.Generator, k: int, feature_count: int, min_distance: float
) -> Float64Array:
    """Return `k` random centers, of which the two nearest are `min_distance` apart."""
    points = rng.normal(size=(k, feature_count))
    nearest_distance = min(np.linalg.norm(a - b) for i, a in enumerate(points) for b in points[:i])
    return points * min_distance / nearest_distance


def _make_moons(seed: int) -> Stream:
    """Return two moons, under a linear map that gives the features very different scales."""
    X, true_labels = datasets.make_moons(ROW_COUNT, noise=0.09, random_state=seed)
    return Stream(X @ [[30, 0.2], [-10, 0.5]], true_labels)


def _make_rings(seed: int) -> Stream:
    """Return three concentric rings, of radius 1, 3 and 5."""
    rng = np.random.default_rng(seed)
    true_labels, angles = rng.integers(3, size=ROW_COUNT), rng.uniform(0, 2 * np.pi, ROW_COUNT)
    radii = 1 + 2 * true_labels + rng.normal(scale=0.2, size=ROW_COUNT)
    return Stream(np.column_stack([radii * np.cos(angles), radii * np.sin(angles)]), true_labels)


def _make_anisotropic_blobs(seed: int) -> Stream:
    """Return five blobs under an ill-conditioned random linear map."""
    rng = np.random.default_rng(seed)
    X, true_labels = make_blobs(ROW_COUNT, 6, 5, seed=seed)
    return Stream(X @ (rng.normal(size=(6, 6)) * np.geomspace(1, 0.05, 6)[:, None]), true_labels)


def _make_imbalanced_blobs(seed: int) -> Stream:
    """Return three blobs with 80%, 15% and 5% of the rows."""
    rng = np.random.default_rng(seed)
    true_labels = rng.choice(3, ROW_COUNT, p=[0.8, 0.15, 0.05])
    centers = _sample_centers(rng, 3, 10, min_distance=5)
    return Stream(centers[true_labels] + rng.normal(size=(ROW_COUNT, 10)), true_labels)


def _make_heavy_tailed_blobs(seed: int) -> Stream:
    """Return five clusters with Student's t noise of two degrees of freedom."""
    rng = np.random.default_rng(seed)
    true_labels = rng.integers(5, size=ROW_COUNT)
    centers = _sample_centers(rng, 5, 10, min_distance=8)
    return Stream(centers[true_labels] + rng.standard_t(2, size=(ROW_COUNT, 10)), true_labels)


def _make_birth_and_death(seed: int) -> Stream:
    """Return blobs 0 to 3 in the first half of the stream, and blobs 1 to 4 in the second."""
    rng = np.random.default_rng(seed)
    true_labels = rng.integers(4, size=ROW_COUNT) + (np.arange(ROW_COUNT) >= ROW_COUNT // 2)
    centers = _sample_centers(rng, 5, 12, min_distance=6)
    return Stream(centers[true_labels] + rng.normal(size=(ROW_COUNT, 12)), true_labels)
