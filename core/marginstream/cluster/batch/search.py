"""The "evolve" search: evolves a partition in each feature map, selects one, and trains it by PA updates."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..features.landmark_graph import LandmarkGraph
from ..numeric.arrays import Float32Array, Float64Array
from ..partition.spectral import find_spectral_cut
from .density import estimate_cluster_count
from .evolution import MemeticSearch
from .feature_maps import WhitenedMap, fit_gaussian_map, fit_graph_map, fit_linear_map
from .margins import compute_margins, run_epoch
from .partition import Partition
from .preprocessing import BlendedScaler, IsotropicScaler, Scaler
from .settings import TableSettings

MIN_SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER = 2500, 40  # Enough to reveal a cluster with 1% of the rows.
TRAINING_ROWS_FACTOR = 4  # PA trains on this many times the sampled rows, for more precise boundaries.
MIN_LANDMARKS, LANDMARKS_PER_CLUSTER = 256, 5  # About one for ten sampled rows.
MAX_GENERATIONS = 10  # Bounds the time of a search that keeps improving.
RELATIVE_SQUARED_SIGMA = 4  # Over the total variance. A wide kernel with a weak ridge beats a narrow one.
NONLINEAR_WEIGHT = 0.25  # In the Gaussian kernel's scaling. It reduces skew, but more hides a small cluster.
# The exponents of the evenness that divides the loss. With lower ones, a few outliers form a cluster.
KERNEL_BALANCE, GRAPH_BALANCE = 0.6, 0.25
LOSS_OFFSET = 0.002  # When the feature maps are compared, a loss below this is sampling noise.
GRAPH_COST_PENALTY = 1.6  # The graph is noisier than the kernel, so its partition must win by this factor.
INSIDE_MARGIN_FRACTION = 0.1  # Of the rows, when PA starts. With many more, it gains by emptying a cluster.
PA_STEP_SIZE = 0.01  # For rows of length 1. The weights start nearly optimal, so larger steps add only noise.
PA_BALANCE = 0.002  # The balance test applies only between two clusters that differ a thousandfold in size.


@dataclass(frozen=True)
class EvolvedModel:
    scaler: Scaler
    feature_map: WhitenedMap
    weights: Float32Array
    """Shape (basis functions, clusters)."""
    biases: Float64Array
    objective: float
    """The selected partition's cost on the sample."""

    def compute_scores(self, rows: Float64Array) -> Float64Array:
        """Return the scores of raw rows, with shape (rows, clusters)."""
        return self.feature_map.basis(self.scaler.transform(rows)) @ self.weights + self.biases


class _SearchSpace(NamedTuple):
    scaler: Scaler
    feature_map: WhitenedMap
    balance: float
    """See `Partition`."""
    graph: LandmarkGraph | None = None
    """The sample's graph, if the feature map was fitted to one."""

    def compute_features(self, rows: Float64Array, *, smooth: bool = False) -> Float32Array:
        """Return `Partition.features` for raw rows, under the stronger regularization if `smooth`."""
        feature_map = self.feature_map
        factors = feature_map.smooth_filter_factors if smooth else feature_map.filter_factors
        return feature_map.project_points(self.scaler.transform(rows), np.sqrt(factors / len(rows)))


def fit_evolved_model(rows: Float64Array, settings: TableSettings, rng: np.random.Generator) -> EvolvedModel:
    """Fit `n_clusters` clusters, or one per distinct row if those are fewer. NaN is a missing value."""
    cluster_count = settings.n_clusters or estimate_cluster_count(rows, rng)
    sample_size = max(MIN_SAMPLE_ROWS, SAMPLE_ROWS_PER_CLUSTER * cluster_count)
    training_size = min(TRAINING_ROWS_FACTOR * sample_size, len(rows))
    training_rows = rows[rng.choice(len(rows), training_size, replace=False)]
    sample = training_rows[:sample_size]
    spaces = _build_search_spaces(sample, cluster_count, settings, rng)
    scaler, feature_map = spaces[-1].scaler, spaces[-1].feature_map
    cluster_count = min(cluster_count, len({point.tobytes() for point in scaler.transform(sample)}))
    if cluster_count == 1:
        weights = np.zeros((len(feature_map.mean), 1), np.float32)
        return EvolvedModel(scaler, feature_map, weights, biases=np.zeros(1), objective=0.0)

    partitions, graph = [], spaces[0].graph
    initial_labels = None if graph is None else find_spectral_cut(graph, cluster_count)
    for space in spaces:
        features = space.compute_features(sample)
        smooth_features = space.compute_features(sample, smooth=True)
        search = MemeticSearch(features, smooth_features, cluster_count, space.balance, rng)
        partitions.append(search.find_best_partition(settings.n_candidates, MAX_GENERATIONS, initial_labels))
        initial_labels = partitions[-1].labels
    selected = 0 if graph is not None and _is_graph_partition_better(*partitions) else -1
    return _train_model(spaces[selected], partitions[selected], training_rows, settings.n_epochs, rng)


def _build_search_spaces(
    sample: Float64Array, cluster_count: int, settings: TableSettings, rng: np.random.Generator
) -> list[_SearchSpace]:
    """Return the linear space, the Gaussian space, or for "auto" the graph space and the Gaussian one."""

    def fit_scaler(nonlinear_weight: float) -> Scaler:
        return BlendedScaler.from_rows(sample, cluster_count, rng, nonlinear_weight=nonlinear_weight)

    if settings.kernel == "linear":
        scaler = fit_scaler(0)
        linear_map = fit_linear_map(scaler.transform(sample), cluster_count, settings.C)
        return [_SearchSpace(scaler, linear_map, KERNEL_BALANCE)]

    landmark_count = max(MIN_LANDMARKS, LANDMARKS_PER_CLUSTER * cluster_count)
    given_sigma = settings.sigma
    scaler = IsotropicScaler.from_rows(sample, given_sigma) if given_sigma else fit_scaler(NONLINEAR_WEIGHT)
    points = scaler.transform(sample)
    sigma = 1.0 if given_sigma else math.sqrt(RELATIVE_SQUARED_SIGMA * points.var(axis=0).sum()) or 1.0
    gaussian_map = fit_gaussian_map(points, points[:landmark_count], sigma, cluster_count, settings.C)
    gaussian_space = _SearchSpace(scaler, gaussian_map, KERNEL_BALANCE)
    if settings.is_gaussian:
        return [gaussian_space]

    scaler = fit_scaler(0)  # A nonlinear scaling would narrow the gaps between shapes.
    points = scaler.transform(sample)
    graph = LandmarkGraph.from_points(points, np.eye(points.shape[1], dtype=np.float32), landmark_count, rng)
    return [_SearchSpace(scaler, fit_graph_map(graph, cluster_count), GRAPH_BALANCE, graph), gaussian_space]


def _is_graph_partition_better(on_graph: Partition, on_kernel: Partition) -> bool:
    """Compare the two partitions by the product of their losses in both feature maps."""
    k = on_graph.cluster_count

    def compute_joint_cost(candidate: Partition) -> float:
        graph_loss, kernel_loss = (
            Partition.from_labels(features, candidate.labels, k).loss
            for features in (on_graph.features, on_kernel.features)
        )
        imbalance = candidate.evenness ** (-2 / k)
        # Any large class has small components that cost nothing to cut off, so imbalance is penalized more.
        return (graph_loss + LOSS_OFFSET * imbalance**3) * (kernel_loss + LOSS_OFFSET) * imbalance

    return GRAPH_COST_PENALTY * compute_joint_cost(on_graph) < compute_joint_cost(on_kernel)


def _train_model(
    space: _SearchSpace, partition: Partition, rows: Float64Array, epoch_count: int, rng: np.random.Generator
) -> EvolvedModel:
    """Extend `partition` to `rows`, which start with its own, and widen its margins by PA updates."""
    feature_map, objective = space.feature_map, partition.compute_cost(space.balance)
    features, factors = space.compute_features(rows), feature_map.filter_factors
    if len(rows) > len(partition.labels):
        slopes, biases = partition.compute_decision_rule(space.balance, len(rows) / len(partition.labels))
        labels = (features @ slopes.T + biases).argmax(axis=1)
        partition = Partition.from_labels(features, labels, partition.cluster_count).move_rows(space.balance)

    # phi is the features with a root mean square length of 1, and a constant for the bias.
    rms_length = math.sqrt(factors.sum() / len(rows))
    phi: Float64Array = np.column_stack([features / rms_length, np.ones(len(rows))])
    slopes, biases = partition.compute_decision_rule(space.balance)
    weights = np.column_stack([rms_length * slopes, biases])
    weights /= np.quantile(compute_margins(phi @ weights.T), INSIDE_MARGIN_FRACTION) or 1.0
    feature_sum, cluster_mass = phi.sum(axis=0), partition.sizes.copy()
    for _ in range(epoch_count):
        order = rng.permutation(len(phi))
        run_epoch(phi, order, weights, feature_sum, cluster_mass, PA_STEP_SIZE, PA_BALANCE, False)

    basis_weights = feature_map.axes * np.sqrt(factors / factors.sum()) @ weights[:, :-1].T
    biases = weights[:, -1] - feature_map.mean @ basis_weights
    return EvolvedModel(space.scaler, feature_map, basis_weights.astype(np.float32), biases, objective)
