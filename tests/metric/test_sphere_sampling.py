"""The kernels of the uniform sampler, against naive versions written from the formulas."""

import numpy as np
import pytest

from marginstream.metric import MatrixGenome
from marginstream.metric.landscape.sphere_sampling import (
    _get_min_slack,
    _run_slice_sampler,
    _update_slacks,
    sample_feasible_spheres,
)

GENOMES = pytest.mark.parametrize(
    "genome",
    [
        MatrixGenome(np.ones(2), full=False),
        MatrixGenome(np.ones(2), full=True),
        MatrixGenome(np.ones(4), full=True),
    ],
    ids=["diagonal", "3 genes", "10 genes"],
)


def build_matrix(genes, feature_count):
    matrix = np.zeros((feature_count, feature_count))
    if len(genes) > feature_count:
        matrix[np.triu_indices(feature_count, 1)] = genes[feature_count:]
    return matrix + matrix.T + np.diag(genes[:feature_count])


def compute_naive_slacks(genes, feature_count):
    """``m_ii - sum_{j != i} |m_ij|`` for each row i."""
    matrix = build_matrix(genes, feature_count)
    return np.array([row[i] - np.abs(np.delete(row, i)).sum() for i, row in enumerate(matrix)])


def run_naive_slice_sampler(offset, center, feature_count, sweep_count, rng):
    """Neal's shrinkage procedure on the angle of a Givens rotation. Each proposal is checked in full."""
    gene_count = len(center)
    for a in list(range(gene_count)) * sweep_count:
        b = np.roll(range(gene_count), -a)[1:][int(rng.random() * (gene_count - 1))]
        angle = rng.uniform(0, 2 * np.pi)
        low, high = angle - 2 * np.pi, angle
        while True:
            rotation = np.eye(gene_count)
            rotation[np.ix_([a, b], [a, b])] = [
                [np.cos(angle), -np.sin(angle)],
                [np.sin(angle), np.cos(angle)],
            ]
            genes = center + rotation @ offset
            if genes.max() <= 1 and compute_naive_slacks(genes, feature_count).min() >= 0:
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = rng.uniform(low, high)
        offset = rotation @ offset
    return offset


@GENOMES
def test_the_compiled_slice_sampler_equals_the_naive_one(genome):
    # The points start in the interior, so that no proposal is accepted or rejected by rounding error.
    is_diagonal = genome.lower == 0
    low, high = np.where(is_diagonal, 0.35, -0.1), np.where(is_diagonal, 0.99, 0.1)
    center, *points = np.random.default_rng(0).uniform(low, high, (6, len(low)))
    initial_offsets, offsets = np.array(points) - center, np.array(points) - center
    compiled_rng, naive_rng = np.random.default_rng(1), np.random.default_rng(1)

    _run_slice_sampler(offsets, center, genome.off_diagonal_indices, 4, compiled_rng)

    expected = [
        run_naive_slice_sampler(offset, center, genome.n_features, 4, naive_rng) for offset in initial_offsets
    ]
    assert offsets == pytest.approx(np.array(expected))
    assert offsets != pytest.approx(initial_offsets)
    assert compiled_rng.random() == naive_rng.random()


@GENOMES
def test_incremental_slacks_and_their_minimum_equal_the_naive_ones(genome):
    rng, gene_count = np.random.default_rng(0), len(genome.lower)
    genes, slacks = np.zeros(gene_count), np.zeros(genome.n_features)
    for gene in rng.integers(gene_count, size=50):
        new_value = rng.uniform(-1, 1)
        _update_slacks(slacks, genome.off_diagonal_indices, gene, genes[gene], new_value)
        genes[gene] = new_value

        expected = compute_naive_slacks(genes, genome.n_features)
        contains_gene = build_matrix(np.eye(gene_count)[gene], genome.n_features).any(axis=1)
        assert slacks == pytest.approx(expected)
        assert _get_min_slack(slacks, genome.off_diagonal_indices, gene) == pytest.approx(
            expected[contains_gene].min()
        )


def test_a_radius_beyond_the_feasible_set_gives_no_points():
    genome, center = MatrixGenome(np.ones(2), full=False), np.array([0.5, 0.5])
    samples = sample_feasible_spheres(genome, center, [0.6, 0.8], 10, np.random.default_rng(0))
    assert [points.shape for points in samples] == [(10, 2), (0, 2)]
