"""Uniform samples of the feasible genomes at a given distance from a center, by multilevel splitting.

Rejection sampling fails here, because at 91 genes almost none of a sphere is feasible. But the feasible set
is convex and contains the center, so a direction that is feasible at one radius is feasible at every smaller
one. A set of particles (unit directions) that is uniform at one radius therefore stays uniform when those
that are infeasible at the next radius are replaced by copies of the feasible ones. A Markov chain whose
stationary distribution is uniform then decorrelates the copies. The method (Au and Beck, 2001) also gives
the correct weight to each disconnected feasible region of a large sphere.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numba import njit
from numpy.typing import NDArray

from marginstream.metric.genomes import MatrixGenome
from marginstream.metric.mahalanobis import Floats

# With fewer particles, resampling soon leaves only copies of one.
MIN_PARTICLE_COUNT = 200
# At least this fraction of the particles is feasible at the next level, which limits that loss of diversity.
MIN_SURVIVAL_FRACTION = 0.25
# Markov chain sweeps, each of which updates every gene. All particles start equal, so the burn-in is long.
BURN_IN_SWEEPS = 100
# Enough to decorrelate the copies at an intermediate level.
INTERMEDIATE_LEVEL_SWEEPS = 5
# More at a level whose particles are returned.
OUTPUT_LEVEL_SWEEPS = 10
# If the next level is nearer than this, the particles have reached the furthest vertex of the feasible set.
MIN_RADIUS_INCREMENT = 1e-7
# Bisecting a radius, or shrinking an interval of angles, this many times leaves a negligible interval.
MAX_SHRINK_STEPS = 30


def sample_feasible_spheres(
    genome: MatrixGenome, center: Floats, radii: Iterable[float], point_count: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """For each of the increasing `radii`, yield feasible genomes that are uniform at that distance.

    Each array has the shape (point_count, n_genes), or (0, n_genes) beyond the furthest feasible genome.
    """
    if len(center) < 2 or not genome.is_feasible(center):
        raise ValueError(f"center must be a feasible genome of at least 2 genes, got {center}")

    def mix_directions(directions: Floats, radius: float, sweep_count: int) -> Floats:
        offsets = directions * radius
        _run_slice_sampler(offsets, center, genome.off_diagonal_indices, sweep_count, rng)
        return offsets / np.linalg.norm(offsets, axis=1, keepdims=True)

    # A diagonal matrix with entries near 0.5 is in the interior of the feasible set.
    interior_offset = np.where(genome.lower < 0, 0.0, rng.uniform(0.4, 0.6, len(center))) - center
    interior_distance = float(np.linalg.norm(interior_offset))
    directions = np.tile(interior_offset / interior_distance, (max(point_count, MIN_PARTICLE_COUNT), 1))
    radius = 0.0
    for target_radius in radii:
        if not target_radius > radius:
            raise ValueError(f"radii must be positive and increasing, got {target_radius} after {radius}")
        if radius == 0:
            radius = min(target_radius, interior_distance)
            directions = mix_directions(directions, radius, BURN_IN_SWEEPS)
        while radius < target_radius:
            max_radii = _find_max_feasible_radii(genome, center, directions, radius, target_radius)
            next_radius = float(np.quantile(max_radii, 1 - MIN_SURVIVAL_FRACTION, method="lower"))
            if next_radius < min(target_radius, radius + MIN_RADIUS_INCREMENT):
                break
            survivors = rng.permutation(directions[max_radii >= next_radius])
            radius = next_radius
            sweep_count = INTERMEDIATE_LEVEL_SWEEPS if radius < target_radius else OUTPUT_LEVEL_SWEEPS
            directions = mix_directions(np.resize(survivors, directions.shape), radius, sweep_count)
        yield center + radius * directions[: point_count if radius == target_radius else 0]


def _find_max_feasible_radii(
    genome: MatrixGenome, center: Floats, directions: Floats, min_radius: float, max_radius: float
) -> Floats:
    """For each direction, the largest feasible radius from `min_radius` to `max_radius`, by bisection."""
    high = np.full((len(directions), 1), max_radius)
    low = np.where(genome.is_feasible(center + high * directions)[:, None], max_radius, min_radius)
    for _ in range(MAX_SHRINK_STEPS):
        middle = (low + high) / 2
        is_feasible = genome.is_feasible(center + middle * directions)[:, None]
        low, high = np.where(is_feasible, middle, low), np.where(is_feasible, high, middle)
    return low[:, 0]


@njit(cache=True, nogil=True)
def _run_slice_sampler(
    offsets: Floats,
    center: Floats,
    off_diagonal_indices: NDArray[np.int64],
    sweep_count: int,
    rng: np.random.Generator,
) -> None:
    """Slice sampling (Neal, 2003) on circles: random Givens rotations of each row of `offsets`, in place.

    A rotation in the plane of two genes preserves the distance from `center`. Its angle is drawn from the
    full circle and, after each infeasible proposal, from an interval that shrinks towards 0. This leaves the
    uniform distribution on the feasible part of the sphere invariant.
    """
    gene_count = len(center)
    feature_count = gene_count - off_diagonal_indices.shape[1]
    for offset in offsets:
        slacks = np.zeros(feature_count)  # m_ii - sum_{j != i} |m_ij|, for each row i of the matrix.
        for gene in range(gene_count):
            _update_slacks(slacks, off_diagonal_indices, gene, 0.0, center[gene] + offset[gene])
        for iteration in range(sweep_count * gene_count):
            a = iteration % gene_count
            b = (a + 1 + int(rng.random() * (gene_count - 1))) % gene_count
            old_a, old_b = center[a] + offset[a], center[b] + offset[b]
            angle = 2 * np.pi * rng.random()
            low, high = angle - 2 * np.pi, angle
            for _ in range(MAX_SHRINK_STEPS):
                cos, sin = np.cos(angle), np.sin(angle)
                offset_a, offset_b = cos * offset[a] - sin * offset[b], sin * offset[a] + cos * offset[b]
                new_a, new_b = center[a] + offset_a, center[b] + offset_b
                _update_slacks(slacks, off_diagonal_indices, a, old_a, new_a)
                _update_slacks(slacks, off_diagonal_indices, b, old_b, new_b)
                slack_a = _get_min_slack(slacks, off_diagonal_indices, a)
                slack_b = _get_min_slack(slacks, off_diagonal_indices, b)
                if max(new_a, new_b) <= 1 and min(slack_a, slack_b) >= 0:
                    offset[a], offset[b] = offset_a, offset_b
                    break
                _update_slacks(slacks, off_diagonal_indices, a, new_a, old_a)
                _update_slacks(slacks, off_diagonal_indices, b, new_b, old_b)
                low, high = (angle, high) if angle < 0 else (low, angle)
                angle = low + (high - low) * rng.random()


@njit(cache=True, nogil=True, inline="always")
def _update_slacks(
    slacks: Floats, off_diagonal_indices: NDArray[np.int64], gene: int, old_value: float, new_value: float
) -> None:
    """Update the diagonal dominance slack of the one or two matrix rows that contain `gene`."""
    if gene < len(slacks):
        slacks[gene] += new_value - old_value
    else:
        slacks[off_diagonal_indices[0, gene - len(slacks)]] -= abs(new_value) - abs(old_value)
        slacks[off_diagonal_indices[1, gene - len(slacks)]] -= abs(new_value) - abs(old_value)


@njit(cache=True, nogil=True, inline="always")
def _get_min_slack(slacks: Floats, off_diagonal_indices: NDArray[np.int64], gene: int) -> float:
    """The minimum slack of the one or two matrix rows that contain `gene`."""
    if gene < len(slacks):
        return slacks[gene]
    index = gene - len(slacks)
    return min(slacks[off_diagonal_indices[0, index]], slacks[off_diagonal_indices[1, index]])
