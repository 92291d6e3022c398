"""Plots the optimisers' convergence and a fitness landscape to image files."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binned_statistic

from marginstream import io
from marginstream.io.atomic_write import replace_atomically
from marginstream.metric.landscape import Samples
from marginstream.metric.mahalanobis import Floats
from marginstream.pipeline.metric.experiments import SampledLandscape

_IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
# The legend's label, and a color from Okabe and Ito's colour-blind-safe palette.
_OPTIMIZER_STYLES = {
    "jde": ("jDE", "#0072b2"),
    "ga": ("GA", "#009e73"),
    "pso": ("PSO", "#e69f00"),
    "cmaes": ("CMA-ES", "#cc79a7"),
    "random": ("random", "#555555"),
}
_BLUE, _ORANGE = "#0072b2", "#d55e00"
_MIN_SAMPLES_PER_BIN = 5  # The standard deviation of fewer samples is unreliable.
_MIN_FILLED_BIN_FRACTION = 0.25  # With fewer bins the curves show little, so each sample is also drawn.


def validate_image_path(path: Path) -> None:
    if path.suffix.lower() not in _IMAGE_SUFFIXES:
        raise io.InputError(f"-o must end in one of {', '.join(_IMAGE_SUFFIXES)}, got {path}")


def draw_comparison(histories: dict[str, Floats], title: str, validity_index: str, path: Path) -> None:
    """Plot the mean and the quartiles over seeds of each history from `compare_optimizers`."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, runs in histories.items():
        label, color = _OPTIMIZER_STYLES[name]
        evaluations = np.arange(1, runs.shape[1] + 1)
        quartiles = np.quantile(runs, [0.25, 0.75], axis=0)
        axes.plot(evaluations, runs.mean(axis=0), color=color, label=label)
        axes.fill_between(evaluations, *quartiles, color=color, alpha=0.12, lw=0)
    axes.set(xlabel="evaluations", ylabel=f"best fitness ({validity_index})")
    axes.legend(title=f"mean and quartiles of {len(runs)} seeds", ncols=3, loc="lower right")
    _save_figure(figure, title, path)


def draw_landscape(sampled: SampledLandscape, title: str, validity_index: str, path: Path) -> None:
    """Plot the three slices in the top row, and each sampler's fitness against distance below them."""
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    (*line_axes, plane_axes), sampler_axes = figure.subplots(2, 3)
    best_genes = sampled.landscape.center[list(sampled.sliced_genes)]
    gene_labels = [f"weight of {name}" for name in sampled.sliced_genes.values()]
    fitness_label = f"fitness ({validity_index})"

    line_axes[1].sharey(line_axes[0])
    for axes, fitness, label, best_gene in zip(
        line_axes, sampled.line_slices, gene_labels, best_genes, strict=True
    ):
        axes.plot(np.linspace(0, 1, len(fitness)), fitness, color=_BLUE, lw=1)
        axes.axvline(best_gene, color=_ORANGE, ls="--", lw=1)
        axes.set(title="one gene", ylabel=fitness_label)
        axes.set_xlabel(label, parse_math=False)

    grid = np.linspace(0, 1, len(sampled.plane_slice))
    figure.colorbar(plane_axes.pcolormesh(grid, grid, sampled.plane_slice.T, rasterized=True))
    plane_axes.plot(*best_genes, "*", color=_ORANGE, mec="white", ms=13, clip_on=False)
    plane_axes.set_title("two genes")
    plane_axes.set_xlabel(gene_labels[0], parse_math=False)
    plane_axes.set_ylabel(gene_labels[1], parse_math=False)

    for axes, (sampler, samples) in zip(sampler_axes, sampled.samples_by_sampler.items(), strict=True):
        axes.sharey(sampler_axes[-1])
        axes.set(title=f"{sampler}: {len(samples.delta):,} samples", xlabel="distance from the best, δ")
        _draw_fitness_by_distance(axes, samples, sampled.best_fitness, sampled.resolution.distance_count)
    sampler_axes[0].set_ylabel(fitness_label)
    handles, labels = sampler_axes[-1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    _save_figure(figure, title, path)


def _draw_fitness_by_distance(axes: Axes, samples: Samples, best_fitness: float, distance_count: int) -> None:
    axes.plot(0, best_fitness, "*", color=_ORANGE, ms=10, clip_on=False, label="best")
    if len(samples.delta) == 0:
        axes.text(0.5, 0.5, "no feasible sample", ha="center", transform=axes.transAxes)
        axes.set_xlim(0, 1)
        return
    # For a sampler that draws from spheres, each bin is centred on one radius.
    edges = (np.arange(distance_count + 2) - 0.5) * samples.delta.max() / distance_count
    count, mean, deviation, maximum = (
        binned_statistic(samples.delta, samples.fitness, statistic, edges).statistic
        for statistic in ("count", "mean", "std", "max")
    )
    is_filled = count >= _MIN_SAMPLES_PER_BIN
    distances = ((edges[1:] + edges[:-1]) / 2)[is_filled]
    band = (mean - deviation)[is_filled], (mean + deviation)[is_filled]
    axes.plot(distances, maximum[is_filled], color=_ORANGE, lw=1, label="maximum")
    axes.plot(distances, mean[is_filled], color=_BLUE, label="mean")
    axes.fill_between(distances, *band, color=_BLUE, alpha=0.2, lw=0, label="standard deviation")
    if is_filled.sum() < _MIN_FILLED_BIN_FRACTION * distance_count:
        axes.plot(samples.delta, samples.fitness, ".", color=_BLUE, ms=2)
    axes.set_xlim(left=0)


def _save_figure(figure: Figure, title: str, path: Path) -> None:
    figure.suptitle(title, parse_math=False)
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format=path.suffix[1:].lower(), dpi=90)
