import numpy as np
import pytest
from scipy.stats import ks_2samp

from marginstream.metric import Landscape, MatrixGenome


def make_landscape(feature_count, full=True, center=None):
    """The default center is a repaired genome, which is on the constraint's boundary like an optimum."""
    genome = MatrixGenome(np.ones(feature_count), full)
    if center is None:
        center = genome.repair(np.random.default_rng(0).uniform(genome.lower, genome.upper))
    center = np.array(center)
    optimal_matrix = genome.decode(center).matrix
    return Landscape(
        lambda metric: -np.linalg.norm(metric.matrix - optimal_matrix), genome, center, workers=1
    )


def sample_by_rejection(landscape, radius, point_count):
    """Exactly uniform samples on the feasible part of a sphere. It is practical only with few genes."""
    rng, accepted = np.random.default_rng(1), []
    while sum(map(len, accepted)) < point_count:
        directions = rng.normal(size=(50_000, len(landscape.center)))
        points = landscape.center + radius * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        accepted.append(points[landscape.genome.is_feasible(points)])
    return np.vstack(accepted)[:point_count]


def compute_max_ks_distance(actual, expected):
    """The largest Kolmogorov-Smirnov distance over the genes and five random projections."""
    projections = np.hstack(
        [np.eye(expected.shape[1]), np.random.default_rng(2).normal(size=(expected.shape[1], 5))]
    )
    return ks_2samp(actual @ projections, expected @ projections, method="asymp").statistic.max()


@pytest.mark.parametrize(
    "landscape",
    [
        make_landscape(3),
        make_landscape(4),
        make_landscape(5, full=False),
        make_landscape(2, full=False, center=[0.45, 0.4]),
    ],
    ids=["6 genes", "10 genes", "diagonal", "disconnected arcs"],
)
def test_the_uniform_sampler_agrees_with_rejection_sampling_at_small_and_large_radii(landscape):
    for points in landscape.generate_points("uniform", step_count=2, point_count=4000):
        radius = np.linalg.norm(points[0] - landscape.center)
        assert compute_max_ks_distance(points, sample_by_rejection(landscape, radius, 2000)) < 0.07


def test_the_polar_sampler_disagrees_with_rejection_sampling():
    landscape = make_landscape(5, full=False)
    points = next(landscape.generate_points("polar", step_count=3, point_count=4000))
    assert compute_max_ks_distance(points, sample_by_rejection(landscape, 1 / 3, 2000)) > 0.14


def test_at_91_genes_the_uniform_sampler_is_symmetric_and_the_cartesian_sampler_finds_no_point():
    landscape = make_landscape(13, center=[0.6] * 13 + [0.05] * 78)  # Every row has zero slack.
    for step, points in enumerate(landscape.generate_points("uniform", step_count=2, point_count=200), 1):
        assert landscape.genome.is_feasible(points).all()
        assert np.linalg.norm(points - landscape.center, axis=1) == pytest.approx([step * 13**0.5 / 4] * 200)
        assert len(np.unique(points, axis=0)) == 200
        if step == 1:
            gene_std = points[:, 13:].std(axis=0)
            assert gene_std.max() < 1.8 * gene_std.min()
    assert len(landscape.evaluate_samples("cartesian", step_count=5, point_count=20).delta) == 0


@pytest.mark.parametrize("sampler", ["cartesian", "polar", "uniform"])
def test_each_sampler_gives_a_correlation_of_minus_one_on_a_cone(sampler):
    samples = make_landscape(4, full=False).evaluate_samples(sampler, step_count=10, point_count=20)
    assert len(samples.delta) > 100
    assert samples.fitness == pytest.approx(-2 * samples.delta)
    assert samples.correlation == pytest.approx(-1)


def test_the_axes_of_a_slice_follow_the_order_of_the_gene_indices():
    landscape = make_landscape(3, full=False, center=[0.2, 0.5, 0.9])
    assert landscape.evaluate_slice([1], 3) == pytest.approx([-0.5, 0, -0.5])
    plane = landscape.evaluate_slice([2, 0], 11)
    assert np.unravel_index(plane.argmax(), plane.shape) == (9, 2)
