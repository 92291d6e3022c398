"""The fitness landscape around a genome: grid slices, the paper's two samplers and an unbiased sampler."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginstream import evolve
from marginstream.metric.genomes import MatrixGenome
from marginstream.metric.mahalanobis import Floats
from marginstream.metric.search import Fitness
from marginstream.metric.validation import check_choice

from .sphere_sampling import sample_feasible_spheres

SAMPLERS = ("cartesian", "polar", "uniform")
# The paper's rejection sampling has no limit. This one returns fewer points where under 1% are feasible.
MAX_REJECTION_ROUNDS = 100

_OffsetSampler = Callable[[int, int, np.random.Generator], Floats]


class Samples(NamedTuple):
    """The fitness of random genomes around a center."""

    delta: Floats
    """Each sample's distance from the center, divided by the square root of the number of genes."""
    fitness: Floats
    participation_ratio: float
    """The participation ratio of the genes' squared displacements: the effective number of genes that vary.
    It is low for a biased sampler."""

    @property
    def correlation(self) -> float:
        """Fitness-distance correlation (Jones and Forrest, 1995): -1 for a smooth peak, 0 for no trend."""
        is_defined = len(self.delta) > 1 and np.ptp(self.delta) > 0 and np.ptp(self.fitness) > 0
        return float(np.corrcoef(self.delta, self.fitness)[0, 1]) if is_defined else 0.0


@dataclass(frozen=True)
class Landscape:
    """Evaluates a fitness function on slices and random samples around one genome.

    Parameters
    ----------
    fitness
        Maps a metric to a score.
    genome
        The encoding, diagonal or full.
    center
        Feasible genes of shape (n_genes,), usually the best of a search.
    workers
        The number of threads, or None for one per core.

    Examples
    --------
    >>> genome = MatrixGenome(np.ones(2), full=False)
    >>> landscape = Landscape(lambda m: m.compute_feature_weights()[0], genome, np.array([0.5, 1.0]))
    >>> landscape.evaluate_slice([0], 3).round(2)
    array([0.  , 0.33, 0.5 ])

    References
    ----------
    Megano, Fukui, Ono, Numao and Nakayama. Fitness Landscape Visualization in Distance Metric Learning
    based on Global Cluster Validity Measure.
    """

    fitness: Fitness
    genome: MatrixGenome
    center: Floats
    workers: int | None = None

    def evaluate_slice(self, gene_indices: Sequence[int], step_count: int) -> Floats:
        """The fitness on a grid over the full range of the given genes, with the other genes at the center.

        The result has one axis of length `step_count` per gene. Infeasible points are repaired first.
        """
        axes = [np.linspace(self.genome.lower[i], self.genome.upper[i], step_count) for i in gene_indices]
        points = np.tile(self.center, (step_count ** len(axes), 1))
        points[:, gene_indices] = np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), -1)).T
        with evolve.open_evaluator(self._evaluate_genes, self.workers) as evaluate_points:
            return evaluate_points(self.genome.repair(points)).reshape([step_count] * len(axes))

    def generate_points(
        self, sampler: str, step_count: int, point_count: int, seed: int = 0
    ) -> Iterator[Floats]:
        """For each of `step_count` evenly spaced distances, yield up to `point_count` feasible genomes.

        `sampler` is one of:

        - "cartesian": uniform in a cube around the center, with a half-width of up to 1;
        - "polar": on a sphere with a radius of up to 1, with uniform angles, which is biased;
        - "uniform": uniform on the feasible part of a sphere, with a radius of up to
          ``sqrt(n_features) / 2``. Every center has feasible points at that distance.
        """
        check_choice("sampler", sampler, SAMPLERS)
        rng = np.random.default_rng(seed)
        scales = np.arange(1, step_count + 1) / step_count
        if sampler == "uniform":
            radii = scales * np.sqrt(self.genome.n_features) / 2
            return sample_feasible_spheres(self.genome, self.center, radii, point_count, rng)
        sample_offsets = _sample_cartesian_offsets if sampler == "cartesian" else _sample_polar_offsets
        return (self._sample_by_rejection(sample_offsets, scale, point_count, rng) for scale in scales)

    def evaluate_samples(self, sampler: str, step_count: int, point_count: int, seed: int = 0) -> Samples:
        """Evaluate the fitness at the points that `generate_points` yields for the same arguments."""
        delta, fitness, gene_totals = [], [], np.zeros_like(self.center)
        with evolve.open_evaluator(self._evaluate_genes, self.workers) as evaluate_points:
            for points in self.generate_points(sampler, step_count, point_count, seed):
                squared_displacements = (points - self.center) ** 2
                delta.append(np.sqrt(squared_displacements.mean(axis=1)))
                fitness.append(evaluate_points(points))
                gene_totals += squared_displacements.sum(axis=0)
        participation_ratio = gene_totals.sum() ** 2 / (gene_totals**2).sum() if gene_totals.any() else 0.0
        return Samples(np.concatenate(delta), np.concatenate(fitness), float(participation_ratio))

    def _evaluate_genes(self, genes: Floats) -> float:
        return self.fitness(self.genome.decode(genes))

    def _sample_by_rejection(
        self, sample_offsets: _OffsetSampler, scale: float, point_count: int, rng: np.random.Generator
    ) -> Floats:
        accepted = np.empty((0, len(self.center)))
        for _ in range(MAX_REJECTION_ROUNDS):
            points = self.center + scale * sample_offsets(point_count, len(self.center), rng)
            accepted = np.vstack([accepted, points[self.genome.is_feasible(points)]])
            if len(accepted) >= point_count:
                break
        return accepted[:point_count]


def _sample_cartesian_offsets(point_count: int, gene_count: int, rng: np.random.Generator) -> Floats:
    """Uniform in the cube [-1, 1]^gene_count: equation 5 of the paper."""
    return rng.uniform(-1, 1, (point_count, gene_count))


def _sample_polar_offsets(point_count: int, gene_count: int, rng: np.random.Generator) -> Floats:
    """Unit vectors with uniform hyperspherical angles: equations 7 and 8 of the paper."""
    angles = rng.uniform(0, np.pi, (point_count, gene_count - 1))
    angles[:, -1] *= 2
    offsets = np.ones((point_count, gene_count))
    offsets[:, 1:] = np.cumprod(np.sin(angles), axis=1)
    offsets[:, :-1] *= np.cos(angles)
    return offsets
