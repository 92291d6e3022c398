import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from marginstream.metric import LowRankGenome, Mahalanobis, MatrixGenome


def build_matrix(genes, feature_count):
    matrix = np.zeros((feature_count, feature_count))
    matrix[np.triu_indices(feature_count, 1)] = genes[feature_count:]
    return matrix + matrix.T + np.diag(genes[:feature_count])


@settings(max_examples=150)
@given(st.integers(1, 13), st.data())
def test_repair_gives_a_diagonally_dominant_matrix_and_is_idempotent(feature_count, data):
    genome = MatrixGenome(np.ones(feature_count), full=True)
    genes = genome.repair(data.draw(arrays(float, len(genome.lower), elements=st.floats(-2, 2))))
    matrix = build_matrix(genes, feature_count)
    assert (2 * matrix.diagonal() >= np.abs(matrix).sum(axis=1) - 1e-12).all()
    assert np.abs(matrix).max() <= 1
    assert np.linalg.eigvalsh(matrix).min() > -1e-12
    assert genome.is_feasible(genes)
    assert genome.repair(genes) == pytest.approx(genes, abs=1e-12)
    assert genome.decode(genes).matrix == pytest.approx(matrix, abs=1e-9)


@pytest.mark.parametrize(("feature_count", "gene_count"), [(4, 10), (9, 45), (13, 91)])
def test_the_genomes_have_the_papers_sizes(feature_count, gene_count):
    assert len(MatrixGenome(np.ones(feature_count), full=True).lower) == gene_count
    assert len(MatrixGenome(np.ones(feature_count), full=False).lower) == feature_count


def test_genes_apply_to_standardised_features():
    spread, genes = np.array([0.01, 100.0]), np.array([1.0, 0.5, -0.25])
    genome = MatrixGenome(spread, full=True)
    metric = genome.decode(genes)
    assert metric.matrix == pytest.approx(build_matrix(genes, 2) / np.outer(spread, spread))
    assert genome.encode(metric.rescale_features(7.0)) == pytest.approx(genes)
    assert not genome.is_feasible(np.array([1.0, 0.2, -0.25]))


def test_a_full_matrix_of_hundreds_of_features_is_refused():
    with pytest.raises(ValueError, match="lowrank"):
        MatrixGenome(np.ones(500), full=True)


@pytest.mark.parametrize(("has_scale", "rank"), [(True, 0), (False, 1), (True, 3), (False, 20)])
def test_a_low_rank_genome_decodes_zeros_to_its_base_metric_and_every_gene_has_an_effect(has_scale, rank):
    rng = np.random.default_rng(0)
    base_metric = Mahalanobis(
        rng.random(500) if has_scale else None, rng.normal(size=(rank, 500)) if rank else None
    )
    genome = LowRankGenome(base_metric, np.ones(500))
    assert len(genome.lower) < 1100
    assert genome.decode(np.zeros_like(genome.lower)) == base_metric
    genes = rng.uniform(genome.lower, genome.upper)
    perturbed = genome.decode(genes)
    assert perturbed.n_outputs == base_metric.n_outputs
    ineffective_genes = [
        gene for gene, step in enumerate(np.eye(len(genes))) if genome.decode(genes - step / 9) == perturbed
    ]
    assert ineffective_genes == []
