"""``marginstream metric learn|compare|landscape``."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from marginstream.cli import options
from marginstream.cli.display.table import format_table
from marginstream.cli.logging_setup import escape_control_characters, log

if TYPE_CHECKING:
    from marginstream.metric import EvolutionaryMetric, Search
    from marginstream.pipeline.metric.learning import LabelledRows

# Copies of the library's lists, so that --help does not import numpy.
OPTIMIZERS = ("jde", "ga", "pso", "cmaes", "random")
MATRICES = ("lowrank", "diagonal", "full")
INDICES = ("wcf", "purity", "entropy", "pairwise")

_EXPERIMENT_BUDGET = 5000  # Enough evaluations for the optimisers to differ on the paper's tables.
# The maxima already take hours, so a larger value is probably a typo.
_OPTION_RANGES = {"budget": (1, 1_000_000), "seeds": (1, 100), "population": (4, 1000)}
_MAX_LISTED_FEATURES = 20  # One screen.


def add_options(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    summary = "learn a metric from labelled rows"
    add = _add_action(actions, "learn", summary, "metric.json", MATRICES).add_argument
    add(
        "--clustering",
        choices=["kmeans", "som"],
        help="the clustering algorithm that the index scores (default: kmeans for lowrank, else som)",
    )

    summary = "plot five optimisers' best fitness against evaluations"
    add = _add_action(actions, "compare", summary, "compare.png", MATRICES[::-1]).add_argument
    add("--seeds", type=int, default=5, metavar="N", help="runs of each optimiser (default: 5)")

    summary = "plot the fitness landscape around the best metric"
    add = _add_action(actions, "landscape", summary, "landscape.png", ("full", "diagonal")).add_argument
    add(
        "--slice",
        type=options.parse_list,
        metavar="COLS",
        help="two features to slice along (default: those with the highest weights)",
    )
    add(
        "--sampling",
        choices=["quick", "paper"],
        default="quick",
        help="100 samples at each of 30 distances, or of 1000 (default: quick)",
    )


def _add_action(
    actions: argparse._SubParsersAction[argparse.ArgumentParser],
    name: str,
    summary: str,
    output: str,
    matrices: tuple[str, ...],
) -> argparse._ArgumentGroup:
    """Add a sub-command with the shared options, and return its group of search options.

    `output` is the default of ``-o``, and the first of `matrices` is the default of ``--matrix``.
    """
    parser = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="labelled rows; - is standard input")
    add("--state", type=Path, metavar="DIR", help="with no FILE, use the rows that a saved model retains")
    add("-o", "--output", type=Path, default=Path(output), metavar="FILE", help=f"(default: {output})")
    search_group = parser.add_argument_group("search")
    add = search_group.add_argument
    add("--matrix", choices=matrices, default=matrices[0], help=f"the genome (default: {matrices[0]})")
    add("--index", choices=INDICES, help="the validity index (default: wcf, or pairwise for k-means)")
    budget = "up to 2000" if name == "learn" else _EXPERIMENT_BUDGET
    add("--budget", type=int, metavar="N", help=f"fitness evaluations per search (default: {budget})")
    add("--population", type=int, metavar="N", help="candidates per generation (default: up to 40)")
    add("--workers", type=int, metavar="N", help="threads (default: one per core)")
    if name != "compare":
        add("--optimizer", choices=OPTIMIZERS, default="jde", help="(default: jde)")
    options.add_seed_option(search_group)
    options.add_column_options(parser, "label", "features", "ignore")
    options.add_read_options(parser)
    return search_group


def run_command(args: argparse.Namespace) -> None:
    from marginstream import io
    from marginstream.pipeline.metric import learning

    _validate_args(args)
    if args.files:
        read_options = options.build_from_args(io.ReadOptions, args, keep=("none",))
        data = learning.read_labelled_rows(args.files, read_options)
    else:
        data = learning.load_retained_rows(args.state)
    run_action = {"learn": _run_learn, "compare": _run_compare, "landscape": _run_landscape}[args.action]
    run_action(args, data)
    log.info("wrote %s", args.output)


def _validate_args(args: argparse.Namespace) -> None:
    from marginstream import io
    from marginstream.io.errors import translate_value_errors
    from marginstream.metric.validation import check_range
    from marginstream.pipeline.metric.learning import validate_metric_output

    if not args.files and args.state is None:
        raise io.InputError("give a FILE of labelled rows, or a saved model with --state")
    for name, (minimum, maximum) in _OPTION_RANGES.items():
        if (value := getattr(args, name, None)) is not None:
            with translate_value_errors():
                check_range(f"--{name}", value, minimum, maximum, integer=True)
    if str(args.output) == "-":
        raise io.InputError("-o must be a file name, got -; the table is written to standard output")
    io.validate_output_path(args.output, args.files)
    if args.action == "learn":
        validate_metric_output(args.output)
    else:
        from marginstream.pipeline.metric.plots import validate_image_path

        validate_image_path(args.output)


def _run_learn(args: argparse.Namespace, data: LabelledRows) -> None:
    from marginstream.metric import EvolutionaryMetric
    from marginstream.pipeline.metric.learning import fit_and_save_metric

    search = _build_search(args)
    learner = EvolutionaryMetric(
        search.optimizer,
        search.matrix,
        args.index,
        clustering=args.clustering,
        budget=args.budget,
        population=search.population,
        n_jobs=search.workers or -1,
        random_state=search.seed,
    )
    fit_and_save_metric(data, learner, args.output)
    _log_search_outcome(learner)

    weights = sorted(zip(data.features, learner.feature_importances_, strict=True), key=lambda pair: -pair[1])
    unlisted = weights[_MAX_LISTED_FEATURES:]
    if len(unlisted) > 1:
        unlisted_weight = sum(weight for _, weight in unlisted)
        weights[_MAX_LISTED_FEATURES:] = [(f"({len(unlisted)} others)", unlisted_weight)]
    _print_table(["feature", "weight"], [[feature, f"{weight:.1%}"] for feature, weight in weights])


def _log_search_outcome(learner: EvolutionaryMetric) -> None:
    result = learner.result_
    log.info(
        "fitness %.3f at the best start, %.3f after %d evaluations",
        result.start_fitness,
        result.fitness,
        len(result.history),
    )
    if scores := ", ".join(f"{name} {score:.3f}" for name, score in learner.held_out_.items()):
        log.info("k-means' adjusted Rand index on held-out rows: %s", scores)
    if learner.origin_ == "evolved":
        log.info("selected the evolved metric")
    elif learner.too_few_rows_:
        log.info(
            "selected the %s guess: there are too few labelled rows to validate a search", learner.origin_
        )
    else:
        log.info("selected the %s guess: the search did not clearly improve on it", learner.origin_)


def _run_compare(args: argparse.Namespace, data: LabelledRows) -> None:
    from marginstream.pipeline.metric.experiments import compare_optimizers
    from marginstream.pipeline.metric.plots import draw_comparison

    search = _build_search(args)
    histories = compare_optimizers(data, search, args.seeds)
    draw_comparison(histories, _format_plot_title(args), search.index, args.output)
    final_fitness = {name: history[:, -1] for name, history in histories.items()}
    rows = []
    for name, fitness in sorted(final_fitness.items(), key=lambda item: -item[1].mean()):
        wins = "" if name == "random" else f"{(fitness > final_fitness['random']).sum()} of {len(fitness)}"
        rows.append([name, f"{fitness.mean():.3f}", f"{fitness.std():.3f}", f"{fitness.max():.3f}", wins])
    _print_table(["optimiser", "mean", "deviation", "best", "beats random"], rows)


def _run_landscape(args: argparse.Namespace, data: LabelledRows) -> None:
    from marginstream.pipeline.metric.experiments import RESOLUTIONS, sample_landscape
    from marginstream.pipeline.metric.plots import draw_landscape

    search = _build_search(args)
    sampled = sample_landscape(data, search, RESOLUTIONS[args.sampling], args.slice or ())
    draw_landscape(sampled, _format_plot_title(args), search.index, args.output)
    log.info("best fitness %.3f, with %d genes", sampled.best_fitness, len(sampled.landscape.center))
    rows = []
    for sampler, samples in sampled.samples_by_sampler.items():
        statistics = ["-", "-", "-"]
        if len(samples.delta) > 1:
            statistics = [
                f"{samples.delta.max():.3f}",
                f"{samples.participation_ratio:.1f}",
                f"{samples.correlation:.2f}",
            ]
        rows.append([sampler, f"{len(samples.delta):,}", *statistics])
    _print_table(["sampler", "samples", "furthest", "genes moved", "fitness-distance correlation"], rows)


def _build_search(args: argparse.Namespace) -> Search:
    from marginstream.io.errors import translate_value_errors
    from marginstream.metric import Search

    with translate_value_errors():
        return options.build_from_args(
            Search, args, budget=args.budget or _EXPERIMENT_BUDGET, workers=args.workers
        )


def _format_plot_title(args: argparse.Namespace) -> str:
    first_path, *other_paths = args.files or [args.state]
    inputs = Path(first_path).name + (" and others" if other_paths else "")
    return escape_control_characters(f"{inputs}, {args.matrix} matrix")


def _print_table(header: list[str], rows: list[list[str]]) -> None:
    """Print to standard output, with all columns but the first aligned right."""
    table = [[escape_control_characters(cell) for cell in row] for row in [header, *rows]]
    print(*format_table(table, right_aligned=range(1, len(header))), sep="\n")
