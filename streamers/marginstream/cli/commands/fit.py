"""``marginstream fit``."""

import argparse
import time

from marginstream.cli import options
from marginstream.cli.logging_setup import log


def add_options(parser: argparse.ArgumentParser) -> None:
    options.add_file_options(parser)
    group = parser.add_argument_group("model")
    options.add_cluster_options(group)
    add = group.add_argument
    add("--search", choices=["evolve", "paper"], help="'paper' is the published algorithm (default: evolve)")
    add("--kernel", choices=["auto", "linear", "gaussian"], help="the kernel function (default: auto)")
    add("-C", type=float, metavar="X", help="the weight of the loss (default: automatic)")
    add("--sigma", type=float, metavar="X", help="the Gaussian kernel's width, in the input's units")
    add("--epochs", dest="n_epochs", type=int, metavar="N", help="passive-aggressive epochs (default: 10)")
    add(
        "--candidates",
        dest="n_candidates",
        type=int,
        metavar="N",
        help="population size, or independent runs (default: 10)",
    )
    options.add_column_options(parser, "features", "ignore", "truth", "keep")
    options.add_read_options(parser)


def run_command(args: argparse.Namespace) -> None:
    from marginstream.cli.display.summary import format_cluster_lines, format_throughput
    from marginstream.cluster import TableSettings
    from marginstream.io import ReadOptions
    from marginstream.io.errors import translate_value_errors
    from marginstream.pipeline.files.fit import fit_files
    from marginstream.pipeline.observers.run_summary import MAX_LOGGED_REJECTS
    from marginstream.pipeline.settings import ReplaySettings, Settings

    settings = options.build_from_args(Settings, args)
    files = options.build_from_args(ReplaySettings, args, output=options.get_output_target(args))
    with translate_value_errors():
        table_settings = options.build_from_args(TableSettings, args, n_clusters=settings.k)
    started_at = time.perf_counter()
    result = fit_files(files, options.build_from_args(ReadOptions, args), table_settings, settings.seed or 0)
    elapsed_seconds = time.perf_counter() - started_at

    for reject in result.rejects[:MAX_LOGGED_REJECTS]:
        log.warning("rejected %s", reject)
    if result.rejects:
        log.warning("the rejected rows are saved in %s", result.reject_path)
    log.info("%s", format_throughput(result.description.rows, elapsed_seconds, len(result.rejects)))
    for line in format_cluster_lines(result.description, result.cluster_sizes, result.sample):
        log.info("%s", line)
    if settings.truth is not None:
        score = "no row has a class" if result.ari is None else f"ARI {result.ari:.3f}"
        log.info("Against %s: %s", settings.truth, score)
    if files.output is None:
        log.info("Add -o FILE to keep each row's cluster.")
