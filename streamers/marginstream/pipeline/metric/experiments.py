"""The experiments of Megano et al.: a comparison of five optimisers, and a sampled fitness landscape."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from marginstream import evolve, io, metric
from marginstream.io.errors import translate_value_errors
from marginstream.metric.landscape import SAMPLERS, Samples
from marginstream.metric.mahalanobis import Floats
from marginstream.pipeline.metric.learning import LabelledRows

_MAX_FITNESS_ROWS = 500  # The paper's tables fit whole, and a larger one takes minutes, not hours.

log = logging.getLogger("marginstream")


class Resolution(NamedTuple):
    """How densely a landscape is sampled."""

    distance_count: int
    """The number of distances from the best genome."""
    samples_per_distance: int
    line_point_count: int
    """Points along a one-gene slice."""
    grid_point_count: int
    """Points along each side of the two-gene slice."""


RESOLUTIONS = {
    "quick": Resolution(30, 100, line_point_count=201, grid_point_count=41),
    "paper": Resolution(1000, 100, line_point_count=1001, grid_point_count=201),
}
"""By the value of ``--sampling``."""


class SampledLandscape(NamedTuple):
    """Fitness values around the best genome, which is ``landscape.center``."""

    landscape: metric.Landscape
    best_fitness: float
    sliced_genes: dict[int, str]
    """The feature name of each of the two sliced genes, by gene index."""
    line_slices: list[Floats]
    plane_slice: Floats
    samples_by_sampler: dict[str, Samples]
    resolution: Resolution


def compare_optimizers(data: LabelledRows, search: metric.Search, seed_count: int) -> dict[str, Floats]:
    """Return each optimiser's best fitness so far, with shape (seeds, evaluations).

    For one seed, all optimisers share the self-organising map and the initial population.
    """
    histories: dict[str, list[Floats]] = {name: [] for name in evolve.OPTIMIZERS}
    starts = list(metric.guesses(data.rows, data.labels).values()) if search.matrix == "lowrank" else []
    with translate_value_errors(), threadpool_limits(1):
        for seed in range(search.seed, search.seed + seed_count):
            fitness = _create_fitness(data, search.index, seed)
            for name in evolve.OPTIMIZERS:
                result = replace(search, optimizer=name, seed=seed).run(fitness, starts, fitness.spread)
                histories[name].append(result.history)
            log.info("seed %d of %d done", seed - search.seed + 1, seed_count)
    return {name: np.array(runs) for name, runs in histories.items()}


def sample_landscape(
    data: LabelledRows, search: metric.Search, resolution: Resolution, sliced_features: tuple[str, ...]
) -> SampledLandscape:
    """Search for the best genome, and evaluate slices and random samples around it.

    The slices vary the diagonal genes of `sliced_features` or, if that is empty, the two largest.
    """
    features = data.features
    _validate_sliced_features(sliced_features, features)
    with translate_value_errors(), threadpool_limits(1):
        fitness = _create_fitness(data, search.index, search.seed)
        best = search.run(fitness, spread=fitness.spread)
        genome = metric.MatrixGenome(fitness.spread, full=search.matrix == "full")
        landscape = metric.Landscape(fitness, genome, best.genes, search.workers)
        if sliced_features:
            gene_indices = [features.index(name) for name in sliced_features]
        else:
            gene_indices = np.argsort(-best.genes[: len(features)], kind="stable")[:2].tolist()
        samples_by_sampler = {}
        for sampler in SAMPLERS:
            log.info("sampling: %s", sampler)
            samples_by_sampler[sampler] = landscape.evaluate_samples(
                sampler, resolution.distance_count, resolution.samples_per_distance, search.seed
            )
        line_slices = [landscape.evaluate_slice([gene], resolution.line_point_count) for gene in gene_indices]
        plane_slice = landscape.evaluate_slice(gene_indices, resolution.grid_point_count)
    sliced_genes = {gene: features[gene] for gene in gene_indices}
    return SampledLandscape(
        landscape, best.fitness, sliced_genes, line_slices, plane_slice, samples_by_sampler, resolution
    )


def _validate_sliced_features(sliced_features: tuple[str, ...], features: tuple[str, ...]) -> None:
    if len(features) < 2:
        raise io.InputError(f"a landscape needs at least two features, got {len(features)}")
    if sliced_features and (len(sliced_features) != 2 or len(set(sliced_features) & set(features)) != 2):
        raise io.InputError(
            f"--slice must name two different features, such as {features[0]},{features[1]}, "
            f"got {','.join(sliced_features)}"
        )


def _create_fitness(data: LabelledRows, validity_index: str, seed: int) -> metric.MapFitness:
    return metric.MapFitness(data.rows, data.labels, validity_index, max_rows=_MAX_FITNESS_ROWS, seed=seed)
