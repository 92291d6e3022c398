"""A memetic algorithm on partitions: mutation, crossover, local search and truncation selection.

A *patch* is a small group of neighboring rows, which mutation and local search move as one.
"""

import numpy as np

from ..features.landmarks import find_nearest_centers
from ..numeric.arrays import Float32Array, IntArray, compute_squared_norms
from .partition import Partition

PATCHES_PER_CLUSTER = (2, 3, 4, 6, 8, 12)  # Several, since the size of a cluster's parts is unknown.
MAX_EXTRA_PATCHES = 24  # Beyond four per cluster, which are enough when there are many clusters.
AXES_PER_CLUSTER = (1, 1.5, 2, 3, 5)  # In which an initial candidate is drawn. More axes give more diversity.
COST_DECIMALS = 4  # Candidates whose costs agree to this many decimals are duplicates.
# The search ends after this many generations in a row that lower the best cost by less than this fraction.
MAX_STAGNANT_GENERATIONS, MIN_IMPROVEMENT = 2, 0.002


class MemeticSearch:
    """Minimizes `Partition.compute_cost` on one set of `features`.

    `smooth_features` are the same rows under stronger regularization, leading axes first. Distances between
    them define the patches and the initial candidates.
    """

    def __init__(
        self,
        features: Float32Array,
        smooth_features: Float32Array,
        cluster_count: int,
        balance: float,
        rng: np.random.Generator,
    ) -> None:
        self._features, self._smooth_features = features, smooth_features
        self._cluster_count, self._balance, self._rng = cluster_count, balance, rng
        max_patches = min(4 * cluster_count + MAX_EXTRA_PATCHES, len(features))
        patch_counts = {min(factor * cluster_count, max_patches) for factor in PATCHES_PER_CLUSTER}
        self._patch_groupings = [_seed_groups(smooth_features, count, rng) for count in sorted(patch_counts)]

    def find_best_partition(
        self, population_size: int, max_generations: int, initial_labels: IntArray | None
    ) -> Partition:
        """Evolve random candidates, and `initial_labels` if given, and return the cheapest."""
        population = []
        if initial_labels is not None:
            population.append(self._improve_locally(self._build_partition(initial_labels)))
        offspring = [self._improve_locally(self._draw_candidate(index)) for index in range(population_size)]
        stagnant_count = 0
        for generation in range(max_generations + 1):
            previous_cost = population[0].compute_cost(self._balance) if population else np.inf
            population = self._select_survivors(population + offspring, population_size)
            has_improved = population[0].compute_cost(self._balance) < (1 - MIN_IMPROVEMENT) * previous_cost
            stagnant_count = 0 if has_improved else stagnant_count + 1
            if stagnant_count == MAX_STAGNANT_GENERATIONS or generation == max_generations:
                break
            parents = population[: (population_size + 1) // 2]
            mates = [population[index] for index in self._rng.integers(len(population), size=population_size)]
            offspring = [self._breed_child(parents[i % len(parents)], mate) for i, mate in enumerate(mates)]
        return population[0]

    def _select_survivors(self, candidates: list[Partition], count: int) -> list[Partition]:
        """Return the `count` cheapest candidates, cheapest first. Among duplicates, the earliest survives."""
        by_cost = {
            round(candidate.compute_cost(self._balance), COST_DECIMALS): candidate
            for candidate in reversed(candidates)
        }
        return [by_cost[cost] for cost in sorted(by_cost)[:count]]

    def _draw_candidate(self, index: int) -> Partition:
        """Return initial candidate number `index`: k-means on some of the leading smooth axes."""
        k = self._cluster_count
        axis_count = int(k * AXES_PER_CLUSTER[index % len(AXES_PER_CLUSTER)]) - 1
        points = self._smooth_features[:, :axis_count]
        if index % 2:  # A gap, such as that between two rings, may be visible only along a minor axis.
            points = points[:, self._rng.permutation(points.shape[1])[: k - 1 + axis_count // 4]]
        points = np.ascontiguousarray(points)
        seeded = Partition.from_labels(points, _seed_groups(points, k, self._rng), k)
        return self._build_partition(seeded.move_rows(0.0).labels)

    def _breed_child(self, parent: Partition, mate: Partition) -> Partition:
        """Mutate `parent`, and cross it over: each intersection with a cluster of `mate` moves as a group."""
        return self._improve_locally(self._mutate_labels(parent).move_groups(mate.labels, self._balance))

    def _mutate_labels(self, parent: Partition) -> Partition:
        """Give one or two random patches to a random cluster, which may be emptied first if k > 2."""
        labels, target = parent.labels.copy(), self._rng.integers(self._cluster_count)
        if self._cluster_count > 2 and self._rng.random() < 0.5:
            others, is_member = np.delete(np.arange(self._cluster_count), target), labels == target
            nearest, _ = find_nearest_centers(parent.centers[others], self._features[is_member])
            labels[is_member] = others[nearest]
        patches = self._draw_patches()
        for patch in self._rng.choice(patches, self._rng.integers(1, 3)):
            labels[patches == patch] = target
        return self._build_partition(labels).move_rows(self._balance)

    def _improve_locally(self, candidate: Partition) -> Partition:
        return candidate.move_groups(self._draw_patches(), self._balance).move_rows(self._balance)

    def _draw_patches(self) -> IntArray:
        """Return each row's patch, at a random one of the patch sizes."""
        return self._patch_groupings[self._rng.integers(len(self._patch_groupings))]

    def _build_partition(self, labels: IntArray) -> Partition:
        return Partition.from_labels(self._features, labels, self._cluster_count)


def _seed_groups(points: Float32Array, group_count: int, rng: np.random.Generator) -> IntArray:
    """Draw `group_count` centers by k-means++ seeding, and return each point's nearest one."""
    squared_norms = compute_squared_norms(points)
    groups, min_distances = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
    center = rng.integers(len(points))
    for group in range(group_count):
        distances = np.maximum(squared_norms + squared_norms[center] - 2 * (points @ points[center]), 0)
        groups[distances < min_distances] = group
        np.minimum(min_distances, distances, out=min_distances)
        cumulative = min_distances.cumsum()
        center = cumulative.searchsorted(rng.random() * cumulative[-1])
    return groups
